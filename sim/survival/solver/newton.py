"""Newton's method on the coefficients and the penalty together. Off the logit link, it is Fisher's scoring.

The objective is -loglik + (λ/2) β'Pβ. H is the information X'WX, and the trace is tr((H + λP)⁻¹H), the fit's
effective degrees of freedom. Vectors and the rows of matrices are padded with zeros, so ``size`` gives
the number of coefficients.
"""

import math
from typing import NamedTuple

import numpy as np

from sim.arrays import Flags, Floats, Ints
from sim.survival.solver.kernels import add_scaled, dot, entry, fill, inner, invert, leaf
from sim.survival.solver.likelihood import (
    Layout,
    Scratch,
    add_shared_sums,
    arrange,
    evaluate,
    padded,
    scratch_for,
    zeros,
)

CONVERGED, SEPARATED, SINGULAR, STALLED = range(4)

_MOST_STEPS = 400
_MOST_JOINT_STEPS = 30  # it takes about seven; after these, the caller falls back on a bracket


class Point(NamedTuple):
    """Where the iteration stands."""

    coef: Floats  # β
    observed: Floats  # X'y
    expected: Floats  # X'μ
    roughness_slope: Floats  # Pβ, the gradient of β'Pβ / 2
    score: Floats  # the gradient of the penalised log-likelihood
    step: Floats  # Newton's step in β


class Broyden(NamedTuple):
    """What is known of how the trace moves with β, through the weights.

    That gradient would cost n K p², so Broyden's update learns it from the gap that each small step leaves.
    """

    trace_gradient: Floats
    secant: Floats  # the gradient's correction for each unit of the next gap; zero if that gap tells nothing
    sensitivity: Floats  # -dβ/dλ


@inner
def _longest_first(followed: Ints, periods: int) -> Ints:
    """The patients in order of falling follow-up, by a counting sort."""
    start = np.empty(periods + 1, np.int64)
    for k in range(periods + 1):
        start[k] = 0
    for length in followed:
        start[periods - length + 1] += 1
    for k in range(periods):
        start[k + 1] += start[k]
    order = np.empty(len(followed), np.int64)
    for i, length in enumerate(followed):
        order[start[periods - length]] = i
        start[periods - length] += 1
    return order


@leaf
def _observed(layout: Layout, event: Flags, work: Scratch, events: Floats, out: Floats) -> None:
    """Write X'y, and the number of events in each period."""
    periods, length, line = len(events), layout.values.shape[2] - 4, work.line
    for b in range(len(layout.values)):
        at_risk = layout.at_risk[b]
        for g in range(len(layout.bounds)):
            for k in range(periods):
                for i in range(at_risk[k + 1] if k + 1 < periods else 0, at_risk[k]):
                    happened = 1.0 if event[b * length + i] else 0.0
                    if g == 0:
                        events[k] += happened
                    else:
                        line[i] = happened * layout.shape[g - 1, k]
            if g > 0:
                for slot in range(layout.bounds[g - 1], layout.bounds[g]):
                    out[layout.column[slot]] += dot(line, layout.values[b, slot], at_risk[0])
    add_shared_sums(layout, events, out)


@leaf
def _starting_values(layout: Layout, events: Floats, matrix: Floats, workspace: Floats, coef: Floats) -> None:
    """Fit the time-only columns to the crude log-odds of each period, by weighted least squares."""
    first = layout.bounds[-1]
    count = len(layout.column) - first
    target = workspace[2]
    fill(target, 0.0, count)
    for k in range(len(events)):
        exposed = 0.0
        for b in range(len(layout.at_risk)):
            exposed += layout.at_risk[b, k]
        happened, spared = events[k] + 0.5, exposed - events[k] + 0.5
        weight = happened * spared / (exposed + 1.0) if exposed > 0 else 0.0
        for j in range(count):
            term = weight * layout.shape[layout.group[first + j], k]
            if term != 0.0:
                target[j] += term * math.log(happened / spared)
                for m in range(count):
                    matrix[j, m] += term * layout.shape[layout.group[first + m], k]
    for j in range(count):
        matrix[j, j] = matrix[j, j] * 1.001 + 1e-100  # the columns may be collinear
    if invert(matrix, count, workspace[0], workspace[1]) < 0:
        for j in range(count):
            coef[layout.column[first + j]] = dot(matrix[j], target, count)


@leaf
def _times(matrix: Floats, vector: Floats, out: Floats) -> None:
    for j in range(len(matrix)):
        out[j] = dot(matrix[j], vector, matrix.shape[1])


