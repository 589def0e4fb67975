"""The pipelines' bias, and its contrasts, under a challenger's mechanisms."""

import math
from collections import Counter
from collections.abc import Iterator

from sim.measures.contrasts import against_margin
from sim.measures.performance import Measure, critical_value
from sim.study.analysis.superiority import pair_keys
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.blind import CAMPAIGN, Blind
from sim.study.campaigns.outcome import Run
from sim.study.model import sealed_mechanisms
from sim.study.model.study_settings import CONTENDERS, PAIRS, PIPELINES

_MARKED = {
    "challenge_performance": ("bias", "empse", "cover"),
    "challenge_contrasts": ("contrast", "lower", "upper", "leader", "verdict"),
}


def tables(run: Run, blind: Blind) -> Tables:
    """Those that a check or a finding names are written even if there is no challenge."""
    judged = {name: sealed_mechanisms.soundness(world) for name, world in blind.worlds.items()}
    contrasts = list(_contrasts(run, blind)) if blind.worlds else []
    main = [row for row in contrasts if row["pair"] == "axis-wide"]
    leads = Counter(row["leader"] for row in main)
    by_margin = Counter(row["leader"] for row in main if row["verdict"] == "exceeds")
    summary: dict[str, str | float] = {
        "title": blind.title,
        "mechanisms": len(blind.worlds),
        **{f"{name}_leads": leads[name] for name in ("axis", "wide")},
        **{f"{name}_by_margin": by_margin[name] for name in ("axis", "wide")},
    }
    faults = {
        "unsound": sum(bool(unsound) for _, unsound in judged.values()),
        "failing": 0,
        "unmatched": 0,
        "imprecise": 0,
    }
    if not blind.worlds:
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
            for (name, world), truth in zip(blind.worlds.items(), truths, strict=True)
        ],
        "challenge_performance": [
            {
                "mechanism": name,
                "pipeline": pipeline,
                "failed": results.column(f"{pipeline}.failed")[place],
            }
            | {key: run.measures(CAMPAIGN, f"{pipeline}.{key}")[place] for key in ("bias", "empse", "cover")}
            for place, name in enumerate(blind.worlds)
            for pipeline in PIPELINES
        ],
        "challenge_contrasts": contrasts,
    }


def _contrasts(run: Run, blind: Blind) -> Iterator[Row]:
    """With Bonferroni's intervals, over all mechanisms and pairs."""
    column, count = run.results[CAMPAIGN].column, len(blind.worlds) * len(PAIRS)
    z = critical_value(1 - (1 - run.settings.analysis.simultaneous_level) / count)
    for place, name in enumerate(blind.worlds):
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
            cells: dict[str, str | float | Measure] = {
                "contrast": Measure(value, error),
                "lower": lower,
                "upper": upper,
                "leader": leader,
            }
            cells["verdict"] = against_margin(lower, upper, run.settings.analysis.article_margin)
            yield {"mechanism": name, **pair_keys(i, j), **cells}
