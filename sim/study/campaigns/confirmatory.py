"""The confirmatory campaign, the exploratory one that sets our margin, and the two companion penalties."""

from dataclasses import replace

from sim.engine import Campaign
from sim.study.campaigns.condition_sets import conditions, primary
from sim.study.campaigns.declaring import contenders, trials
from sim.study.campaigns.summaries import Integrals, Summary
from sim.study.model.pipelines import Pipeline
from sim.study.model.study_settings import PIPELINES, Settings
from sim.survival.columns import Penalty

COMPANIONS: tuple[Penalty, ...] = ("gram", "none")


def declare(s: Settings) -> list[Campaign]:
    plan, every, main = s.confirmatory, conditions(s), primary(s)
    paired = Summary(s, Integrals("confirmatory", plan.truth), resampled=True)
    pipelines = {name: Pipeline(name) for name in PIPELINES}
    return [
        trials("exploratory", main, plan.exploratory_replications, contenders(), paired),
        trials("confirmatory", every, plan.replications, pipelines, replace(paired, full=True)),
        *(
            trials(
                f"penalty-{kind}",
                main,
                plan.companion_replications,
                contenders(kind),
                paired,
                "confirmatory",
            )
            for kind in COMPANIONS
        ),
    ]
