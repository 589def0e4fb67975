"""Each contender at its own optimum. That is another question than the matched one, so it has its own tables."""

from functools import cache, partial

import numpy as np

from sim.arrays import Floats
from sim.measures.resampling import measured
from sim.study.analysis.accuracy import accuracy
from sim.study.analysis.guard import by_regime
from sim.study.analysis.superiority import pair_keys
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.outcome import Run
from sim.study.model.study_settings import CONTENDERS, PAIRS


def tables(run: Run) -> Tables:
    @cache
    def at_best(regime: str, *places: int) -> dict[str, Floats]:
        """The first variant is cross-validated. Hindsight picks among the others, afresh in every resample."""
        draws = accuracy(run, "tuning", regime, list(places))
        best = 1 + np.nan_to_num(draws[1, ..., 1:], nan=np.inf).argmin(axis=-1)
        hindsight = np.take_along_axis(draws, best[None, ..., None], axis=-1)
        return {"validated": draws[..., 0], "hindsight": hindsight[..., 0]}

    def performance(tuning: str, p: int, regime: str, places: list[int]) -> Row:
        draws = at_best(regime, *places)[tuning][..., p]
        return dict(zip(("bias", "rmse", "trace"), map(measured, draws), strict=True))

    def compared(tuning: str, i: int, j: int, regime: str, places: list[int]) -> Row:
        rmse = at_best(regime, *places)[tuning][1]
        return {"difference": measured(rmse[:, i] - rmse[:, j])}

    pooled = partial(by_regime, run, "tuning")
    rows_by_table: Tables = {"tuned": [], "tuned_pairs": []}
    for tuning in ("validated", "hindsight"):
        for p, name in enumerate(CONTENDERS):
            rows_by_table["tuned"] += pooled(
                partial(performance, tuning, p), {"bias": 0.0}, tuning=tuning, pipeline=name
            )
        for i, j in PAIRS:
            rows_by_table["tuned_pairs"] += pooled(
                partial(compared, tuning, i, j), {"difference": 0.0}, tuning=tuning, **pair_keys(i, j)
            )
    return rows_by_table
