"""All that the standard report says of one method in one condition, as a flat row of numbers."""

import math
from dataclasses import dataclass

import numpy as np

from sim.arrays import Flags, Floats, Ints
from sim.measures.performance import Measure, critical_value, performance, relative_precision

ORDER = (
    *("nsim", "thetamean", "thetamedian", "se2mean", "se2median", "bias", "rbias", "empse", "mse"),
    *("relprec", "modelse", "relerror", "cover", "becover", "power"),
)
SHARES = ("cover", "becover", "power")
CENTILES = 100  # intervals to a zip plot


@dataclass(frozen=True)
class Estimates:
    """One method's results. Position i is replication i for every method, with NaN where it has none."""

    estimate: Floats
    truth: Floats
    se: Floats | None = None
    limits: tuple[Floats, Floats] | None = None

    @property
    def usable(self) -> Flags:
        return ~np.isnan(self.estimate) & (True if self.se is None else ~np.isnan(self.se))

    @property
    def has_interval(self) -> Flags:
        if self.limits is None:
            return self.usable & (self.se is not None)
        return self.usable & ~np.isnan(self.limits[0]) & ~np.isnan(self.limits[1])

    def interval(self, level: float, picks: Flags | Ints) -> tuple[Floats, Floats]:
        """The limits in these replications: the method's own, or else Wald's. NaN where there is neither."""
        if self.limits:
            return self.limits[0][picks], self.limits[1][picks]
        half = math.nan if self.se is None else critical_value(level) * self.se[picks]
        return self.estimate[picks] - half, self.estimate[picks] + half

    @property
    def error(self) -> Floats:
        error = self.estimate - self.truth
        error[~self.usable] = np.nan
        return error


def flat(measures: dict[str, Measure]) -> dict[str, float]:
    return {
        column: number
        for name, measure in measures.items()
        for column, number in ((name, measure.value), (f"{name}_mcse", measure.mcse))
    }


def numbers(
    own: Estimates, reference: Estimates | None, level: float, paired: bool = True
) -> dict[str, float]:
    """Each measure and its ``_mcse``, and the count of ``intervals`` behind coverage and power."""
    measures = performance(own.estimate, own.truth, own.se, level, own.limits)
    if reference is own:
        measures["relprec"] = Measure(0.0, 0.0) if measures["nsim"].value > 1 else Measure(math.nan)
    elif reference:
        gain = relative_precision(own.error, reference.error)
        measures["relprec"] = gain if paired else Measure(gain.value)
    return flat({name: measures[name] for name in ORDER if name in measures}) | {
        "intervals": int(own.has_interval.sum())
    }


def zipped(own: Estimates, level: float) -> dict[str, float]:
    """Intervals about the truth, at even ranks of how nearly they miss it (Morris, White and Crowther 2019)."""
    has = own.has_interval
    if not (count := int(has.sum())):
        return {}
    b, true = own.estimate, own.truth
    strain = b - true  # becomes the error, as a share of the interval's arm on the side of the truth
    with np.errstate(divide="ignore", invalid="ignore"):
        if own.limits:
            arm = np.where(strain > 0, *own.limits)
            np.subtract(b, arm, out=arm)
            strain /= arm
            del arm
            missed = (own.limits[0] > true) | (own.limits[1] < true)
            strain[missed != (np.abs(strain) > 1)] = 1.0  # an estimate may lie outside its own interval
        else:
            strain /= np.asarray(own.se)
    np.abs(np.nan_to_num(strain, copy=False), out=strain)
    strain[~has] = np.inf
    shown = min(count, CENTILES)
    picks = strain.argsort(kind="stable")[((np.arange(shown) + 0.5) * count / shown).astype(int)]
    lower, upper = own.interval(level, picks)
    return {"zipped": shown} | {
        f"zip{rank}.{side}": float(limit[rank] - true[pick])
        for rank, pick in enumerate(picks.tolist())
        for side, limit in (("lower", lower), ("upper", upper))
    }
