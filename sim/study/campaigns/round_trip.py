"""The round trip: synthetic trials are published as curves, and their patients rebuilt from those."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from sim.engine import Campaign, Replications
from sim.measures.performance import mean
from sim.study.model.study_settings import Settings
from sim.study.model.world import World
from sim.survival.cox import hazard_ratios
from sim.survival.patients import Patients
from sim.survival.published import Published, publish
from sim.survival.reconstruction import reconstruct_arm

CAMPAIGN = "round-trip"
METHODS = ("search", "guyot")
OUTPUTS = ("error", "absolute_error", "se", "events_missed")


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
        (true,), (estimated,) = hazard_ratios(known), hazard_ratios(rebuilt)
        missed = sum(abs(a.event.sum() - b.event.sum()) for a, b in zip(known, rebuilt, strict=True))
        return dict(
            zip(
                OUTPUTS,
                (estimated.log - true.log, abs(estimated.log - true.log), true.se, missed),
                strict=True,
            )
        )


def declare(s: Settings) -> Campaign:
    plan = s.guyot
    papers = {
        f"{margins}/noise{noise:g}": _Paper(s.world(plan.regime, margins, size), plan.table_months, noise)
        for (margins, size), noise in product(plan.sizes.items(), plan.noise)
    }
    methods = {name: _Rebuilt(name) for name in METHODS}
    return Campaign(
        CAMPAIGN, papers, plan.replications, _Paper.__call__, methods, OUTPUTS, _means, chunk=25, cost=50
    )


def _means(paper: _Paper, replications: Replications) -> dict[str, float]:
    row: dict[str, float] = {}
    for (place, method), name in product(enumerate(replications.methods), OUTPUTS):
        values = replications[name][:, place]
        measure = mean(values[~np.isnan(values)])
        row |= {f"{method}.{name}": measure.value, f"{method}.{name}_mcse": measure.mcse}
    return row
