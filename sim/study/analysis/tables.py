"""The tidy tables that the analyses write, and their access to the per-condition tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sim.engine import Results, generator, results
from sim.measures.performance import Measure
from sim.study.settings import Settings
from sim.study.world import World

Row = Mapping[str, str | float | np.floating | Measure]
Tables = dict[str, list[Row]]


@dataclass(frozen=True)
class Run:
    """Everything that an analysis may read."""

    settings: Settings
    seed: str
    results: Mapping[str, Results]

    def worlds(self, campaign: str) -> Mapping[str, World]:
        return self.results[campaign].campaign.conditions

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


def as_text(row: Row) -> dict[str, str]:
    """A measure ``x`` becomes the columns ``x``, ``x_mcse`` and, if it may have a caveat, ``x_note``."""
    cells: dict[str, str | float | np.floating] = {}
    for name, value in row.items():
        if isinstance(value, Measure):
            cells |= {name: value.value, f"{name}_mcse": value.mcse}
            if value.note is not None:
                cells[f"{name}_note"] = value.note
        else:
            cells[name] = value
    return {name: results.as_text(value) for name, value in cells.items()}


def write(path: Path, rows: Sequence[Row]) -> None:
    results.write_table(path, [as_text(row) for row in rows])
