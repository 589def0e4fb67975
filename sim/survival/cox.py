"""Cox's model with the arm as its only covariate, and Efron's handling of ties.

The counts of each arm at each event time suffice, which makes this far quicker than a general fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sim.arrays import Floats
from sim.survival import wald
from sim.survival.patients import Patients

_MOST_STEPS = 100  # of Newton's method, each of which moves a log ratio by at most 1


@dataclass(frozen=True)
class HazardRatio:
    """A log hazard ratio and its standard error.

    Both are NaN where the likelihood has no maximum, as when an arm has no event.
    """

    log: float
    se: float

    @property
    def ratio(self) -> float:
        return float(np.exp(self.log))

    @property
    def interval(self) -> tuple[float, float]:
        """Wald's, at 95%."""
        lower, upper = np.exp(wald.limits(self.log, self.se))
        return float(lower), float(upper)


def hazard_ratios(arms: Sequence[Patients]) -> list[HazardRatio]:
    """Each later arm against the first, from one model of them all."""
    times = np.unique(np.concatenate([arm.time[arm.event] for arm in arms]))
    events = np.column_stack([arm.events_at(times) for arm in arms])
    at_risk = np.column_stack([arm.at_risk(times) for arm in arms])

    # A ratio is finite if events lead from the arm to the reference and back, through arms then at risk.
    leads = np.linalg.matrix_power((events.T @ at_risk > 0) | np.eye(len(arms), dtype=bool), len(arms))
    finite = np.flatnonzero(leads[0] & leads[:, 0])
    log, se = np.full((2, len(arms)), np.nan)
    if len(finite) > 1:
        events, at_risk = events[:, finite], at_risk[:, finite]
        tied = events.sum(axis=1)
        row = np.repeat(np.arange(len(times)), tied)
        gone = (np.arange(len(row)) - (tied.cumsum() - tied)[row]) / tied[row]
        log[finite[1:]], se[finite[1:]] = _maximise(
            at_risk[row] - gone[:, None] * events[row], events.sum(axis=0)
        )
    return [HazardRatio(float(b), float(s)) for b, s in zip(log[1:], se[1:], strict=True)]


def _maximise(risk_sets: Floats, events: Floats) -> tuple[Floats, Floats]:
    def deviance(log: Floats) -> float:
        return float(np.log(risk_sets @ np.exp(log)).sum() - events @ log)

    log = np.zeros(len(events))
    for _ in range(_MOST_STEPS):
        share = risk_sets * np.exp(log)
        share /= share.sum(axis=1, keepdims=True)
        expected = share.sum(axis=0)
        covariance = np.linalg.inv((np.diag(expected) - share.T @ share)[1:, 1:])
        step = np.append(0.0, covariance @ (events - expected)[1:])
        if np.abs(step).max() < 1e-9:
            return log[1:], np.sqrt(np.diag(covariance))
        step /= max(1.0, np.abs(step).max())
        while np.abs(step).max() > 1e-3 and deviance(log + step) > deviance(log):
            step /= 2
        log += step
    raise ArithmeticError(f"the Cox model did not converge in {_MOST_STEPS} steps")
