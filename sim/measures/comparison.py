"""All that the standard report says of one method in one condition, as a flat row of numbers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sim.arrays import Flags, Floats, Ints
from sim.measures.performance import Measure, critical_value, mean, performance, relative_precision, share

ORDER = (
    *("nsim", "thetamean", "thetamedian", "se2mean", "se2median", "bias", "rbias", "empse", "mse"),
    *("relprec", "modelse", "relerror", "cover", "becover", "power"),
)
SHARES = ("cover", "becover", "power")
ALPHA = (0.05,)
TESTS = "reject_count"  # among a method's numbers: the p-values behind its rejection rates
LACKING = "_lacking"  # after an output's name, or relprec: the usable replications that it leaves out
_NEED_TRUTH = ("bias", "rbias", "mse", "cover", "becover")
CENTILES = 100  # intervals to a zip plot


@dataclass(frozen=True)
class Estimates:
    """One method's results. Position i is replication i for every method, with NaN where it has none.

    With no truth, give NaN for it and ``has_truth=False``. With no estimate, use ``without_estimate``.
    ``p`` gives the rejection rates, and each of ``outputs`` gives its mean; logical values are 0 and 1.
    """

    estimate: Floats
    truth: Floats
    se: Floats | None = None
    limits: tuple[Floats, Floats] | None = None
    p: Floats | None = None
    outputs: Mapping[str, Floats] = field(default_factory=dict)
    has_truth: bool = True
    succeeded: Flags | None = None  # only for a method that gives no estimate

    @classmethod
    def without_estimate(
        cls, succeeded: Flags, p: Floats | None = None, outputs: Mapping[str, Floats] | None = None
    ) -> "Estimates":
        nothing = np.full(len(succeeded), math.nan)
        return cls(nothing, nothing, p=p, outputs=outputs or {}, has_truth=False, succeeded=succeeded)

    @property
    def gives_estimate(self) -> bool:
        return self.succeeded is None

    @property
    def usable(self) -> Flags:
        if self.succeeded is not None:
            return self.succeeded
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
        error = self.estimate - (self.truth if self.has_truth else 0)
        error[~self.usable] = np.nan
        return error


def flat(measures: dict[str, Measure]) -> dict[str, float]:
    return {
        column: number
        for name, measure in measures.items()
        for column, number in ((name, measure.value), (f"{name}_mcse", measure.mcse))
    }


def rejections(alpha: Sequence[float]) -> dict[str, float]:
    """Each rejection rate's name and level: ``reject``, or with several levels ``reject_0.05`` and so on."""
    return {f"reject_{at:.10g}" if len(alpha) > 1 else "reject": at for at in alpha}


def numbers(
    own: Estimates,
    reference: Estimates | None,
    level: float,
    paired: bool = True,
    alpha: Sequence[float] = ALPHA,
) -> dict[str, float]:
    """Each measure that the results allow, with its ``_mcse``; and the counts behind the shares."""
    usable = own.usable
    if own.gives_estimate:
        row = _of_estimates(own, reference, level, paired)
    else:
        row = flat({"nsim": Measure(int(usable.sum()))})
    if own.p is not None:
        p = own.p[usable & ~np.isnan(own.p)]
        rates = {
            name: share(p <= at) if len(p) > 1 else Measure(math.nan)
            for name, at in rejections(alpha).items()
        }
        row |= flat(rates) | {TESTS: len(p)}
    for name, values in own.outputs.items():
        given = values[usable & ~np.isnan(values)]
        with np.errstate(invalid="ignore", over="ignore"):
            row |= flat({name: mean(given)})
        if lacking := int(usable.sum()) - len(given):
            row[name + LACKING] = lacking
    return row


def _of_estimates(
    own: Estimates, reference: Estimates | None, level: float, paired: bool
) -> dict[str, float]:
    measures = performance(own.estimate, own.truth if own.has_truth else 0.0, own.se, level, own.limits)
    if not own.has_truth:
        measures["thetamean"] = measures["bias"]  # about zero, it is the mean with its error
        measures = {name: measure for name, measure in measures.items() if name not in _NEED_TRUTH}
    counts = {"intervals": int(own.has_interval.sum())}
    if reference is own:
        measures["relprec"] = Measure(0.0, 0.0) if measures["nsim"].value > 1 else Measure(math.nan)
    elif reference and reference.gives_estimate:
        measures["relprec"] = relative_precision(own.error, reference.error, paired)
        if paired and reference.usable.any() and (lacking := int((own.usable & ~reference.usable).sum())):
            counts["relprec" + LACKING] = lacking
    return flat({name: measures[name] for name in ORDER if name in measures}) | counts


def zipped(own: Estimates, level: float) -> dict[str, float]:
    """Intervals about the truth, at even ranks of how nearly they miss it (Morris, White and Crowther 2019)."""
    has = own.has_interval
    if not own.has_truth or not (count := int(has.sum())):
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
