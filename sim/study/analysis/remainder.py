"""What remains after matching: the parts of the bias, and the walk from wide to the axis."""

import math
from functools import partial

from sim.measures.performance import Measure, average
from sim.study.analysis.guard import POOLED, by_regime
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.outcome import Run
from sim.study.model.study_settings import CONTENDERS, ORACLE
from sim.study.model.variants import REARRANGEMENTS
from sim.study.model.walk import OPERATIONS

_PARTS = ("approximation", "shrinkage", "finite_sample")


def tables(run: Run) -> Tables:
    primary = run.settings.analysis.primary_regimes

    def over(regime: str, campaign: str, column: str) -> Measure:
        regimes = primary if regime == POOLED else [regime]
        return average([measure for own in regimes for measure in run.measures(campaign, column, own)])

    def split(name: str, regime: str, places: list[int]) -> Row:
        total, limit = over(regime, "confirmatory", f"{name}.bias"), over(regime, "large", f"{name}.limit")
        return {
            **{part: over(regime, "large", f"{name}.{part}") for part in _PARTS[:2]},
            "finite_sample": Measure(total.value - limit.value, math.hypot(total.mcse, limit.mcse)),
            "total": total,
        }

    def step(name: str, regime: str, places: list[int]) -> Row:
        return {"change": over(regime, "walk", f"{name}.change")}

    rows_by_table: Tables = {"decomposition": [], "walk": []}
    for name in CONTENDERS:
        nulls = dict.fromkeys((*_PARTS, "total"), 0.0)
        rows_by_table["decomposition"] += by_regime(run, "large", partial(split, name), nulls, pipeline=name)
    for name, kind in (OPERATIONS | {"whole_walk": "total"}).items():
        rows_by_table["walk"] += by_regime(
            run, "walk", partial(step, name), {"change": 0.0}, operation=name, kind=kind
        )
    changes = run.results["invariance"]
    return rows_by_table | {
        "large_oracle": [
            {"regime": regime, "bias": over(regime, "large", f"{ORACLE}.bias")} for regime in primary
        ],
        "invariance": [{"columns": name, "largest": changes.column(name).max()} for name in REARRANGEMENTS],
    }
