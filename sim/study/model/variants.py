"""Pipelines that each change one thing in the replication's, and two measurements on a trial."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from sim.arrays import Floats
from sim.study.model.pipelines import Pipeline, Trial
from sim.study.model.study_settings import Pipelines
from sim.study.model.walk import Station
from sim.study.model.world import World
from sim.survival import spectrum
from sim.survival.columns import TREATMENT
from sim.survival.design import Design
from sim.survival.fit import HazardFit, fit_hazard
from sim.survival.gformula import Standardised
from sim.survival.robust import at_baseline, doubly_robust
from sim.survival.roughness import roughened

REARRANGEMENTS = ("permuted", "rotated", "stretched")
_RESOLUTION = 1e-8  # in months. A smaller change is the processor's rounding, and is recorded as this bound


@dataclass(frozen=True, kw_only=True)
class Rough(Pipeline):
    steps: int

    def design(self, trial: Trial) -> Design:
        return roughened(getattr(trial.pipelines, self.name), trial.cohort, self.steps)


@dataclass(frozen=True, kw_only=True)
class Robust(Pipeline):
    """The propensity is fitted by ridge on the same representation, at one trace for all of them."""

    propensity_trace: float

    def effect(self, trial: Trial, design: Design, fit: HazardFit) -> Standardised:
        treated, baseline = trial.cohort.treatment, at_baseline(design, TREATMENT)
        assignment = fit_hazard(baseline, np.ones(len(treated)), treated, edf=self.propensity_trace)
        plug_in, (propensity,) = super().effect(trial, design, fit), assignment.hazards(baseline)
        estimate, se = doubly_robust(
            plug_in, fit.hazards(design), propensity, treated, *trial.outcome, trial.world.width
        )
        return replace(plug_in, estimate=estimate, se=se)


@dataclass(frozen=True)
class Walked(Pipeline):
    """Named for its last operation on the way from wide to the axis."""

    def design(self, trial: Trial) -> Design:
        return Station(trial.pipelines.wide, trial.pipelines.axis, self.name).design(trial.cohort)


@dataclass(frozen=True)
class Tuned(Pipeline):
    """At a trace of its own: the one given, or the one that minimises its own held-out deviance."""

    def target(self, trial: Trial) -> float:
        return trial.validate([self.name]) if self.trace == "validated" else self.trace


class Unmatched(Pipeline):
    """At a given penalty, whatever trace that gives.

    By default it is the oracle's slight one. With none at all, an empty cell of two flags would fail the fit.
    """

    def lam(self, trial: Trial) -> float:
        return trial.pipelines.oracle_penalty

    def fit(self, trial: Trial, design: Design | None = None) -> tuple[HazardFit, float]:
        fit = trial.fit(design or self.design(trial), penalty=self.lam(trial))
        return fit, fit.edf


@dataclass(frozen=True)
class Power:
    """The cumulative power in as many modes as the matched trace leaves to the penalised columns."""

    name: str

    def __call__(self, trial: Trial) -> Mapping[str, float]:
        design = trial.design(self.name)
        rows, modes = design.rows(trial.cohort.periods_at_risk), trial.oracle.edf - (~design.penalised).sum()
        return {"power": spectrum.cumulative_power(rows, design.penalised, modes, *trial.signal)}


class KeyedTrial(Trial):
    """With a seed of its own, for methods that need random numbers."""

    def __init__(self, pipelines: Pipelines, world: World, rng: np.random.Generator) -> None:
        super().__init__(pipelines, world, rng)
        self.key = rng.integers(2**63)


@dataclass(frozen=True)
class Rearranged:
    """How far the matched estimate moves when the penalised columns are permuted, rotated or stretched.

    Ridge is blind to the first two. The third keeps the span but not the penalty, and shows that a change is seen.
    """

    name: str

    def __call__(self, trial: KeyedTrial) -> Mapping[str, float]:
        design, target, rng = trial.design(self.name), trial.oracle.edf, np.random.default_rng(trial.key)
        (followed, event), mask = trial.outcome, design.penalised
        plain = fit_hazard(design, followed, event, edf=target)

        def embedded(block: Floats) -> Floats:
            full = np.eye(len(mask))
            full[np.ix_(mask, mask)] = block
            return full

        def estimate(coef: Floats) -> float:
            return Pipeline(self.name).effect(trial, design, replace(plain, coef=coef)).estimate

        size = int(mask.sum())
        order, stretch = embedded(rng.permutation(np.eye(size))), embedded(np.diag(rng.uniform(0.5, 2, size)))
        turn = embedded(np.linalg.qr(rng.standard_normal((size, size)))[0])
        # A rotation mixes patient and period terms, so each person-period row becomes a patient of one period.
        rows, ended = design.rows(followed) @ turn, np.zeros(followed.sum(), bool)
        ended[followed.cumsum() - 1] = event
        refits = (
            (order, Design(design.subject @ order, design.period @ order, mask), trial.outcome),
            (turn, Design(rows, np.ones((1, len(mask))), mask), (np.ones_like(ended, np.int64), ended)),
            (stretch, Design(design.subject @ stretch, design.period, mask), trial.outcome),
        )
        usual = estimate(plain.coef)
        return {
            name: max(abs(estimate(change @ fit_hazard(new, *outcome, edf=target).coef) - usual), _RESOLUTION)
            for name, (change, new, outcome) in zip(REARRANGEMENTS, refits, strict=True)
        }
