"""Newton's method on the coefficients and the penalty together. Off the logit link, it is Fisher's scoring."""

import math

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


@inner
def _longest_first(followed: Ints, periods: int) -> Ints:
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
def _start(layout: Layout, events: Floats, matrix: Floats, spare: Floats, coef: Floats) -> None:
    """Fit the time-only columns to the crude log-odds of each period, by weighted least squares."""
    first = layout.bounds[-1]
    count = len(layout.column) - first
    target = spare[2]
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
    if invert(matrix, count, spare[0], spare[1]) < 0:
        for j in range(count):
            coef[layout.column[first + j]] = dot(matrix[j], target, count)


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
def _times(matrix: Floats, vector: Floats, out: Floats) -> None:
    for j in range(len(matrix)):
        out[j] = dot(matrix[j], vector, matrix.shape[1])


@leaf
def _penalty_move(lost: float, slope: float, wanted: float, penalised: float) -> float:
    """Newton's step in log λ, taken on the logit of the share lost, which is nearly linear in it."""
    lost = min(max(lost, 1e-13), penalised - 1e-13)
    move = math.log(wanted * (penalised - lost) / (lost * (penalised - wanted)))
    move *= lost * (penalised - lost) / (penalised * max(slope, 1e-300))
    return max(-3.0, min(3.0, move))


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
    width = padded(size)
    information, inverse, product = zeros(size, width), zeros(size, width), zeros(size, width)
    v = zeros(13, width)
    coef, observed, score, pull, step, drift = v[0], v[1], v[2], v[3], v[4], v[5]
    expected, tilt, taken, at_start, spare = v[6], v[7], v[8], v[9], v[10:]
    events = zeros(1, periods)[0]
    ended = np.empty(len(order), np.bool_)
    for i in range(len(order)):
        ended[i] = event[order[i]]
    _observed(layout, ended, work, events, observed)
    _start(layout, events, inverse, spare, coef)

    penalised = 0.0
    for j in range(size):
        penalised += penalty[j, j] > 0.0
    matching = target > 0.0
    # Squared lengths of a step, in standard errors: one that ends the fit, and one that leaves H as it is.
    converged, negligible = 0.1 * tolerance**2, 200.0 * tolerance**2
    lost = loglik = 0.0
    best = length = last_decrement = math.inf
    culprit, status, learning = -1, STALLED, False
    for iteration in range(_MOST_JOINT_STEPS if matching else _MOST_STEPS):
        if (
            length > negligible or cloglog
        ):  # Fisher's H is not the curvature, so it cannot stand in for a visit
            cumulants = evaluate(layout, ended, cloglog, coef, work, expected, information)
            loglik = dot(observed, coef, size) - cumulants
        else:  # the weights have not moved, so the quadratic model is exact and the rows need no visit
            _times(information, step, drift)
            loglik += dot(observed, step, size) - dot(expected, step, size)
            add_scaled(expected, 1.0, drift, size)
        length = math.inf
        _times(penalty, coef, pull)
        roughness = dot(pull, coef, size)
        overshot = not 0.5 * lam * roughness - loglik <= best + 1e-9 * (1.0 + abs(best))
        if cloglog:  # scoring can swing about the optimum, by less than the objective shows
            onward = dot(observed, step, size) - dot(expected, step, size) - lam * dot(pull, step, size)
            overshot |= onward < -0.5 * dot(score, step, size)
        if iteration > 0 and overshot:
            for j in range(size):  # the step overshot: take half of it back
                step[j] *= 0.5
                coef[j] -= step[j]
            learning = False
            continue

        if matching and iteration == 0:
            typical = 0.0
            for j in range(size):
                if penalty[j, j] > 0.0:
                    typical += information[j, j] / penalty[j, j] / penalised
            lam = 0.7 * typical * (size - target) / (penalised - size + target)

        for j in range(size):
            if iteration == 0:
                at_start[j] = information[j, j]
            fill(inverse[j], 0.0, width)
            for m in range(size):
                inverse[j, m] = information[j, m] + lam * penalty[j, m]
            score[j] = observed[j] - expected[j] - lam * pull[j]
        culprit = invert(inverse, size, spare[0], spare[1])
        if culprit >= 0:
            status = SINGULAR
            break
        lost, slope = _shrinkage(inverse, penalty, lam, product)
        _times(inverse, score, step)
        decrement = dot(step, score, size)
        gap = size - lost - target if matching else 0.0
        if abs(gap) < 0.2 * tolerance and decrement < converged:
            status = CONVERGED
            break
        # Under separation Newton's method loses its quadratic rate: the likelihood levels off while a
        # coefficient runs on, by steps that are long for the information that its column began with.
        if abs(gap) < 100 * tolerance and 0.2 * last_decrement < decrement < max(1e-8, 10 * converged):
            for j in range(size):
                if step[j] ** 2 * at_start[j] > 1e-4:
                    culprit = j
            if culprit >= 0:
                status = SEPARATED
                break
        last_decrement = decrement

        if matching:
            _times(inverse, pull, drift)
            if learning:
                add_scaled(tilt, gap, taken, size)
            slope = max(0.5 * slope, slope + lam * dot(tilt, drift, size))
            move = _penalty_move(lost - dot(tilt, step, size), slope, size - target, penalised)
            if iteration == 1:  # the first step overshoots, which leaves a trace that misleads
                move = 0.0
            change = lam * math.expm1(move)
            lam += change
            add_scaled(step, -change, drift, size)
            # The trace also moves with β, through the weights. That gradient would cost n K p², so
            # `tilt` learns it from the gaps that each small step leaves (Broyden's update).
            add_scaled(score, -change, pull, size)
            length = dot(step, score, size)
            learning = iteration > 0 and abs(move) < 0.5 and length > 1e-24
            fill(taken, 0.0, size)
            add_scaled(taken, 1.0 / length if learning else 0.0, score, size)
        best = 0.5 * lam * roughness - loglik
        add_scaled(coef, 1.0, step, size)
    return status, culprit, coef, information, inverse, lam, size - lost, loglik
