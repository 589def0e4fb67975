"""From the per-condition tables to the signed ones. Each module answers one open question."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sim.study.analysis import design
from sim.study.analysis.tables import Run, Tables
from sim.study.beyond.analysis import estimators, power, remainder, structures, tuning

# Each table names its campaign, so that a check which fails in one campaign marks no other's numbers.
_SOURCES = {
    **dict.fromkeys(("reversals", "structure_gaps"), "structures"),
    **dict.fromkeys(("estimators", "estimator_pairs", "factors", "factor_lead"), "estimators"),
    **dict.fromkeys(("tuned", "tuned_pairs"), "tuning"),
    **{"confirmation": "confirmation", "prediction": "power", "decomposition": "large", "walk": "walk"},
}


def analyse(run: Run, campaigns: Sequence[str]) -> Tables:
    """``run`` holds the replication's results too. Failures are counted apart from those, for ``campaigns``."""
    own = {name: run.results[name] for name in campaigns}
    tables = {f"beyond_{name}": rows for name, rows in design.failures(replace(run, results=own)).items()}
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
