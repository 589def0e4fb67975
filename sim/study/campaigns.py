"""Every campaign of the flagship, as a declaration over the engine."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import islice, product
from typing import Literal

from prereg.errors import BadInput
from sim.engine import Campaign, generator
from sim.engine.campaign import Method, means
from sim.study import copulas
from sim.study.pipelines import ESTIMATES, SPECTRAL, Pipeline, Spectrum, Trial
from sim.study.settings import CONTENDERS, PIPELINES, Settings
from sim.study.summaries import Integrals, Summary
from sim.study.world import World
from sim.survival.columns import Penalty

Worlds = Mapping[str, World]
COMPANIONS: tuple[Penalty, ...] = ("gram", "none")


def conditions(s: Settings) -> dict[str, World]:
    """The confirmatory design: each regime's factors, crossed with the margin sets."""
    found = {}
    for name, regime in s.regimes.items():
        strengths, losses = (
            regime.strengths or [s.parameters.strength],
            regime.censoring or [s.parameters.censoring],
        )
        for margins, size, strength, lost in product(s.margins, regime.sizes, strengths, losses):
            world = s.world(name, margins, size).with_parameters(strength=strength, censoring=lost)
            found[f"{name}/{margins}/n{size}/s{strength:g}/c{lost:g}"] = world
    return found


def random_parameters(s: Settings, seed: str, *address: str | int) -> dict[str, float]:
    return {key: generator(seed, *address, key).uniform(*ends) for key, ends in s.worlds.ranges.items()}


def random_worlds(s: Settings, seed: str) -> dict[str, World]:
    """Regimes and margin sets take turns, so that the first worlds are as balanced as the whole."""
    turns = list(product(s.margins, s.analysis.primary_regimes))
    found = {}
    for number in range(s.worlds.count):
        margins, regime = turns[number % len(turns)]
        drawn = random_parameters(s, seed, "world", number)
        found[f"world-{number + 1}"] = s.world(regime, margins, s.worlds.size).with_parameters(**drawn)
    return found


def uncertain(
    s: Settings, seed: str, name: str, draws: int, *, shift: bool, margins: bool
) -> dict[str, World]:
    """Generators that differ at random from the instruments' condition: in strength, in margins, or both."""
    designed = conditions(s)
    if s.instruments.condition not in designed:
        raise BadInput("study.instruments.condition names no condition. Choose one of these:", list(designed))
    found = {}
    for number in range(draws):
        world, rng = designed[s.instruments.condition], generator(seed, "generator", name, number)
        if shift:
            offset = rng.uniform(-s.instruments.strength_shift, s.instruments.strength_shift)
            world = world.with_parameters(strength=world.parameters.strength + offset)
        found[f"draw-{number + 1}"] = world.with_redrawn_margins(rng) if margins else world
    return found


def declare(s: Settings, seed: str) -> list[Campaign]:
    return [*_confirmatory(s), *_instruments(s, seed), *_worlds(s, seed)]


def _confirmatory(s: Settings) -> list[Campaign]:
    plan, every = s.confirmatory, conditions(s)
    primary = {name: world for name, world in every.items() if world.regime in s.analysis.primary_regimes}
    paired = Summary(s, Integrals("confirmatory", plan.truth), resampled=True)
    pipelines = {name: Pipeline(name) for name in PIPELINES}
    return [
        trials("exploratory", primary, plan.exploratory_replications, contenders(), paired),
        trials("confirmatory", every, plan.replications, pipelines, replace(paired, full=True)),
        *(
            trials(
                f"penalty-{kind}",
                primary,
                plan.companion_replications,
                contenders(kind),
                paired,
                "confirmatory",
            )
            for kind in COMPANIONS
        ),
    ]


def _instruments(s: Settings, seed: str) -> list[Campaign]:
    plan = s.instruments

    def redrawn(name: str, draws: int, replications: int, *, shift: bool, margins: bool) -> Campaign:
        worlds = uncertain(s, seed, name, draws, shift=shift, margins=margins)
        summary = Summary(s, Integrals(name, s.worlds.truth), resampled=draws == 1)
        return trials(name, worlds, replications, {plan.pipeline: Pipeline(plan.pipeline)}, summary)

    return [
        redrawn("control", plan.draws, plan.replications, shift=True, margins=False),
        redrawn("resampling-control", 1, s.confirmatory.replications, shift=True, margins=False),
        redrawn("repair", plan.draws, plan.replications, shift=False, margins=True),
        redrawn("repair-control", plan.draws, plan.replications, shift=True, margins=True),
    ]


def _worlds(s: Settings, seed: str) -> list[Campaign]:
    """The stress tests share the worlds' stream, so each changes one thing and keeps the random numbers."""
    plan, worlds = s.worlds, random_worlds(s, seed)
    bias = Summary(s, Integrals("worlds", plan.truth))

    def first(count: int) -> dict[str, World]:
        return dict(islice(worlds.items(), count))

    def stress(name: str, where: Worlds, methods: Mapping[str, Method], summary: Summary = bias) -> Campaign:
        return trials(name, where, plan.replications, methods, summary, "worlds")

    spectra = {name: Spectrum(name, s.pipelines.rank) for name in CONTENDERS}
    multiples = {f"{n}-x{m:g}": Pipeline(n, trace=m) for m in plan.multiples if m != 1 for n in CONTENDERS}
    noise = stress(
        "noise", first(plan.noise_worlds), contenders(), replace(bias, first=plan.noise_replications)
    )
    validated = stress("no-oracle", first(plan.validation_worlds), contenders(trace="validated"))
    campaigns = [
        stress("worlds", worlds, contenders()),
        replace(noise, replications=max(plan.noise_replications)),
        replace(
            stress("spectrum", worlds, spectra),
            replications=plan.spectrum_replications,
            outputs=SPECTRAL + spectra[CONTENDERS[0]].eigenvalue_outputs,
            summarise=means,
        ),
        stress("complexity", worlds, multiples),
        replace(
            validated,
            cost=validated.cost * s.pipelines.validation_folds * len(s.pipelines.validation_traces) / 2,
        ),
    ]
    for family in plan.copulas:
        coupled = {
            name: replace(world, copula=copulas.at_tau(family, world.parameters.correlation))
            for name, world in first(plan.copula_worlds).items()
        }
        campaigns.append(
            stress(f"copula-{family}", coupled, contenders(), Summary(s, Integrals(family, plan.truth)))
        )
    for size in plan.sizes:
        resized = {name: replace(world, size=size) for name, world in first(plan.size_worlds).items()}
        campaigns.append(stress(f"size-{size}", resized, contenders()))
    return campaigns


def contenders(penalty: Penalty = "ridge", trace: float | Literal["validated"] = 1.0) -> dict[str, Method]:
    return {name: Pipeline(name, penalty, trace) for name in CONTENDERS}


def trials(
    name: str,
    worlds: Worlds,
    replications: int,
    methods: Mapping[str, Method],
    summary: Summary,
    stream: str | None = None,
) -> Campaign:
    size = sum(world.size for world in worlds.values()) / len(worlds)
    cost = (1 + len(methods)) * (200 + size) / 700  # in fits to 500 patients, roughly
    draw = partial(Trial, summary.settings.pipelines)
    return Campaign(name, worlds, replications, draw, methods, ESTIMATES, summary, stream, cost=cost)
