"""The probability that one pipeline has the smaller absolute bias in a world, and what moves it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sim.arrays import Floats
from sim.measures.performance import Measure, critical_value, mean, share, wilson
from sim.measures.pooling import wins
from sim.measures.resampling import resampled_means
from sim.study.analysis.guard import by_regime
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.outcome import Run
from sim.study.model.study_settings import CONTENDERS, PAIRS, Analysis

NO_LEAD = {"probability": 0.5, "difference": 0.0}
_THIRD = "third_other_less_gaussian"


@dataclass(frozen=True)
class _Sweep:
    """The same worlds at several levels of one factor, and the trends to read across those levels."""

    campaign: str  # any campaign that holds exactly these worlds
    biases: Mapping[Any, Floats]  # by level: worlds by contenders
    trends: Mapping[str, Floats]  # contrasts by level; of several, the largest counts


def _slope(levels: Floats) -> Floats:
    """The weights of a least-squares slope."""
    centred: Floats = levels - levels.mean()
    return centred[None] / float(centred @ centred)


def _against(reference: int, levels: int) -> Floats:
    """Each other level less the reference."""
    return np.asarray(np.delete(np.eye(levels) - np.eye(levels)[reference], reference, axis=0))


def largest_contrast(
    won: Floats, weights: Floats, absolute: bool, plan: Analysis, rng: np.random.Generator, rank: int = 1
) -> Row:
    """The largest of some contrasts between levels, or the next largest, and so on, by ``rank``.

    It has Bonferroni's bounds, since it was picked from several.
    """
    draws = resampled_means(won, plan.resamples, rng) @ weights.T
    # Where few worlds change their winner, resampling sees too little error. One world's worth is the least.
    errors = np.maximum(draws[1:].std(axis=0, ddof=1), np.abs(weights).max(axis=1) / len(won))
    values = np.abs(draws[0]) if absolute else draws[0]
    widths = critical_value(1 - (1 - plan.level) / len(weights)) * errors
    chosen = np.argsort(-values, kind="stable")[rank - 1]
    return {
        "value": Measure(values[chosen], errors[chosen]),
        "lower": np.sort(values - widths)[-rank],
        "upper": np.sort(values + widths)[-rank],
    }


def _sweeps(run: Run) -> dict[str, _Sweep]:
    """Those whose campaigns are among the results."""
    plan = run.settings.worlds

    def bias(campaign: str, column: str = "bias") -> Floats:
        return run.results[campaign].by_method(column)

    base, scaled = bias("worlds"), bias("complexity")
    others = [multiple for multiple in plan.multiples if multiple != 1]
    multiples = dict(
        sorted([(1.0, base[: len(scaled)]), *zip(others, np.hsplit(scaled, len(others)), strict=True)])
    )
    shifts = {"largest_shift": _against(list(multiples).index(1.0), len(multiples))}
    sweeps = {
        "worlds": _Sweep("worlds", {"all": base}, {}),
        "complexity": _Sweep("complexity", multiples, shifts),
    }
    if "noise" not in run.results:
        return sweeps

    families = {"gaussian": base[: plan.copula_worlds]} | {f: bias(f"copula-{f}") for f in plan.copulas}
    from_gaussian = _against(0, len(families))
    copula_trends = {
        "others_less_gaussian": from_gaussian.mean(axis=0)[None],
        _THIRD: from_gaussian,
    }
    if "clayton" in families:
        copula_trends["clayton_less_worst_other"] = -_against(list(families).index("clayton"), len(families))
    log_n, half = np.log(plan.sizes), len(plan.sizes) // 2
    return sweeps | {
        "noise": _Sweep(
            "noise",
            {count: bias("noise", f"bias_of_{count}") for count in plan.noise_replications},
            {"most_less_fewest": _against(0, len(plan.noise_replications))[-1:]},
        ),
        "no_oracle": _Sweep(
            "no-oracle",
            {"oracle": base[: plan.validation_worlds], "validated": bias("no-oracle")},
            {"validated_less_oracle": _against(0, 2)},
        ),
        "copula": _Sweep(f"copula-{plan.copulas[0]}", families, copula_trends),
        "size": _Sweep(
            f"size-{plan.sizes[0]}",
            {size: bias(f"size-{size}") for size in plan.sizes},
            {"slope": _slope(log_n), "late_slope": np.pad(_slope(log_n[half:]), ((0, 0), (half, 0)))},
        ),
    }


def probability(won: Floats, level: float) -> Row:
    won = won[~np.isnan(won)]
    lower, upper = wilson(int(won.sum()), len(won), level)
    wins_share = share(won == 1)
    # Wald's error vanishes at 0 and 1, which would read as certainty. Wilson's interval does not.
    error = (upper - lower) / 2 / critical_value(level) if wins_share.mcse == 0 else wins_share.mcse
    return {
        "worlds": len(won),
        "probability": Measure(wins_share.value, error),
        "lower": lower,
        "upper": upper,
    }


def beats(first: Floats, second: Floats, level: float) -> Row:
    """From two pipelines' biases by world: how often the first is the smaller, and by how much on average."""
    gaps = np.abs(first) - np.abs(second)
    return {**probability(wins(first, second), level), "difference": mean(gaps[~np.isnan(gaps)])}


