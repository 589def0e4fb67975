"""The tidy tables that the analyses write, and the access to raw rows that they share."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prereg import atomic
from sim.arrays import Floats
from sim.engine import Results, generator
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

    def errors(self, campaign: str, truth_of: str | None = None) -> Floats:
        """Estimate less truth, by condition, replication and method."""
        integrals = self.results[f"truth-{truth_of or campaign}"]
        truth = dict(zip(integrals.campaign.conditions, integrals["truth"].mean(axis=(1, 2)), strict=True))
        own = np.array([truth[condition] for condition in self.worlds(campaign)], dtype=np.float64)
        return self.results[campaign]["estimate"] - own[:, None, None]

    def in_regime(self, campaign: str, regime: str) -> list[int]:
        return [place for place, world in enumerate(self.worlds(campaign).values()) if world.regime == regime]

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
    # Ten digits, so that the last bits of a sum do not show.
    return {k: v if isinstance(v, str) else f"{v:.10g}" if math.isfinite(v) else "" for k, v in cells.items()}


def write(path: Path, rows: Sequence[Row]) -> None:
    cells = [as_text(row) for row in rows]
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list(dict.fromkeys(name for row in cells for name in row)), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(cells)
    atomic.write(path, text.getvalue().encode())
