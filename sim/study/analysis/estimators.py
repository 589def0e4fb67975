"""Representation × estimator × mechanism."""

from functools import cache, partial

import numpy as np

from sim.arrays import Floats
from sim.measures.resampling import measured
from sim.measures.variance import factorial_components
from sim.study.analysis.accuracy import accuracy, by_variant
from sim.study.analysis.guard import by_regime
from sim.study.analysis.superiority import NO_LEAD, beats, pair_keys
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.on_the_worlds import ESTIMATORS
from sim.study.campaigns.outcome import Run
from sim.study.model.study_settings import CONTENDERS, PAIRS

_FACTORS = ("mechanism", "representation", "estimator")  # by axis
_SOURCES = ((0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2))
# The first so many estimators. The doubly robust one has a propensity on top of the matched trace.
_AMONG = {"all four": 4, "the three matched": 3, "the two links": 2}


def tables(run: Run) -> Tables:
    plan, bias = run.settings.analysis, by_variant(run, "estimators", "bias")

    @cache
    def errors(regime: str, *places: int) -> Floats:
        return accuracy(run, "estimators", regime, list(places))

    @cache
    def components(among: int, regime: str, *places: int) -> dict[tuple[int, ...], Floats]:
        first, second = (by_variant(run, "estimators", f"half_{h}")[list(places), :, :among] for h in (0, 1))
        parts = factorial_components(first, second, plan.resamples, run.rng("components", regime))
        return {source: np.maximum(part, 0) for source, part in parts.items()}

    def performance(p: int, e: int, regime: str, places: list[int]) -> Row:
        mean, rmse, _ = errors(regime, *places)[..., p, e]
        return {"bias": measured(mean), "rmse": measured(rmse)}

    def superiority(i: int, j: int, e: int, regime: str, places: list[int]) -> Row:
        return beats(bias[places, i, e], bias[places, j, e], plan.level)

    def share(source: tuple[int, ...], regime: str, places: list[int]) -> Row:
        parts = components(len(ESTIMATORS), regime, *places)
        return {"variance": measured(parts[source]), "share": measured(parts[source] / sum(parts.values()))}

    def lead(among: int, regime: str, places: list[int]) -> Row:
        """Each factor with its interaction with the mechanism. What the two share counts for neither."""
        parts = components(among, regime, *places)
        representation, estimator = ((parts[axis,] + parts[0, axis]) / sum(parts.values()) for axis in (1, 2))
        return {
            "representation": measured(representation),
            "estimator": measured(estimator),
            "lead": measured(estimator - representation),
            **{
                f"{name}_alone": measured(parts[axis,] / sum(parts.values()))
                for axis, name in enumerate(_FACTORS)
            },
        }

    pooled = partial(by_regime, run, "estimators")
    rows_by_table: Tables = {"estimators": [], "estimator_pairs": [], "factors": []}
    for e, estimator in enumerate(ESTIMATORS):
        for p, name in enumerate(CONTENDERS):
            rows_by_table["estimators"] += pooled(
                partial(performance, p, e), {"bias": 0.0}, estimator=estimator, pipeline=name
            )
        for i, j in PAIRS:
            rows_by_table["estimator_pairs"] += pooled(
                partial(superiority, i, j, e), NO_LEAD, estimator=estimator, **pair_keys(i, j)
            )
    for source in _SOURCES:
        rows_by_table["factors"] += pooled(
            partial(share, source), {}, source=" × ".join(_FACTORS[axis] for axis in source)
        )
    leads = {name: pooled(partial(lead, count), {"lead": 0.0}, among=name) for name, count in _AMONG.items()}
    return rows_by_table | {
        "factor_lead": leads["all four"],
        "factor_sensitivity": [row for rows in leads.values() for row in rows],
    }
