"""Newton's method on the coefficients and the penalty together. Off the logit link, it is Fisher's scoring.

The objective is -loglik + (λ/2) β'Pβ. H is the information X'WX, and the trace is tr((H + λP)⁻¹H), the fit's
effective degrees of freedom.
"""

import math
from typing import NamedTuple

from sim.arrays import Flags, Floats, Ints
from sim.survival.solver.compiling import entry, inner
from sim.survival.solver.kernels import add_scaled, clear, dot, invert, times
from sim.survival.solver.layout import Factors, Layout, arrange
from sim.survival.solver.likelihood import Sample, Scratch, evaluate, new_scratch, sort, write_observed
from sim.survival.solver.tables import Numbers, Pool, batches_in, new_pool, release, table_of, zeros

CONVERGED, SEPARATED, SINGULAR, STALLED = range(4)

_MOST_STEPS = 400
_MOST_JOINT_STEPS = 30  # it takes about seven; after these, the caller falls back on a bracket


class Model(NamedTuple):
    """The likelihood."""

    layout: Layout
    sample: Sample
    work: Scratch
    cloglog: bool


class Point(NamedTuple):
    """Where the iteration stands."""

    size: int
    width: int  # of a vector, in batches
    coef: Numbers  # β
    observed: Numbers  # X'y
    expected: Numbers  # X'μ
    roughness_slope: Numbers  # Pβ, the gradient of β'Pβ / 2
    score: Numbers  # the gradient of the penalised log-likelihood
    step: Numbers  # Newton's step in β
    penalty: Numbers  # P
    information: Numbers  # H
    inverse: Numbers  # (H + λP)⁻¹
    first_diagonal: Numbers  # of H, at the starting values
    spare: Numbers  # room for a matrix, or for two vectors


class Matching(NamedTuple):
    """What is known of how the trace moves with β, through the weights.

    That gradient would cost n K p², so Broyden's update learns it from the gap that each small step leaves.
    """

    penalised: (
        float  # the number of penalised columns, which is the most that the penalty can take off the trace
    )
    trace_gradient: Numbers
    secant: Numbers  # the gradient's correction for each unit of the next gap; zero if that gap tells nothing
    sensitivity: Numbers  # -dβ/dλ


@inner
def _new_point(pool: Pool, size: int, penalty: Numbers) -> Point:
    at = Point(
        size,
        batches_in(size),
        zeros(pool, 1, size),
        zeros(pool, 1, size),
        zeros(pool, 1, size),
        zeros(pool, 1, size),
        zeros(pool, 1, size),
        zeros(pool, 1, size),
        zeros(pool, size, size),
        zeros(pool, size, size),
        zeros(pool, size, size),
        zeros(pool, 1, size),
        zeros(pool, size + 1, size),
    )
    _copy(penalty, at.penalty, size, size)
    return at


@inner
def _new_matching(pool: Pool, at: Point) -> Matching:
    size, penalised = at.size, 0.0
    for j in range(size):
        penalised += at.penalty[j, j] > 0.0
    return Matching(penalised, zeros(pool, 1, size), zeros(pool, 1, size), zeros(pool, 1, size))


@inner
def _copy(source: Numbers, out: Numbers, rows: int, columns: int) -> None:
    for j in range(rows):
        for m in range(columns):
            out[j, m] = source[j, m]


@inner
def _start_coefficients(layout: Layout, sample: Sample, at: Point) -> None:
    """Fit the time-only columns to the crude log-odds of each period, by weighted least squares."""
    first, count, shape = layout.groups, layout.shapes - layout.groups, layout.shape
    matrix, target, solution = at.inverse, at.score, at.step
    for k in range(layout.periods):
        exposed = sample.at_risk[k]
        happened, spared = sample.events[k] + 0.5, exposed - sample.events[k] + 0.5
        weight = happened * spared / (exposed + 1.0) if exposed > 0 else 0.0
        log_odds = math.log(happened / spared)
        for j in range(count):
            term = weight * shape[first + j, k]
            if term != 0.0:
                target[j] += term * log_odds
                for m in range(count):
                    matrix[j, m] += term * shape[first + m, k]
    for j in range(count):
        matrix[j, j] = matrix[j, j] * 1.001 + 1e-100  # the columns may be collinear
    if invert(matrix, count, at.width, at.spare) < 0:
        times(matrix, target, solution, count, at.width)
        for j in range(count):
            at.coef[layout.column[layout.varying + j]] = solution[j]


