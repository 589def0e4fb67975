"""The frozen pipelines on a challenger's mechanisms. Whether that was blind is for ``verify`` to say."""

from dataclasses import dataclass

from sim.engine import Campaign
from sim.study.campaigns.condition_sets import primary
from sim.study.campaigns.declaring import trials
from sim.study.campaigns.summaries import Integrals, Summary
from sim.study.model import sealed_mechanisms
from sim.study.model.pipelines import Pipeline
from sim.study.model.study_settings import PIPELINES, Settings
from sim.study.model.world import World

CAMPAIGN = "challenge"


@dataclass(frozen=True)
class Blind:
    title: str
    worlds: dict[str, World]

    @classmethod
    def of(cls, s: Settings, content: bytes | None, stand_in: bool) -> "Blind":
        """A pilot must not see the challenge, and tries the tables on the study's own regimes."""
        if stand_in:
            own = {w.regime: w for w in primary(s).values()}
            return cls("A stand-in for the pilot, from the study’s own regimes", own)
        return cls(*sealed_mechanisms.read(content, s)) if content is not None else cls("", {})

    def declare(self, s: Settings) -> list[Campaign]:
        summary = Summary(s, Integrals(CAMPAIGN, s.confirmatory.truth), resampled=True, full=True)
        pipelines, replications = (
            {name: Pipeline(name) for name in PIPELINES},
            s.beyond.challenge_replications,
        )
        return [trials(CAMPAIGN, self.worlds, replications, pipelines, summary)] if self.worlds else []
