"""Where Newton's method stands in β, and the algebra of one step from there. ``newton`` defines the terms."""

from typing import NamedTuple

from sim.survival.solver.compiling import inner
from sim.survival.solver.kernels import add_scaled, dot, invert, times
from sim.survival.solver.tables import Numbers, Pool, batches_in, zeros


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


@inner
def new_point(pool: Pool, size: int, penalty: Numbers) -> Point:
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
    copy_table(penalty, at.penalty, size, size)
    return at


@inner
def copy_table(source: Numbers, out: Numbers, rows: int, columns: int) -> None:
    for j in range(rows):
        for m in range(columns):
            out[j, m] = source[j, m]


@inner
def _slope_along_step(at: Point) -> float:
    """Of the log-likelihood."""
    return dot(at.observed, at.step, at.width) - dot(at.expected, at.step, at.width)


@inner
def step_on_quadratic(at: Point) -> float:
    """Move X'μ by H × step, and return the gain in log-likelihood. It serves where the weights stood still."""
    gain = _slope_along_step(at)
    times(at.information, at.step, at.spare, at.size, at.width)
    add_scaled(at.expected, 1.0, at.spare, at.width)
    return gain


@inner
def write_roughness(at: Point) -> float:
    """Write Pβ, and return β'Pβ."""
    times(at.penalty, at.coef, at.roughness_slope, at.size, at.width)
    return dot(at.roughness_slope, at.coef, at.width)


@inner
def swung_past(at: Point, lam: float) -> bool:
    """Whether the slope along the last step has reversed, and by over half of what it was.

    Fisher's scoring can swing about the optimum by less than the objective shows.
    """
    slope = _slope_along_step(at) - lam * dot(at.roughness_slope, at.step, at.width)
    return slope < -0.5 * dot(at.score, at.step, at.width)


@inner
def invert_hessian(at: Point, lam: float) -> int:
    """Write (H + λP)⁻¹. Returns -1, or the column that makes it singular."""
    for i in range(at.size * at.width):
        at.inverse.batches[i] = at.information.batches[i] + lam * at.penalty.batches[i]
    return invert(at.inverse, at.size, at.width, at.spare)


@inner
def newton_step(at: Point, lam: float) -> float:
    """Write the score and the step, and return Newton's decrement: the step's squared length in standard errors."""
    for i in range(at.width):
        at.score.batches[i] = (
            at.observed.batches[i] - at.expected.batches[i] - lam * at.roughness_slope.batches[i]
        )
    times(at.inverse, at.score, at.step, at.size, at.width)
    return dot(at.step, at.score, at.width)


@inner
def diverging_column(at: Point) -> int:
    """The last column whose step is long for the information that it began with, or -1."""
    column = -1
    for j in range(at.size):
        if at.step[j] * at.step[j] * at.first_diagonal[j] > 1e-4:
            column = j
    return column
