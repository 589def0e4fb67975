"""Copulas at a given Kendall's τ, as maps from independent normals to normal scores.

Being maps, they serve random draws and quasi-Monte Carlo points alike, which library samplers cannot.
The Archimedean families use Marshall and Olkin's construction: U = ψ(E / V), for a shared frailty V.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from sim.arrays import Floats

Family = Literal["gaussian", "student", "clayton", "gumbel", "frank", "survival_clayton"]
SHARED = 2  # normals that all of a patient's covariates share
STUDENT_DF = 4


@dataclass(frozen=True)
class Copula:
    family: Family
    parameter: float
    root: tuple[tuple[float, ...], ...] = ()  # of a whole correlation matrix, in place of the parameter

    def scores(self, own: Floats, shared: Floats) -> Floats:
        """From one normal for each covariate and patient, and ``SHARED`` more for each patient."""
        theta = self.parameter
        if self.family in ("gaussian", "student"):
            scores: Floats = math.sqrt(theta) * shared[0] + math.sqrt(1 - theta) * own
            if self.root:
                scores = np.array(self.root) @ own
            if self.family == "gaussian":
                return scores
            t = scores / np.sqrt(special.chdtri(STUDENT_DF, special.ndtr(shared[1])) / STUDENT_DF)
            return _normal_scores(special.stdtr(STUDENT_DF, t))

        exponential, (u, v) = -special.log_ndtr(own), special.ndtr(shared)
        if self.family == "gumbel":  # a positive stable frailty, by Kanter's representation
            a, angle = 1 / theta, math.pi * u
            frailty = (
                np.sin(a * angle)
                / np.sin(angle) ** theta
                * (np.sin((1 - a) * angle) / -np.log(v)) ** (theta - 1)
            )
            return _normal_scores(np.exp(-((exponential / frailty) ** a)))
        if self.family == "frank":  # a logarithmic frailty, as Kemp's mixture of geometrics
            frailty = np.floor(1 + np.log(v) / np.log(-np.expm1(-theta * u)))
            return _normal_scores(-np.log1p(math.expm1(-theta) * np.exp(-exponential / frailty)) / theta)
        clayton = _normal_scores((1 + exponential / special.gammaincinv(1 / theta, u)) ** (-1 / theta))
        return clayton if self.family == "clayton" else -clayton


def _normal_scores(uniforms: Floats) -> Floats:
    return np.asarray(special.ndtri(np.clip(uniforms, 1e-15, 1 - 1e-15)))


def at_tau(family: Family, tau: float) -> Copula:
    from statsmodels.distributions.copula import api

    if family in ("gaussian", "student"):
        return Copula(family, float(api.GaussianCopula().corr_from_tau(tau)))
    known = {"gumbel": api.GumbelCopula, "frank": api.FrankCopula}.get(family, api.ClaytonCopula)
    return Copula(family, float(known().theta_from_tau(tau)))


def at_taus(family: Family, taus: Floats) -> Copula:
    """An elliptical copula with a τ for each pair. The diagonal is not read."""
    correlations = np.sin(np.pi / 2 * taus)
    np.fill_diagonal(correlations, 1)
    try:
        return Copula(family, 0.0, tuple(map(tuple, np.linalg.cholesky(correlations).tolist())))
    except np.linalg.LinAlgError:
        raise ValueError("no distribution has all these taus together; weaken some") from None
