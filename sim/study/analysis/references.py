"""The matched pipelines beside what an analyst might do instead."""

from dataclasses import replace
from functools import partial

from sim.measures.performance import Measure, average
from sim.study.analysis.guard import by_regime
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.outcome import Run
from sim.study.campaigns.views import viewed
from sim.study.model.study_settings import CONTENDERS

_CAMPAIGNS = {"simulated": "fresh-conditions", "real": "plasmode"}


def tables(run: Run) -> Tables:
    run = replace(
        run, results={key: viewed(run.results[name], "accuracy") for key, name in _CAMPAIGNS.items()}
    )

    def over(campaign: str, column: str, places: list[int]) -> Measure:
        every = run.measures(campaign, column)
        return average([every[place] for place in places])

    def accuracy(campaign: str, name: str, regime: str, places: list[int]) -> Row:
        return {key: over(campaign, f"{name}.{key}", places) for key in ("bias", "rmse", "cover", "excess")}

    def nearest(campaign: str, regime: str, places: list[int]) -> Row:
        """The contender with the least error, against main effects only."""
        name = min(CONTENDERS, key=lambda name: over(campaign, f"{name}.excess", places).value)
        return {
            "pipeline": name,
            **accuracy(campaign, name, regime, places),
            **{f"main_{key}": over(campaign, f"main.{key}", places) for key in ("rmse", "cover")},
        }

    rows_by_table: Tables = {"references": [], "plain": []}
    for key, table in run.results.items():
        for name in table.campaign.methods:
            compute = partial(accuracy, key, name)
            rows_by_table["references"] += by_regime(run, key, compute, {}, covariates=key, pipeline=name)
        rows_by_table["plain"] += by_regime(run, key, partial(nearest, key), {"excess": 0.0}, covariates=key)
    return rows_by_table
