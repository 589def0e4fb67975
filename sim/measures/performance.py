"""The performance measures of Morris, White and Crowther (2019), under rsimsum's names."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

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
    if len(hits) == 0:
        return Measure(math.nan)
    value = float(hits.mean())
    return Measure(value, math.sqrt(value * (1 - value) / len(hits)))


def critical_value(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level}")
    return NormalDist().inv_cdf(0.5 + level / 2)


def wilson(successes: float, trials: float, level: float) -> tuple[float, float]:
    """Wilson's interval for a share.

    It is written out, since importing statsmodels for it would take longer than summarising a million rows.
    """
    if not trials:
        return math.nan, math.nan
    z2 = critical_value(level) ** 2
    centre, spread = successes + z2 / 2, math.sqrt(z2 * (successes * (1 - successes / trials) + z2 / 4))
    return max(0.0, (centre - spread) / (trials + z2)), min(1.0, (centre + spread) / (trials + z2))


def performance(
    estimate: ArrayLike,
    truth: ArrayLike,
    se: ArrayLike | None = None,
    level: float = 0.95,
    limits: tuple[Floats, Floats] | None = None,
) -> dict[str, Measure]:
    """One method's measures in one condition.

    A replication with no estimate, or no standard error where those are given, is left out of every
    measure, and ``nsim`` counts the rest. With fewer than two, the measures are NaN. The truth may vary
    by replication; spread is then that of the estimate about its own truth. Intervals are Wald's, unless
    their ``limits`` are given. One that lacks a limit is left out of coverage and power, and no more.
    """
    b = np.asarray(estimate, dtype=np.float64)
    s = np.broadcast_to(1.0, b.shape) if se is None else np.asarray(se, dtype=np.float64)
    true = np.broadcast_to(np.asarray(truth, dtype=np.float64), b.shape)
    if b.ndim != 1 or s.shape != b.shape:
        raise ValueError("estimate and se must be lists of the same length")
    if np.isinf(b).any() or np.isinf(s).any() or (s < 0).any():
        raise ValueError("an estimate or a standard error is infinite, or a standard error is negative")
    kept = ~(np.isnan(b) | np.isnan(s))
    nsim = int(kept.sum())

    def usable(values: Floats) -> Floats:
        return np.full(2, math.nan) if nsim < 2 else values if nsim == len(kept) else values[kept]

    b, s, true = usable(b), usable(s), usable(true)
    n, error = len(b), b - true
    with np.errstate(divide="ignore", invalid="ignore"):
        empse = error.std(ddof=1)
        measures = {
            "thetamean": Measure(float(b.mean())),
            "thetamedian": Measure(float(np.median(b))),
            "bias": mean(error),
            "rbias": mean(error / true) if true.all() else Measure(math.nan),
            "empse": Measure(empse, empse / math.sqrt(2 * (n - 1))),
            "mse": mean(error**2),
        }
        del error
        if se is not None:
            measures |= _model_errors(s**2, empse)
    if limits or se is not None:
        lower, upper = map(usable, limits) if limits else (None, None)

        def holding(point: Floats | float) -> Flags:
            if lower is None or upper is None:
                return np.abs(b - point) <= critical_value(level) * s
            return ((lower <= point) & (point <= upper))[~(np.isnan(lower) | np.isnan(upper))]

        measures |= {
            "cover": share(holding(true)),
            "becover": share(holding(true + measures["bias"].value)),
            "power": share(~holding(0.0)),
        }
    return {"nsim": Measure(nsim)} | (measures if nsim > 1 else dict.fromkeys(measures, Measure(math.nan)))


def _model_errors(variances: Floats, empse: float) -> dict[str, Measure]:
    n, modelse = len(variances), np.sqrt(variances.mean())
    error, ratio = np.sqrt(variances.var(ddof=1) / (4 * n * modelse**2)), modelse / empse
    return {
        "se2mean": Measure(float(variances.mean())),
        "se2median": Measure(float(np.median(variances))),
        "modelse": Measure(modelse, error),
        "relerror": Measure(
            100 * (ratio - 1), 100 * ratio * np.sqrt((error / modelse) ** 2 + 1 / (2 * (n - 1)))
        ),
    }


def relative_precision(estimate: Floats, reference: Floats, paired: bool = True) -> Measure:
    """The percentage gain in precision over a reference method, on the data sets where both have a result.

    Position i of both arrays is replication i, with NaN where a method has no result. If they are not
    ``paired`` so, all results count, and there is no error: it depends on the methods' correlation.
    """
    has, reference_has = ~np.isnan(estimate), ~np.isnan(reference)
    if paired:
        has = reference_has = has & reference_has
    if min(has.sum(), reference_has.sum()) < 2:
        return Measure(math.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = reference.var(ddof=1, where=reference_has) / estimate.var(ddof=1, where=has)
        if not paired or has.sum() < 3:
            return Measure(100 * (ratio - 1))
        x, y = estimate[has], reference[has]
        x -= x.sum() / len(x)
        y -= y.sum() / len(y)
        unshared = np.maximum(0, 1 - (x * y).sum() ** 2 / ((x * x).sum() * (y * y).sum()))
        return Measure(100 * (ratio - 1), 200 * ratio * np.sqrt(unshared / (len(x) - 1)))
