"""Which of the nine contrasts survive other codings, penalties and matching rules, and real covariates."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from sim.arrays import Ints
from sim.measures.performance import average
from sim.measures.resampling import measured
from sim.study.analysis.guard import by_regime
from sim.study.analysis.nine_contrasts import contrasts_of, names_of
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.confirmatory import COMPANIONS
from sim.study.campaigns.outcome import Run
from sim.study.campaigns.revision import RULE_NAMES
from sim.study.campaigns.views import viewed
from sim.study.model.study_settings import CONTENDERS, LEAN

_SIMULATED = ("published", LEAN, *COMPANIONS, "roughness", "free", "adjusted")
_REAL = ("published", LEAN, "gram", "free")
FATES = ("survives", "same_sign", "negligible", "unresolved", "reverses")


def fate(published: int, direction: int, verdict: str) -> str:
    """What became of a published contrast. A direction is +1 or -1 if the interval excludes zero, else 0."""
    if verdict == "equivalent":
        return "negligible"
    if not published * direction:
        return "unresolved"
    if direction != published:
        return "reverses"
    return "survives" if verdict == "exceeds" else "same_sign"


def tables(run: Run) -> Tables:
    margin, names = run.settings.analysis.article_margin, names_of(run)
    sources = {
        ("simulated", rule): run.results[f"penalty-{rule}"]
        if rule in COMPANIONS
        else viewed(run.results["fresh-conditions"], rule)
        for rule in _SIMULATED
    } | {("real", rule): viewed(run.results["plasmode"], rule) for rule in _REAL}
    run = replace(run, results={**run.results, **{"/".join(key): table for key, table in sources.items()}})
    published = contrasts_of(run, "confirmatory")
    beyond = [place for place, word in enumerate(published.verdicts(margin)) if word == "exceeds"]

    def performance(campaign: str, name: str, regime: str, places: list[int]) -> Row:
        bias, trace = run.measures(campaign, f"{name}.bias"), run.results[campaign].column(f"{name}.target")
        return {"bias": average([bias[place] for place in places]), "trace": trace[places].mean()}

    rows_by_table: Tables = {"rule_contrasts": [], "rule_counts": [], "rule_bias": []}
    agreement: dict[
        str, Ints
    ] = {}  # by rule and published contrast: +1 for its sign, -1 for the other, else 0
    for covariates, rule in sources:
        keys, campaign = {"covariates": covariates, "rule": RULE_NAMES[rule]}, f"{covariates}/{rule}"
        own = contrasts_of(run, campaign)
        verdicts = own.verdicts(margin)
        fates = [fate(published.direction(p), own.direction(p), word) for p, word in enumerate(verdicts)]
        for place, name in enumerate(names):
            rows_by_table["rule_contrasts"].append(
                {**keys, **name, **own.estimate(place), "fate": fates[place]}
            )
        if covariates == "simulated":
            agreement[rule] = np.array([published.direction(p) * own.direction(p) for p in beyond])
        counts = Counter(fates[place] for place in beyond)
        rows_by_table["rule_counts"].append(
            {
                **keys,
                "contrasts": len(names),
                "exceeds": verdicts.count("exceeds"),
                "published": len(beyond),
                **{word: counts[word] for word in FATES},
                "size": measured(np.abs(own.draws).mean(axis=1)),
                "abs_bias": measured(np.mean(list(own.sizes.values()), axis=(0, 2))),
            }
        )
        for pipeline in CONTENDERS:
            compute = partial(performance, campaign, pipeline)
            rows_by_table["rule_bias"] += by_regime(run, campaign, compute, {}, **keys, pipeline=pipeline)
    signs, rough = np.array(list(agreement.values())), np.array(list(agreement)) == "roughness"
    rows_by_table["robustness"] = [
        {
            "published": len(beyond),
            "always": int((signs > 0).all(axis=0).sum()),
            "reversed": int((signs < 0).any(axis=0).sum()),
            "reversed_otherwise": int((signs[~rough] < 0).any(axis=0).sum()),
        }
    ]
    return rows_by_table
