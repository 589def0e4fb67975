"""Coding as a factor of the bias's variance, beside representation."""

import numpy as np

from sim.arrays import Floats
from sim.measures.performance import mean
from sim.measures.resampling import measured
from sim.measures.variance import factorial_components
from sim.study.analysis.accuracy import by_variant
from sim.study.analysis.guard import by_regime
from sim.study.analysis.tables import Row, Tables
from sim.study.campaigns.outcome import Run
from sim.study.model.study_settings import CONTENDERS


def nested_components(
    first: Floats, second: Floats, resamples: int, rng: np.random.Generator
) -> dict[str, Floats]:
    """Draws of three variances, from two halves of the trials, each as worlds by spans by random codings.

    Representation includes its interaction with the world. The mean of a few codings still holds some of their
    variance, which is taken off the other two.
    """
    _, spans, codings = first.shape
    parts = factorial_components(first, second, resamples, rng)
    coding = np.sum([part for axes, part in parts.items() if 2 in axes], axis=0) * codings / (codings - 1)
    return {
        "mechanism": parts[0,] - coding / (spans * codings),
        "representation": parts[1,] + parts[0, 1] - coding * (spans - 1) / (spans * codings),
        "coding": coding,
    }


def tables(run: Run) -> Tables:
    bias = by_variant(run, "codings", "bias")

    def factors(regime: str, places: list[int]) -> Row:
        first, second = (by_variant(run, "codings", f"half_{half}")[places] for half in (0, 1))
        parts = nested_components(first, second, run.settings.analysis.resamples, run.rng("codings", regime))
        parts = {name: np.maximum(part, 0) for name, part in parts.items()}
        total = sum(parts.values())
        axis, wide = np.abs(bias[places, :2]).transpose(1, 0, 2)
        return {
            **{name: measured(part / total) for name, part in parts.items()},
            **{f"{name}_sd": measured(np.sqrt(part)) for name, part in parts.items()},
            "lead": measured(np.sqrt(parts["coding"]) - np.sqrt(parts["representation"])),
            "axis_beats_wide": mean((axis[:, :, None] < wide[:, None]).mean(axis=(1, 2))),
        }

    offsets = bias - np.nanmean(bias, axis=(1, 2), keepdims=True)
    return {
        "coding_factors": by_regime(run, "codings", factors, {"lead": 0.0}),
        "coding_spread": [
            {
                "world": name,
                "regime": world.regime,
                "pipeline": pipeline,
                "coding": number + 1,
                "offset": offset,
            }
            for (name, world), own in zip(run.worlds("codings").items(), offsets, strict=True)
            for pipeline, row in zip(CONTENDERS, own, strict=True)
            for number, offset in enumerate(row)
        ],
    }
