"""From one condition's replications to its row of the per-condition table."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from sim.arrays import Floats
from sim.engine import Replications, generator
from sim.measures.contrasts import equal_absolute_bias
from sim.measures.performance import Measure, critical_value, mean, performance
from sim.measures.resampling import measured, resampled_means
from sim.study.model.pipelines import Trial
from sim.study.model.study_settings import CONTENDERS, PAIRS, Settings, Truth
from sim.study.model.world import World

Cells = Iterator[tuple[str, float | Measure]]


@dataclass(frozen=True)
class Integrals:
    """Each world's truth and overlap, computed once for all the campaigns that share the world."""

    name: str
    plan: Truth
    _known: dict[str, dict[str, Measure]] = field(default_factory=dict)

    def of(self, world: World, replications: Replications) -> dict[str, Measure]:
        if replications.condition not in self._known:
            rng = generator(replications.seed, "truth", self.name, replications.condition)
            each = [world.truth(rng, self.plan.log2_points) for _ in range(self.plan.scramblings)]
            self._known[replications.condition] = {
                key: mean(np.array([one[key] for one in each])) for key in each[0]
            }
        return self._known[replications.condition]


@dataclass(frozen=True)
class Summary:
    """Each method's bias, and more where a campaign asks.

    Attributes:
        first: also the bias over only so many replications.
        halves: also the bias over the even, and over the odd, replications.
        differences: also, under each name, the mean of one method's estimate less another's.
        resampled: also what resampling the replications gives, jointly across methods.
        full: also every performance measure, the tests between contenders, and the designs' ranks.
    """

    settings: Settings
    integrals: Integrals
    first: tuple[int, ...] = ()
    halves: bool = False
    differences: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    resampled: bool = False
    full: bool = False

    def __call__(self, world: World, replications: Replications) -> Mapping[str, float]:
        integrals = self.integrals.of(world, replications)
        error = replications["estimate"] - integrals["truth"].value
        cells = [
            *(integrals.items() if self.full else [("truth", integrals["truth"])]),
            *self._basic(replications, error),
        ]
        if self.resampled:
            cells += self._resampled(replications, error)
        if self.full:
            cells += self._full(world, replications, error, integrals["truth"].value)
        return _columns(cells)

    def _basic(self, replications: Replications, error: Floats) -> Cells:
        for m, method in enumerate(replications.methods):
            done = ~np.isnan(error[:, m])
            yield f"{method}.bias", mean(error[done, m])
            for count in self.first:
                yield f"{method}.bias_of_{count}", mean(error[:count, m][done[:count]]).value
            for half in range(2 * self.halves):
                yield f"{method}.half_{half}", mean(error[half::2, m][done[half::2]]).value
            yield f"{method}.target", mean(replications["target"][done, m]).value
            yield f"{method}.out_of_reach", int((replications["reached"][:, m] == 0).sum())
            yield f"{method}.separated", int((replications["separated"][:, m] == 1).sum())
        for name, (first, second) in self.differences.items():
            gap = error[:, replications.methods.index(first)] - error[:, replications.methods.index(second)]
            yield name, mean(gap[~np.isnan(gap)])

    def moments(self, replications: Replications, error: Floats) -> Floats:
        """The means of the error, its square, the squared standard error and coverage: by draw and method."""
        plan, se = self.settings.analysis, replications["se"]
        covered = np.where(np.isnan(error), np.nan, np.abs(error) <= critical_value(plan.level) * se)
        moments = np.stack([error, error**2, se**2, covered], axis=1)
        return resampled_means(moments, plan.resamples, replications.rng("resampling")).transpose(1, 0, 2)

    def _resampled(self, replications: Replications, error: Floats) -> Cells:
        bias, squared, se2, cover = self.moments(replications, error)
        variance = (squared - bias**2) * len(error) / (len(error) - 1)
        draws = {"bias": bias, "abs_bias": np.abs(bias)}
        if self.full:
            draws |= {
                "se_ratio": np.sqrt(se2 / variance),
                "cover": cover,
                "variance_share": 1 - bias**2 / squared,
            }
        groups = {method: [m] for m, method in enumerate(replications.methods)}
        if set(CONTENDERS) <= groups.keys():
            groups["contenders"] = [replications.methods.index(name) for name in CONTENDERS]
            sizes = draws["abs_bias"][:, groups["contenders"]]
            covariance = np.cov(sizes[1:].T)
            for (i, first), (j, second) in product(enumerate(CONTENDERS), repeat=2):
                yield f"covariance.{first}.{second}", covariance[i, j]
            yield "contenders.spread", measured(np.ptp(sizes, axis=1) / sizes.mean(axis=1))
        for (group, members), (name, values) in product(groups.items(), draws.items()):
            yield f"{group}.resampled_{name}", measured(values[:, members].mean(axis=1))

    def _full(self, world: World, replications: Replications, error: Floats, truth: float) -> Cells:
        # Ranks are measured on a trial, not taken from the designs' declarations.
        trial = Trial(self.settings.pipelines, world, replications.rng("rank"))
        for m, method in enumerate(replications.methods):
            measures = performance(
                replications["estimate"][:, m], truth, replications["se"][:, m], self.settings.analysis.level
            )
            yield from (
                (f"{method}.{name}", measures[name])
                for name in ("empse", "mse", "modelse", "relerror", "cover")
            )
            done = ~np.isnan(error[:, m])
            yield f"{method}.edf", mean(replications["edf"][done, m])
            yield f"{method}.largest_target", replications["target"][done, m].max(initial=0)
            yield (
                f"{method}.rank",
                np.linalg.matrix_rank(trial.design(method).rows(trial.cohort.periods_at_risk)),
            )
        for first, second in ((CONTENDERS[i], CONTENDERS[j]) for i, j in PAIRS):
            pair = error[:, [replications.methods.index(first), replications.methods.index(second)]]
            yield f"p.{first}.{second}", equal_absolute_bias(*pair.T)


@dataclass(frozen=True)
class Accuracy:
    """Each method's bias, root mean squared error and coverage, and its error less the reference method's."""

    summary: Summary
    reference: str

    def __call__(self, world: World, replications: Replications) -> Mapping[str, float]:
        error = replications["estimate"] - self.summary.integrals.of(world, replications)["truth"].value
        bias, squared, _, cover = self.summary.moments(replications, error)
        rmse = np.sqrt(squared)
        over = rmse - rmse[:, [replications.methods.index(self.reference)]]
        draws = {"bias": bias, "rmse": rmse, "cover": cover, "excess": over}
        return _columns(
            (f"{method}.{name}", measured(values[:, m]))
            for m, method in enumerate(replications.methods)
            for name, values in draws.items()
        )


def _columns(cells: Iterable[tuple[str, float | Measure]]) -> dict[str, float]:
    row: dict[str, float] = {}
    for name, cell in cells:
        row |= {name: cell.value, f"{name}_mcse": cell.mcse} if isinstance(cell, Measure) else {name: cell}
    return row
