"""The frozen pipelines on a challenger's mechanisms. Whether that was blind is for ``verify`` to say."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from sim.engine import Campaign
from sim.measures.contrasts import against_margin
from sim.measures.performance import Measure, critical_value
from sim.study import campaigns, challenge
from sim.study.analysis.superiority import pair_keys
from sim.study.analysis.tables import Row, Run, Tables
from sim.study.beyond import settings
from sim.study.pipelines import Pipeline
from sim.study.settings import CONTENDERS, PAIRS, PIPELINES, Settings
from sim.study.summaries import Integrals, Summary
from sim.study.world import World

CAMPAIGN = "challenge"
_MARKED = {
    "challenge_performance": ("bias", "empse", "cover"),
    "challenge_contrasts": ("contrast", "lower", "upper", "leader", "verdict"),
}


@dataclass(frozen=True)
class Blind:
    title: str
    worlds: dict[str, World]

    @classmethod
    def of(cls, s: Settings, content: bytes | None, stand_in: bool) -> "Blind":
        """A pilot must not see the challenge, and tries the tables on the study's own regimes."""
        if stand_in:
            own = {
                w.regime: w
                for w in campaigns.conditions(s).values()
                if w.regime in s.analysis.primary_regimes
            }
            return cls("A stand-in for the pilot, from the study’s own regimes", own)
        return cls(*challenge.read(content, s)) if content is not None else cls("", {})

    def declare(self, s: Settings) -> list[Campaign]:
        summary = Summary(s, Integrals(CAMPAIGN, s.confirmatory.truth), resampled=True, full=True)
        pipelines, replications = (
            {name: Pipeline(name) for name in PIPELINES},
            settings.read(s).challenge_replications,
        )
        return (
            [campaigns.trials(CAMPAIGN, self.worlds, replications, pipelines, summary)] if self.worlds else []
        )

    def tables(self, run: Run) -> Tables:
        """Those that a check or a finding names are written even if there is no challenge."""
        judged = {name: challenge.soundness(world) for name, world in self.worlds.items()}
        contrasts = list(self._contrasts(run)) if self.worlds else []
        main = [row for row in contrasts if row["pair"] == "axis-wide"]
        leads = Counter(row["leader"] for row in main)
        by_margin = Counter(row["leader"] for row in main if row["verdict"] == "exceeds")
        summary: dict[str, str | float] = {
            "title": self.title,
            "mechanisms": len(self.worlds),
            **{f"{name}_leads": leads[name] for name in ("axis", "wide")},
            **{f"{name}_by_margin": by_margin[name] for name in ("axis", "wide")},
        }
        faults = {
            "unsound": sum(bool(found) for _, found in judged.values()),
            "failing": 0,
            "unmatched": 0,
            "imprecise": 0,
        }
        if not self.worlds:
            blank: Tables = {name: [dict.fromkeys(columns, "")] for name, columns in _MARKED.items()}
            return {"challenge": [summary | faults], **blank}

        results, truths = run.results[CAMPAIGN], run.measures(CAMPAIGN, "truth")
        replications, own = results.campaign.replications, [PIPELINES.index(name) for name in CONTENDERS]
        for name, rows in (
            ("failing", results.by_method("failed") >= 0.01 * replications),
            ("unmatched", results.by_method("out_of_reach")[:, own] > 0.001 * replications),
            ("imprecise", ~(results.column("truth_mcse")[:, None] <= 0.1 * results.by_method("bias_mcse"))),
        ):
            faults[name] = int(rows.any(axis=1).sum())
        return {
            "challenge": [summary | faults],
            "challenge_mechanisms": [
                {"mechanism": name, "patients": world.size, "truth": truth, **judged[name][0]}
                for (name, world), truth in zip(self.worlds.items(), truths, strict=True)
            ],
            "challenge_performance": [
                {
                    "mechanism": name,
                    "pipeline": pipeline,
                    "failed": results.column(f"{pipeline}.failed")[place],
                }
                | {
                    key: run.measures(CAMPAIGN, f"{pipeline}.{key}")[place]
                    for key in ("bias", "empse", "cover")
                }
                for place, name in enumerate(self.worlds)
                for pipeline in PIPELINES
            ],
            "challenge_contrasts": contrasts,
        }

    def _contrasts(self, run: Run) -> Iterator[Row]:
        """With Bonferroni's intervals, over all mechanisms and pairs."""
        column, count = run.results[CAMPAIGN].column, len(self.worlds) * len(PAIRS)
        z = critical_value(1 - (1 - run.settings.analysis.simultaneous_level) / count)
        for place, name in enumerate(self.worlds):
            for i, j in PAIRS:
                a, b = CONTENDERS[i], CONTENDERS[j]
                value = abs(column(f"{a}.bias")[place]) - abs(column(f"{b}.bias")[place])
                variance = (
                    column(f"covariance.{a}.{a}")
                    + column(f"covariance.{b}.{b}")
                    - 2 * column(f"covariance.{a}.{b}")
                )
                error = math.sqrt(abs(variance[place]))
                lower, upper = value - z * error, value + z * error
                leader = a if upper < 0 else b if lower > 0 else "undecided"
                found: dict[str, str | float | Measure] = {
                    "contrast": Measure(value, error),
                    "lower": lower,
                    "upper": upper,
                    "leader": leader,
                }
                found["verdict"] = against_margin(lower, upper, run.settings.analysis.article_margin)
                yield {"mechanism": name, **pair_keys(i, j), **found}
