"""Ways to lay out covariates and time as columns.

Each has *features*, rows of numbers by patient, and *columns*, which multiply features and period terms.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from sim.arrays import Floats
from sim.survival.cohort import Cohort, Schema
from sim.survival.columns import Column, Penalty, Recipe
from sim.survival.design import Design
from sim.survival.features import rank_bins


def _centred_time(periods: int) -> Floats:
    return np.arange(periods, dtype=np.float64) - (periods - 1) / 2


@dataclass(frozen=True)
class Grid:
    """Many to one: the period's rank, and the rank bin of one outcome-blind score.

    The score is the sum of the standardised covariates, with the sign turned for the protective ones.
    """

    bins: int
    protective: tuple[str, ...] = ()

    def features(self, cohort: Cohort) -> Floats:
        signs = np.array([-1.0 if name in self.protective else 1.0 for name in cohort.schema.names])
        return np.asarray(rank_bins(signs @ cohort.standardised, self.bins)[None] - (self.bins - 1) / 2)

    def columns(self, schema: Schema) -> Iterator[Column]:
        yield from (Column(period=_centred_time(schema.periods)), Column(0))


@dataclass(frozen=True)
class Wide:
    """Time as columns: an indicator for each period, and for each quantile bin of a continuous covariate."""

    bins: int

    def features(self, cohort: Cohort) -> Floats:
        level = rank_bins(cohort.covariates[cohort.schema.continuous_rows], self.bins)
        return np.concatenate([cohort.standardised, *(level[:, None] == np.arange(self.bins)[:, None])])

    def columns(self, schema: Schema) -> Iterator[Column]:
        for k, indicator in enumerate(np.eye(schema.periods)):
            yield Column(period=indicator, redundant=k == 0)
        for place in range(self.bins * len(schema.continuous)):
            yield Column(len(schema.names) + place, redundant=place % self.bins == 0)
        yield from (Column(row) for row, name in enumerate(schema.names) if name not in schema.continuous)


@dataclass(frozen=True)
class Axis:
    """Time as an axis: t, t², x, x², the given products and x·t, from centred t and x."""

    products: tuple[tuple[str, str], ...]

    def features(self, cohort: Cohort) -> Floats:
        return cohort.standardised

    def columns(self, schema: Schema) -> Iterator[Column]:
        t, rows = _centred_time(schema.periods), range(len(schema.names))
        yield from (Column(period=t), Column(period=t * t))
        yield from (Column(row) for row in rows)
        yield from (Column(row, row) for row in schema.continuous_rows)
        yield from (Column(schema.names.index(a), schema.names.index(b)) for a, b in self.products)
        yield from (Column(row, period=t) for row in rows)


@dataclass(frozen=True)
class Hierarchical:
    """Periods in phases and patients in strata, each with its own level and slopes beside a shared slope.

    Strata cross the named binary covariates. The shared slopes add nothing to the span. Under ridge they pool
    the groups partly, and lighten the penalty on a slope that all groups have.
    """

    phases: int
    strata: tuple[str, ...]
    shared_slopes: bool = True

    def features(self, cohort: Cohort) -> Floats:
        digits = [2.0 ** self.strata.index(n) if n in self.strata else 0.0 for n in cohort.schema.names]
        stratum = np.array(digits) @ cohort.covariates
        return np.concatenate([cohort.standardised, stratum == np.arange(2 ** len(self.strata))[:, None]])

    def columns(self, schema: Schema) -> Iterator[Column]:
        t = _centred_time(schema.periods)
        if self.shared_slopes:
            yield Column(period=t, redundant=True)
        for phase in range(self.phases):
            inside = (np.arange(schema.periods) * self.phases // schema.periods == phase).astype(np.float64)
            yield Column(period=inside, redundant=phase == 0)
            yield Column(period=inside * (t - inside @ t / inside.sum()))
        for stratum in range(2 ** len(self.strata)):
            indicator = len(schema.names) + stratum
            yield Column(indicator, redundant=stratum == 0)
            yield from (Column(indicator, row) for row in schema.continuous_rows)
        for row, name in enumerate(schema.names):
            if name not in self.strata and (self.shared_slopes or name not in schema.continuous):
                yield Column(row, redundant=name in schema.continuous)


@dataclass(frozen=True)
class MainEffects:
    """t, t² and, if ``adjusted``, each covariate as a straight line."""

    adjusted: bool = True

    def features(self, cohort: Cohort) -> Floats:
        return cohort.standardised

    def columns(self, schema: Schema) -> Iterator[Column]:
        t = _centred_time(schema.periods)
        yield from (Column(period=t), Column(period=t * t))
        if self.adjusted:
            yield from (Column(row) for row in range(len(schema.names)))


Representation = Grid | Wide | Axis | Hierarchical | MainEffects


@cache
def _recipe(representation: Representation, schema: Schema, penalty: Penalty) -> Recipe:
    return Recipe.of(representation.columns(schema), schema.periods, penalty)


def represent(representation: Representation, cohort: Cohort, penalty: Penalty = "ridge") -> Design:
    return _recipe(representation, cohort.schema, penalty).design(
        representation.features(cohort), cohort.treatment
    )
