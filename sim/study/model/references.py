"""What an analyst might do in place of a matched pipeline."""

from dataclasses import dataclass, replace

import numpy as np

from sim.study.model.pipelines import Trial
from sim.study.model.study_settings import CrossFitting
from sim.study.model.variants import Unmatched
from sim.survival.columns import TREATMENT
from sim.survival.design import Design
from sim.survival.fit import HazardFit, fit_hazard
from sim.survival.gformula import Standardised, effect_of_column
from sim.survival.robust import at_baseline, doubly_robust


@dataclass(frozen=True, kw_only=True)
class CrossFitted(Unmatched):
    """The doubly robust estimator, with each patient's hazard and propensity fitted on the other folds.

    Both fits are by ridge at one fixed penalty, so it asks nothing of the oracle.
    """

    plan: CrossFitting

    def lam(self, trial: Trial) -> float:
        return self.plan.penalty

    def effect(self, trial: Trial, design: Design, fit: HazardFit) -> Standardised:
        (followed, event), treated, world = trial.outcome, trial.cohort.treatment, trial.world
        baseline, fold = at_baseline(design, TREATMENT), np.arange(world.size) % self.plan.folds
        differences, propensity = np.empty((2, world.size))
        hazards = np.empty((world.periods, world.size))
        for number in range(self.plan.folds):
            held, rest = fold == number, fold != number
            hazard = fit_hazard(design.among(rest), followed[rest], event[rest], penalty=fit.penalty)
            assignment = fit_hazard(
                baseline.among(rest), np.ones_like(followed[rest]), treated[rest], penalty=fit.penalty
            )
            own = design.among(held)
            plug_in = effect_of_column(hazard, own, TREATMENT, world.width)
            differences[held], hazards[:, held] = plug_in.differences, hazard.hazards(own)
            (propensity[held],) = assignment.hazards(baseline.among(held))
        bounded = propensity.clip(self.plan.propensity_bound, 1 - self.plan.propensity_bound)
        plug_in = replace(plug_in, differences=differences)
        estimate, se = doubly_robust(plug_in, hazards, bounded, treated, followed, event, world.width)
        return replace(plug_in, estimate=estimate, se=se)
