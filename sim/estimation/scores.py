"""Score tests of further terms against a fitted logistic model, which need no fit of their own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sim.arrays import Flags, Floats, Ints
from sim.estimation.terms import CovariateTerm, design_of
from sim.survival.design import Design
from sim.survival.fit import fit_hazard

_PENALTY = 0.1  # keeps a separated or redundant coefficient finite
_BATCH = 100  # terms whose values are held at once


@dataclass(frozen=True, eq=False)
class Response:
    """What a model predicts. Treatment is an event in a single period, with one group of patients."""

    x: Floats
    treated: Flags
    periods: int
    groups: Sequence[Flags]
    followed: Ints
    event: Flags


class Model:
    """A logistic model of an outcome, fitted so that terms can be tested against it."""

    def __init__(self, outcome: Response, terms: Sequence[CovariateTerm]) -> None:
        self.outcome = outcome
        self.design = design_of(terms, outcome.x, outcome.treated, outcome.periods, outcome.groups)
        # The cells are penalised too, as one may have no event, or nobody at risk.
        penalty = np.diag(np.where(self.design.penalised, 1, 1e-3))
        everywhere = np.ones(len(penalty), dtype=bool)
        design = Design.from_columns(self.design.subject.T, self.design.period.T, everywhere, penalty)
        self.fit = fit_hazard(
            design, outcome.followed, outcome.event, penalty=_PENALTY, allow_separation=True, tolerance=1e-6
        )
        period = np.arange(1, outcome.periods + 1)[:, None]
        hazards = self.fit.hazards(design) * (period <= outcome.followed)
        self.residuals = ((period == outcome.followed) & outcome.event) - hazards
        self.weights = hazards * (1 - hazards)

    def wald(self, count: int) -> Floats:
        """Wald's χ² for each of the model's last ``count`` terms."""
        return (self.fit.coef**2 / self.fit.bayesian_covariance.diagonal())[len(self.fit.coef) - count :]

    def scores(self, terms: Sequence[CovariateTerm]) -> Floats:
        """Rao's score χ² for adding each term alone. It is zero for one that the model already spans."""
        statistics = np.zeros(len(terms))
        by_shape: dict[int, list[int]] = {}
        for place, term in enumerate(terms):
            by_shape.setdefault(id(term.by_time), []).append(place)
        outcome = self.outcome
        # The penalty stops the fit this far short of the maximum, and a term gets no credit for that.
        step = self.fit.bayesian_covariance @ np.vecdot(
            self.design.subject.T, self.design.period.T @ self.residuals
        )
        for places in by_shape.values():
            shape = terms[places[0]].by_time
            if shape is None:
                shape = np.ones(outcome.periods)
            residuals, weights = shape @ self.residuals, shape**2 @ self.weights
            weighted = (self.weights.T @ (shape[:, None] * self.design.period)) * self.design.subject
            for start in range(0, len(places), _BATCH):
                batch = places[start : start + _BATCH]
                values = design_of(
                    [terms[p] for p in batch], outcome.x, outcome.treated, outcome.periods, ()
                ).subject.T
                shared, whole = values @ weighted, values**2 @ weights
                own = whole - np.vecdot(shared @ self.fit.bayesian_covariance, shared)
                score = values @ residuals - shared @ step
                statistics[batch] = score**2 / (own + _PENALTY)
        return statistics
