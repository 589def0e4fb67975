"""The campaigns beyond the replication, as declarations over the engine."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise

import numpy as np

from sim.engine import Campaign, Replications
from sim.engine.campaign import Method, means
from sim.study.analysis.tables import Run
from sim.study.beyond import reversal, settings
from sim.study.beyond.grammar import random_structures
from sim.study.beyond.pipelines import (
    REARRANGEMENTS,
    KeyedTrial,
    Loose,
    Power,
    Rearranged,
    Robust,
    Rough,
    Tuned,
    Walked,
)
from sim.study.beyond.walk import OPERATIONS
from sim.study.campaigns import conditions, contenders, random_worlds, trials
from sim.study.pipelines import Pipeline
from sim.study.settings import CONTENDERS, ORACLE, Settings
from sim.study.summaries import Integrals, Summary
from sim.study.world import World

ESTIMATORS = ("logit", "cloglog", "roughness", "robust")
STATIONS = ("wide", *OPERATIONS)


def declare(s: Settings, seed: str) -> list[Campaign]:
    """All but ``confirmation``, which waits for results."""
    plan = settings.read(s)
    drawn = random_structures(s, plan.structures, seed)
    paired = replace(_bias(s, "structures"), resampled=True)
    return [
        trials("structures", drawn, plan.structures.replications, contenders(), paired),
        *_on_the_worlds(s, plan, seed),
        *_after_matching(s, plan.remainder),
    ]


def confirmation(run: Run) -> Campaign:
    """Each pair's strongest reversal, on a stream that had no part in choosing it."""
    s, drawn = run.settings, list(run.worlds("structures").items())
    chosen = {
        f"{drawn[r.place][0]}/{CONTENDERS[r.leader]}-{CONTENDERS[r.trailer]}": drawn[r.place][1]
        for r in reversal.strongest(run)
    }
    paired = Summary(s, Integrals("confirmation", s.confirmatory.truth), resampled=True)
    replications = settings.read(s).structures.confirmation_replications
    return trials("confirmation", chosen, replications, contenders(), paired)


def _bias(s: Settings, name: str) -> Summary:
    return Summary(s, Integrals(name, s.worlds.truth))


def _on_the_worlds(s: Settings, plan: settings.Beyond, seed: str) -> list[Campaign]:
    """Like the stress tests, these meet the worlds' own data sets."""
    worlds, bias, own = random_worlds(s, seed), _bias(s, "worlds"), plan.estimators

    def on(name: str, size: settings.Sample, methods: Mapping[str, Method], cost: float) -> Campaign:
        first = dict(islice(worlds.items(), size.worlds))
        campaign = trials(name, first, size.replications, methods, bias, "worlds")
        return replace(campaign, cost=cost * campaign.cost)

    estimators: dict[str, Method] = {}
    tuned: dict[str, Method] = {}
    for name in CONTENDERS:
        variants = (
            Pipeline(name),
            Pipeline(name, link="cloglog"),
            Rough(name, steps=own.roughness_steps),
            Robust(name, propensity_trace=own.propensity_trace),
        )
        estimators |= {f"{name}-{kind}": method for kind, method in zip(ESTIMATORS, variants, strict=True)}
        tuned[f"{name}-validated"] = Tuned(name, trace="validated")
        tuned |= {f"{name}-{trace:g}": Tuned(name, trace=trace) for trace in s.pipelines.validation_traces}
        tuned[f"{name}-loose"] = Loose(name)
    every = settings.Sample(worlds=s.worlds.count, replications=s.worlds.spectrum_replications)
    power = on("power", every, {name: Power(name) for name in CONTENDERS}, 1)
    return [
        replace(on("estimators", own, estimators, 1.5), summarise=replace(bias, halves=True)),
        replace(power, outputs=("power",), summarise=means),
        on("tuning", plan.tuning, tuned, 2),
    ]


def _after_matching(s: Settings, plan: settings.Remainder) -> list[Campaign]:
    def primary(size: int) -> dict[str, World]:
        """The primary conditions, with one size in place of theirs."""
        return {
            f"{w.regime}/{w.margin_set}/s{w.parameters.strength:g}/c{w.parameters.censoring:g}": replace(
                w, size=size
            )
            for w in conditions(s).values()
            if w.regime in s.analysis.primary_regimes
        }

    # In a large trial the oracle stands in for the truth, and shares most of the others' noise.
    large = {
        ORACLE: Pipeline(ORACLE),
        **contenders(),
        **{f"{n}-none": Pipeline(n, "none") for n in CONTENDERS},
    }
    parts: dict[str, tuple[str, str]] = {}
    for n in CONTENDERS:
        parts |= {
            f"{n}.approximation": (f"{n}-none", ORACLE),
            f"{n}.shrinkage": (n, f"{n}-none"),
            f"{n}.limit": (n, ORACLE),
        }
    stations = {"wide": Pipeline("wide"), **{name: Walked(name) for name in OPERATIONS}}
    moves = {f"{after}.change": (after, before) for before, after in pairwise(STATIONS)}
    moves["whole_walk.change"] = STATIONS[-1], STATIONS[0]
    usual = primary(s.worlds.size)
    return [
        trials(
            "large",
            primary(plan.large_size),
            plan.large_replications,
            large,
            replace(_bias(s, "large"), differences=parts),
        ),
        trials("walk", usual, plan.walk_replications, stations, replace(_bias(s, "walk"), differences=moves)),
        Campaign(
            "invariance",
            usual,
            plan.invariance_replications,
            partial(KeyedTrial, s.pipelines),
            {name: Rearranged(name) for name in CONTENDERS},
            REARRANGEMENTS,
            _largest,
            cost=40,
        ),
    ]


def _largest(world: World, found: Replications) -> dict[str, float]:
    """Over every contender and replication. A failure leaves it empty, on which a check fails."""
    return {name: float(np.max(values)) for name, values in found.outputs.items()}
