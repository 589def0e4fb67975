"""The representations between wide and the continuous axis, one operation apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from sim.arrays import Floats
from sim.survival.cohort import Cohort, Schema
from sim.survival.columns import Column, Recipe
from sim.survival.design import Design
from sim.survival.features import rank_bins
from sim.survival.representations import Axis, Wide

# In order, each with its kind. Columns are added before any is dropped, so the rank never nears the target.
OPERATIONS = {
    "recode_time": "encoding",  # period indicators become as many powers of t: the same span
    "recode_bins": "encoding",  # bin indicators become as many powers of the bin's rank: the same span
    "unbin": "information",  # the covariate itself replaces its bin's rank
    "add_products": "features",
    "add_slopes": "features",  # x·t
    "restrict_covariates": "restriction",  # to x and x²
    "restrict_time": "restriction",  # to t and t², which is the axis
}


@dataclass(frozen=True)
class Station:
    """Wide, after every operation up to and including ``last``."""

    wide: Wide
    axis: Axis
    last: str

    def has(self, operation: str) -> bool:
        order = list(OPERATIONS)
        return order.index(operation) <= order.index(self.last)

    def design(self, cohort: Cohort) -> Design:
        bins, rows = self.wide.bins, cohort.schema.continuous_rows
        if self.has("recode_bins"):
            x = (
                cohort.standardised[rows]
                if self.has("unbin")
                else rank_bins(cohort.covariates[rows], bins) - (bins - 1) / 2
            )
            features = np.concatenate([cohort.standardised, *np.cumprod([x] * (bins - 1), axis=0)])
        else:
            features = self.wide.features(cohort)
        return _recipe(self, cohort.schema).design(features, cohort.treatment)

    def columns(self, schema: Schema) -> Iterator[Column]:
        t: Floats = np.arange(schema.periods, dtype=np.float64) - (schema.periods - 1) / 2
        count = len(schema.names)
        yield from (Column(period=t**p) for p in range(1, 3 if self.has("restrict_time") else schema.periods))
        yield from (Column(row) for row, name in enumerate(schema.names) if name not in schema.continuous)
        each = 2 if self.has("restrict_covariates") else self.wide.bins - self.has("recode_bins")
        yield from (Column(count + place) for place in range(each * len(schema.continuous)))
        if self.has("add_products"):
            yield from (Column(schema.names.index(a), schema.names.index(b)) for a, b in self.axis.products)
        if self.has("add_slopes"):
            yield from (Column(row, period=t) for row in range(count))


@cache
def _recipe(station: Station, schema: Schema) -> Recipe:
    return Recipe.of(station.columns(schema), schema.periods)
