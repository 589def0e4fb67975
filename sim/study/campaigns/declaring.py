"""What most campaigns share: trials drawn from worlds, and the pipelines that analyse them."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

from sim.engine import Campaign
from sim.engine.campaign import Method
from sim.study.campaigns.summaries import Integrals, Summary
from sim.study.model.pipelines import ESTIMATES, Pipeline, Trial
from sim.study.model.study_settings import CONTENDERS, Settings
from sim.study.model.world import World
from sim.survival.columns import Penalty

Worlds = Mapping[str, World]


def bias_summary(s: Settings, name: str) -> Summary:
    return Summary(s, Integrals(name, s.worlds.truth))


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
