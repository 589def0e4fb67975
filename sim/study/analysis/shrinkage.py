"""Equal trace against equal adjustment: the first-order prediction of the bias, and what each design keeps."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sim.arrays import Floats
from sim.measures.performance import mean
from sim.measures.resampling import measured, resampled_means
from sim.study.analysis.guard import by_regime
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.outcome import Run
from sim.study.campaigns.revision import RULE_NAMES
from sim.study.model.first_order import PARTS
from sim.study.model.study_settings import CONTENDERS

_USUAL, _HELD_OUT = "the three regimes", "held-out mechanisms"


def agreement(
    predicted: Floats, simulated: Floats, penalties: Sequence[str], resamples: int, rng: np.random.Generator
) -> Row:
    """How well the predictions fit as they stand, with no line fitted. Both are worlds by methods.

    *Skill* is the share of the simulated biases' variance that they account for. *Within* is the same for the
    differences between methods under one penalty in one world, of which the trace, being equal, predicts none.
    """
    missing = np.isnan(predicted + simulated)
    x, y = (np.where(missing, np.nan, values) for values in (predicted, simulated))
    alike = np.equal.outer(penalties, penalties)
    dx, dy = (values - np.nan_to_num(values) @ alike / (~missing @ alike.astype(float)) for values in (x, y))
    moments = np.stack([x, y, x * x, y * y, x * y, (y - x) ** 2, dy * dy, (dy - dx) ** 2], axis=-1)
    mx, my, xx, yy, xy, missed, spread, missed_within = (
        resampled_means(moments, resamples, rng).mean(axis=1).T
    )
    return {
        "skill": measured(1 - missed / (yy - my**2)),
        "within": measured(1 - missed_within / spread),
        "slope": measured((xy - mx * my) / (xx - mx**2)),
        "miss": measured(np.sqrt(missed)),
    }


def first_order(run: Run) -> Tables:
    plan, large, small = run.settings.analysis, run.results["first-order-large"], run.results["first-order"]
    methods = [(name, RULE_NAMES[rule]) for name, rule in (key.split("-") for key in large.campaign.methods)]
    approximation, shrinkage = (large.by_method(part) for part in PARTS)
    measures = [run.measures("first-order", f"{name}.from_oracle") for name in large.campaign.methods]
    simulated, error = np.array([[(m.value, m.mcse) for m in own] for own in measures]).T
    worlds = small.campaign.conditions
    kinds = np.array([_USUAL if w.regime in plan.primary_regimes else _HELD_OUT for w in worlds.values()])
    rows: list[Row] = []
    for kind in (_USUAL, _HELD_OUT):
        for penalty in ("all", *dict.fromkeys(penalty for _, penalty in methods)):
            own = np.ix_(kinds == kind, [penalty in ("all", its) for _, its in methods])
            among = [its for _, its in methods if penalty in ("all", its)]
            whole, alone = (
                agreement(x[own], simulated[own], among, plan.resamples, run.rng("first-order", kind))
                for x in (approximation + shrinkage, approximation)
            )
            noise = np.sqrt(np.nanmean(error[own] ** 2))
            rows.append(
                {"worlds": kind, "penalty": penalty, **whole, "without": alone["skill"], "noise": noise}
            )
    points: list[Row] = [
        {
            "worlds": str(kinds[w]),
            "world": world,
            "pipeline": pipeline,
            "penalty": penalty,
            "shrinkage": shrinkage[w, m],
            "predicted": approximation[w, m] + shrinkage[w, m],
            "simulated": measures[m][w],
        }
        for w, world in enumerate(worlds)
        for m, (pipeline, penalty) in enumerate(methods)
    ]
    return {"first_order": rows, "first_order_points": points}


def adjustment(run: Run) -> Tables:
    table = run.results["adjustment"]
    kept = table.by_method("adjustment")

    def own(place: int, regime: str, places: list[int]) -> Row:
        return {"adjustment": mean(kept[places, place])}

    def spread(regime: str, places: list[int]) -> Row:
        contenders = kept[places, : len(CONTENDERS)]
        draws = resampled_means(contenders, run.settings.analysis.resamples, run.rng("adjustment", regime))
        return {
            "least": measured(draws.min(axis=1)),
            "most": measured(draws.max(axis=1)),
            "range": measured(np.ptp(draws, axis=1)),
        }

    rows: list[Row] = []
    for place, name in enumerate(table.campaign.methods):
        rows += by_regime(run, "adjustment", partial(own, place), {}, pipeline=name)
    return {"adjustment": rows, "adjustment_range": by_regime(run, "adjustment", spread, {})}
