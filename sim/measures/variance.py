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


def variance_components(
    means: Floats, errors: Floats, counts: Floats, resamples: int, rng: np.random.Generator
) -> Components:
    """By the method of moments, from each world's mean, that mean's standard error, and its replications."""
    known = ~np.isnan(means + errors)
    if known.sum() < 2:
        return Components(*np.full((3, resamples + 1), np.nan))
    values, squared = means[known] - means[known].mean(), errors[known] ** 2
    moments = np.column_stack([values, values**2, squared, squared * counts[known]])
    first, second, noise, spread = resampled_means(moments, resamples, rng).T
    return Components((second - first**2) * len(values) / (len(values) - 1), noise, spread)
