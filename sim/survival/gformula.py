"""Standardised survival and the difference in restricted mean survival time, by the g-formula."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from sim.arrays import Floats, Ints
from sim.survival.design import Design
from sim.survival.fit import HazardFit
from sim.survival.solver.kernels import add_scaled, entry, fill, inner
from sim.survival.solver.likelihood import (
    add_column_sums,
    add_shared_sums,
    arrange,
    baseline,
    block_odds,
    scratch_for,
    survive,
    zeros,
)


@dataclass(frozen=True, eq=False)
class Standardised:
    """ΔRMST (treated less control), its standard error, each arm's S(0), ..., S(K), and each patient's own difference."""

    estimate: float
    se: float
    treated: Floats
    control: Floats
    differences: Floats


def g_formula(
    fit: HazardFit, treated: Design, control: Design, width: float = 1.0, weights: Floats | None = None
) -> Standardised:
    """Average each patient's fitted survival with treatment set to one, and set to zero.

    RMST = width × (S(0) + ... + S(K-1)) (Hernán and Robins, *Causal Inference: What If*, section
    17.5, for the curves). The variance is the delta method on the frequentist covariance of the
    coefficients, plus the variance of the patients' own differences over n, for sampling the covariates.

    Args:
        fit: the fitted hazard.
        treated: the fit's design, had every patient been treated.
        control: the same, had none been.
        width: the length of a period.
        weights: of S(0), ..., S(K) in that sum, for another rule or unequal periods.
    """
    if treated.subject.shape != control.subject.shape or treated.period.shape != control.period.shape:
        raise ValueError("treated and control must describe the same patients, periods and columns")
    size = len(treated.penalised)
    if size != len(fit.coef):
        raise ValueError(f"the designs have {size} columns, and the fit has {len(fit.coef)}")
    if not 0 < width < math.inf:
        raise ValueError(f"width must be positive and finite, not {width}")
    if weights is None:
        weights = _left_ends(len(treated.period))
    elif (weights := np.array(weights, dtype=np.float64)).shape != (len(treated.period) + 1,):
        raise ValueError("weights must hold one value more than there are periods")
    mean, sampling, gradient, survival1, survival0, own = _difference(
        treated.subject.T,
        treated.period.T,
        control.subject.T,
        control.period.T,
        fit.coef,
        weights,
        fit.link == "cloglog",
    )
    direction = fit.bayesian_covariance.dot(gradient)
    variance = fit.information.dot(direction).dot(direction) + sampling
    return Standardised(width * mean, width * math.sqrt(variance), survival1, survival0, width * own)


@cache
def _left_ends(periods: int) -> Floats:
    return np.append(np.ones(periods), 0.0)


@entry
def _difference(
    subject1: Floats,
    period1: Floats,
    subject0: Floats,
    period0: Floats,
    coef: Floats,
    weights: Floats,
    cloglog: bool,
) -> tuple[float, float, Floats, Floats, Floats, Floats]:
    """The mean difference in periods, its variance over covariates and gradient, two curves, and each difference."""
    n = subject1.shape[1]
    order, followed = np.empty(n, np.int64), np.empty(n, np.int64)
    for i in range(n):
        order[i], followed[i] = i, period1.shape[1]
    times, survival1, gradient = _arm(subject1, period1, order, followed, coef, weights, cloglog)
    times0, survival0, gradient0 = _arm(subject0, period0, order, followed, coef, weights, cloglog)
    add_scaled(times, -1.0, times0, n)
    add_scaled(gradient, -1.0, gradient0, len(gradient))
    mean = squares = 0.0
    for i in range(n):
        mean += times[i] / n
    for i in range(n):
        squares += (times[i] - mean) ** 2
    return mean, squares / (n * max(n - 1, 1)), gradient, survival1, survival0, times


@inner
def _arm(
    subject: Floats, period: Floats, order: Ints, followed: Ints, coef: Floats, weights: Floats, cloglog: bool
) -> tuple[Floats, Floats, Floats]:
    """Each patient's weighted sum of survival, the mean curve, and the gradient of the mean sum."""
    size, periods = period.shape
    n = len(order)
    layout = arrange(subject, period, order, followed)
    work = scratch_for(layout)
    shared, by_period, alive = work.totals[0], work.totals[1], work.line
    times, survival, gradient = zeros(1, n)[0], zeros(1, periods + 1)[0], zeros(1, size)[0]
    baseline(layout, coef, shared)
    first = 0
    for b in range(len(layout.values)):
        count = layout.at_risk[b, 0]
        block_odds(layout, b, coef, shared, work.scores, work.hazard)
        fill(alive, 1.0, count)
        for k in range(periods):
            hazard, after, total = work.hazard[k], work.weight[k], 0.0
            if cloglog:
                survive(hazard, after, count)
            else:
                for i in range(count):
                    after[i] = 1.0 / (1.0 + hazard[i])
                    hazard[i] *= after[i]
            for i in range(count):
                after[i] *= alive[i]
                alive[i] = after[i]
                total += after[i]
            survival[k + 1] += total / n
        # d(Σ_m w_m S_m)/dη_k = -h_k Σ_{m>k} w_m S_m: so accumulate from the last period back.
        # Under the complementary log-log link the rate stands in place of h_k.
        later = times[first : first + count]
        for k in range(periods - 1, -1, -1):
            hazard, total = work.hazard[k], 0.0
            add_scaled(later, weights[k + 1], work.weight[k], count)
            for i in range(count):
                hazard[i] *= later[i] * (-1.0 / n)
                total += hazard[i]
            by_period[k] += total
            fill(hazard[count:], 0.0, len(hazard) - count)
        for i in range(count):
            later[i] += weights[0]
        add_column_sums(layout, b, work.hazard, work.line, gradient)
        first += count
    add_shared_sums(layout, by_period, gradient)
    survival[0] = 1.0
    return times, survival, gradient
