"""Bias and squared error over worlds."""

import numpy as np

from sim.arrays import Floats
from sim.measures.resampling import resampled_means
from sim.study.campaigns.outcome import Run
from sim.study.model.study_settings import CONTENDERS


def by_variant(run: Run, campaign: str, column: str) -> Floats:
    """A column as worlds by contenders by the variants that the campaign has of each."""
    values = run.results[campaign].by_method(column)
    return values.reshape(len(values), len(CONTENDERS), -1)


def accuracy(run: Run, campaign: str, regime: str, places: list[int]) -> Floats:
    """Draws of the mean bias, root mean squared error and trace: those three, by draw, contender and variant."""
    bias, error, failed, trace = (
        by_variant(run, campaign, name)[places] for name in ("bias", "bias_mcse", "failed", "target")
    )
    squared = bias**2 + (run.results[campaign].campaign.replications - failed - 1) * error**2
    draws = resampled_means(
        np.stack([bias, squared, trace], axis=1), run.settings.analysis.resamples, run.rng(campaign, regime)
    ).swapaxes(0, 1)
    draws[1] **= 0.5
    return draws
