"""A drawn trial, and the pipelines that estimate its ΔRMST."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, TypeVar, cast

import numpy as np
from scipy.special import expit

from sim.arrays import Floats
from sim.study.model.study_settings import CONTENDERS, ORACLE, Pipelines
from sim.study.model.world import World
from sim.survival import spectrum
from sim.survival.columns import TREATMENT, Penalty
from sim.survival.design import Design
from sim.survival.fit import HazardFit, Link, TraceOutOfReach, fit_hazard
from sim.survival.gformula import Standardised, effect_of_column, g_formula
from sim.survival.representations import represent
from sim.survival.validation import best_trace, held_out_deviance

T = TypeVar("T")

TOLERANCE = 1e-6  # of every fit: far below any Monte Carlo error
ESTIMATES = ("estimate", "se", "edf", "target", "reached", "separated")
SPECTRAL = ("edf", "directions", "gini", "expressivity", "retention")


class Trial:
    """One data set, with the work that its pipelines share."""

    def __init__(self, pipelines: Pipelines, world: World, rng: np.random.Generator) -> None:
        self.pipelines, self.world = pipelines, world
        self.cohort, self.people = world.draw(rng)
        self.outcome = self.cohort.periods_at_risk, self.cohort.event
        self._designs: dict[tuple[str, Penalty], Design] = {}
        self._shared: dict[Hashable, Any] = {}

    def once(self, work: Callable[..., T], *arguments: Hashable) -> T:
        """``work(self, *arguments)``, which is computed for the first method that asks."""
        key = (work, *arguments)
        if key not in self._shared:
            self._shared[key] = work(self, *arguments)
        return cast(T, self._shared[key])

    def design(self, name: str, penalty: Penalty = "ridge") -> Design:
        if (name, penalty) not in self._designs:
            if name == ORACLE:
                terms = self.world.hazard_terms(self.people, self.cohort.treatment.astype(np.float64))
                design = self.world.oracle_recipe.design(terms, self.cohort.treatment)
            else:
                design = represent(self.pipelines.representations[name], self.cohort, penalty)
            self._designs[name, penalty] = design
        return self._designs[name, penalty]

    def fit(self, design: Design, **options: Any) -> HazardFit:
        return fit_hazard(design, *self.outcome, tolerance=TOLERANCE, **options)

    @cached_property
    def oracle(self) -> HazardFit:
        return self.fit(self.design(ORACLE), penalty=self.pipelines.oracle_penalty)

    @cached_property
    def signal(self) -> tuple[Floats, Floats]:
        """On the person-period rows: the covariates' true effect, and the oracle's weights."""
        followed = self.cohort.periods_at_risk
        hazard = expit(self.design(ORACLE).rows(followed) @ self.oracle.coef)
        at_risk = np.arange(self.world.periods) < followed[:, None]
        return self.world.covariate_effect(self.people)[at_risk], hazard * (1 - hazard)

    @cached_property
    def validated_trace(self) -> float:
        return self.validate(CONTENDERS)

    def validate(self, names: Sequence[str]) -> float:
        """The one trace that minimises these designs' mean held-out deviance. It asks nothing of the oracle."""
        traces = self.pipelines.validation_traces
        fold = np.arange(self.world.size) % self.pipelines.validation_folds  # patients come in random order
        deviances = [held_out_deviance(self.design(name), *self.outcome, traces, fold) for name in names]
        return best_trace(traces, np.mean(deviances, axis=0))


@dataclass(frozen=True)
class Pipeline:
    """A representation, a penalty, and the trace to match: a multiple of the oracle's, or cross-validated."""

    name: str
    penalty: Penalty = "ridge"
    trace: float | Literal["validated"] = 1.0
    link: Link = "logit"

    def design(self, trial: Trial) -> Design:
        return trial.design(self.name, self.penalty)

    def target(self, trial: Trial) -> float:
        return trial.validated_trace if self.trace == "validated" else self.trace * trial.oracle.edf

    def fit(self, trial: Trial, design: Design | None = None) -> tuple[HazardFit, float]:
        """The fit and its target. If that is out of reach, the fit is at the oracle's penalty."""
        if self.name == ORACLE:
            return trial.oracle, trial.oracle.edf
        design = design or self.design(trial)
        fit = partial(trial.fit, design, link=self.link)
        if self.penalty == "none":
            # A late period without an event has hazard zero, which is a sound input to the g-formula.
            return fit(penalty=0, allow_separation=True), len(design.penalised)
        target = self.target(trial)
        try:
            return fit(edf=target), target
        except TraceOutOfReach:
            return fit(penalty=trial.pipelines.oracle_penalty), target

    def effect(self, trial: Trial, design: Design, fit: HazardFit) -> Standardised:
        world = trial.world
        if not (self.name == ORACLE and world.modifies_effect):
            return effect_of_column(fit, design, TREATMENT, world.width)
        arms = {arm: design.setting(TREATMENT, arm) for arm in (1, 0)}
        for arm, own in arms.items():  # the oracle's other columns change with the arm too
            own.subject[:, design.penalised] = world.hazard_terms(trial.people, arm)[world.oracle_rows].T
        return g_formula(fit, arms[1], arms[0], world.width)

    def __call__(self, trial: Trial) -> Mapping[str, float]:
        design = self.design(trial)
        fit, target = self.fit(trial, design)
        effect = self.effect(trial, design, fit)
        return {
            "estimate": effect.estimate,
            "se": effect.se,
            "edf": fit.edf,
            "target": target,
            "reached": abs(fit.edf - target) < 100 * TOLERANCE,
            "separated": fit.separated,
        }


@dataclass(frozen=True)
class Spectrum:
    """The matched fit's eigenvalues, and its alignment with the true effect of the covariates."""

    name: str
    count: int

    @property
    def eigenvalue_outputs(self) -> tuple[str, ...]:
        return tuple(f"eigenvalue_{rank + 1}" for rank in range(self.count))

    def __call__(self, trial: Trial) -> Mapping[str, float]:
        fit, _ = Pipeline(self.name).fit(trial)
        design, followed = trial.design(self.name), trial.cohort.periods_at_risk
        held = spectrum.alignment(design.rows(followed), design.penalised, fit.penalty, *trial.signal)
        values = spectrum.eigenvalues(fit)
        summary = fit.edf, spectrum.effective_directions(values), spectrum.gini(values), *held
        padded = np.pad(values, (0, self.count))[: self.count]
        return dict(zip((*SPECTRAL, *self.eigenvalue_outputs), (*summary, *padded), strict=True))
