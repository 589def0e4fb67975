"""Worlds whose covariates are real people's, from the RAND Health Insurance Experiment as statsmodels ships it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtr

from prereg.protocol import require_known
from sim.arrays import Floats
from sim.study.model.copulas import Copula
from sim.study.model.margins import Binary, Covariate, Margin, Tabulated
from sim.study.model.study_settings import RealCovariate
from sim.study.model.world import World

SOURCE = "RAND"


@dataclass(frozen=True, eq=False)
class Resampling(Copula):
    """In place of a copula: each patient is one row of the real data, drawn with replacement."""

    rows: Floats = field(kw_only=True)  # covariates by people

    def scores(self, own: Floats, shared: Floats) -> Floats:
        count = self.rows.shape[1]
        people = np.minimum(ndtr(shared[0]) * count, count - 1).astype(np.int64)
        return np.asarray(self.rows.take(people, axis=1))


def real_covariates(recipes: Mapping[str, RealCovariate], covariates: Mapping[str, Covariate]) -> Floats:
    """A row for each covariate. A continuous one is moved to the centre and scale that the mechanisms expect."""
    from statsmodels.datasets import randhie

    data, rows = randhie.load_pandas().data, []
    for name, covariate in covariates.items():
        recipe = recipes[name]
        require_known("column of the real data", set(recipe.columns), list(data))
        values = data[list(recipe.columns)].to_numpy(np.float64).sum(axis=1)
        if recipe.above is not None:
            rows.append(values > recipe.above)
        else:
            values = np.log1p(values) if recipe.log else values
            rows.append(covariate.centre + covariate.scale * (values - values.mean()) / values.std())
    return np.array(rows, dtype=np.float64)


def on_real_covariates(world: World, rows: Floats) -> World:
    """The same mechanism, with margins that leave the real values as they are."""
    margins: dict[str, Margin | Tabulated] = {}
    for name, values in zip(world.covariates, rows, strict=True):
        ends = np.array([values.min(), values.max()])
        margins[name] = Binary(n=2, count=1) if np.isin(values, (0, 1)).all() else Tabulated(ends, ends)
    return replace(
        world,
        margin_set=SOURCE,
        copula=Resampling("gaussian", 0.0, rows=rows),
        margins=margins,
        covariates={
            name: own.model_copy(update={"reversed": False}) for name, own in world.covariates.items()
        },
    )
