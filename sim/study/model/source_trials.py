"""Margins as a source trial would publish them, to test the instrument that redraws margins.

The population is known: each continuous covariate is normal with its declared centre and scale, and each flag
has its centre as its probability. Nothing here uses the instrument's own way of redrawing.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from sim.arrays import Floats
from sim.study.model import copulas
from sim.study.model.margins import Binary, Continuous, Margin
from sim.study.model.world import World


def as_published(world: World, size: int, rng: np.random.Generator | None) -> World:
    """The world with the margins of one trial of that size or, with no generator, of the typical trial."""
    count = len(world.covariates)
    if rng is None:
        scores = np.tile(ndtri(np.arange(1, size + 1) / (size + 1)), (count, 1))
    else:
        normals = rng.standard_normal((copulas.SHARED + count, size))
        scores = world.copula.scores(normals[copulas.SHARED :], normals[: copulas.SHARED])
    margins: dict[str, Margin] = {}
    for (name, covariate), own in zip(world.covariates.items(), scores, strict=True):
        if name in world.schema.continuous:
            natural: Callable[[Floats], Floats] = np.exp if covariate.log else np.asarray
            values = natural(covariate.centre + covariate.scale * (-own if covariate.reversed else own))
            margins[name] = Continuous(n=size, min=values.min(), median=np.median(values), max=values.max())
        else:
            flagged = np.count_nonzero(own > ndtri(1 - covariate.centre))
            margins[name] = Binary(n=size, count=int(np.clip(flagged, 1, size - 1)))
    return replace(world, margins=margins)


def with_extremes_of(world: World, published: World) -> World:
    """A world with redrawn margins, less the redrawing of their minima and maxima."""
    margins = dict(world.margins)
    for name, margin in world.margins.items():
        if isinstance(margin, Continuous) and isinstance(original := published.margins[name], Continuous):
            margins[name] = Continuous.model_validate(
                margin.model_dump() | original.model_dump(include={"min", "max"})
            )
    return replace(world, margins=margins)
