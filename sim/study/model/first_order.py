"""A pipeline's bias, predicted to first order from one large trial that is fitted with next to no penalty."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from sim.arrays import Floats
from sim.study.model.pipelines import Pipeline, Trial
from sim.study.model.study_settings import ORACLE

PARTS = ("approximation", "shrinkage")
_NUDGE = 1e-3  # of the shift, to each side, for its directional derivative


@dataclass(frozen=True)
class Predicted:
    """The bias that ``pipeline`` should have in trials of ``size`` patients.

    The large trial gives the best coefficients β in the span, and the information H, which is scaled to that
    size. *Approximation* is β's estimate less the oracle's. *Shrinkage* is -λ g'(H + λP)⁻¹Pβ, where λ gives
    the oracle's trace and g is the gradient of ΔRMST.
    """

    pipeline: Pipeline
    size: int

    def __call__(self, trial: Trial) -> Mapping[str, float]:
        design = self.pipeline.design(trial)
        best = trial.fit(design, penalty=trial.pipelines.oracle_penalty)
        information, penalty = best.information * self.size / trial.world.size, design.full_penalty()

        def excess(log_lam: float) -> float:
            smoother = np.linalg.solve(information + math.exp(log_lam) * penalty, information)
            return float(smoother.trace()) - trial.oracle.edf

        def estimate(coef: Floats) -> float:
            return self.pipeline.effect(trial, design, replace(best, coef=coef)).estimate

        lam = math.exp(brentq(excess, -10, 15, xtol=1e-10))
        shift = -lam * np.linalg.solve(information + lam * penalty, penalty @ best.coef)
        above, below = estimate(best.coef + _NUDGE * shift), estimate(best.coef - _NUDGE * shift)
        return {
            "approximation": (above + below) / 2 - trial.once(_oracle_estimate),
            "shrinkage": (above - below) / (2 * _NUDGE),
        }


def _oracle_estimate(trial: Trial) -> float:
    return Pipeline(ORACLE)(trial)["estimate"]
