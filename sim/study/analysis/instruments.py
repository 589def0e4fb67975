"""Two instruments for the uncertainty of the generator, and the positive control that both must pass.

Each returns the variance of one condition's bias. Under the control the confounding strength is shifted
at random, which adds a variance that an independent campaign measures. An instrument that works finds it.
"""

import math

import numpy as np

from sim.measures.performance import Measure
from sim.measures.resampling import measured
from sim.study.analysis.tables import Row, Tables
from sim.study.analysis.worlds import components
from sim.study.campaigns.outcome import Run


def _resampling(run: Run, campaign: str, place: int) -> dict[str, Measure]:
    """The article's instrument: the variance of the bias when the replications already made are resampled."""
    pipeline = run.settings.instruments.pipeline
    variance, noise = (
        run.measures(campaign, f"{pipeline}.{name}")[place].mcse ** 2 for name in ("resampled_bias", "bias")
    )
    # Relative errors of a variance. Both describe the same replications, so only the first separates them.
    by_resamples = math.sqrt(2 / (run.settings.analysis.resamples - 1))
    by_replications = math.sqrt(2 / (run.results[campaign].campaign.replications - 1))
    return {
        "variance": Measure(variance, variance * math.hypot(by_resamples, by_replications)),
        "noise": Measure(noise, noise * by_replications),
        "excess": Measure(variance - noise, variance * by_resamples),
        "ratio": Measure(variance / noise, variance / noise * by_resamples),
    }


def _repair(run: Run, campaign: str) -> dict[str, Measure]:
    """Redraw the generator, simulate afresh, and compute each draw's own truth."""
    parts = components(run, campaign, run.settings.instruments.pipeline)
    return {
        "variance": measured(parts.observed),
        "noise": measured(parts.noise),
        "excess": measured(parts.between),
        "ratio": measured(parts.observed / parts.noise),
    }


def tables(run: Run) -> Tables:
    nominal = _resampling(
        run, "confirmatory", list(run.worlds("confirmatory")).index(run.settings.instruments.condition)
    )
    induced = _repair(run, "control")["excess"]
    rows: list[Row] = []
    for instrument, plain, controlled in (
        ("resampling", nominal, _resampling(run, "resampling-control", 0)),
        ("repair", _repair(run, "repair"), _repair(run, "repair-control")),
    ):
        recovered = _quotient(controlled["excess"], induced)
        rows.append({"instrument": instrument, "generator": "nominal", **plain})
        rows.append({"instrument": instrument, "generator": "control", **controlled, "recovered": recovered})
    return {
        "instruments": rows,
        "control": [{"induced": induced, "in_monte_carlo_variances": _quotient(induced, nominal["noise"])}],
    }


def of_the_margins(run: Run) -> Tables:
    """What the redrawn extremes account for, and a control that is induced by the margins themselves.

    In that control, small source trials are simulated from a known population. The repair sees only the
    typical one's published summaries, and should find the variance that they have between them.
    """
    place = list(run.worlds("confirmatory")).index(run.settings.instruments.condition)
    induced, redrawn, every, fixed = (
        measured(components(run, name, run.settings.instruments.pipeline, column="from_oracle").between)
        for name in ("margin-control", "repair-margin-control", "repair-redrawn", "repair-fixed")
    )
    row = {
        "induced": induced,
        "in_monte_carlo_variances": _quotient(induced, _resampling(run, "confirmatory", place)["noise"]),
        "recovered": _quotient(redrawn, induced),
        "redrawn": every,
        "fixed": fixed,
        # The two share their draws of the margins, so this overstates the error of their difference.
        "extremes": Measure(every.value - fixed.value, math.hypot(every.mcse, fixed.mcse)),
    }
    return {"margin_instrument": [row]}


def _quotient(top: Measure, bottom: Measure) -> Measure:
    """Of independent measures, by the delta method."""
    ratio = np.divide(top.value, bottom.value)
    return Measure(ratio, np.hypot(top.mcse, ratio * bottom.mcse) / abs(bottom.value))
