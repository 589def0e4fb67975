"""Random codings of a fixed span."""

from dataclasses import dataclass

import numpy as np

from sim.arrays import Floats
from sim.engine import generator
from sim.study.model.pipelines import Pipeline, Trial
from sim.survival.design import Design


@dataclass(frozen=True, kw_only=True)
class Recoded(Pipeline):
    """Ridge on as many columns as the span has dimensions, each a random direction in it with unit variance.

    Every world draws its own codings, and keeps them for all its trials. One whose condition number
    reaches ``condition`` all but loses a dimension of the span, and is drawn again.
    """

    seed: str
    number: int
    condition: float

    def mixing(self, trial: Trial, size: int) -> Floats:
        """Z: the new columns, in the orthonormal basis that Gram and Schmidt make of the old."""
        rng = generator(self.seed, "coding", self.name, self.number, str(trial.world.parameters.model_dump()))
        while True:
            directions = rng.standard_normal((size, size))
            directions /= np.linalg.norm(directions, axis=0)
            if np.linalg.cond(directions) < self.condition:
                return directions

    def design(self, trial: Trial) -> Design:
        # With the Gram matrix LL', the new columns are X L⁻ᵀ Z, and ridge on them is this penalty on X.
        plain = trial.design(self.name, "gram")
        assert plain.penalty_matrix is not None
        root = np.linalg.cholesky(plain.penalty_matrix)
        undone = np.linalg.solve(self.mixing(trial, len(root)), root.T)
        return Design(plain.subject, plain.period, plain.penalised, undone.T @ undone)
