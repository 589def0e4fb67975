"""Newton's method on the coefficients and the penalty together. Off the logit link, it is Fisher's scoring.

The objective is -loglik + (λ/2) β'Pβ. H is the information X'WX, and the trace is tr((H + λP)⁻¹H), the fit's
effective degrees of freedom.
"""

import math
from typing import NamedTuple

from sim.arrays import Flags, Floats, Ints
from sim.survival.solver.compiling import entry, inner
from sim.survival.solver.kernels import add_scaled, clear, dot
from sim.survival.solver.layout import Factors, Layout, arrange
from sim.survival.solver.likelihood import Sample, Scratch, evaluate, new_scratch, sort, write_observed
from sim.survival.solver.matching import Matching, joint_step, new_matching, shrinkage, starting_penalty
from sim.survival.solver.point import (
    Point,
    copy_table,
    diverging_column,
    invert_hessian,
    new_point,
    newton_step,
    step_on_quadratic,
    swung_past,
    write_roughness,
)
from sim.survival.solver.starting import allow_for_spread, start_coefficients
from sim.survival.solver.tables import Numbers, Pool, new_pool, release, table_of

CONVERGED, SEPARATED, SINGULAR, STALLED = range(4)

_MOST_STEPS = 400
_MOST_JOINT_STEPS = 30  # it takes about seven steps; after these, the caller falls back on a bracket


class Model(NamedTuple):
    """The likelihood."""

    layout: Layout
    sample: Sample
    work: Scratch
    cloglog: bool


@inner
def _visit(model: Model, at: Point) -> float:
    """Write X'μ and H from the rows, and return the log-likelihood."""
    layout, sample, work, cloglog = model
    cumulants = evaluate(layout, sample, work, cloglog, at.coef, at.expected, at.information)
    return dot(at.observed, at.coef, at.width) - cumulants


@inner
def _take_step(model: Model, at: Point, lam: float, loglik: float, is_tiny: bool) -> tuple[float, int]:
    """Move β, halving the step while it overshoots. Returns the log-likelihood and the number of halvings."""
    objective = 0.5 * lam * dot(at.roughness_slope, at.coef, at.width) - loglik
    add_scaled(at.coef, 1.0, at.step, at.width)
    for halvings in range(_MOST_STEPS):
        # Fisher's H is not the curvature, so under cloglog the rows are always visited.
        if is_tiny and halvings == 0 and not model.cloglog:
            loglik += step_on_quadratic(at)
        else:
            loglik = _visit(model, at)
        improved = 0.5 * lam * write_roughness(at) - loglik <= objective + 1e-9 * (1.0 + abs(objective))
        if improved and not (model.cloglog and swung_past(at, lam)):
            return loglik, halvings
        add_scaled(at.step, -0.5, at.step, at.width)
        add_scaled(at.coef, -1.0, at.step, at.width)
    return loglik, _MOST_STEPS


@inner
def _start(model: Model, at: Point) -> float:
    """Go to the starting values, and return the log-likelihood there."""
    write_observed(model.layout, model.sample, model.work, at.observed)
    start_coefficients(model.layout, model.sample, at)
    loglik = _visit(model, at)
    write_roughness(at)
    for j in range(at.size):
        at.first_diagonal[j] = at.information[j, j]
    return loglik


@inner
def _iterate(
    model: Model,
    at: Point,
    matching: Matching,
    lam: float,
    loglik: float,
    target: float,
    tolerance: float,
    is_first: bool,
) -> tuple[int, int, float, float, float]:
    """Step until β and, if ``target`` is positive, λ have settled. Returns what ``solve`` does.

    ``is_first`` says that β is still at its starting values.
    """
    is_matched, wanted = target > 0.0, at.size - target
    # Squared lengths of a step, in standard errors: one that ends the fit, and one that leaves H as it is.
    converged, negligible = 0.1 * tolerance * tolerance, 200.0 * tolerance * tolerance
    lost, length, last_decrement = 0.0, math.inf, math.inf
    steps_left = _MOST_JOINT_STEPS if is_matched else _MOST_STEPS
    while steps_left > 0:
        culprit = invert_hessian(at, lam)
        if culprit >= 0:
            return SINGULAR, culprit, lam, 0.0, loglik
        lost, slope = shrinkage(at, lam)
        decrement, gap = newton_step(at, lam), abs(wanted - lost) if is_matched else 0.0
        if gap < 0.2 * tolerance and decrement < converged:
            return CONVERGED, -1, lam, at.size - lost, loglik
        # Under separation the decrement falls only linearly, while a coefficient runs on.
        if gap < 100 * tolerance and 0.2 * last_decrement < decrement < max(1e-8, 10 * converged):
            culprit = diverging_column(at)
            if culprit >= 0:
                return SEPARATED, culprit, lam, at.size - lost, loglik
        if is_matched:
            lam, length = joint_step(at, matching, lam, lost, slope, wanted, is_first)
        if is_first:
            allow_for_spread(model.sample, model.layout.periods, at)
        loglik, halvings = _take_step(model, at, lam, loglik, length <= negligible)
        if halvings:
            clear(matching.secant, 1, at.width)
        last_decrement, steps_left, is_first = decrement, steps_left - 1 - halvings, False
    return STALLED, -1, lam, at.size - lost, loglik


@inner
def _follow(
    pool: Pool,
    model: Model,
    at: Point,
    lam: float,
    targets: Numbers,
    count: int,
    tolerance: float,
    coefs: Numbers,
) -> tuple[int, int, float, float, float]:
    """Fit each target in turn, from the fit before, until one fails."""
    matching, loglik = new_matching(pool, at), _start(model, at)
    if targets[0] > 0.0:
        lam = starting_penalty(at, matching, at.size - targets[0])
    status, culprit, trace, done = CONVERGED, -1, 0.0, 0
    while done < count and status == CONVERGED:
        status, culprit, lam, trace, loglik = _iterate(
            model, at, matching, lam, loglik, targets[done], tolerance, done == 0
        )
        clear(matching.secant, 1, at.width)
        for j in range(at.size):
            coefs[done, j] = at.coef[j]
        done += 1
    return status, culprit, lam, trace, loglik


@entry
def solve(
    subject: Floats,
    period: Floats,
    followed: Ints,
    event: Flags,
    cloglog: bool,
    penalty: Floats,
    lam: float,
    targets: Floats,
    tolerance: float,
    coefs: Floats,
    information: Floats,
    inverse: Floats,
) -> tuple[int, int, float, float, float]:
    """Minimise -loglik + (λ/2) β'Pβ at each target trace. A lone target of zero means the given λ.

    Writes a row of β for each target. The rest concerns the last fit, or the first that fails: it writes H and
    (H + λP)⁻¹, and returns a status, the column that it concerns, λ, the trace and the log-likelihood.
    """
    pool, size = new_pool(), len(subject)
    design = Factors(table_of(subject), table_of(period), size, subject.shape[1], period.shape[1])
    layout = arrange(pool, design, -1, 0.0)
    sample = sort(pool, design, layout, table_of(followed), table_of(event))
    model, at = (
        Model(layout, sample, new_scratch(pool, layout), cloglog),
        new_point(pool, size, table_of(penalty)),
    )
    ending = _follow(pool, model, at, lam, table_of(targets), len(targets), tolerance, table_of(coefs))
    copy_table(at.information, table_of(information), size, size)
    copy_table(at.inverse, table_of(inverse), size, size)
    release(pool)
    return ending
