"""A third party's mechanisms. They are data, which the flagship's one generator reads; see docs/challenge.md."""

from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from prereg import protocol
from prereg.errors import BadInput
from prereg.protocol import Name, Section, Text
from sim.engine import generator
from sim.measures.performance import Measure, share
from sim.study.model import copulas
from sim.study.model.margins import Binary, Covariate, Declared, Margin, Tabulated
from sim.study.model.mechanism import HIDDEN, Mechanism
from sim.study.model.study_settings import Model
from sim.study.model.world import EXTREME_PROPENSITY, World

SOURCE = "The challenge"
_PATIENTS = 50_000  # on whom soundness is judged
_FEWEST_EVENTS = 60
_BOUNDS = {"treated": (0.15, 0.85), "extreme": (0.0, 0.1), "events": (0.1, 0.95), "lost": (0.0, 0.6)}
_MEANINGS = {
    "treated": "the share treated",
    "extreme": f"the share whose chance of one arm is under {EXTREME_PROPENSITY:.0%}",
    "events": "the share with an observed event",
    "lost": "the share censored before the horizon",
}


class Dependence(Section):
    """One Kendall's τ for all pairs or, under an elliptical copula, a τ for each pair that is named."""

    copula: copulas.Family = "gaussian"
    tau: float = Field(default=0.0, ge=0, le=0.9)
    pairs: tuple[tuple[str, str, Annotated[float, Field(gt=-1, lt=1)]], ...] = ()

    @model_validator(mode="after")
    def _fits_its_family(self) -> Self:
        if self.copula not in ("gaussian", "student") and (self.pairs or self.tau < 0.01):
            raise ValueError("this copula needs a tau of 0.01 or more, and takes no pairs")
        return self


class Scenario(Mechanism):
    size: int = Field(ge=100, le=5000)
    baseline: float = Field(ge=-12, le=5)
    effect: float = Field(ge=-5, le=5)
    censoring: float = Field(default=0.0, ge=0, lt=1)
    margins: str | None = None
    covariates: dict[str, Declared] = Field(default_factory=dict)
    hidden: dict[Name, Declared] = Field(default_factory=dict, max_length=10)
    dependence: Dependence = Dependence()


class MechanismFile(Section):
    title: Annotated[Text, Field(max_length=200)]
    format: Literal[1] = 1
    scenarios: dict[Name, Scenario] = Field(alias="mechanism", min_length=1, max_length=24)


def read(content: bytes, s: Model) -> tuple[str, dict[str, World]]:
    """The challenge's title, and its worlds."""
    file = protocol.validate(MechanismFile, protocol.load(content, SOURCE), source=SOURCE)
    worlds, faults = {}, []
    for name, scenario in file.scenarios.items():
        try:
            worlds[name] = _world(name, scenario, s)
        except ValueError as error:
            faults.append(f"mechanism.{name}: {error}")
    if faults:
        raise BadInput(f"{SOURCE} does not fit the study. Correct these:", faults)
    return " ".join(file.title.split()), worlds


