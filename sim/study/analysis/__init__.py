"""From the per-condition tables to the signed ones. Each module answers one question."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sim.study.analysis import (
    bias_and_coverage,
    challenge_tables,
    claims,
    codings,
    estimators,
    instruments,
    nine_contrasts,
    power,
    rebuilt_curves,
    recoding,
    references,
    remainder,
    roughness,
    rules,
    shrinkage,
    simulated,
    spectra,
    structures,
    superiority,
    tuning,
    worlds,
)
from sim.study.analysis.tables import Tables, joined
from sim.study.campaigns import BEYOND, revision
from sim.study.campaigns.blind import CAMPAIGN as CHALLENGE
from sim.study.campaigns.blind import Blind
from sim.study.campaigns.outcome import Run

# Each table names its campaign, so that a check which fails in one campaign marks no other's numbers.
_SOURCES = {
    **dict.fromkeys(("reversals", "structure_gaps"), "structures"),
    **dict.fromkeys(
        ("estimators", "estimator_pairs", "factors", "factor_lead", "factor_sensitivity"), "estimators"
    ),
    **dict.fromkeys(("tuned", "tuned_pairs"), "tuning"),
    **{"confirmation": "confirmation", "prediction": "power", "decomposition": "large", "walk": "walk"},
}


def analyse(run: Run, blind: Blind) -> Tables:
    """Every table of the study."""
    return of_the_article_revisited(run) | of_open_questions(run) | challenge_tables.tables(run, blind)


def of_the_article_revisited(run: Run) -> Tables:
    """The replication's tables and the revision's, with each claim's verdict beside what recoding makes of it."""
    tables = _of_the_article(run) | _of_the_revision(run)
    pairs = zip(tables["replication"], tables.pop("recoding"), strict=True)
    return tables | {"replication": [{**row, **recoded} for row, recoded in pairs]}


def _of_the_article(run: Run) -> Tables:
    """The replication's tables, and the verdict on each of the article's claims."""
    later = (*BEYOND, *revision.PART_OF, CHALLENGE)
    own = replace(run, results={name: table for name, table in run.results.items() if name not in later})
    parts = (
        simulated,
        bias_and_coverage,
        nine_contrasts,
        instruments,
        worlds,
        superiority,
        spectra,
        rebuilt_curves,
    )
    tables = joined(*(part.tables(own) for part in parts))
    return tables | claims.tables(run.settings, tables)


def of_open_questions(run: Run) -> Tables:
    """The tables of the campaigns beyond the replication. Some read the results of the worlds too."""
    tables = _soundness(run, "beyond", BEYOND)
    for part in (structures, estimators, power, remainder, tuning):
        for name, rows in part.tables(run).items():
            tables[name] = [{"campaign": _SOURCES[name], **row} for row in rows] if name in _SOURCES else rows
    return tables


def _of_the_revision(run: Run) -> Tables:
    """The tables of the campaigns that were designed after the others had been published."""
    parts = {
        "comparisons": joined(recoding.tables(run), references.tables(run), rules.tables(run)),
        "adjustment": shrinkage.adjustment(run),
        "codings": codings.tables(run),
        "roughness": roughness.tables(run),
        "first-order": shrinkage.first_order(run),
        "bootstrap": instruments.of_the_margins(run),
    }
    tables: Tables = {
        name: [{**row, "part": revision.PART_OF[str(row["campaign"])]} for row in rows]
        for name, rows in _soundness(run, "revision", list(revision.PART_OF)).items()
    }
    for part, own in parts.items():
        tables |= {name: [{**row, "part": part} for row in rows] for name, rows in own.items()}
    return tables


def _soundness(run: Run, prefix: str, campaigns: Sequence[str]) -> Tables:
    """The failures of some campaigns, and the precision of their truths."""
    own = {name: run.results[name] for name in campaigns}
    tables = {
        f"{prefix}_{name}": rows for name, rows in simulated.failures(replace(run, results=own)).items()
    }
    tables[f"{prefix}_truth"] = [
        {
            "campaign": name,
            "truth_error": np.sqrt(np.mean(table.column("truth_mcse") ** 2)),
            "bias_error": np.sqrt(np.nanmean(table.by_method("bias_mcse") ** 2)),
        }
        for name, table in own.items()
        if "estimate" in table.campaign.outputs
    ]
    return tables