@leaf
def _step_on_quadratic(at: Point, information: Floats, change: Floats) -> float:
    """Move X'μ by H × step, and return the gain in log-likelihood. It serves where the weights stood still."""
    size = len(information)
    _times(information, at.step, change)
    gain = dot(at.observed, at.step, size) - dot(at.expected, at.step, size)
    add_scaled(at.expected, 1.0, change, size)
    return gain


@leaf
def _swung_past(at: Point, lam: float, size: int) -> bool:
    """Whether the slope along the last step has reversed, and by over half of what it was.

    Fisher's scoring can swing about the optimum by less than the objective shows.
    """
    step = at.step
    slope = dot(at.observed, step, size) - dot(at.expected, step, size)
    return slope - lam * dot(at.roughness_slope, step, size) < -0.5 * dot(at.score, step, size)


@leaf
def _starting_penalty(information: Floats, penalty: Floats, penalised: float, target: float) -> float:
    """A little under the λ that would give this trace if the penalised columns were orthogonal and alike."""
    size, typical = len(information), 0.0
    for j in range(size):
        if penalty[j, j] > 0.0:
            typical += information[j, j] / penalty[j, j] / penalised
    return 0.7 * typical * (size - target) / (penalised - size + target)


@leaf
def _hessian(information: Floats, penalty: Floats, lam: float, out: Floats) -> None:
    """Write H + λP."""
    size, width = out.shape
    for j in range(size):
        fill(out[j], 0.0, width)
        for m in range(size):
            out[j, m] = information[j, m] + lam * penalty[j, m]


@leaf
def _newton_step(at: Point, inverse: Floats, lam: float) -> float:
    """Write the score and the step, and return Newton's decrement: the step's squared length in standard errors."""
    size = len(inverse)
    for j in range(size):
        at.score[j] = at.observed[j] - at.expected[j] - lam * at.roughness_slope[j]
    _times(inverse, at.score, at.step)
    return dot(at.step, at.score, size)


@leaf
def _diverging_column(step: Floats, first_diagonal: Floats, size: int) -> int:
    """The last column whose step is long for the information that it began with, or -1."""
    column = -1
    for j in range(size):
        if step[j] ** 2 * first_diagonal[j] > 1e-4:
            column = j
    return column


@leaf
def _shrinkage(inverse: Floats, penalty: Floats, lam: float, product: Floats) -> tuple[float, float]:
    """With B = λP(H + λP)⁻¹, return tr B (what the penalty takes off the trace) and its slope in log λ."""
    size, width = inverse.shape
    for j in range(size):
        fill(product[j], 0.0, width)
        for m in range(size):
            if penalty[j, m] != 0.0:
                add_scaled(product[j], lam * penalty[j, m], inverse[m], width)
    lost = squared = 0.0
    for j in range(size):
        lost += product[j, j]
        for m in range(size):
            squared += product[j, m] * product[m, j]
    return lost, lost - squared


@leaf
def _penalty_move(lost: float, slope: float, wanted: float, penalised: float) -> float:
    """Newton's step in log λ, taken on the logit of the share lost, which is nearly linear in it."""
    lost = min(max(lost, 1e-13), penalised - 1e-13)
    move = math.log(wanted * (penalised - lost) / (lost * (penalised - wanted)))
    move *= lost * (penalised - lost) / (penalised * max(slope, 1e-300))
    return max(-3.0, min(3.0, move))


@leaf
def _joint_step(
    at: Point,
    broyden: Broyden,
    inverse: Floats,
    lam: float,
    lost: float,
    slope: float,
    wanted: float,
    gap: float,
    penalised: float,
    iteration: int,
) -> tuple[float, float]:
    """Move λ toward the target trace, and correct the step in β for it.

    The penalty takes ``lost`` off the trace and should take ``wanted``; the trace is ``gap`` over its target.
    Returns λ and the step's squared length.
    """
    size = len(inverse)
    trace_gradient, secant, sensitivity = broyden
    _times(inverse, at.roughness_slope, sensitivity)
    add_scaled(trace_gradient, gap, secant, size)
    slope = max(0.5 * slope, slope + lam * dot(trace_gradient, sensitivity, size))
    move = _penalty_move(lost - dot(trace_gradient, at.step, size), slope, wanted, penalised)
    if iteration == 1:  # the first step overshoots, which leaves a trace that misleads
        move = 0.0
    change = lam * math.expm1(move)
    add_scaled(at.step, -change, sensitivity, size)
    add_scaled(at.score, -change, at.roughness_slope, size)
    length = dot(at.step, at.score, size)
    fill(secant, 0.0, size)
    if iteration > 0 and abs(move) < 0.5 and length > 1e-24:
        add_scaled(secant, 1.0 / length, at.score, size)
    return lam + change, length