@inner
def _starting_penalty(at: Point, matching: Matching, wanted: float) -> float:
    """A little under the λ that would give this trace if the penalised columns were orthogonal and alike."""
    typical = 0.0
    for j in range(at.size):
        if at.penalty[j, j] > 0.0:
            typical += at.information[j, j] / at.penalty[j, j] / matching.penalised
    return 0.7 * typical * wanted / (matching.penalised - wanted)


@inner
def _slope_along_step(at: Point) -> float:
    """Of the log-likelihood."""
    return dot(at.observed, at.step, at.width) - dot(at.expected, at.step, at.width)


@inner
def _step_on_quadratic(at: Point) -> float:
    """Move X'μ by H × step, and return the gain in log-likelihood. It serves where the weights stood still."""
    gain = _slope_along_step(at)
    times(at.information, at.step, at.spare, at.size, at.width)
    add_scaled(at.expected, 1.0, at.spare, at.width)
    return gain


@inner
def _roughness(at: Point) -> float:
    """Write Pβ, and return β'Pβ."""
    times(at.penalty, at.coef, at.roughness_slope, at.size, at.width)
    return dot(at.roughness_slope, at.coef, at.width)


@inner
def _swung_past(at: Point, lam: float) -> bool:
    """Whether the slope along the last step has reversed, and by over half of what it was.

    Fisher's scoring can swing about the optimum by less than the objective shows.
    """
    slope = _slope_along_step(at) - lam * dot(at.roughness_slope, at.step, at.width)
    return slope < -0.5 * dot(at.score, at.step, at.width)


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
            loglik += _step_on_quadratic(at)
        else:
            loglik = _visit(model, at)
        improved = 0.5 * lam * _roughness(at) - loglik <= objective + 1e-9 * (1.0 + abs(objective))
        if improved and not (model.cloglog and _swung_past(at, lam)):
            return loglik, halvings
        add_scaled(at.step, -0.5, at.step, at.width)
        add_scaled(at.coef, -1.0, at.step, at.width)
    return loglik, _MOST_STEPS


@inner
def _invert_hessian(at: Point, lam: float) -> int:
    """Write (H + λP)⁻¹. Returns -1, or the column that makes it singular."""
    for i in range(at.size * at.width):
        at.inverse.batches[i] = at.information.batches[i] + lam * at.penalty.batches[i]
    return invert(at.inverse, at.size, at.width, at.spare)


@inner
def _newton_step(at: Point, lam: float) -> float:
    """Write the score and the step, and return Newton's decrement: the step's squared length in standard errors."""
    for i in range(at.width):
        at.score.batches[i] = (
            at.observed.batches[i] - at.expected.batches[i] - lam * at.roughness_slope.batches[i]
        )
    times(at.inverse, at.score, at.step, at.size, at.width)
    return dot(at.step, at.score, at.width)


@inner
def _diverging_column(at: Point) -> int:
    """The last column whose step is long for the information that it began with, or -1."""
    column = -1
    for j in range(at.size):
        if at.step[j] * at.step[j] * at.first_diagonal[j] > 1e-4:
            column = j
    return column


@inner
def _shrinkage(at: Point, lam: float) -> tuple[float, float]:
    """With B = λP(H + λP)⁻¹, return tr B (what the penalty takes off the trace) and its slope in log λ."""
    size, product = at.size, at.spare
    clear(product, size, at.width)
    for j in range(size):
        for m in range(size):
            if at.penalty[j, m] != 0.0:
                for i in range(at.width):
                    product.batches[j, i] += lam * at.penalty[j, m] * at.inverse.batches[m, i]
    lost = slope = 0.0
    for j in range(size):
        own, crossed = product[j, j], 0.0
        for m in range(j):
            crossed += product[j, m] * product[m, j]
        lost += own
        slope += own - own * own - 2.0 * crossed
    return lost, slope


@inner
def _penalty_move(lost: float, slope: float, wanted: float, penalised: float) -> float:
    """Newton's step in log λ, taken on the logit of the share lost, which is nearly linear in it."""
    lost = min(max(lost, 1e-13), penalised - 1e-13)
    move = math.log(wanted * (penalised - lost) / (lost * (penalised - wanted)))
    move *= lost * (penalised - lost) / (penalised * max(slope, 1e-300))
    return max(-3.0, min(3.0, move))


