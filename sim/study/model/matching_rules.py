"""Two fairer ways to match the contenders than by the trace of a ridge penalty on every column."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from sim.arrays import Floats
from sim.study.model.pipelines import Pipeline, Trial
from sim.study.model.study_settings import CONTENDERS
from sim.study.model.variants import Unmatched
from sim.survival.columns import TREATMENT
from sim.survival.design import Design
from sim.survival.spectrum import kernel_modes


class FreeMainEffects(Pipeline):
    """At the oracle's trace, with a straight line in each covariate added and left unpenalised."""

    def design(self, trial: Trial) -> Design:
        own, lines = super().design(trial), trial.cohort.standardised
        return Design(
            np.hstack([own.subject, lines.T]),
            np.hstack([own.period, np.ones((trial.world.periods, len(lines)))]),
            np.append(own.penalised, np.zeros(len(lines), bool)),
        )


@dataclass(frozen=True)
class Adjustment:
    """How much of the true propensity a design's ridge smoother S keeps: e'Se / e'Πe.

    Π projects on the design's span. Both leave the treatment's column out. They use the oracle's weights, and e
    and the columns are centred under those.
    """

    sizes: Floats  # the eigenvalues of the design's kernel
    power: Floats  # the propensity's share in each

    def at(self, lam: float) -> float:
        return float(self.power @ (self.sizes / (self.sizes + lam)))

    def penalty_for(self, share: float) -> float:
        return math.exp(brentq(lambda log: self.at(math.exp(log)) - share, -30, 30, xtol=1e-10))


def adjustment(trial: Trial, name: str) -> Adjustment:
    design, followed = trial.design(name), trial.cohort.periods_at_risk
    sizes, power, _ = kernel_modes(
        np.delete(design.rows(followed), TREATMENT, axis=1),
        np.delete(design.penalised, TREATMENT),
        trial.people.propensity.repeat(followed),
        trial.signal[1],
    )
    return Adjustment(sizes, power / power.sum())


def matched_adjustment(trial: Trial, name: str) -> float:
    """The adjustment of a contender at the oracle's trace."""
    fit, _ = Pipeline(name).fit(trial)
    return trial.once(adjustment, name).at(fit.penalty)


class EquallyAdjusted(Unmatched):
    """At the penalty that gives it the mean adjustment that the three contenders have at the oracle's trace."""

    def lam(self, trial: Trial) -> float:
        shared = sum(trial.once(matched_adjustment, name) for name in CONTENDERS) / len(CONTENDERS)
        return trial.once(adjustment, self.name).penalty_for(shared)
