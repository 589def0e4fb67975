"""A baseline hazard that is taken from a published curve."""

import numpy as np
from scipy.special import logit

from prereg.errors import BadInput
from sim.curves.reconstruct import ReconstructedTrial, reconstruct
from sim.study.model.mechanism import Term, Time
from sim.study.model.study_settings import Curves, Settings
from sim.survival.patients import period_hazards


def rebuilt_trial(curves: Curves) -> ReconstructedTrial:
    return reconstruct(curves.arms, curves.at_risk, sizes=curves.sizes, events=curves.events)


def with_baseline(s: Settings) -> Settings:
    """If the protocol names a curve, its first arm's hazards replace the baseline's terms in time."""
    if s.baseline_curve is None:
        return s
    patients = next(iter(rebuilt_trial(s.baseline_curve).arms.values())).patients
    hazards = period_hazards(patients, s.period_months, s.periods)
    if not (hazards < 1).all():
        raise BadInput(
            "study.baseline_curve ends, or reaches zero, before the horizon. Use fewer or shorter periods."
        )
    # A period with no event gets half of one, since a hazard of zero has no log-odds.
    least = 0.5 / (1 + patients.at_risk(s.period_months * np.arange(float(s.periods))))
    values = logit(np.where(hazards > 0, hazards, least)) - s.parameters.baseline
    term = Term(coef=1, time=Time(shape="periods", values=tuple(values.tolist())))
    return s.model_copy(update={"hazard": (term, *(t for t in s.hazard if t.x or t.treated))})
