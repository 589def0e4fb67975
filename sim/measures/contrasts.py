"""Comparing the absolute bias of two methods that saw the same data sets."""

import math

import numpy as np
from scipy.special import stdtr

from sim.arrays import Floats
from sim.measures.performance import mean


def against_margin(lower: float, upper: float, margin: float) -> str:
    if lower > margin or upper < -margin:
        return "exceeds"
    return "equivalent" if -margin < lower and upper < margin else "inconclusive"


def tipping_margin(contrasts: Floats, half_widths: Floats) -> Floats:
    """The margin above which no contrast exceeds: the largest lower bound on a contrast's size."""
    tipping: Floats = np.maximum((np.abs(contrasts) - half_widths).max(axis=-1), 0.0)
    return tipping


def equal_absolute_bias(first: Floats, second: Floats) -> float:
    """The p-value for |b_first| = |b_second|, from errors paired by replication.

    The two are equal exactly when their difference or their sum is zero, so the larger of two paired
    t-tests' p-values is valid, even at zero bias (an intersection-union test).
    """
    paired = ~(np.isnan(first) | np.isnan(second))
    if paired.sum() < 2:
        return 1.0
    tests = (mean(first[paired] + sign * second[paired]) for sign in (1, -1))
    least = min(abs(t.value) / t.mcse if t.mcse > 0 else math.inf if t.value else 0.0 for t in tests)
    return float(2 * stdtr(paired.sum() - 1, -least))
