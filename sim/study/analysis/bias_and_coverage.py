"""Bias, coverage and standard errors in the confirmatory campaign, by condition and by regime."""

from collections.abc import Iterator

import numpy as np

from sim.measures.performance import Measure, average
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.condition_sets import all_measured
from sim.study.campaigns.outcome import Run
from sim.study.model.study_settings import CONTENDERS, ORACLE, PIPELINES

_BY_REGIME = ("abs_bias", "bias", "se_ratio", "cover", "variance_share")
_BY_CONDITION = ("bias", "empse", "mse", "modelse", "relerror", "cover", "edf")


def tables(run: Run) -> Tables:
    return {
        "conditions": list(_conditions(run)),
        "regimes": list(_regimes(run)),
        "summary": list(_summary(run)),
    }


def _pooled(run: Run, regime: str, pipeline: str, measure: str) -> Measure:
    return average(run.measures("confirmatory", f"{pipeline}.resampled_{measure}", regime))


def _regimes(run: Run) -> Iterator[Row]:
    for regime in run.regimes("confirmatory"):
        for pipeline, members in {**{name: (name,) for name in PIPELINES}, "contenders": CONTENDERS}.items():
            biases = [
                bias for name in members for bias in run.measures("confirmatory", f"{name}.bias", regime)
            ]
            yield {
                "regime": regime,
                "pipeline": pipeline,
                "conditions": len(run.in_regime("confirmatory", regime)),
                "near_zero": sum(run.is_near_zero(bias) for bias in biases),
                **{measure: _pooled(run, regime, pipeline, measure) for measure in _BY_REGIME},
            }


def _conditions(run: Run) -> Iterator[Row]:
    results, truths = run.results["confirmatory"], run.measures("confirmatory", "truth")
    failed, unreached = results.by_method("failed"), results.by_method("out_of_reach")
    columns = {
        (p, name): run.measures("confirmatory", f"{p}.{name}") for p in PIPELINES for name in _BY_CONDITION
    }
    for c, (condition, world) in enumerate(run.worlds("confirmatory").items()):
        for p, pipeline in enumerate(PIPELINES):
            measures = {name: columns[pipeline, name][c] for name in _BY_CONDITION}
            nsim, ratio = (
                results.campaign.replications - failed[c, p],
                abs(measures["bias"].value) / measures["empse"].value,
            )
            yield {
                "condition": condition,
                "regime": world.regime,
                "margins": world.margin_set,
                "size": world.size,
                "strength": world.parameters.strength,
                "censoring": world.parameters.censoring,
                "pipeline": pipeline,
                "all_measured": all_measured(world),
                "nsim": nsim,
                "failed": failed[c, p],
                "out_of_reach": unreached[c, p],
                "truth": truths[c],
                **measures,
                "bias_over_sd": Measure(ratio, np.sqrt((1 + ratio**2 / 2) / nsim)),
                "near_zero": run.is_near_zero(measures["bias"]),
            }


def _summary(run: Run) -> Iterator[Row]:
    """Extremes over conditions or regimes, each with the error of the one that it comes from."""

    def row(statistic: str, regime: str, among: list[Measure], lowest: bool = False) -> Row:
        values = np.array([measure.value for measure in among])
        return {
            "statistic": statistic,
            "regime": regime,
            "value": among[values.argmin() if lowest else values.argmax()],
        }

    ratios = [
        _pooled(run, r, name, "se_ratio")
        for r in run.settings.analysis.primary_regimes
        for name in CONTENDERS
    ]
    yield row("largest_se_gap", "primary", [Measure(abs(ratio.value - 1), ratio.mcse) for ratio in ratios])
    if hidden := [
        c for c, world in enumerate(run.worlds("confirmatory").values()) if not all_measured(world)
    ]:
        oracle, spread = (
            run.measures("confirmatory", name)
            for name in (f"{ORACLE}.resampled_abs_bias", "contenders.spread")
        )
        yield row("oracle_least", "hidden", [oracle[c] for c in hidden], lowest=True)
        yield row("oracle_most", "hidden", [oracle[c] for c in hidden])
        yield row("contenders_spread", "hidden", [spread[c] for c in hidden])