@inner
def _joint_step(
    at: Point, matching: Matching, lam: float, lost: float, slope: float, wanted: float, age: int
) -> tuple[float, float]:
    """Move λ toward the target trace, and correct the step in β for it.

    The penalty takes ``lost`` off the trace, and should take ``wanted``. ``age`` counts the steps since the
    starting values. Returns λ and the step's squared length.
    """
    penalised, trace_gradient, secant, sensitivity = matching
    width = at.width
    times(at.inverse, at.roughness_slope, sensitivity, at.size, width)
    add_scaled(trace_gradient, wanted - lost, secant, width)
    slope = max(0.5 * slope, slope + lam * dot(trace_gradient, sensitivity, width))
    move = _penalty_move(lost - dot(trace_gradient, at.step, width), slope, wanted, penalised)
    if age == 1:  # the first step overshoots, which leaves a trace that misleads
        move = 0.0
    change = lam * math.expm1(move)
    add_scaled(at.step, -change, sensitivity, width)
    add_scaled(at.score, -change, at.roughness_slope, width)
    length = dot(at.step, at.score, width)
    clear(secant, 1, width)
    if age > 0 and abs(move) < 0.5 and length > 1e-24:
        add_scaled(secant, 1.0 / length, at.score, width)
    return lam + change, length


@inner
def _start(model: Model, at: Point) -> float:
    """Go to the starting values, and return the log-likelihood there."""
    write_observed(model.layout, model.sample, model.work, at.observed)
    _start_coefficients(model.layout, model.sample, at)
    loglik = _visit(model, at)
    _roughness(at)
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
    age: int,
) -> tuple[int, int, float, float, float]:
    """Step until β and, if ``target`` is positive, λ have settled. Returns what ``solve`` does."""
    is_matched, wanted = target > 0.0, at.size - target
    # Squared lengths of a step, in standard errors: one that ends the fit, and one that leaves H as it is.
    converged, negligible = 0.1 * tolerance * tolerance, 200.0 * tolerance * tolerance
    lost, length, last_decrement = 0.0, math.inf, math.inf
    oldest = age + (_MOST_JOINT_STEPS if is_matched else _MOST_STEPS)
    while age < oldest:
        culprit = _invert_hessian(at, lam)
        if culprit >= 0:
            return SINGULAR, culprit, lam, 0.0, loglik
        lost, slope = _shrinkage(at, lam)
        decrement, gap = _newton_step(at, lam), abs(wanted - lost) if is_matched else 0.0
        if gap < 0.2 * tolerance and decrement < converged:
            return CONVERGED, -1, lam, at.size - lost, loglik
        # Under separation the decrement falls only linearly, while a coefficient runs on.
        if gap < 100 * tolerance and 0.2 * last_decrement < decrement < max(1e-8, 10 * converged):
            culprit = _diverging_column(at)
            if culprit >= 0:
                return SEPARATED, culprit, lam, at.size - lost, loglik
        if is_matched:
            lam, length = _joint_step(at, matching, lam, lost, slope, wanted, age)
        loglik, halvings = _take_step(model, at, lam, loglik, length <= negligible)
        if halvings:
            clear(matching.secant, 1, at.width)
        last_decrement, age = decrement, age + 1 + halvings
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
    matching, loglik = _new_matching(pool, at), _start(model, at)
    if targets[0] > 0.0:
        lam = _starting_penalty(at, matching, at.size - targets[0])
    status, culprit, trace, done = CONVERGED, -1, 0.0, 0
    while done < count and status == CONVERGED:
        age = 2 if done else 0  # only the first two steps from the starting values are special
        status, culprit, lam, trace, loglik = _iterate(
            model, at, matching, lam, loglik, targets[done], tolerance, age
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
        _new_point(pool, size, table_of(penalty)),
    )
    ending = _follow(pool, model, at, lam, table_of(targets), len(targets), tolerance, table_of(coefs))
    _copy(at.information, table_of(information), size, size)
    _copy(at.inverse, table_of(inverse), size, size)
    release(pool)
    return ending
