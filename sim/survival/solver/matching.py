"""The step in λ toward a target trace. ``newton`` defines the terms."""

import math
from typing import NamedTuple

from sim.survival.solver.compiling import inner
from sim.survival.solver.kernels import add_scaled, clear, dot, times
from sim.survival.solver.point import Point
from sim.survival.solver.tables import Numbers, Pool, zeros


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
def new_matching(pool: Pool, at: Point) -> Matching:
    size, penalised = at.size, 0.0
    for j in range(size):
        penalised += at.penalty[j, j] > 0.0
    return Matching(penalised, zeros(pool, 1, size), zeros(pool, 1, size), zeros(pool, 1, size))


@inner
def starting_penalty(at: Point, matching: Matching, wanted: float) -> float:
    """A little under the λ that would give this trace if the penalised columns were orthogonal and alike."""
    typical = 0.0
    for j in range(at.size):
        if at.penalty[j, j] > 0.0:
            typical += at.information[j, j] / at.penalty[j, j] / matching.penalised
    return 0.7 * typical * wanted / (matching.penalised - wanted)


@inner
def shrinkage(at: Point, lam: float) -> tuple[float, float]:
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
def joint_step(
    at: Point, matching: Matching, lam: float, lost: float, slope: float, wanted: float, is_first: bool
) -> tuple[float, float]:
    """Move λ toward the target trace, and correct the step in β for it.

    The penalty takes ``lost`` off the trace, and should take ``wanted``. Returns λ and the step's squared length.
    """
    penalised, trace_gradient, secant, sensitivity = matching
    width = at.width
    times(at.inverse, at.roughness_slope, sensitivity, at.size, width)
    add_scaled(trace_gradient, wanted - lost, secant, width)
    slope = max(0.5 * slope, slope + lam * dot(trace_gradient, sensitivity, width))
    move = _penalty_move(lost - dot(trace_gradient, at.step, width), slope, wanted, penalised)
    change = lam * math.expm1(move)
    add_scaled(at.step, -change, sensitivity, width)
    add_scaled(at.score, -change, at.roughness_slope, width)
    length = dot(at.step, at.score, width)
    clear(secant, 1, width)
    if not is_first and abs(move) < 0.5 and length > 1e-24:
        add_scaled(secant, 1.0 / length, at.score, width)
    return lam + change, length
