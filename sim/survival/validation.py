"""Choosing a trace by cross-validation."""

from collections.abc import Sequence

import numpy as np

from sim.arrays import Flags, Floats, Ints
from sim.survival.design import Design
from sim.survival.fit import coefficient_path

_TOLERANCE = 1e-3  # the grid of traces is thousands of times coarser


def held_out_deviance(
    design: Design, periods_at_risk: Ints, event: Flags, traces: Sequence[float], fold: Ints
) -> Floats:
    """For each trace, the deviance of every fold of patients under the fit to the others."""
    deviance = np.zeros(len(traces))
    for number in np.unique(fold):
        out = fold == number
        coefs = coefficient_path(design.among(~out), periods_at_risk[~out], event[~out], traces, _TOLERANCE)
        followed, held = periods_at_risk[out], design.among(out)
        log_odds = (coefs[:, None] * design.period).reshape(-1, coefs.shape[1]) @ held.subject.T
        log_odds = log_odds.reshape(len(traces), -1)  # by trace, and then by period and patient
        at_risk = np.flatnonzero(np.arange(len(design.period))[:, None] < followed)
        last = (followed - 1) * len(followed) + np.arange(len(followed))
        deviance += 2 * np.log1p(np.exp(log_odds.take(at_risk, axis=1))).sum(axis=1)
        deviance -= 2 * log_odds.take(last[np.flatnonzero(event[out])], axis=1).sum(axis=1)
    return deviance


def best_trace(traces: Sequence[float], deviance: Floats) -> float:
    """The minimum of the parabola through the best trace and its two nearest, within the grid's range."""
    best = int(np.argmin(deviance))
    middle = min(max(best, 1), len(traces) - 2)
    near = slice(middle - 1, middle + 2)
    curvature, slope, _ = np.polyfit(traces[near], deviance[near], 2)
    return float(np.clip(-slope / (2 * curvature), traces[0], traces[-1])) if curvature > 0 else traces[best]
