"""Bias, coverage and standard errors in the confirmatory campaign, by condition and by regime."""

from collections.abc import Iterator

import numpy as np

from sim.arrays import Floats
from sim.measures.performance import Measure, critical_value, mean, performance
from sim.measures.resampling import measured, resampled_means
from sim.study.analysis.tables import Row, Run, Tables
from sim.study.mechanism import Term
from sim.study.settings import CONTENDERS, ORACLE, PIPELINES

_CONTENDERS = [PIPELINES.index(name) for name in CONTENDERS]


def tables(run: Run) -> Tables:
    error, se = run.errors("confirmatory"), run.results["confirmatory"]["se"]
    plan, worlds = run.settings.analysis, run.worlds("confirmatory")
    critical = critical_value(plan.level)
    moments = []
    for e, s, name in zip(error, se, worlds, strict=True):
        covered = np.where(np.isnan(e), np.nan, np.abs(e) <= critical * s)
        moments.append(
            resampled_means(
                np.stack([e, e**2, s**2, covered]).transpose(1, 2, 0),
                plan.resamples,
                run.rng("moments", name),
            )
        )
    # Each of these is draws by condition by pipeline.
    bias, squared, se2, cover = np.stack(moments, axis=1).transpose(3, 0, 1, 2)
    variance = (squared - bias**2) * error.shape[1] / (error.shape[1] - 1)
    measures = {
        "abs_bias": np.abs(bias),
        "bias": bias,
        "empse": np.sqrt(variance),
        "se_ratio": np.sqrt(se2 / variance),
        "cover": cover,
        "variance_share": 1 - bias**2 / squared,
    }
    near_zero = np.abs(bias[0]) < plan.near_zero_errors * bias[1:].std(axis=0, ddof=1)

    regimes: list[Row] = []
    for regime in run.settings.regimes:
        own = run.in_regime("confirmatory", regime)
        for name, places in {**{n: [p] for p, n in enumerate(PIPELINES)}, "contenders": _CONTENDERS}.items():
            means = {
                key: measured(draws[:, own][..., places].mean(axis=(1, 2))) for key, draws in measures.items()
            }
            small = int(near_zero[own][:, places].sum())
            regimes.append(
                {"regime": regime, "pipeline": name, "conditions": len(own), "near_zero": small, **means}
            )
    return {
        "conditions": list(_conditions(run)),
        "regimes": regimes,
        "summary": list(_summary(run, measures)),
    }


def _conditions(run: Run) -> Iterator[Row]:
    results, plan = run.results["confirmatory"], run.settings.analysis
    estimate, se, edf, reached = (results[name] for name in ("estimate", "se", "edf", "reached"))
    truths = run.results["truth-confirmatory"]["truth"]
    for c, (condition, world) in enumerate(run.worlds("confirmatory").items()):
        truth = mean(truths[c, :, 0])
        for p, pipeline in enumerate(PIPELINES):
            found = performance(estimate[c, :, p], truth.value, se[c, :, p], plan.level)
            bias, nsim = found["bias"], found["nsim"].value
            ratio = abs(bias.value) / found["empse"].value
            yield {
                "condition": condition,
                "regime": world.regime,
                "margins": world.margin_set,
                "size": world.size,
                "strength": world.parameters.strength,
                "censoring": world.parameters.censoring,
                "pipeline": pipeline,
                "all_measured": _all_measured(world.mechanism.hazard),
                "nsim": nsim,
                "failed": results.campaign.replications - nsim,
                "truth": truth,
                **{name: found[name] for name in ("bias", "empse", "mse", "modelse", "relerror", "cover")},
                "bias_over_sd": Measure(ratio, np.sqrt((1 + ratio**2 / 2) / max(nsim, 1))),
                "near_zero": abs(bias.value) < plan.near_zero_errors * bias.mcse,
                "edf": np.nanmean(edf[c, :, p]),
                "reached": np.nanmean(reached[c, :, p]),
            }


def _all_measured(terms: tuple[Term, ...]) -> bool:
    return all(term.is_measured for term in terms)


def _summary(run: Run, measures: dict[str, Floats]) -> Iterator[Row]:
    def row(statistic: str, regime: str, draws: Floats) -> Row:
        return {"statistic": statistic, "regime": regime, "value": measured(draws)}

    ratios = []
    for regime in run.settings.analysis.primary_regimes:
        own = run.in_regime("confirmatory", regime)
        axis, wide, hierarchical = measures["abs_bias"][:, own][..., _CONTENDERS].mean(axis=1).T
        over = hierarchical - np.maximum(axis, wide)
        yield row("hierarchical_over_both", regime, over)
        yield row("hierarchical_between", regime, np.minimum(-over, hierarchical - np.minimum(axis, wide)))
        ratios.append(measures["se_ratio"][:, own][..., _CONTENDERS].mean(axis=1))
    yield row("largest_se_gap", "primary", np.abs(np.hstack(ratios) - 1).max(axis=1))

    worlds = run.worlds("confirmatory").values()
    if hidden := [c for c, world in enumerate(worlds) if not _all_measured(world.mechanism.hazard)]:
        size = measures["abs_bias"][:, hidden]
        oracle, contenders = size[..., PIPELINES.index(ORACLE)], size[..., _CONTENDERS]
        yield row("oracle_least", "hidden", oracle.min(axis=1))
        yield row("oracle_most", "hidden", oracle.max(axis=1))
        yield row(
            "contenders_spread", "hidden", (np.ptp(contenders, axis=2) / contenders.mean(axis=2)).max(axis=1)
        )
