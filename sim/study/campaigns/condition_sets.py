"""The worlds that campaigns run on: the confirmatory conditions, and worlds drawn at random."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice, product

from prereg.errors import BadInput
from sim.engine import generator
from sim.study.model.study_settings import Settings
from sim.study.model.world import World


def conditions(s: Settings) -> dict[str, World]:
    """The confirmatory design: each regime's factors, crossed with the margin sets."""
    worlds = {}
    for name, regime in s.regimes.items():
        strengths, losses = (
            regime.strengths or [s.parameters.strength],
            regime.censoring or [s.parameters.censoring],
        )
        for margins, size, strength, lost in product(s.margins, regime.sizes, strengths, losses):
            world = s.world(name, margins, size).with_parameters(strength=strength, censoring=lost)
            worlds[f"{name}/{margins}/n{size}/s{strength:g}/c{lost:g}"] = world
    return worlds


def primary(s: Settings) -> dict[str, World]:
    """The conditions of the primary regimes."""
    return {name: w for name, w in conditions(s).items() if w.regime in s.analysis.primary_regimes}


def primary_at(s: Settings, size: int) -> dict[str, World]:
    """The primary conditions, with one size in place of theirs."""
    return {
        f"{w.regime}/{w.margin_set}/s{w.parameters.strength:g}/c{w.parameters.censoring:g}": replace(
            w, size=size
        )
        for w in primary(s).values()
    }


def first(worlds: Mapping[str, World], count: int) -> dict[str, World]:
    return dict(islice(worlds.items(), count))


def all_measured(world: World) -> bool:
    return len(world.oracle_rows) == len(world.mechanism.hazard)


def random_parameters(s: Settings, seed: str, *address: str | int) -> dict[str, float]:
    return {key: generator(seed, *address, key).uniform(*ends) for key, ends in s.worlds.ranges.items()}


def random_worlds(s: Settings, seed: str) -> dict[str, World]:
    """Regimes and margin sets take turns, so that the first worlds are as balanced as the whole."""
    turns = list(product(s.margins, s.analysis.primary_regimes))
    worlds = {}
    for number in range(s.worlds.count):
        margins, regime = turns[number % len(turns)]
        drawn = random_parameters(s, seed, "world", number)
        worlds[f"world-{number + 1}"] = s.world(regime, margins, s.worlds.size).with_parameters(**drawn)
    return worlds


def uncertain(
    s: Settings, seed: str, name: str, draws: int, *, shift: bool, margins: bool
) -> dict[str, World]:
    """Generators that differ at random from the instruments' condition: in strength, in margins, or both."""
    designed = conditions(s)
    if s.instruments.condition not in designed:
        raise BadInput("study.instruments.condition names no condition. Choose one of these:", list(designed))
    worlds = {}
    for number in range(draws):
        world, rng = designed[s.instruments.condition], generator(seed, "generator", name, number)
        if shift:
            offset = rng.uniform(-s.instruments.strength_shift, s.instruments.strength_shift)
            world = world.with_parameters(strength=world.parameters.strength + offset)
        worlds[f"draw-{number + 1}"] = world.with_redrawn_margins(rng) if margins else world
    return worlds
