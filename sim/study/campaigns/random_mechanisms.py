"""The search for reversals among mechanisms of random structure, and their confirmation."""

from dataclasses import replace

from sim.engine import Campaign
from sim.study.campaigns import reversal
from sim.study.campaigns.declaring import bias_summary, contenders, trials
from sim.study.campaigns.grammar import random_structures
from sim.study.campaigns.outcome import Run
from sim.study.campaigns.summaries import Integrals, Summary
from sim.study.model.study_settings import CONTENDERS, Settings


def declare(s: Settings, seed: str) -> Campaign:
    plan = s.beyond.structures
    paired = replace(bias_summary(s, "structures"), resampled=True)
    return trials("structures", random_structures(s, plan, seed), plan.replications, contenders(), paired)


def confirmation(run: Run) -> Campaign:
    """Each pair's strongest reversal, on a stream that had no part in choosing it."""
    s, drawn = run.settings, list(run.worlds("structures").items())
    chosen = {
        f"{drawn[r.place][0]}/{CONTENDERS[r.leader]}-{CONTENDERS[r.trailer]}": drawn[r.place][1]
        for r in reversal.strongest(run)
    }
    paired = Summary(s, Integrals("confirmation", s.confirmatory.truth), resampled=True)
    replications = s.beyond.structures.confirmation_replications
    return trials("confirmation", chosen, replications, contenders(), paired)
