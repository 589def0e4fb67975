"""What was simulated: margins, mechanisms, truths, overlap, ranks and failures."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from sim.engine import Results
from sim.measures.performance import mean
from sim.study.analysis.tables import Row, Run, Tables
from sim.study.margins import Binary, Margin
from sim.study.mechanism import Term
from sim.study.pipelines import Trial
from sim.study.settings import CONTENDERS, PIPELINES


def tables(run: Run) -> Tables:
    s = run.settings
    missed = (run.results["confirmatory"]["reached"] == 0).any(axis=1)
    reached = dict(zip(PIPELINES, (~missed).sum(axis=0).tolist(), strict=True))
    terms = [("all", "hazard", term) for term in s.hazard]
    for name, regime in s.regimes.items():
        terms += [(name, model, term) for model in ("treatment", "hazard") for term in getattr(regime, model)]
    return {
        "margins": [
            {"covariate": c} | {key: _summary(m[c]) for key, m in s.margins.items()} for c in s.covariates
        ],
        "mechanisms": [
            {
                "regime": regime,
                "model": model,
                "log_odds": _sum([t for r, m, t in terms if (r, m) == (regime, model)]),
            }
            for regime, model in dict.fromkeys((regime, model) for regime, model, _ in terms)
        ],
        "ranges": [
            {"parameter": name, "fixed": getattr(s.parameters, name), "lowest": low, "highest": high}
            for name, (low, high) in s.worlds.ranges.items()
        ],
        "overlap": list(_overlap(run)),
        "pipelines": list(_pipelines(run, reached)),
        "reach": [
            {
                "conditions": len(run.worlds("confirmatory")),
                "contenders": min(reached[name] for name in CONTENDERS),
                "grid": reached["grid"],
            }
        ],
        "failures": list(_failures(run)),
        "failures_by_campaign": list(_by_campaign(run)),
    }


def _summary(margin: Margin) -> str:
    if isinstance(margin, Binary):
        return f"{margin.count} of {margin.n}"
    text = f"{margin.median:g} ({margin.min:g} to {margin.max:g})"
    if margin.above:
        text += f"; {margin.above.count} of {margin.n} above {margin.above.value:g}"
    return text + (f"; borrowed from {margin.borrowed_from}" if margin.borrowed_from else "")


def _sum(terms: list[Term]) -> str:
    parts = (
        f"{'−' if t.coef < 0 else '+'}\u00a0{abs(t.coef):g}{'c' if t.curved else ''}\u00a0{t}" for t in terms
    )
    return " ".join(parts).removeprefix("+\u00a0")


def _overlap(run: Run) -> Iterator[Row]:
    """By regime: the mean truth, share treated and risk of the event, and the worst overlap."""
    integrals = {
        name: run.results["truth-confirmatory"][name][..., 0]
        for name in ("truth", "treated", "risk", "extreme")
    }
    for regime in run.settings.regimes:
        own = {name: values[run.in_regime("confirmatory", regime)] for name, values in integrals.items()}
        worst = own.pop("extreme")
        yield {
            "regime": regime,
            "conditions": len(worst),
            **{name: mean(values.mean(axis=0)) for name, values in own.items()},
            "extreme": mean(worst[worst.mean(axis=1).argmax()]),
        }


def _pipelines(run: Run, reached: dict[str, int]) -> Iterator[Row]:
    """A design's rank is measured on a trial of every condition, not taken from its declaration."""
    results, worlds = run.results["confirmatory"], run.worlds("confirmatory")
    trials = [Trial(run.settings.pipelines, world, run.rng("rank", name)) for name, world in worlds.items()]
    edf = results["edf"]
    for place, name in enumerate(PIPELINES):
        ranks = [np.linalg.matrix_rank(t.design(name).rows(t.cohort.periods_at_risk)) for t in trials]
        yield {
            "pipeline": name,
            "role": "contender" if name in CONTENDERS else "reference",
            "lowest_rank": min(ranks),
            "highest_rank": max(ranks),
            "registered_rank": run.settings.pipelines.rank,
            "largest_target": np.nanmax(results["target"][..., place]),
            "edf": mean(np.nanmean(edf[..., place], axis=0)),
            "conditions": len(worlds),
            "conditions_reached": reached[name],
        }


def _failures(run: Run) -> Iterator[Row]:
    for name, results in run.results.items():
        attempted = len(results.campaign.conditions) * results.campaign.replications
        for method, causes in results.failures().items():
            yield {"campaign": name, "method": method, "attempted": attempted, **_counted(causes)}


def _by_campaign(run: Run) -> Iterator[Row]:
    """Variants of one campaign (each copula, each size, each truth) are added together."""
    families: dict[str, list[Results]] = {}
    for name, results in run.results.items():
        kind = name.partition("-")[0]
        families.setdefault(kind if kind in ("truth", "copula", "size") else name, []).append(results)
    for name, members in families.items():
        fitted = [r for r in members if "reached" in r.campaign.outputs]
        yield {
            "campaign": name,
            "attempted": sum(r[r.campaign.outputs[0]].size for r in members),
            "out_of_reach": sum(int((r["reached"] == 0).sum()) for r in fitted),
            "separated": sum(int((r["separated"] == 1).sum()) for r in fitted),
            **_counted(sum((causes for r in members for causes in r.failures().values()), Counter())),
        }


def _counted(causes: Counter[str]) -> Row:
    listed = "; ".join(f"{cause} ({count})" for cause, count in sorted(causes.items()))
    return {"failed": causes.total(), "causes": listed or "none"}