def _world(name: str, own: Scenario, s: Model) -> World:
    margin_set = own.margins or next(iter(s.margins))
    protocol.require_known("margin set", {margin_set}, s.margins)
    protocol.require_known("covariate", set(own.covariates), s.covariates)
    if taken := sorted(own.hidden.keys() & {HIDDEN, *s.covariates}):
        raise ValueError(f"a hidden variable cannot be called {taken[0]!r}")
    covariates = {key: c.model_copy(update={"reversed": False}) for key, c in s.covariates.items()}
    covariates |= dict.fromkeys(own.hidden, Covariate(centre=0))
    margins: dict[str, Margin | Tabulated] = dict(s.margins[margin_set])
    for key, declared in (own.covariates | own.hidden).items():
        margin = declared.margin(covariates[key])
        if isinstance(margins.get(key, margin), Binary) != isinstance(margin, Binary):
            raise ValueError(
                f"{key} must stay {'continuous' if isinstance(margin, Binary) else 'binary'} for the pipelines"
            )
        margins[key] = margin
        covariates[key] = covariates[key].model_copy(
            update=declared.model_dump(include={"centre", "scale"}, exclude_none=True)
        )
    terms = own.treatment + own.hazard + own.loss
    protocol.require_known("variable", {f.of for term in terms for f in term.x}, [*covariates, HIDDEN])
    protocol.require_known("variable", {key for pair in own.dependence.pairs for key in pair[:2]}, covariates)
    if len(terms) > 100 or any(len(term.x) > 5 for term in terms):
        raise ValueError("it may have 100 terms, of five factors each")
    if any(
        f.at is not None and f.at <= 0 and f.of != HIDDEN and covariates[f.of].log for t in terms for f in t.x
    ):
        raise ValueError("a step in a covariate that enters as a logarithm must be above zero")
    if own.loss and not own.censoring:
        raise ValueError("its terms of loss need a `censoring` above zero to act on")
    given = {"strength": 1, "curvature": 1, "decay": 1} | own.model_dump(
        include={"effect", "baseline", "censoring"}
    )
    base = s.world(next(iter(s.regimes)), margin_set, own.size)
    world = replace(
        base,
        regime=name,
        parameters=base.parameters.model_copy(update=given),
        mechanism=Mechanism(treatment=own.treatment, hazard=own.hazard, loss=own.loss),
        copula=_copula(own.dependence, list(covariates)),
        margins=margins,
        covariates=covariates,
        unmeasured=tuple(own.hidden),
    )
    replace(world, size=2).draw(generator("0"))  # a term that cannot be evaluated is a fault here
    # The study's own rule, which keeps the comparison from being decided by the number of columns.
    most = int((s.pipelines.rank - 2) / 1.5) - 2
    if not 1 <= len(world.oracle_recipe.penalised) - 2 <= most:
        raise ValueError(
            f"its hazard needs from 1 to {most} terms without a hidden variable, for a trace that all can match"
        )
    return world


def _copula(dependence: Dependence, names: list[str]) -> copulas.Copula:
    if dependence.copula not in ("gaussian", "student"):
        return copulas.at_tau(dependence.copula, dependence.tau)
    taus = np.full((len(names), len(names)), dependence.tau)
    for first, second, tau in dependence.pairs:
        if first == second:
            raise ValueError(f"{first} is paired with itself")
        taus[names.index(first), names.index(second)] = taus[names.index(second), names.index(first)] = tau
    return copulas.at_taus(dependence.copula, taus)


def soundness(world: World) -> tuple[dict[str, Measure], list[str]]:
    """What a large trial looks like, and where that is out of bounds. No pipeline runs, and no effect is shown."""
    with np.errstate(over="ignore", invalid="ignore"):
        cohort, people = replace(world, size=_PATIENTS).draw(generator("0", "soundness"))
    hits = {
        "treated": cohort.treatment,
        "extreme": ~(np.abs(people.propensity - 0.5) <= 0.5 - EXTREME_PROPENSITY),
        "events": cohort.event,
        "lost": ~cohort.event & (cohort.periods_at_risk < world.periods),
    }
    shares = {name: share(values) for name, values in hits.items()}
    faults = [
        f"{_MEANINGS[name]} is {shares[name].value:.1%}, outside {low:.0%} to {high:.0%}"
        for name, (low, high) in _BOUNDS.items()
        if not low <= shares[name].value <= high
    ]
    if (events := shares["events"].value * world.size) < _FEWEST_EVENTS:
        faults.append(f"a trial has about {events:.0f} events, and needs {_FEWEST_EVENTS}")
    faults += [
        f"{name} hardly varies"
        for name, sd in zip(world.schema.names, cohort.covariates.std(axis=1), strict=True)
        if not sd > 1e-6
    ]
    return shares, faults
