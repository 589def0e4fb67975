"""Monte Carlo errors by resampling.

Arrays called *draws* have the observed value first along axis 0, and its resampled values after it.
A statistic is then written once, on draws, and yields both its value and its error.
"""

import numpy as np

from sim.arrays import Floats
from sim.measures.performance import Measure

_CELLS = 2_000_000  # resampling counts held at a time


def resampled_means(values: Floats, resamples: int, rng: np.random.Generator) -> Floats:
    """Draws of the means over axis 0, whose units are resampled jointly across all other axes.

    NaN marks a failure, which is left out of its own mean only.
    """
    units = len(values)
    flat = values.reshape(units, -1)
    present = ~np.isnan(flat)
    both = np.hstack([np.where(present, flat, 0.0), present])
    sums = [both.sum(axis=0, keepdims=True)]
    batch = max(1, _CELLS // units)
    for start in range(0, resamples, batch):
        rows = min(batch, resamples - start)
        picks = rng.integers(units, size=(rows, units)) + units * np.arange(rows)[:, None]
        counts = np.bincount(picks.ravel(), minlength=rows * units).reshape(rows, units)
        sums.append(counts.astype(np.float64) @ both)
    totals, sizes = np.hsplit(np.vstack(sums), 2)
    with np.errstate(invalid="ignore"):
        means: Floats = totals / sizes
    return means.reshape(resamples + 1, *values.shape[1:])


def normal_draws(values: Floats, covariance: Floats, resamples: int, rng: np.random.Generator) -> Floats:
    """Draws with exactly this covariance, for means over many conditions that were each resampled."""
    if np.isnan(covariance).any():
        return np.vstack([values, np.full((resamples, len(values)), np.nan)])
    z = rng.standard_normal((len(values), resamples))
    z = np.linalg.solve(np.linalg.cholesky(np.cov(z)), z - z.mean(axis=1, keepdims=True))
    sizes, directions = np.linalg.eigh(covariance)
    root = (directions * np.sqrt(np.maximum(sizes, 0))) @ directions.T  # symmetric, so free of sign choices
    return np.vstack([values, values + (root @ z).T])


def measured(draws: Floats) -> Measure:
    return Measure(float(draws[0]), float(draws[1:].std(ddof=1)))


def simultaneous_half_widths(draws: Floats, level: float) -> Floats:
    """Half-widths of intervals that cover all columns at once, by the largest standardised deviation."""
    error = draws[1:].std(axis=0, ddof=1)
    deviations = np.abs(draws[1:] - draws[0]) / np.where(error > 0, error, 1.0)
    widths: Floats = np.quantile(deviations.max(axis=1), level) * error
    return widths


def correlation(x: Floats, y: Floats, resamples: int, rng: np.random.Generator) -> Floats:
    """Draws of Pearson's correlation over units (axis 0) and their members (axis 1), resampling units."""
    x, y = np.where(np.isnan(y), np.nan, x), np.where(np.isnan(x), np.nan, y)
    moments = resampled_means(np.stack([x, y, x * x, y * y, x * y], axis=-1), resamples, rng).mean(axis=1)
    mx, my, xx, yy, xy = moments.T
    with np.errstate(divide="ignore", invalid="ignore"):
        draws: Floats = (xy - mx * my) / np.sqrt((xx - mx**2) * (yy - my**2))
    return draws
