"""Variance components of a one-way layout: replications within worlds."""

from dataclasses import dataclass

import numpy as np

from sim.arrays import Floats
from sim.measures.resampling import resampled_means


@dataclass(frozen=True)
class Components:
    """Draws of each component, resampling worlds.

    Attributes:
        observed: the variance of the worlds' means.
        noise: the part of it that comes from having few replications in each.
        within: the variance of single replications within a world.
    """

    observed: Floats
    noise: Floats
    within: Floats

    @property
    def between(self) -> Floats:
        """The variance between worlds, net of noise. Unbiased, and so sometimes negative."""
        return self.observed - self.noise


def variance_components(values: Floats, resamples: int, rng: np.random.Generator) -> Components:
    """By the method of moments, from worlds by replications. A world needs two results to count."""
    counts = (~np.isnan(values)).sum(axis=1)
    values, counts = values[counts > 1], counts[counts > 1]
    if len(values) < 2:
        return Components(*np.full((3, resamples + 1), np.nan))
    means, within = np.nanmean(values, axis=1), np.nanvar(values, axis=1, ddof=1)
    means -= means.mean()
    first, second, noise, spread = resampled_means(
        np.column_stack([means, means**2, within / counts, within]), resamples, rng
    ).T
    return Components((second - first**2) * len(values) / (len(values) - 1), noise, spread)
