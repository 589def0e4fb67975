"""The ``[study]`` table of the flagship's protocol."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from prereg import protocol
from prereg.protocol import Rule, Section, require_known
from sim.study.model import copulas
from sim.study.model.margins import Binary, Covariate, Margin
from sim.study.model.mechanism import HIDDEN, Mechanism, Parameters, Term
from sim.study.model.world import World
from sim.survival.representations import Axis, Grid, Hierarchical, MainEffects, Representation, Wide

ORACLE = "oracle"
CONTENDERS = ("axis", "wide", "hierarchical")
LEAN = "lean"  # hierarchical without its shared slopes: the same span in another coding
PIPELINES = (ORACLE, *CONTENDERS, "grid")
PAIRS = ((0, 1), (0, 2), (2, 1))  # places in CONTENDERS

Count = Annotated[int, Field(ge=2)]
Level = Annotated[float, Field(gt=0, lt=1)]
Kind = Literal["step", "square", "curve", "product", "decay", "onset", "trend"]
Range = tuple[float, float]
Chance = Annotated[float, Field(ge=0, le=1)]


class Pipelines(Section):
    oracle_penalty: float = Field(gt=0)
    rank: Count
    validation_folds: Count
    validation_traces: tuple[float, ...] = Field(min_length=3)
    grid: Grid
    wide: Wide
    axis: Axis
    hierarchical: Hierarchical

    @cached_property
    def representations(self) -> dict[str, Representation]:
        return {name: getattr(self, name) for name in (*CONTENDERS, "grid")} | {
            LEAN: replace(self.hierarchical, shared_slopes=False),
            "unsigned": replace(self.grid, protective=()),
            "main": MainEffects(),
            "unadjusted": MainEffects(adjusted=False),
        }


class Regime(Mechanism):
    """A mechanism, and the factors that are crossed with the margin sets to give its conditions."""

    sizes: tuple[Count, ...]
    strengths: tuple[float, ...] = ()
    censoring: tuple[float, ...] = ()


class Analysis(Section):
    primary_regimes: tuple[str, ...]
    resamples: Count
    level: Level
    simultaneous_level: Level
    resolved_errors: float
    near_zero_errors: float
    article_margin: float
    detectable_errors: float


class Truth(Section):
    scramblings: Count
    log2_points: int = Field(ge=4, le=20)


class Confirmatory(Section):
    replications: Count
    exploratory_replications: Count
    companion_replications: Count
    truth: Truth


class Instruments(Section):
    condition: str
    pipeline: str
    strength_shift: float
    draws: Count
    replications: Count


class Worlds(Section):
    count: Count
    replications: Count
    size: Count
    ranges: dict[str, tuple[float, float]]
    truth: Truth
    noise_replications: tuple[Count, ...]
    noise_worlds: Count
    spectrum_replications: Count
    multiples: tuple[float, ...]
    validation_worlds: Count
    copulas: tuple[copulas.Family, ...]
    copula_worlds: Count
    sizes: tuple[Count, ...] = Field(min_length=3)
    size_worlds: Count


class Curves(Section):
    """Digitised curves among the study's files, as ``prereg reconstruct`` takes them."""

    arms: dict[str, str] = Field(min_length=1)
    at_risk: str | None = None
    sizes: dict[str, int] = Field(default_factory=dict)
    events: dict[str, int] = Field(default_factory=dict)


class PublishedTrial(Section):
    endpoint: str
    published_hr: float = Field(gt=0)
    curves: Curves | None = None


class Guyot(Section):
    regime: str
    sizes: dict[str, Count]  # by margin set
    table_months: float = Field(gt=0)
    noise: tuple[float, ...]
    replications: Count
    trials: dict[str, PublishedTrial]


class Grammar(Section):
    """How a mechanism's terms are drawn. The protocol explains each key."""

    terms: tuple[int, int]
    families: dict[str, Annotated[tuple[Kind, ...], Field(min_length=1)]] = Field(min_length=1)
    sizes: dict[Kind, Range] = Field(min_length=7)
    thresholds: Range
    rates: Range
    months: Range
    linear_share: Chance
    linear_sizes: Range
    agreement: Chance


class Sample(Section):
    """So many replications of each of so many worlds."""

    worlds: Count
    replications: Count


class Structures(Sample):
    confirmation_replications: Count
    grammar: Grammar


class Estimators(Sample):
    replications: int = Field(ge=4)  # each half needs two
    roughness_steps: Count
    propensity_trace: float = Field(gt=1)


class Remainder(Section):
    large_size: Count
    large_replications: Count
    walk_replications: Count
    invariance_replications: int = Field(ge=1)


class Beyond(Section):
    """The campaigns that take up what the article leaves open."""

    hypotheses: dict[str, str]
    structures: Structures
    estimators: Estimators
    remainder: Remainder
    challenge_replications: Count
    tuning: Sample


class CrossFitting(Section):
    folds: Count
    penalty: float = Field(gt=0)
    propensity_bound: float = Field(gt=0, lt=0.5)


class FreshWorlds(Sample):
    complexity_worlds: Count
    spectrum_replications: Count


class FirstOrder(Sample):
    large_size: Count


