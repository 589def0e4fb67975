"""What was simulated: margins, mechanisms, truths, overlap, ranks and failures."""

from collections import Counter
from collections.abc import Iterable, Iterator

from sim.engine import Results
from sim.measures.performance import average
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.outcome import Run
from sim.study.model.margins import Binary, Margin
from sim.study.model.mechanism import Term
from sim.study.model.study_settings import CONTENDERS, PIPELINES


def tables(run: Run) -> Tables:
    s = run.settings
    terms = [("all", "hazard", term) for term in s.hazard]
    for name, regime in s.regimes.items():
        terms += [
            (name, model, term)
            for model in ("treatment", "hazard", "loss")
            for term in getattr(regime, model)
        ]
    return {
        "margins": [
            {"covariate": name, "centre": own.centre, "scale": own.scale}
            | {key: _summary(margins[name]) for key, margins in s.margins.items()}
            for name, own in s.covariates.items()
        ],
        "products": [{"products": ", ".join(" × ".join(pair) for pair in s.pipelines.axis.products)}],
        "mechanisms": [
            {
                "regime": regime,
                "model": model,
                "log_odds": written([t for r, m, t in terms if (r, m) == (regime, model)]),
            }
            for regime, model in dict.fromkeys((regime, model) for regime, model, _ in terms)
        ],
        "ranges": [
            {"parameter": name, "fixed": getattr(s.parameters, name), "lowest": low, "highest": high}
            for name, (low, high) in s.worlds.ranges.items()
        ],
        "overlap": list(_overlap(run)),
        "pipelines": list(_pipelines(run)),
        **reach(run),
        **failures(run),
    }


def _reached(run: Run) -> dict[str, int]:
    """For each pipeline, the conditions in which it met its target every time."""
    missed = run.results["confirmatory"].by_method("out_of_reach") > 0
    return dict(zip(PIPELINES, (~missed).sum(axis=0).tolist(), strict=True))


def reach(run: Run) -> Tables:
    reached = _reached(run)
    counts = {"contenders": min(reached[name] for name in CONTENDERS), "grid": reached["grid"]}
    return {"reach": [{"conditions": len(run.worlds("confirmatory")), **counts}]}


def failures(run: Run) -> Tables:
    return {"failures": list(_failures(run)), "failures_by_campaign": list(_by_campaign(run))}


def _summary(margin: Margin) -> str:
    if isinstance(margin, Binary):
        return f"{margin.count} of {margin.n}"
    text = f"{margin.median:g} ({margin.min:g} to {margin.max:g}) of {margin.n}"
    if margin.above:
        text += f"; {margin.above.count} above {margin.above.value:g}"
    return text + (f"; borrowed from {margin.borrowed_from}" if margin.borrowed_from else "")


def written(terms: Iterable[Term]) -> str:
    parts = (
        f"{'−' if t.coef < 0 else '+'}\u00a0{abs(t.coef):g}{'c' if t.curved else ''}\u00a0{t}".rstrip()
        for t in terms
    )
    return " ".join(parts).removeprefix("+\u00a0")


def _overlap(run: Run) -> Iterator[Row]:
    """By regime: the mean truth, share treated and risk of the event, and the worst overlap."""
    for regime in run.settings.regimes:
        extreme = run.measures("confirmatory", "extreme", regime)
        yield {
            "regime": regime,
            "conditions": len(extreme),
            **{
                name: average(run.measures("confirmatory", name, regime))
                for name in ("truth", "treated", "risk")
            },
            "extreme": max(extreme, key=lambda measure: measure.value),
        }


def _pipelines(run: Run) -> Iterator[Row]:
    results, reached = run.results["confirmatory"], _reached(run)
    for name in PIPELINES:
        yield {
            "pipeline": name,
            "role": "contender" if name in CONTENDERS else "reference",
            "lowest_rank": results.column(f"{name}.rank").min(),
            "highest_rank": results.column(f"{name}.rank").max(),
            "registered_rank": run.settings.pipelines.rank,
            "largest_target": results.column(f"{name}.largest_target").max(),
            "edf": average(run.measures("confirmatory", f"{name}.edf")),
            "conditions": len(results.rows),
            "conditions_reached": reached[name],
        }


def _failures(run: Run) -> Iterator[Row]:
    for name, results in run.results.items():
        attempted = len(results.campaign.conditions) * results.campaign.replications
        for method, causes in results.failures().items():
            yield {"campaign": name, "method": method, "attempted": attempted, **_counted(causes)}


def _by_campaign(run: Run) -> Iterator[Row]:
    """Variants of one campaign (each copula, each size) are added together."""
    families: dict[str, list[Results]] = {}
    for name, results in run.results.items():
        kind = name.partition("-")[0]
        families.setdefault(kind if kind in ("copula", "size") else name, []).append(results)
    for name, members in families.items():
        fitted = [r for r in members if "reached" in r.campaign.outputs]
        yield {
            "campaign": name,
            "attempted": sum(
                len(r.rows) * r.campaign.replications * len(r.campaign.methods) for r in members
            ),
            **{
                count: sum(r.by_method(count).sum() for r in fitted)
                for count in ("out_of_reach", "separated")
            },
            # The ordered grid is known to fall short.
            "unmatched": sum(
                r.column(f"{method}.out_of_reach").sum()
                for r in fitted
                for method in r.campaign.methods
                if method not in ("grid", "unsigned")
            ),
            **_counted(sum((causes for r in members for causes in r.failures().values()), Counter())),
        }


def _counted(causes: Counter[str]) -> Row:
    listed = "; ".join(f"{cause} ({count})" for cause, count in sorted(causes.items()))
    return {"failed": causes.total(), "causes": listed or "none"}
