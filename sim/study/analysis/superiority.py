"""The probability that one pipeline has the smaller absolute bias in a world, and what moves it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sim.arrays import Floats
from sim.measures.performance import Measure, critical_value, mean, share
from sim.measures.pooling import wilson, wins
from sim.measures.resampling import measured, resampled_means
from sim.study.analysis.guard import by_regime
from sim.study.analysis.tables import Row, Run, Tables
from sim.study.settings import CONTENDERS, PAIRS


@dataclass(frozen=True)
class _Sweep:
    """The same worlds at several levels of one factor, and the trends to read across those levels."""

    campaign: str  # any campaign that holds exactly these worlds
    biases: Mapping[Any, Floats]  # by level: worlds by contenders
    trends: Mapping[str, Callable[[Floats], Floats]]  # each from draws by level


def slope(levels: Floats, draws: Floats) -> Floats:
    """By least squares."""
    centred = levels - levels.mean()
    slopes: Floats = draws @ centred / (centred @ centred)
    return slopes


def largest_shift(reference: int, draws: Floats) -> Floats:
    """The change from the reference level to the level that lies farthest from it."""
    shifts = draws - draws[:, [reference]]
    return np.take_along_axis(shifts, np.abs(shifts).argmax(axis=1)[:, None], axis=1)[:, 0]


def _sweeps(run: Run) -> dict[str, _Sweep]:
    plan = run.settings.worlds

    def bias(campaign: str, column: str = "bias") -> Floats:
        return run.results[campaign].by_method(column)

    base = bias("worlds")
    others = [multiple for multiple in plan.multiples if multiple != 1]
    multiples = dict(
        sorted([(1.0, base), *zip(others, np.hsplit(bias("complexity"), len(others)), strict=True)])
    )
    families = {"gaussian": base[: plan.copula_worlds]} | {f: bias(f"copula-{f}") for f in plan.copulas}
    copula_trends: dict[str, Callable[[Floats], Floats]] = {
        "others_less_gaussian": lambda p: p[:, 1:].mean(axis=1) - p[:, 0],
        "best_other_less_gaussian": lambda p: p[:, 1:].max(axis=1) - p[:, 0],
    }
    if "clayton" in families:
        at = list(families).index("clayton")
        copula_trends["clayton_less_worst_other"] = lambda p: p[:, at] - np.delete(p, at, axis=1).min(axis=1)
    log_n, half = np.log(plan.sizes), len(plan.sizes) // 2
    return {
        "worlds": _Sweep("worlds", {"all": base}, {}),
        "noise": _Sweep(
            "noise",
            {count: bias("noise", f"bias_of_{count}") for count in plan.noise_replications},
            {"most_less_fewest": lambda p: p[:, -1] - p[:, 0]},
        ),
        "complexity": _Sweep(
            "worlds",
            multiples,
            {"largest_shift": partial(largest_shift, list(multiples).index(1.0))},
        ),
        "no_oracle": _Sweep(
            "no-oracle",
            {"oracle": base[: plan.validation_worlds], "validated": bias("no-oracle")},
            {"validated_less_oracle": lambda p: p[:, 1] - p[:, 0]},
        ),
        "copula": _Sweep(f"copula-{plan.copulas[0]}", families, copula_trends),
        "size": _Sweep(
            f"size-{plan.sizes[0]}",
            {size: bias(f"size-{size}") for size in plan.sizes},
            {"slope": partial(slope, log_n), "late_slope": lambda p: slope(log_n[half:], p[:, half:])},
        ),
    }


def _probability(won: Floats, level: float) -> Row:
    won = won[~np.isnan(won)]
    lower, upper = wilson(int(won.sum()), len(won), level)
    found = share(won == 1)
    # Wald's error vanishes at 0 and 1, which would read as certainty. Wilson's interval does not.
    error = (upper - lower) / 2 / critical_value(level) if found.mcse == 0 else found.mcse
    return {"worlds": len(won), "probability": Measure(found.value, error), "lower": lower, "upper": upper}


def _compared(run: Run, name: str, sweep: _Sweep, i: int, j: int) -> Iterator[tuple[str, Row]]:
    plan = run.settings.analysis
    keys = {
        "sweep": name,
        "first": CONTENDERS[i],
        "second": CONTENDERS[j],
        "pair": f"{CONTENDERS[i]}-{CONTENDERS[j]}",
    }

    def superiority(bias: Floats, regime: str, places: list[int]) -> Row:
        first, second = bias[places, i], bias[places, j]
        gaps = np.abs(first) - np.abs(second)
        return {**_probability(wins(first, second), plan.level), "difference": mean(gaps[~np.isnan(gaps)])}

    def trend(read: Callable[[Floats], Floats], regime: str, places: list[int]) -> Row:
        won = np.column_stack([wins(bias[places, i], bias[places, j]) for bias in sweep.biases.values()])
        found = measured(read(resampled_means(won, plan.resamples, run.rng("trend", name, regime))))
        # If no world changes its winner, resampling sees no error; one world's worth is the least there is.
        return {"value": Measure(found.value, found.mcse if found.mcse > 1e-9 else 1 / len(places))}

    for level, bias in sweep.biases.items():
        nulls = {"probability": 0.5, "difference": 0.0}
        for row in by_regime(run, sweep.campaign, partial(superiority, bias), nulls, **keys, level=level):
            yield "superiority", row
    for statistic, read in sweep.trends.items():
        for row in by_regime(
            run, sweep.campaign, partial(trend, read), {"value": 0.0}, **keys, statistic=statistic
        ):
            yield "trends", row


def tables(run: Run) -> Tables:
    found: Tables = {"superiority": [], "trends": [], "best": []}
    sweeps = _sweeps(run)
    for name, sweep in sweeps.items():
        for i, j in PAIRS:
            for table, row in _compared(run, name, sweep, i, j):
                found[table].append(row)

    def best(p: int, regime: str, places: list[int]) -> Row:
        bias = sweeps["worlds"].biases["all"][places].T
        return _probability(wins(bias[p], *np.delete(bias, p, axis=0)), run.settings.analysis.level)

    for p, pipeline in enumerate(CONTENDERS):
        found["best"] += by_regime(
            run, "worlds", partial(best, p), {"probability": 1 / len(CONTENDERS)}, pipeline=pipeline
        )
    chosen, oracle = (run.results[name].by_method("target")[:, 0] for name in ("no-oracle", "worlds"))
    found["traces"] = by_regime(
        run, "no-oracle", lambda _, at: {"validated": mean(chosen[at]), "oracle": mean(oracle[at])}, {}
    )
    return found