class Codings(Sample):
    replications: int = Field(ge=4)  # each half needs two
    codings: Count
    largest_condition: float = Field(ge=200)  # the median is about 80


class Steps(Sample):
    steps: tuple[Count, ...] = Field(min_length=2)


class RealCovariate(Section):
    """The sum of some columns of the real data: as it is, as log(1 + x), or as a flag for being above a value."""

    columns: tuple[str, ...] = Field(min_length=1)
    log: bool = False
    above: float | None = None


class Plasmode(Section):
    replications: Count
    covariates: dict[str, RealCovariate]


class Bootstrap(Section):
    replications: Count
    source_size: int = Field(ge=10)


class Revision(Section):
    """The campaigns that were designed after the others' results had been published."""

    hypotheses: dict[str, str]
    replications: Count
    truth: Truth
    cross_fitting: CrossFitting
    worlds: FreshWorlds
    first_order: FirstOrder
    codings: Codings
    roughness: Steps
    plasmode: Plasmode
    bootstrap: Bootstrap


class ArticleClaim(Section):
    """One of the article's claims, and the rule by which a row of our tables answers it.

    A rule may also read ``low`` and ``high``: the column less and plus ``resolved_errors`` of its errors.
    """

    topic: str
    claim: str
    article: str
    table: str | None = None  # None: the claim cannot be tested
    where: Rule = "True"
    testable: Rule = "True"
    column: str = "value"
    holds: Rule = "False"
    fails: Rule = "False"
    by_construction: bool = False
    involves_hierarchical: bool = True


class Model(Section):
    """What draws a trial and what analyses it: all that a challenger's mechanisms meet."""

    periods: Count
    period_months: float = Field(gt=0)
    covariates: dict[str, Covariate]
    margins: dict[str, dict[str, Margin]]
    parameters: Parameters
    hazard: tuple[Term, ...]
    regimes: dict[str, Regime]
    pipelines: Pipelines

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        terms = [
            *self.hazard,
            *(t for regime in self.regimes.values() for t in regime.treatment + regime.hazard + regime.loss),
        ]
        p = self.pipelines
        require_known("covariate", {f.of for term in terms for f in term.x} - {HIDDEN}, self.covariates)
        require_known(
            "covariate",
            {*p.grid.protective, *(name for pair in p.axis.products for name in pair)},
            self.covariates,
        )
        for margins in self.margins.values():
            require_known("margin", set(self.covariates), margins)
            require_known(
                "binary covariate",
                set(p.hierarchical.strata),
                [n for n in margins if isinstance(margins[n], Binary)],
            )
        return self

    def world(self, regime: str, margin_set: str, size: int) -> World:
        own = self.regimes[regime]
        return World(
            regime=regime,
            margin_set=margin_set,
            size=size,
            parameters=self.parameters,
            mechanism=Mechanism(treatment=own.treatment, hazard=self.hazard + own.hazard, loss=own.loss),
            copula=copulas.at_tau("gaussian", self.parameters.correlation),
            margins=self.margins[margin_set],
            covariates=self.covariates,
            periods=self.periods,
            width=self.period_months,
        )


class Settings(Model):
    analysis: Analysis
    confirmatory: Confirmatory
    instruments: Instruments
    worlds: Worlds
    guyot: Guyot
    baseline_curve: Curves | None = None
    claims: tuple[ArticleClaim, ...] = Field(alias="claim")
    beyond: Beyond
    revision: Revision
    pilot: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _campaigns_fit_the_model(self) -> Self:
        require_known("regime", {*self.analysis.primary_regimes, self.guyot.regime}, self.regimes)
        require_known("margin set", set(self.guyot.sizes), self.margins)
        require_known("parameter", set(self.worlds.ranges), Parameters.model_fields)
        require_known("pipeline", {self.instruments.pipeline}, PIPELINES)
        require_known("real covariate", set(self.covariates), self.revision.plasmode.covariates)
        w, later = self.worlds, self.revision
        if max(w.noise_worlds, w.validation_worlds, w.copula_worlds, w.size_worlds) > w.count:
            raise ValueError("a stress test cannot reuse more worlds than worlds.count")
        if max(self.beyond.estimators.worlds, self.beyond.tuning.worlds) > w.count:
            raise ValueError("study.beyond reuses more worlds than study.worlds.count")
        reused = (later.first_order.worlds, later.codings.worlds, later.roughness.worlds)
        if max(later.worlds.complexity_worlds, *reused) > later.worlds.worlds:
            raise ValueError("study.revision reuses more worlds than study.revision.worlds.worlds")
        return self


def read(study: Mapping[str, Any], is_pilot: bool = False) -> Settings:
    """In a pilot, the values under ``[study.pilot]`` replace their namesakes."""
    return protocol.validate(
        Settings, overlaid(study, study.get("pilot", {}) if is_pilot else {}), ("study",)
    )


def read_model(study: Mapping[str, Any]) -> Model:
    """Of any edition of the protocol, whichever campaigns it has."""
    return protocol.validate(Model, {k: v for k, v in study.items() if k in Model.model_fields}, ("study",))


def overlaid(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return {**base} | {
        key: overlaid(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in changes.items()
    }
