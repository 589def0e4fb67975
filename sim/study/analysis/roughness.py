"""How the comparison of axis and wide under the roughness penalty depends on its number of steps."""

from functools import partial

import numpy as np

from sim.study.analysis.guard import POOLED, by_regime
from sim.study.analysis.superiority import NO_LEAD, beats
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.outcome import Run


def tables(run: Run) -> Tables:
    axis, wide = np.hsplit(run.results["roughness"].by_method("bias"), 2)

    def compared(column: int, regime: str, places: list[int]) -> Row:
        return beats(axis[places, column], wide[places, column], run.settings.analysis.level)

    rows: list[Row] = []
    for column, steps in enumerate(run.settings.revision.roughness.steps):
        rows += by_regime(run, "roughness", partial(compared, column), NO_LEAD, steps=steps)
    pooled = [row for row in rows if row["regime"] == POOLED]
    ends = {"fewest": pooled[0], "most": pooled[-1]}
    return {
        "roughness": rows,
        "roughness_ends": [
            {f"{end}_{key}": row[key] for end, row in ends.items() for key in ("steps", "probability")}
        ],
    }
