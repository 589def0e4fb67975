"""Wald's 95% interval."""

from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


def limits(estimate: float, se: float) -> tuple[float, float]:
    return estimate - _Z * se, estimate + _Z * se
