"""From the per-condition tables to the signed ones. Each module answers one question."""

from dataclasses import replace

import numpy as np

from sim.study.analysis import (
    bias_and_coverage,
    challenge_tables,
    claims,
    estimators,
    instruments,
    nine_contrasts,
    power,
    rebuilt_curves,
    remainder,
    simulated,
    spectra,
    structures,
    superiority,
    tuning,
    worlds,
)
from sim.study.analysis.tables import Tables
from sim.study.campaigns import BEYOND
from sim.study.campaigns.blind import CAMPAIGN as CHALLENGE
from sim.study.campaigns.blind import Blind
from sim.study.campaigns.outcome import Run

# Each table names its campaign, so that a check which fails in one campaign marks no other's numbers.
_SOURCES = {
    **dict.fromkeys(("reversals", "structure_gaps"), "structures"),
    **dict.fromkeys(("estimators", "estimator_pairs", "factors", "factor_lead"), "estimators"),
    **dict.fromkeys(("tuned", "tuned_pairs"), "tuning"),
    **{"confirmation": "confirmation", "prediction": "power", "decomposition": "large", "walk": "walk"},
}


def analyse(run: Run, blind: Blind) -> Tables:
    """Every table of the study."""
    return of_the_article(run) | of_open_questions(run) | challenge_tables.tables(run, blind)


def of_the_article(run: Run) -> Tables:
    """The replication's tables, and the verdict on each of the article's claims."""
    own = {name: table for name, table in run.results.items() if name not in (*BEYOND, CHALLENGE)}
    tables: Tables = {}
    for part in (
        simulated,
        bias_and_coverage,
        nine_contrasts,
        instruments,
        worlds,
        superiority,
        spectra,
        rebuilt_curves,
    ):
        for name, rows in part.tables(replace(run, results=own)).items():
            tables.setdefault(name, []).extend(rows)
    return tables | claims.tables(run.settings, tables)


def of_open_questions(run: Run) -> Tables:
    """The tables of the campaigns beyond the replication. Some read the results of the worlds too."""
    own = {name: run.results[name] for name in BEYOND}
    tables = {f"beyond_{name}": rows for name, rows in simulated.failures(replace(run, results=own)).items()}
    tables["beyond_truth"] = [
        {
            "campaign": name,
            "truth_error": np.sqrt(np.mean(table.column("truth_mcse") ** 2)),
            "bias_error": np.sqrt(np.nanmean(table.by_method("bias_mcse") ** 2)),
        }
        for name, table in own.items()
        if "estimate" in table.campaign.outputs
    ]
    for part in (structures, estimators, power, remainder, tuning):
        for name, rows in part.tables(run).items():
            tables[name] = [{"campaign": _SOURCES[name], **row} for row in rows] if name in _SOURCES else rows
    return tables
