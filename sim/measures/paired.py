"""Comparing methods on the same data sets: their differences, and their measures where some have failed."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sim.arrays import Flags, Floats
from sim.measures.comparison import ALPHA, Estimates, flat, rejections
from sim.measures.performance import Measure, mean


class Rivals:
    """The methods that answer for one estimand in one condition. Those that never succeeded are left out."""

    def __init__(self, methods: Mapping[str, Estimates]) -> None:
        self.working = {method: own for method, own in methods.items() if own.usable.any()}
        self._common = np.logical_and.reduce([own.usable for own in self.working.values()])

    def on_other_bases(
        self, method: str, level: float, fallback: str | None = None
    ) -> Iterator[tuple[str, Estimates]]:
        """A method's results on each basis that failures call for.

        ``common`` keeps the data sets where all succeeded, and ``fallback`` has that method stand in where it failed.
        """
        if (own := self.working.get(method)) is None:
            return
        if len(self.working) > 1 and not self._common.all():
            yield "common", restricted(own, self._common)
        if fallback in self.working and method != fallback and not own.usable.all():
            yield "fallback", backed_up(own, self.working[fallback], level)


def differences(
    own: Estimates, other: Estimates, level: float, alpha: Sequence[float] = ALPHA
) -> dict[str, float]:
    """One method less another, on the ``nsim`` data sets where both succeeded, for each measure that is a mean."""
    both = own.usable & other.usable
    theirs = _scores(other, level, alpha, both)
    measures = {"nsim": Measure(int(both.sum()))}
    for name, score in _scores(own, level, alpha, both).items():
        if name in theirs:
            with np.errstate(invalid="ignore", over="ignore"):
                gaps = score() - theirs[name]()
                measures[name] = mean(gaps[~np.isnan(gaps)])
    return flat(measures)


def _scores(
    own: Estimates, level: float, alpha: Sequence[float], picks: Flags
) -> dict[str, Callable[[], Floats]]:
    """For each measure that is a mean, a function that gives its terms. Only one is held in memory at a time."""

    def holds(point: Floats | float) -> Floats:
        lower, upper = own.interval(level, picks)
        return np.where(np.isnan(lower) | np.isnan(upper), math.nan, (lower <= point) & (point <= upper))

    def rejects(at: float) -> Callable[[], Floats]:
        p = np.asarray(own.p)
        return lambda: np.where(np.isnan(p[picks]), math.nan, p[picks] <= at)

    def given(values: Floats) -> Callable[[], Floats]:
        return lambda: values[picks]

    scores: dict[str, Callable[[], Floats]] = {}
    if own.gives_estimate:
        if own.has_truth:
            scores |= {"bias": lambda: own.error[picks], "mse": lambda: own.error[picks] ** 2}
        else:
            scores["thetamean"] = given(own.estimate)
        if own.limits or own.se is not None:
            if own.has_truth:
                scores["cover"] = lambda: holds(own.truth[picks])
            scores["power"] = lambda: 1 - holds(0.0)
    if own.p is not None:
        scores |= {name: rejects(at) for name, at in rejections(alpha).items()}
    return scores | {name: given(values) for name, values in own.outputs.items()}


def restricted(own: Estimates, kept: Flags) -> Estimates:
    """A method's results on some of the data sets only."""
    if own.succeeded is not None:
        return replace(own, succeeded=own.succeeded & kept)
    return replace(own, estimate=np.where(kept, own.estimate, math.nan))


def backed_up(own: Estimates, fallback: Estimates, level: float) -> Estimates:
    """A method's results, with the fallback's on the data sets where it failed.

    It has only what both give: with a fallback that has no interval, there is no coverage.
    """
    works, every = own.usable, np.ones(len(own.estimate), bool)

    def merged(ours: Floats, theirs: Floats) -> Floats:
        return np.where(works, ours, np.where(fallback.usable, theirs, math.nan))

    limits = None
    if (own.limits or fallback.limits) and all(one.limits or one.se is not None for one in (own, fallback)):
        ours, theirs = own.interval(level, every), fallback.interval(level, every)
        limits = merged(ours[0], theirs[0]), merged(ours[1], theirs[1])
    return Estimates(
        merged(own.estimate, fallback.estimate),
        merged(own.truth, fallback.truth),
        None if own.se is None or fallback.se is None else merged(own.se, fallback.se),
        limits,
        None if own.p is None or fallback.p is None else merged(own.p, fallback.p),
        {
            n: merged(values, fallback.outputs[n])
            for n, values in own.outputs.items()
            if n in fallback.outputs
        },
        has_truth=own.has_truth and fallback.has_truth,
        succeeded=None if own.gives_estimate and fallback.gives_estimate else works | fallback.usable,
    )
