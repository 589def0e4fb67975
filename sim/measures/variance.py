"""Variance components: of replications within worlds, and of factors crossed with worlds."""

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


def factorial_components(
    first: Floats, second: Floats, resamples: int, rng: np.random.Generator
) -> dict[tuple[int, ...], Floats]:
    """Draws of the variance due to each factor and interaction, net of noise, resampling worlds.

    Both arrays are worlds by two fixed factors, and each key names the axes involved. They estimate the same
    means from separate replications, so that their products are free of noise, however it is correlated within
    a world. Every component is unbiased, and so sometimes negative. A world with a missing cell is left out.
    """
    halves = np.stack([first, second], axis=1)
    halves = halves[~np.isnan(halves).any(axis=(1, 2, 3))]
    worlds = len(halves)
    level, rows, columns = (halves.mean(axis=over, keepdims=True) for over in ((2, 3), 3, 2))
    effects = {
        (): level,
        (1,): rows - level,
        (2,): columns - level,
        (1, 2): halves - rows - columns + level,
    }
    stacked = np.stack([np.broadcast_to(effect, halves.shape) for effect in effects.values()], axis=2)
    moments = np.concatenate([stacked, stacked.prod(axis=1, keepdims=True)], axis=1)
    means = (
        resampled_means(moments, resamples, rng)
        if worlds > 1
        else np.full((resamples + 1, 3, 4, 1, 1), np.nan)
    )
    total, common = means[:, 2].mean(axis=(2, 3)), (means[:, 0] * means[:, 1]).mean(axis=(2, 3))
    varying = (total - common) * worlds / max(worlds - 1, 1)
    components: dict[tuple[int, ...], Floats] = {}
    for place, axes in enumerate(effects):
        if axes:
            components[axes] = total[:, place] - varying[:, place]
        components[(0, *axes)] = varying[:, place]
    return components
