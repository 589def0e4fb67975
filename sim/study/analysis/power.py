"""Whether cumulative power predicts the absolute bias in worlds that the prediction has not seen."""

from functools import cache, partial

import numpy as np

from sim.arrays import Floats
from sim.measures.prediction import held_out_skill
from sim.measures.resampling import measured
from sim.study.analysis.guard import by_regime
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.outcome import Run

_SOURCES = {"power": "power", "expressivity": "spectrum", "gini": "spectrum"}  # the campaign of each
_PREDICTORS = (*_SOURCES, "name")


def tables(run: Run) -> Tables:
    size = np.abs(run.results["worlds"].by_method("bias"))
    described = np.stack([run.results[source].by_method(name) for name, source in _SOURCES.items()], axis=-1)

    @cache
    def skill(scope: str, regime: str, *places: int) -> tuple[Floats, Floats]:
        x, y, training = described[list(places)], size[list(places)], len(places) // 2
        # A yardstick that knows only which pipeline it is: that pipeline's mean over the training worlds.
        x = np.dstack([x, np.broadcast_to(np.nanmean(y[:training], axis=0), y.shape)])
        if scope == "within_worlds":
            x, y = (values - values.mean(axis=1, keepdims=True) for values in (x, y))
        return held_out_skill(x, y, training, run.settings.analysis.resamples, run.rng("power", regime))

    def row(scope: str, regime: str, places: list[int]) -> Row:
        slope, r2 = skill(scope, regime, *places)
        return {
            "held_out": len(places) - len(places) // 2,
            "slope": measured(slope[:, 0]),
            **{name: measured(r2[:, p]) for p, name in enumerate(_PREDICTORS)},
            **{f"over_{name}": measured(r2[:, 0] - r2[:, p]) for p, name in enumerate(_PREDICTORS) if p},
        }

    nulls = dict.fromkeys(("slope", *_PREDICTORS, *(f"over_{name}" for name in _PREDICTORS[1:])), 0.0)
    return {
        "prediction": [
            regime_row
            for scope in ("across_worlds", "within_worlds")
            for regime_row in by_regime(run, "worlds", partial(row, scope), nulls, scope=scope)
        ]
    }
