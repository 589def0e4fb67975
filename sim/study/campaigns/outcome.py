"""The results of the campaigns, as the analyses and the choice of a confirmation read them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sim.engine import Results, generator
from sim.measures.performance import Measure
from sim.study.model.study_settings import Settings
from sim.study.model.world import World


@dataclass(frozen=True)
class Run:
    """Everything that an analysis may read."""

    settings: Settings
    seed: str
    results: Mapping[str, Results]

    def worlds(self, campaign: str) -> Mapping[str, World]:
        return self.results[campaign].campaign.conditions

    def regimes(self, campaign: str) -> list[str]:
        return list(dict.fromkeys(world.regime for world in self.worlds(campaign).values()))

    def in_regime(self, campaign: str, regime: str) -> list[int]:
        return [place for place, world in enumerate(self.worlds(campaign).values()) if world.regime == regime]

    def measures(self, campaign: str, column: str, regime: str | None = None) -> list[Measure]:
        """A column with its errors: for every condition, or for those of one regime."""
        table = self.results[campaign]
        every = list(map(Measure, table.column(column), table.column(f"{column}_mcse")))
        return [every[place] for place in self.in_regime(campaign, regime)] if regime else every

    def is_near_zero(self, bias: Measure) -> bool:
        return bool(abs(bias.value) < self.settings.analysis.near_zero_errors * bias.mcse)

    def rng(self, *address: str) -> np.random.Generator:
        """The stream for one resampling."""
        return generator(self.seed, "analysis", *address)
