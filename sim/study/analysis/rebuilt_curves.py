"""How well patients are rebuilt from curves: in the round trip, and for the article's two trials."""

import math
from collections.abc import Iterator
from itertools import product

from prereg.errors import BadInput
from sim.measures.performance import Measure
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.outcome import Run
from sim.study.campaigns.round_trip import CAMPAIGN, METHODS, OUTPUTS
from sim.study.model.baseline import rebuilt_trial
from sim.study.model.study_settings import Settings


def tables(run: Run) -> Tables:
    return {"round_trip": list(_round_trip(run)), "published_curves": list(published(run.settings))}


def _round_trip(run: Run) -> Iterator[Row]:
    results = run.results[CAMPAIGN]
    for (place, paper), method in product(enumerate(results.campaign.conditions.values()), METHODS):
        measures: dict[str, Measure] = {
            name: run.measures(CAMPAIGN, f"{method}.{name}")[place] for name in OUTPUTS
        }
        counts = {
            "attempted": results.campaign.replications,
            "failed": results.column(f"{method}.failed")[place],
        }
        yield {"patients": paper.world.size, "noise": paper.noise, "method": method, **counts, **measures}


def published(s: Settings) -> Iterator[Row]:
    for name, trial in s.guyot.trials.items():
        ratio = lower = upper = math.nan
        if trial.curves:
            if len(trial.curves.arms) != 2:
                raise BadInput(f"study.guyot.trials.{name} needs two arms, the control first. Correct it.")
            (estimated,) = rebuilt_trial(trial.curves).hazard_ratios.values()
            ratio, (lower, upper) = estimated.ratio, estimated.interval
        yield {
            "trial": name,
            "endpoint": trial.endpoint,
            "supplied": int(bool(trial.curves)),
            "published": trial.published_hr,
            "reconstructed": ratio,
            "lower": lower,
            "upper": upper,
            "log_gap": math.log(ratio / trial.published_hr),
        }
