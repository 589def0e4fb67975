"""How the contenders spend one trace, and whether that predicts their bias."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sim.arrays import Floats
from sim.measures.performance import mean
from sim.measures.resampling import correlation, measured, resampled_means
from sim.study.analysis.guard import by_regime
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.outcome import Run
from sim.study.model.pipelines import SPECTRAL
from sim.study.model.study_settings import CONTENDERS

_PREDICTORS = ("gini", "expressivity", "retention")


def _relative_range(draws: Floats) -> Floats:
    return np.asarray(np.ptp(draws, axis=1) / draws.mean(axis=1))


# Each compares draws of one measure, by contender: the axis, wide and hierarchical.
_COMPARISONS: dict[str, tuple[str, Callable[[Floats], Floats]]] = {
    "trace_spread": ("edf", _relative_range),
    "gini_spread": ("gini", _relative_range),
    "axis_gini_lead": ("gini", lambda draws: draws[:, 0] - draws[:, 1:].max(axis=1)),
    "wide_gini_gap": ("gini", lambda draws: draws[:, 1] - draws[:, ::2].min(axis=1)),
    "axis_directions_gap": ("directions", lambda draws: draws[:, 0] - draws[:, 1:].min(axis=1)),
}


def tables(run: Run) -> Tables:
    results, plan = run.results["spectrum"], run.settings.analysis
    per_world = {name: results.by_method(name) for name in results.campaign.outputs}
    size = np.abs(run.results["worlds"].by_method("bias"))

    def described(p: int, regime: str, places: list[int]) -> Row:
        return {name: mean(per_world[name][places, p]) for name in SPECTRAL}

    def correlated(predictor: str, members: list[int], regime: str, places: list[int]) -> Floats:
        x, y = per_world[predictor][places][:, members], size[places][:, members]
        return correlation(x, y, plan.resamples, run.rng("correlation", regime))

    def correlation_row(predictor: str, members: list[int], regime: str, places: list[int]) -> Row:
        return {"correlation": measured(correlated(predictor, members, regime, places))}

    def spread(statistic: str, regime: str, places: list[int]) -> Row:
        name, compare = _COMPARISONS[statistic]
        draws = resampled_means(per_world[name][places], plan.resamples, run.rng("spread", regime))
        return {"value": measured(compare(draws))}

    rows_by_table: Tables = {"spectrum": [], "correlations": [], "summary": [], "eigenvalues": []}
    everyone = list(range(len(CONTENDERS)))
    for p, pipeline in enumerate(CONTENDERS):
        rows_by_table["spectrum"] += by_regime(run, "worlds", partial(described, p), {}, pipeline=pipeline)
        for rank, name in enumerate(results.campaign.outputs[len(SPECTRAL) :], 1):
            rows_by_table["eigenvalues"].append(
                {"pipeline": pipeline, "rank": rank, "eigenvalue": mean(per_world[name][:, p])}
            )
    for predictor in _PREDICTORS:
        for pipeline, members in {
            "contenders": everyone,
            **{n: [p] for p, n in enumerate(CONTENDERS)},
        }.items():
            compute = partial(correlation_row, predictor, members)
            rows_by_table["correlations"] += by_regime(
                run, "worlds", compute, {"correlation": 0.0}, predictor=predictor, pipeline=pipeline
            )
    for statistic in _COMPARISONS:
        nulls = {} if statistic.endswith("spread") else {"value": 0.0}
        rows_by_table["summary"] += by_regime(
            run, "worlds", partial(spread, statistic), nulls, statistic=statistic
        )
    weakest = np.max(
        [correlated("expressivity", everyone, r, run.in_regime("worlds", r)) for r in plan.primary_regimes],
        axis=0,
    )
    rows_by_table["summary"].append(
        {"statistic": "highest_expressivity_correlation", "regime": "primary", "value": measured(weakest)}
    )
    return rows_by_table