@entry
def solve(
    subject: Floats,
    period: Floats,
    followed: Ints,
    event: Flags,
    cloglog: bool,
    penalty: Floats,
    lam: float,
    target: float,
    tolerance: float,
) -> tuple[int, int, Floats, Floats, Floats, float, float, float]:
    """Minimise -loglik + (λ/2) β'Pβ, at the given λ or, if ``target`` is positive, at that trace.

    Returns a status, the column that it concerns, β, H, (H + λP)⁻¹, λ, the trace and the log-likelihood.
    """
    size, periods = period.shape
    order = _longest_first(followed, periods)
    layout = arrange(subject, period, order, followed)
    work = scratch_for(layout)
    ended = np.empty(len(order), np.bool_)
    for i in range(len(order)):
        ended[i] = event[order[i]]
    width = padded(size)
    information, inverse, product = zeros(size, width), zeros(size, width), zeros(size, width)
    rows = zeros(13, width)  # one allocation, since a small fit takes under 0.1 ms
    at = Point(rows[0], rows[1], rows[2], rows[3], rows[4], rows[5])
    broyden = Broyden(rows[6], rows[7], rows[8])
    first_diagonal, workspace, events = rows[9], rows[10:], zeros(1, periods)[0]
    coef, step = at.coef, at.step
    _observed(layout, ended, work, events, at.observed)
    _starting_values(layout, events, inverse, workspace, coef)

    penalised = 0.0
    for j in range(size):
        penalised += penalty[j, j] > 0.0
    matching = target > 0.0
    # Squared lengths of a step, in standard errors: one that ends the fit, and one that leaves H as it is.
    converged, negligible = 0.1 * tolerance**2, 200.0 * tolerance**2
    lost = loglik = 0.0
    objective = length = last_decrement = math.inf
    culprit, status = -1, STALLED
    for iteration in range(_MOST_JOINT_STEPS if matching else _MOST_STEPS):
        # 1. The likelihood. Fisher's H is not the curvature, so under cloglog the rows are always visited.
        if length > negligible or cloglog:
            cumulants = evaluate(layout, ended, cloglog, coef, work, at.expected, information)
            loglik = dot(at.observed, coef, size) - cumulants
        else:
            loglik += _step_on_quadratic(at, information, workspace[0])
        length = math.inf
        _times(penalty, coef, at.roughness_slope)
        roughness = dot(at.roughness_slope, coef, size)

        # 2. Step halving, if the last step overshot.
        improved = 0.5 * lam * roughness - loglik <= objective + 1e-9 * (1.0 + abs(objective))
        if iteration == 0:
            for j in range(size):
                first_diagonal[j] = information[j, j]
            if matching:
                lam = _starting_penalty(information, penalty, penalised, target)
        elif not improved or (cloglog and _swung_past(at, lam, size)):
            for j in range(size):
                step[j] *= 0.5
                coef[j] -= step[j]
            fill(broyden.secant, 0.0, size)
            continue

        # 3. Newton's step in β.
        _hessian(information, penalty, lam, inverse)
        culprit = invert(inverse, size, workspace[0], workspace[1])
        if culprit >= 0:
            status = SINGULAR
            break
        lost, slope = _shrinkage(inverse, penalty, lam, product)
        decrement = _newton_step(at, inverse, lam)

        # 4. Convergence; or separation, under which the decrement falls only linearly while a coefficient runs on.
        gap = size - lost - target if matching else 0.0
        if abs(gap) < 0.2 * tolerance and decrement < converged:
            status = CONVERGED
            break
        if abs(gap) < 100 * tolerance and 0.2 * last_decrement < decrement < max(1e-8, 10 * converged):
            culprit = _diverging_column(step, first_diagonal, size)
            if culprit >= 0:
                status = SEPARATED
                break
        last_decrement = decrement

        # 5. Newton's step in λ.
        if matching:
            lam, length = _joint_step(
                at, broyden, inverse, lam, lost, slope, size - target, gap, penalised, iteration
            )
        objective = 0.5 * lam * roughness - loglik
        add_scaled(coef, 1.0, step, size)
    return status, culprit, coef, information, inverse, lam, size - lost, loglik
