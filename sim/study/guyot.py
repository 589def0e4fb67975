"""Patient data from published curves: a synthetic round trip, the article's two trials, and a baseline hazard."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import logit

from prereg.errors import BadInput
from sim.curves.reconstruct import ReconstructedTrial, reconstruct
from sim.engine import Campaign, Replications
from sim.measures.performance import Measure, mean
from sim.study.analysis.tables import Row, Run, Tables
from sim.study.mechanism import Term, Time
from sim.study.settings import Curves, Settings
from sim.study.world import World
from sim.survival.cox import hazard_ratios
from sim.survival.patients import Patients, period_hazards
from sim.survival.published import Published, publish
from sim.survival.reconstruction import reconstruct_arm

CAMPAIGN = "round-trip"
_METHODS = ("search", "guyot")
_OUTPUTS = ("error", "absolute_error", "se", "events_missed")


@dataclass(frozen=True)
class _Paper:
    """A randomised trial, and how its curves are published and digitised."""

    world: World
    table_months: float
    noise: float

    def __call__(self, rng: np.random.Generator) -> tuple[list[Patients], list[Published]]:
        world, horizon = self.world, self.world.width * self.world.periods
        cohort, _ = world.draw(rng)
        # An event falls anywhere in its period, and a loss anywhere in the next.
        time = world.width * (cohort.periods_at_risk - cohort.event + rng.random(world.size))
        arms = [
            Patients(np.minimum(time, horizon)[own], cohort.event[own])
            for own in (~cohort.treatment, cohort.treatment)
        ]
        times = np.arange(0, horizon, self.table_months)
        return arms, [publish(arm, times, noise=self.noise, rng=rng) for arm in arms]


@dataclass(frozen=True)
class _Rebuilt:
    method: str

    def __call__(self, paper: tuple[list[Patients], list[Published]]) -> Mapping[str, float]:
        known, rebuilt = paper[0], [reconstruct_arm(shown, self.method).patients for shown in paper[1]]
        (true,), (found,) = hazard_ratios(known), hazard_ratios(rebuilt)
        missed = sum(abs(a.event.sum() - b.event.sum()) for a, b in zip(known, rebuilt, strict=True))
        return dict(
            zip(_OUTPUTS, (found.log - true.log, abs(found.log - true.log), true.se, missed), strict=True)
        )


def campaign(s: Settings) -> Campaign:
    plan = s.guyot
    papers = {
        f"{margins}/noise{noise:g}": _Paper(s.world(plan.regime, margins, size), plan.table_months, noise)
        for (margins, size), noise in product(plan.sizes.items(), plan.noise)
    }
    methods = {name: _Rebuilt(name) for name in _METHODS}
    return Campaign(
        CAMPAIGN, papers, plan.replications, _Paper.__call__, methods, _OUTPUTS, _means, chunk=25, cost=50
    )


def _means(paper: _Paper, found: Replications) -> dict[str, float]:
    row: dict[str, float] = {}
    for (place, method), name in product(enumerate(found.methods), _OUTPUTS):
        values = found[name][:, place]
        measure = mean(values[~np.isnan(values)])
        row |= {f"{method}.{name}": measure.value, f"{method}.{name}_mcse": measure.mcse}
    return row


def tables(run: Run) -> Tables:
    return {"round_trip": list(_round_trip(run)), "published_curves": list(published(run.settings))}


def _round_trip(run: Run) -> Iterator[Row]:
    results = run.results[CAMPAIGN]
    for (place, paper), method in product(enumerate(results.campaign.conditions.values()), _METHODS):
        measures: dict[str, Measure] = {
            name: run.measures(CAMPAIGN, f"{method}.{name}")[place] for name in _OUTPUTS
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
            (found,) = _rebuilt(trial.curves).hazard_ratios.values()
            ratio, (lower, upper) = found.ratio, found.interval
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


def _rebuilt(curves: Curves) -> ReconstructedTrial:
    return reconstruct(curves.arms, curves.at_risk, sizes=curves.sizes, events=curves.events)


def with_baseline(s: Settings) -> Settings:
    """If the protocol names a curve, its first arm's hazards replace the baseline's terms in time."""
    if s.baseline_curve is None:
        return s
    patients = next(iter(_rebuilt(s.baseline_curve).arms.values())).patients
    hazards = period_hazards(patients, s.period_months, s.periods)
    if not (hazards < 1).all():
        raise BadInput(
            "study.baseline_curve ends, or reaches zero, before the horizon. Use fewer or shorter periods."
        )
    # A period with no event gets half of one, since a hazard of zero has no log-odds.
    least = 0.5 / (1 + patients.at_risk(s.period_months * np.arange(float(s.periods))))
    values = logit(np.where(hazards > 0, hazards, least)) - s.parameters.baseline
    term = Term(coef=1, time=Time(shape="periods", values=tuple(values.tolist())))
    return s.model_copy(update={"hazard": (term, *(t for t in s.hazard if t.x or t.treated))})
