"""Whether each verdict on the article's claims survives a recoding of hierarchical.

Fresh trials are analysed twice, with and without its shared slopes. Only the coding differs between the two.
"""

from dataclasses import replace

from sim.engine import Results
from sim.study.analysis import (
    bias_and_coverage,
    claims,
    nine_contrasts,
    simulated,
    spectra,
    superiority,
    worlds,
)
from sim.study.analysis.tables import Row, Tables, joined
from sim.study.campaigns.confirmatory import COMPANIONS
from sim.study.campaigns.outcome import Run
from sim.study.campaigns.revision import CODINGS, RULE_NAMES
from sim.study.campaigns.views import viewed


def replicated(run: Run, coding: str) -> Tables:
    """The replication's tables in which hierarchical has a part, from the fresh trials under one coding."""
    primary, hidden = (viewed(run.results[f"fresh-{name}"], coding) for name in ("conditions", "hidden"))
    conditions = {**primary.campaign.conditions, **hidden.campaign.conditions}
    results = {
        "confirmatory": Results(
            replace(primary.campaign, conditions=conditions), [*primary.rows, *hidden.rows]
        ),
        **{
            name: viewed(run.results[f"fresh-{name}"], coding)
            for name in ("worlds", "complexity", "spectrum")
        },
        # No coding changes the companions, and no claim reads the margin that the exploratory campaign sets.
        **{name: run.results[name] for name in ("exploratory", *(f"penalty-{kind}" for kind in COMPANIONS))},
    }
    own = replace(run, results=results)
    parts = (bias_and_coverage, nine_contrasts, worlds, superiority, spectra)
    return joined(simulated.reach(own), *(part.tables(own) for part in parts))


def survival(published: str, recoded: str) -> str:
    """From one claim's verdicts on the same trials, under the two codings."""
    if published == recoded:
        return "survives"
    return "unclear" if "inconclusive" in (published, recoded) else "changes"


def tables(run: Run) -> Tables:
    coded = {coding: replicated(run, coding) for coding in CODINGS}
    answers = [claims.answers(run.settings, own, every=False) for own in coded.values()]
    rows: list[Row] = []
    for claim, fresh, recoded in zip(run.settings.claims, *answers, strict=True):
        row = {key: fresh[key] for key in ("number", "topic", "claim")}
        if fresh["verdict"] == claims.NOT_RUN or not claim.involves_hierarchical:
            rows.append(row | {"fresh": "", "recoded": "", "recoding": "not_involved"})
        else:
            verdicts = {"fresh": fresh["verdict"], "recoded": recoded["verdict"]}
            ours = {f"recoded_{key}": recoded.get(key, "") for key in ("ours", "ours_mcse")}
            rows.append(row | verdicts | ours | {"recoding": survival(*verdicts.values())})
    outcomes = [row["recoding"] for row in rows]
    best: list[Row] = [{"coding": coding, **row} for coding, own in coded.items() for row in own["best"]]
    pooled = {(row["coding"], row["pipeline"]): row for row in best if row["regime"] == "pooled"}
    return {
        "recoding": rows,
        "recoding_counts": [
            {"rerun": len(rows) - outcomes.count("not_involved")}
            | {word: outcomes.count(word) for word in ("survives", "changes", "unclear")}
        ],
        "changed_verdicts": [row for row in rows if row["recoding"] == "changes"]
        or [{"claim": "none", "fresh": "", "recoded": ""}],
        "best_by_coding": [{**row, "coding": RULE_NAMES[str(row["coding"])]} for row in best],
        "recoded_best": [{f"{name}_{coding}": row["probability"] for (coding, name), row in pooled.items()}],
    }
