"""Standardised survival and the difference in restricted mean survival time, by the g-formula."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from sim.arrays import Floats
from sim.survival.design import Design
from sim.survival.fit import HazardFit
from sim.survival.solver.standardise import difference


@dataclass(frozen=True, eq=False)
class Standardised:
    """ΔRMST (treated less control), its standard error, each arm's S(0), ..., S(K), and each patient's own difference."""

    estimate: float
    se: float
    treated: Floats
    control: Floats
    differences: Floats


def g_formula(
    fit: HazardFit, treated: Design, control: Design, width: float = 1.0, weights: Floats | None = None
) -> Standardised:
    """Average each patient's fitted survival with treatment set to one, and set to zero.

    RMST = width × (S(0) + ... + S(K-1)) (Hernán and Robins, *Causal Inference: What If*, section
    17.5, for the curves). The variance is the delta method on the frequentist covariance of the
    coefficients, plus the variance of the patients' own differences over n, for sampling the covariates.

    Args:
        fit: the fitted hazard.
        treated: the fit's design, had every patient been treated.
        control: the same, had none been.
        width: the length of a period.
        weights: of S(0), ..., S(K) in that sum, for another rule or unequal periods.
    """
    if treated.subject.shape != control.subject.shape or treated.period.shape != control.period.shape:
        raise ValueError("treated and control must describe the same patients, periods and columns")
    return _standardised(fit, treated, control, -1, width, weights)


def effect_of_column(fit: HazardFit, design: Design, column: int, width: float = 1.0) -> Standardised:
    """``g_formula`` for a treatment that enters one column alone, which saves copying the design for each arm."""
    if not 0 <= column < len(design.penalised):
        raise ValueError(f"the design has no column {column}")
    return _standardised(fit, design, design, column, width, None)


def _standardised(
    fit: HazardFit, treated: Design, control: Design, switched: int, width: float, weights: Floats | None
) -> Standardised:
    (patients, size), periods = treated.subject.shape, len(treated.period)
    if size != len(fit.coef):
        raise ValueError(f"the designs have {size} columns, and the fit has {len(fit.coef)}")
    if not fit.information.shape == fit.bayesian_covariance.shape == (size, size):
        raise ValueError(f"the fit's information and covariance must each be {size} by {size}")
    if not 0 < width < math.inf:
        raise ValueError(f"width must be positive and finite, not {width}")
    if weights is None:
        weights = _left_ends(periods)
    elif (weights := np.array(weights, dtype=np.float64)).shape != (periods + 1,):
        raise ValueError("weights must hold one value more than there are periods")
    curves, differences = np.empty((2, periods + 1)), np.empty(patients)
    estimate, variance = difference(
        treated.subject.T,
        treated.period.T,
        control.subject.T,
        control.period.T,
        switched,
        np.ascontiguousarray(fit.coef, np.float64),
        np.ascontiguousarray(fit.bayesian_covariance, np.float64),
        np.ascontiguousarray(fit.information, np.float64),
        fit.link == "cloglog",
        weights,
        float(width),
        curves,
        differences,
    )
    return Standardised(estimate, math.sqrt(variance), curves[0], curves[1], differences)


@cache
def _left_ends(periods: int) -> Floats:
    return np.append(np.ones(periods), 0.0)
