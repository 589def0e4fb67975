"""What remains after matching: the parts of the bias, and the walk from wide to the axis."""

import math
from functools import partial

from sim.measures.performance import Measure, average
from sim.study.analysis.guard import POOLED, by_regime
from sim.study.analysis.tables import Row, Run, Tables
from sim.study.beyond.pipelines import REARRANGEMENTS
from sim.study.beyond.walk import OPERATIONS
from sim.study.settings import CONTENDERS, ORACLE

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

    found: Tables = {"decomposition": [], "walk": []}
    for name in CONTENDERS:
        nulls = dict.fromkeys((*_PARTS, "total"), 0.0)
        found["decomposition"] += by_regime(run, "large", partial(split, name), nulls, pipeline=name)
    for name, kind in (OPERATIONS | {"whole_walk": "total"}).items():
        found["walk"] += by_regime(
            run, "walk", partial(step, name), {"change": 0.0}, operation=name, kind=kind
        )
    changes = run.results["invariance"]
    return found | {
        "large_oracle": [
            {"regime": regime, "bias": over(regime, "large", f"{ORACLE}.bias")} for regime in primary
        ],
        "invariance": [{"columns": name, "largest": changes.column(name).max()} for name in REARRANGEMENTS],
    }
