"""How much the bias varies between worlds."""

from functools import partial

import numpy as np

from sim.arrays import Floats
from sim.measures.performance import performance
from sim.measures.resampling import measured
from sim.measures.variance import variance_components
from sim.study.analysis.guard import by_regime
from sim.study.analysis.tables import Row, Run, Tables
from sim.study.settings import CONTENDERS, PIPELINES


def tables(run: Run) -> Tables:
    errors = run.errors("worlds")
    confirmatory = run.errors("confirmatory")
    precision = np.nanstd(confirmatory, axis=1, ddof=1) / np.sqrt((~np.isnan(confirmatory)).sum(axis=1))

    def components(name: str, own: Floats, regime: str, places: list[int]) -> Row:
        parts = variance_components(
            own[places], run.settings.analysis.resamples, run.rng("variance", name, regime)
        )
        between = np.maximum(parts.between, 0)
        regimes = [regime] if regime in run.settings.regimes else run.settings.analysis.primary_regimes
        conditions = [place for r in regimes for place in run.in_regime("confirmatory", r)]
        return {
            "between_sd": measured(np.sqrt(between)),
            "between_share": measured(between / parts.observed),
            "single_trial_share": measured(between / (between + parts.within)),
            "sd_over_error": measured(np.sqrt(between) / precision[conditions, PIPELINES.index(name)].mean()),
        }

    variance = [
        row
        for p, name in enumerate(CONTENDERS)
        for row in by_regime(
            run, "worlds", partial(components, name, errors[..., p]), {"between_share": 0.5}, pipeline=name
        )
    ]
    biases: list[Row] = [
        {
            "world": name,
            "regime": world.regime,
            "margins": world.margin_set,
            **world.parameters.model_dump(),
            "pipeline": pipeline,
            "bias": performance(errors[w, :, p], 0.0)["bias"],
        }
        for w, (name, world) in enumerate(run.worlds("worlds").items())
        for p, pipeline in enumerate(CONTENDERS)
    ]
    return {"variance": variance, "world_bias": biases}
