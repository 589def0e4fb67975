"""The campaigns on what remains after matching: large trials, the walk from wide to the axis, and invariance."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from sim.engine import Campaign, Replications
from sim.study.campaigns.condition_sets import primary_at
from sim.study.campaigns.declaring import bias_summary, contenders, trials
from sim.study.model.pipelines import Pipeline
from sim.study.model.study_settings import CONTENDERS, ORACLE, Settings
from sim.study.model.variants import REARRANGEMENTS, KeyedTrial, Rearranged, Walked
from sim.study.model.walk import OPERATIONS
from sim.study.model.world import World

STATIONS = ("wide", *OPERATIONS)


def declare(s: Settings) -> list[Campaign]:
    plan = s.beyond.remainder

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
    usual = primary_at(s, s.worlds.size)
    return [
        trials(
            "large",
            primary_at(s, plan.large_size),
            plan.large_replications,
            large,
            replace(bias_summary(s, "large"), differences=parts),
        ),
        trials(
            "walk",
            usual,
            plan.walk_replications,
            stations,
            replace(bias_summary(s, "walk"), differences=moves),
        ),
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


def _largest(world: World, replications: Replications) -> dict[str, float]:
    """Over every contender and replication. A failure leaves it empty, on which a check fails."""
    return {name: float(np.max(values)) for name, values in replications.outputs.items()}
