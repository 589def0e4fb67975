"""Probabilities over worlds, and the guard against a pooled figure that its parts contradict."""

from collections.abc import Mapping

import numpy as np

from sim.arrays import Floats
from sim.measures.performance import Measure


def wins(own: Floats, *rivals: Floats) -> Floats:
    """1 where the absolute bias is below every rival's, 0 where not, NaN where any is unknown."""
    gap = np.abs(own) - np.abs(rivals).min(axis=0)
    return np.where(np.isnan(gap), np.nan, gap < 0)


def contradicting(pooled: Measure, parts: Mapping[str, Measure], null: float, errors: float) -> list[str]:
    """The parts that tell another story than the pooled figure.

    A figure is *resolved* if it lies more than ``errors`` Monte Carlo errors from ``null``. A resolved
    part contradicts the pooled figure if it lies on the other side of ``null``; or if the pooled figure
    is unresolved, and so reads as no effect, while the part lies that many errors from it too.
    """

    def apart(measure: Measure, point: float) -> bool:
        return abs(measure.value - point) > errors * measure.mcse

    return [
        name
        for name, part in parts.items()
        if apart(part, null)
        and (
            (part.value - null) * (pooled.value - null) < 0
            or (not apart(pooled, null) and apart(part, pooled.value))
        )
    ]
