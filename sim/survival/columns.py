"""The one rule that turns any representation's columns into a design."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from sim.arrays import Flags, Floats, Ints
from sim.survival.design import Design
from sim.survival.solver.compiling import entry, inner
from sim.survival.solver.lanes import batch_of, total
from sim.survival.solver.tables import (
    Integers,
    Numbers,
    Table,
    batches_in,
    present,
    read_batch,
    table_of,
    write_batch,
)

TREATMENT = 1  # its column in every design, after the intercept
ONE = -1  # in place of a feature: the constant

Penalty = Literal["ridge", "gram", "none"]


class Column(NamedTuple):
    """The product of up to two patient features, given by their rows, and a period term.

    A redundant column adds nothing to the span. Ridge keeps it, so that no level is singled out as the
    reference; the penalties that do not depend on the coding drop it.
    """

    first: int = ONE
    second: int = ONE
    period: Floats | float = 1.0
    redundant: bool = False


@dataclass(frozen=True, eq=False)
class Recipe:
    """All of a design that does not depend on the patients, worked out once for many data sets."""

    factors: Ints
    period: Floats
    penalised: Flags
    penalty: Penalty

    @classmethod
    def of(cls, columns: Iterable[Column], periods: int, penalty: Penalty = "ridge") -> "Recipe":
        kept = [Column(), Column(), *(c for c in columns if penalty == "ridge" or not c.redundant)]
        return cls(
            np.array([(c.first, c.second) for c in kept], dtype=np.int64),
            np.array([np.broadcast_to(c.period, periods) for c in kept], dtype=np.float64),
            np.arange(len(kept)) > TREATMENT,
            penalty,
        )

    @cached_property
    def _features_needed(self) -> int:
        if self.factors.min() < ONE:
            raise ValueError("a column names a feature by a negative row")
        return int(self.factors.max()) + 1

    def design(self, features: Floats, treatment: Flags) -> Design:
        """An unpenalised intercept and treatment, then the columns, each scaled to unit variance.

        Variances, and the Gram matrix, are taken over every patient in every period, at risk or not: the
        rows that the g-formula predicts. That keeps the penalty blind to the outcome. Centring a whole
        column would only move the intercept, so it is not done. A constant column becomes zero.
        """
        if features.shape[1:] != treatment.shape or self._features_needed > len(features):
            raise ValueError("the features do not fit this recipe and these patients")
        size = len(self.factors)
        subject, period, means = np.empty((size, len(treatment))), np.empty(self.period.shape), np.empty(size)
        features, treatment = (
            np.ascontiguousarray(features, np.float64),
            np.ascontiguousarray(treatment, np.bool_),
        )
        if not _write_columns(features, treatment, self.factors, self.period, subject, period, means):
            raise ValueError("a covariate is missing or infinite")
        if self.penalty != "gram":
            return Design.from_columns(subject, period, self.penalised)
        s, t, m = subject[2:], period[2:], means[2:]
        gram = (s @ s.T) * (t @ t.T) / (s.shape[1] * t.shape[1]) - m[:, None] * m
        return Design(subject.T, period.T, self.penalised, gram)


@inner
def _write_product(
    features: Numbers, first: int, second: int, out: Numbers, j: int, n: int
) -> tuple[float, float]:
    """Write the product of two features as row j. Returns its sum and its sum of squares."""
    sums = squares = batch_of(0.0)
    for b in range(batches_in(n)):
        lanes = present(b, n) if first == ONE else read_batch(features, first, b, n)
        if second != ONE:
            lanes *= read_batch(features, second, b, n)
        write_batch(out, j, b, n, lanes)
        sums, squares = sums + lanes, squares + lanes * lanes
    return total(sums), total(squares)


@inner
def _write_scaled(shapes: Numbers, j: int, periods: int, mean: float, square: float, out: Numbers) -> float:
    """Write column j's period term, given the mean and mean square of its patient term. Returns the column's mean."""
    summed = squared = 0.0
    for k in range(periods):
        summed, squared = summed + shapes[j, k], squared + shapes[j, k] * shapes[j, k]
    mean, square = mean * summed / periods, square * squared / periods
    scale, variance = 1.0, square - mean * mean
    if j > TREATMENT:
        scale = 1.0 / math.sqrt(variance) if variance > 1e-12 * square else 0.0
    for k in range(periods):
        out[j, k] = scale * shapes[j, k]
    return scale * mean if square < math.inf else math.nan


@inner
def _write_treatment(treatment: Table[bool], out: Numbers, n: int) -> None:
    for i in range(n):
        out[TREATMENT, i] = treatment[i]


@entry
def _write_columns(
    features: Floats,
    treatment: Flags,
    factors: Ints,
    shapes: Floats,
    subject: Floats,
    period: Floats,
    means: Floats,
) -> bool:
    """Write a design's two factors, and the means of its penalised columns. Returns whether all are finite."""
    (size, periods), n = shapes.shape, len(treatment)
    rows: Integers = table_of(factors)
    for j in range(size):
        summed, squared = _write_product(table_of(features), rows[j, 0], rows[j, 1], table_of(subject), j, n)
        mean = _write_scaled(table_of(shapes), j, periods, summed / n, squared / n, table_of(period))
        if math.isnan(mean):
            return False
        table_of(means)[j] = mean
    _write_treatment(table_of(treatment), table_of(subject), n)
    return True
