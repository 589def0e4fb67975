"""A doubly robust difference in restricted mean survival time."""

import math

import numpy as np

from sim.arrays import Flags, Floats, Ints
from sim.survival.design import Design
from sim.survival.gformula import Standardised


def at_baseline(design: Design, treatment: int) -> Design:
    """A one-period design for the propensity: the columns that do not change in time, less the treatment's."""
    kept = (design.period == design.period[0]).all(axis=0)
    kept[treatment] = False
    inner = np.ix_(*[kept[design.penalised]] * 2)
    matrix = None if design.penalty_matrix is None else design.penalty_matrix[inner]
    return Design.from_columns(
        design.subject.T[kept], design.period.T[kept, :1], design.penalised[kept], matrix
    )


def doubly_robust(
    plug_in: Standardised,
    hazards: Floats,
    propensity: Floats,
    treated: Flags,
    periods_at_risk: Ints,
    event: Flags,
    width: float,
) -> tuple[float, float]:
    """ΔRMST by augmented inverse probability weighting, and its standard error.

    To each patient's g-formula difference it adds ∓ Σ_k Q_k (y_k - h_k) / (π G_k) over their rows. Here π is
    the chance of the arm that they are in, G_k the Kaplan-Meier chance of being uncensored as period k starts,
    and Q_k the time still to come for one who survives it. Under independent censoring it is consistent if
    either the hazard or the propensity is right. The standard error is that of the influence function,
    which takes both to be.

    Args:
        plug_in: the g-formula on the fitted hazard.
        hazards: that hazard under the treatment received, by period and patient.
        propensity: each patient's chance of treatment.
    """
    periods, n = hazards.shape
    leaving, events = (np.bincount(periods_at_risk - 1, weights, periods) for weights in (None, event))
    at_risk = leaving[::-1].cumsum()[::-1]
    uncensored = np.cumprod(np.r_[1, at_risk[1:] / np.maximum(at_risk - events, 1)[:-1]])
    correction, to_come = np.zeros(n), np.zeros(n)
    for k in range(periods - 2, -1, -1):
        to_come = width + (1 - hazards[k + 1]) * to_come
        if at_risk[k]:
            residual = (event & (periods_at_risk == k + 1)) - hazards[k] * (periods_at_risk > k)
            correction -= to_come * residual / uncensored[k]
    own = plug_in.differences + correction / np.where(treated, propensity, propensity - 1)
    return float(own.mean()), float(own.std(ddof=1)) / math.sqrt(n)
