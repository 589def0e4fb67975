"""The campaigns for the two instruments, and their positive control: each draws its generators at random."""

from sim.engine import Campaign
from sim.study.campaigns.condition_sets import uncertain
from sim.study.campaigns.declaring import trials
from sim.study.campaigns.summaries import Integrals, Summary
from sim.study.model.pipelines import Pipeline
from sim.study.model.study_settings import Settings


def declare(s: Settings, seed: str) -> list[Campaign]:
    plan = s.instruments

    def redrawn(name: str, draws: int, replications: int, *, shift: bool, margins: bool) -> Campaign:
        worlds = uncertain(s, seed, name, draws, shift=shift, margins=margins)
        summary = Summary(s, Integrals(name, s.worlds.truth), resampled=draws == 1)
        return trials(name, worlds, replications, {plan.pipeline: Pipeline(plan.pipeline)}, summary)

    return [
        redrawn("control", plan.draws, plan.replications, shift=True, margins=False),
        redrawn("resampling-control", 1, s.confirmatory.replications, shift=True, margins=False),
        redrawn("repair", plan.draws, plan.replications, shift=False, margins=True),
        redrawn("repair-control", plan.draws, plan.replications, shift=True, margins=True),
    ]
