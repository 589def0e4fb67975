"""Two instruments for the uncertainty of the generator, and the positive control that both must pass.

Each returns the variance of one condition's bias. Under the control the confounding strength is shifted
at random, which adds a variance that an independent campaign measures. An instrument that works finds it.
"""

import numpy as np

from sim.arrays import Floats
from sim.measures.performance import Measure, mean
from sim.measures.resampling import measured, resampled_means
from sim.measures.variance import variance_components
from sim.study.analysis.tables import Row, Run, Tables
from sim.study.settings import PIPELINES


def _resampling(run: Run, errors: Floats, name: str) -> tuple[Measure, Measure, Measure, Measure]:
    """The article's instrument: resample the replications already made."""
    errors = errors[~np.isnan(errors)]
    draws = resampled_means(errors, run.settings.analysis.resamples, run.rng("instrument", name))
    variance, noise = (
        mean((draws[1:] - draws[1:].mean()) ** 2),
        mean((errors - errors.mean()) ** 2 / (len(errors) - 1)),
    )
    # Both describe the same replications, so only the resampling's own error separates them.
    excess = Measure(variance.value - noise.value, variance.mcse)
    ratio = Measure(variance.value / noise.value, variance.mcse / noise.value)
    return Measure(variance.value, float(np.hypot(variance.mcse, noise.mcse))), noise, excess, ratio


def _repair(run: Run, campaign: str) -> tuple[Measure, Measure, Measure, Measure]:
    """Redraw the generator, simulate afresh, and compute each draw's own truth."""
    parts = variance_components(
        run.errors(campaign)[..., 0], run.settings.analysis.resamples, run.rng("instrument", campaign)
    )
    return (
        measured(parts.observed),
        measured(parts.noise),
        measured(parts.between),
        measured(parts.observed / parts.noise),
    )


def tables(run: Run) -> Tables:
    plan = run.settings.instruments
    place = list(run.worlds("confirmatory")).index(plan.condition)
    nominal = _resampling(
        run, run.errors("confirmatory")[place, :, PIPELINES.index(plan.pipeline)], "nominal"
    )
    induced = _repair(run, "control")[2]
    found = {
        ("resampling", "nominal"): nominal,
        ("resampling", "control"): _resampling(run, run.errors("resampling-control")[0, :, 0], "control"),
        ("repair", "nominal"): _repair(run, "repair"),
        ("repair", "control"): _repair(run, "repair-control"),
    }
    rows: list[Row] = []
    for (instrument, generator), (variance, noise, excess, ratio) in found.items():
        row: Row = {
            "instrument": instrument,
            "generator": generator,
            "variance": variance,
            "noise": noise,
            "excess": excess,
            "ratio": ratio,
        }
        rows.append({**row, "recovered": _quotient(excess, induced)} if generator == "control" else row)
    return {
        "instruments": rows,
        "control": [{"induced": induced, "in_monte_carlo_variances": _quotient(induced, nominal[1])}],
    }


def _quotient(top: Measure, bottom: Measure) -> Measure:
    """Of independent measures, by the delta method."""
    ratio = np.divide(top.value, bottom.value)
    return Measure(ratio, float(np.hypot(top.mcse, ratio * bottom.mcse) / abs(bottom.value)))
