"""Recorded times laid on equal periods, and the restricted mean that goes with them."""

import math
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from sim.arrays import Flags, Floats, Ints
from sim.survival.design import Design
from sim.survival.fit import HazardFit, fit_hazard
from sim.survival.gformula import g_formula
from sim.survival.patients import Patients

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True, eq=False)
class Effect:
    """ΔRMST (treated less control) with its 95% interval, and each arm's survival at ``times``."""

    estimate: float
    se: float
    times: Floats = field(repr=False)
    treated: Floats = field(repr=False)
    control: Floats = field(repr=False)

    @property
    def lower(self) -> float:
        return self.estimate - _Z * self.se

    @property
    def upper(self) -> float:
        return self.estimate + _Z * self.se


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Period k is (k - 1, k] widths, and the first also holds time zero.

    A patient who is censored inside a period counts as at risk in it if followed for half of it or
    more. Counting all of them would lower every hazard, and counting none would raise it.
    """

    periods: int
    width: float
    periods_at_risk: Ints  # zero for a patient censored in the first half of the first period
    event: Flags  # by the horizon
    timing: float  # how far into its period the mean event falls, from 0 to 1

    @classmethod
    def of(cls, time: Floats, event: Flags, horizon: float, periods: int) -> "FollowUp":
        # Rounded, so that a time on a boundary stays there in any unit.
        widths = np.round(np.minimum(time, 2 * horizon) / horizon * periods, 9)
        event = event & (widths <= periods)
        last = np.where(event, np.maximum(np.ceil(widths), 1), np.minimum(np.floor(widths + 0.5), periods))
        timing = float(np.mean((widths - last + 1)[event])) if event.any() else 0.5
        return cls(periods, horizon / periods, last.astype(np.int64), event, timing)

    def information(self, design: Design) -> Floats:
        """X'WX at the crude hazard: what the rows at risk can tell, whatever their outcomes."""
        everywhere = Design.from_columns(design.subject.T, design.period.T, np.ones_like(design.penalised))
        at_one_half = fit_hazard(*self.observed(everywhere), penalty=1e20, tolerance=1e-3).information
        crude = (self.event.sum() + 0.5) / (self.periods_at_risk.sum() + 1)
        return np.asarray(4 * crude * (1 - crude) * at_one_half)

    def observed(self, design: Design) -> tuple[Design, Ints, Flags]:
        """The arguments of ``fit_hazard``, for the patients who are at risk in some period."""
        seen = self.periods_at_risk > 0
        return design if seen.all() else design.among(seen), self.periods_at_risk[seen], self.event[seen]

    def standardise(self, fit: HazardFit, treated: Design, control: Design) -> Effect:
        """The g-formula, with RMST = width × (θ S(0) + S(1) + ... + S(K-1) + (1 - θ) S(K)), θ being ``timing``.

        That is the trapezoid rule if events fall mid-period on average, and ``g_formula``'s own sum if they
        all fall at the ends of periods. It mixes the sums to S(K-1) and to S(K), and their errors are mixed
        likewise: exact if the two are perfectly correlated, as they nearly are, and otherwise too large.
        """
        short = g_formula(fit, treated, control, self.width)
        long = g_formula(fit, _one_period_longer(treated), _one_period_longer(control), self.width)
        return Effect(
            self.timing * short.estimate + (1 - self.timing) * long.estimate,
            self.timing * short.se + (1 - self.timing) * long.se,
            np.linspace(0, self.periods * self.width, self.periods + 1),
            short.treated,
            short.control,
        )


def _one_period_longer(design: Design) -> Design:
    """The sum ends at the start of the last period, so that period's hazard does not matter."""
    period = np.ascontiguousarray(np.vstack([design.period, design.period[-1]]).T)
    return Design.from_columns(design.subject.T, period, design.penalised)


def independent(information: Floats) -> Flags:
    """The columns that those before them do not span."""
    left, kept = information.copy(), np.zeros(len(information), dtype=bool)
    for j in range(len(left)):
        if left[j, j] > 1e-8 * information[j, j] > 0:
            kept[j] = True
            left -= np.outer(left[j], left[j] / left[j, j])
    return kept


def kaplan_meier(time: Floats, event: Flags, treated: Flags, horizon: float) -> Effect:
    """The difference between the areas under the two curves, on the times as recorded.

    The variance is Greenwood's: the sum of A² d / (n (n - d)), with A the area that is still to come.
    """
    event = event & (time <= horizon)
    times = np.concatenate([[0.0], np.unique(time[event]), [horizon]])
    curves, areas, variance = [], [], 0.0
    for arm in (treated, ~treated):
        patients = Patients(time[arm], event[arm])
        curve, dying = patients.curve, np.unique(patients.time[patients.event])
        deaths, at_risk = patients.events_at(dying), patients.at_risk(dying)
        to_come = np.cumsum((curve.at(dying) * np.diff(dying, append=horizon))[::-1])[::-1]
        curves.append(np.append(1.0, curve.at(times[1:])))
        areas.append(curve.rmst(horizon))
        variance += float(to_come**2 @ (deaths / at_risk / np.maximum(at_risk - deaths, 1)))
    return Effect(areas[0] - areas[1], math.sqrt(variance), times, curves[0], curves[1])
