"""How much the bias varies between worlds."""

from functools import partial

import numpy as np

from sim.measures.performance import average
from sim.measures.resampling import measured
from sim.measures.variance import Components, variance_components
from sim.study.analysis.guard import POOLED, by_regime
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.outcome import Run
from sim.study.model.study_settings import CONTENDERS


def components(
    run: Run, campaign: str, pipeline: str, regime: str = POOLED, column: str = "bias"
) -> Components:
    table = run.results[campaign]
    own = slice(None) if regime == POOLED else run.in_regime(campaign, regime)
    bias, error, failed = (
        table.column(f"{pipeline}.{name}")[own] for name in (column, f"{column}_mcse", "failed")
    )
    rng = run.rng("variance", campaign, regime)
    return variance_components(
        bias, error, table.campaign.replications - failed, run.settings.analysis.resamples, rng
    )


def tables(run: Run) -> Tables:
    def split(pipeline: str, regime: str, places: list[int]) -> Row:
        parts = components(run, "worlds", pipeline, regime)
        between = np.maximum(parts.between, 0)
        regimes = run.settings.analysis.primary_regimes if regime == POOLED else [regime]
        # The article's error is that of a regime's mean absolute bias, not of one condition's bias.
        column = f"{pipeline}.resampled_abs_bias"
        error = np.mean([average(run.measures("confirmatory", column, r)).mcse for r in regimes])
        return {
            "between_sd": measured(np.sqrt(between)),
            "between_share": measured(between / parts.observed),
            "single_trial_share": measured(between / (between + parts.within)),
            "sd_over_error": measured(np.sqrt(between) / error),
        }

    rows_by_table: Tables = {"variance": [], "world_bias": []}
    for pipeline in CONTENDERS:
        rows_by_table["variance"] += by_regime(
            run, "worlds", partial(split, pipeline), {"between_share": 0.5}, pipeline=pipeline
        )
        for (name, world), bias in zip(
            run.worlds("worlds").items(), run.measures("worlds", f"{pipeline}.bias"), strict=True
        ):
            about = {
                "world": name,
                "regime": world.regime,
                "margins": world.margin_set,
                **world.parameters.model_dump(),
            }
            rows_by_table["world_bias"].append({**about, "pipeline": pipeline, "bias": bias})
    return rows_by_table
