"""The performance measures of Morris, White and Crowther (2019), under rsimsum's names."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from sim.arrays import Flags, Floats


@dataclass(frozen=True)
class Measure:
    """A value, its Monte Carlo standard error (NaN if it has none), and any caveat that goes with it."""

    value: float
    mcse: float = math.nan
    note: str | None = None


def average(independent: Sequence[Measure]) -> Measure:
    """The mean of measures from separate conditions."""
    values, errors = np.array([(measure.value, measure.mcse) for measure in independent]).T
    return Measure(values.mean(), np.sqrt(errors @ errors) / len(errors))


def mean(values: Floats) -> Measure:
    if len(values) < 2:
        return Measure(math.nan)
    return Measure(float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values)))


def share(hits: Flags) -> Measure:
    value = float(hits.mean())
    return Measure(value, math.sqrt(value * (1 - value) / len(hits)))


def critical_value(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level}")
    return float(ndtri(0.5 + level / 2))


def performance(
    estimate: ArrayLike, truth: ArrayLike, se: ArrayLike | None = None, level: float = 0.95
) -> dict[str, Measure]:
    """One method's measures in one condition.

    A replication with no estimate, or no standard error where those are given, is left out of every
    measure, and ``nsim`` counts the rest. With fewer than two, the measures are NaN. The truth may vary
    by replication; spread is then that of the estimate about its own truth. Intervals are Wald's.
    """
    b = np.asarray(estimate, dtype=np.float64)
    s = np.ones_like(b) if se is None else np.asarray(se, dtype=np.float64)
    true = np.broadcast_to(np.asarray(truth, dtype=np.float64), b.shape)
    if b.ndim != 1 or s.shape != b.shape:
        raise ValueError("estimate and se must be lists of the same length")
    if np.isinf(b).any() or np.isinf(s).any() or (s < 0).any():
        raise ValueError("an estimate or a standard error is infinite, or a standard error is negative")
    kept = ~(np.isnan(b) | np.isnan(s))
    nsim = int(kept.sum())
    b, s, true = (values[kept] if nsim > 1 else np.full(2, math.nan) for values in (b, s, true))
    n, error, half_width = len(b), b - true, critical_value(level) * s

    with np.errstate(divide="ignore", invalid="ignore"):
        empse, modelse = error.std(ddof=1), np.sqrt(np.mean(s**2))
        modelse_error = np.sqrt(np.var(s**2, ddof=1) / (4 * n * modelse**2))
        ratio = modelse / empse
        measures = {
            "thetamean": Measure(float(b.mean())),
            "thetamedian": Measure(float(np.median(b))),
            "bias": mean(error),
            "rbias": mean(error / true) if true.all() else Measure(math.nan),
            "empse": Measure(empse, empse / math.sqrt(2 * (n - 1))),
            "mse": mean(error**2),
        }
        if se is not None:
            measures |= {
                "se2mean": Measure(float(np.mean(s**2))),
                "se2median": Measure(float(np.median(s**2))),
                "modelse": Measure(modelse, modelse_error),
                "relerror": Measure(
                    100 * (ratio - 1),
                    100 * ratio * np.sqrt((modelse_error / modelse) ** 2 + 1 / (2 * (n - 1))),
                ),
                "cover": share(np.abs(error) <= half_width),
                "becover": share(np.abs(error - error.mean()) <= half_width),
                "power": share(np.abs(b) >= half_width),
            }
    return {"nsim": Measure(nsim)} | (measures if nsim > 1 else dict.fromkeys(measures, Measure(math.nan)))


def relative_precision(estimate: Floats, reference: Floats) -> Measure:
    """The percentage gain in precision over a reference method.

    Position i of both arrays is replication i, with NaN where a method has no result.
    """
    has, reference_has = ~np.isnan(estimate), ~np.isnan(reference)
    both = has & reference_has
    if both.sum() < 2:
        return Measure(math.nan)
    ratio = reference[reference_has].var(ddof=1) / estimate[has].var(ddof=1)
    correlation = np.corrcoef(estimate[both], reference[both])[0, 1]
    return Measure(100 * (ratio - 1), 200 * ratio * math.sqrt(max(0, 1 - correlation**2) / (has.sum() - 1)))