def pair_keys(i: int, j: int) -> dict[str, str]:
    return {"first": CONTENDERS[i], "second": CONTENDERS[j], "pair": f"{CONTENDERS[i]}-{CONTENDERS[j]}"}


def _compared(run: Run, name: str, sweep: _Sweep, i: int, j: int) -> Iterator[tuple[str, Row]]:
    plan = run.settings.analysis
    keys = {"sweep": name, **pair_keys(i, j)}

    def superiority(bias: Floats, regime: str, places: list[int]) -> Row:
        return beats(bias[places, i], bias[places, j], plan.level)

    def trend(statistic: str, regime: str, places: list[int]) -> Row:
        won = np.column_stack([wins(bias[places, i], bias[places, j]) for bias in sweep.biases.values()])
        weights = sweep.trends[statistic]
        rank = min(3, len(weights)) if statistic == _THIRD else 1
        rng = run.rng("trend", name, regime)
        return largest_contrast(won, weights, statistic == "largest_shift", plan, rng, rank)

    for level, bias in sweep.biases.items():
        for row in by_regime(run, sweep.campaign, partial(superiority, bias), NO_LEAD, **keys, level=level):
            yield "superiority", row
    for statistic in sweep.trends:
        for row in by_regime(
            run, sweep.campaign, partial(trend, statistic), {"value": 0.0}, **keys, statistic=statistic
        ):
            yield "trends", row


def tables(run: Run) -> Tables:
    rows_by_table: Tables = {"superiority": [], "trends": [], "best": []}
    sweeps = _sweeps(run)
    for name, sweep in sweeps.items():
        for i, j in PAIRS:
            for table, row in _compared(run, name, sweep, i, j):
                rows_by_table[table].append(row)

    def best(p: int, regime: str, places: list[int]) -> Row:
        bias = sweeps["worlds"].biases["all"][places].T
        return probability(wins(bias[p], *np.delete(bias, p, axis=0)), run.settings.analysis.level)

    for p, pipeline in enumerate(CONTENDERS):
        rows_by_table["best"] += by_regime(
            run, "worlds", partial(best, p), {"probability": 0.5}, pipeline=pipeline
        )
    rows_by_table["trends"] += by_regime(
        run,
        "complexity",
        partial(_largest_upset, run, sweeps["complexity"]),
        {"value": 0.0},
        sweep="complexity",
        pair="every",
        statistic="largest_upset",
    )
    if "no_oracle" in sweeps:
        chosen, oracle = (run.results[name].by_method("target")[:, 0] for name in ("no-oracle", "worlds"))
        rows_by_table["traces"] = by_regime(
            run, "no-oracle", lambda _, at: {"validated": mean(chosen[at]), "oracle": mean(oracle[at])}, {}
        )
    return rows_by_table


def _largest_upset(run: Run, sweep: _Sweep, regime: str, places: list[int]) -> Row:
    """Over every pair and trace: how far above a half is the superiority of the pair's loser at the oracle's trace.

    If that is below zero, the whole ranking is the same at every trace.
    """
    columns = []
    for i, j in PAIRS:
        won = {level: wins(bias[places, i], bias[places, j]) - 0.5 for level, bias in sweep.biases.items()}
        loser = -1 if np.nanmean(won[1.0]) > 0 else 1
        columns += [loser * own for own in won.values()]
    return largest_contrast(
        np.column_stack(columns), np.eye(len(columns)), False, run.settings.analysis, run.rng("upset", regime)
    )
