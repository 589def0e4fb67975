"""How well a straight line, fitted on some worlds, predicts others."""

import numpy as np

from sim.arrays import Floats
from sim.measures.resampling import resampled_means


def held_out_skill(
    x: Floats, y: Floats, training: int, resamples: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draws of each predictor's slope on the first ``training`` worlds, and of its R² on the others.

    R² is the share of squared error that the line saves over the training mean, and may be negative. ``y`` is
    worlds by members, and ``x`` has a further axis of predictors. Both sets of worlds are resampled, jointly
    across predictors. A member with a missing value is left out for every predictor.
    """
    target = np.broadcast_to(y[..., None], x.shape)
    moments = np.stack([x, target, x * x, target * target, x * target], axis=-1)
    moments[np.isnan(moments).any(axis=(2, 3))] = np.nan
    fitted, held = (
        np.moveaxis(resampled_means(part, resamples, rng).mean(axis=1), -1, 0)
        for part in (moments[:training], moments[training:])
    )
    centre, level, xx, _, xy = fitted
    slope = (xy - centre * level) / (xx - centre**2)

    def squared_error(a: Floats, b: Floats | float) -> Floats:
        mx, my, xx, yy, xy = held
        return np.asarray(yy - 2 * (a * my + b * xy) + a * a + 2 * a * b * mx + b * b * xx)

    return slope, 1 - squared_error(level - slope * centre, slope) / squared_error(level, 0.0)
