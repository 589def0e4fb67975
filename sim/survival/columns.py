"""The one rule that turns any representation's columns into a design."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from sim.arrays import Flags, Floats, Ints
from sim.survival.design import Design
from sim.survival.solver.kernels import dot, entry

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

    def design(self, features: Floats, treatment: Flags) -> Design:
        """An unpenalised intercept and treatment, then the columns, each scaled to unit variance.

        Variances, and the Gram matrix, are taken over every patient in every period, at risk or not: the
        rows that the g-formula predicts. That keeps the penalty blind to the outcome. Centring a whole
        column would only move the intercept, so it is not done. A constant column becomes zero.
        """
        if features.shape[1:] != treatment.shape or self.factors.max() >= len(features):
            raise ValueError("the features do not fit this recipe and these patients")
        subject, period, means = _scaled(features, treatment, self.factors, self.period)
        if self.penalty != "gram":
            return Design.from_columns(subject, period, self.penalised)
        s, t, m = subject[2:], period[2:], means[2:]
        gram = (s @ s.T) * (t @ t.T) / (s.shape[1] * t.shape[1]) - m[:, None] * m
        return Design(subject.T, period.T, self.penalised, gram)


@entry
def _scaled(
    features: Floats, treatment: Flags, factors: Ints, shapes: Floats
) -> tuple[Floats, Floats, Floats]:
    (size, periods), n = shapes.shape, len(treatment)
    subject, period, means = np.empty((size, n)), np.empty((size, periods)), np.empty(size)
    for j in range(size):
        column = subject[j]
        for i in range(n):
            column[i] = 0.0 if j == TREATMENT and not treatment[i] else 1.0
        for row in factors[j]:
            if row != ONE:
                for i in range(n):
                    column[i] *= features[row, i]
        mean = dot(column, subject[0], n) * dot(shapes[j], shapes[0], periods) / (n * periods)
        square = dot(column, column, n) * dot(shapes[j], shapes[j], periods) / (n * periods)
        if not math.isfinite(square):
            raise ValueError("a covariate is missing or infinite")
        scale = 1.0
        if j > TREATMENT:
            scale = 1.0 / math.sqrt(square - mean**2) if square - mean**2 > 1e-12 * square else 0.0
        means[j] = scale * mean
        for k in range(periods):
            period[j, k] = scale * shapes[j, k]
    return subject, period, means
