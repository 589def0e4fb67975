"""Starting values, and a correction to the first step from them."""

import math

from sim.survival.solver.compiling import inner
from sim.survival.solver.kernels import add_scaled, dot, invert, times
from sim.survival.solver.layout import Layout
from sim.survival.solver.likelihood import Sample
from sim.survival.solver.point import Point


@inner
def start_coefficients(layout: Layout, sample: Sample, at: Point) -> None:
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
def allow_for_spread(sample: Sample, periods: int, at: Point) -> None:
    """Correct the first step for the likelihood's third derivative, as Chebyshev's method does.

    That step spreads the log-odds out from a common value, which raises the mean of a small hazard. So it
    also lowers them all, by about half of their variance.
    """
    events = rows = 1.0
    for k in range(periods):
        events, rows = events + sample.events[k], rows + sample.at_risk[k]
    times(at.information, at.step, at.spare, at.size, at.width)
    variance = min(dot(at.step, at.spare, at.width) / events, 2.0)
    times(at.inverse, at.expected, at.spare, at.size, at.width)
    shift = variance * max(0.5 - events / rows, 0.0)
    if shift * dot(at.spare, at.score, at.width) < 0.5 * dot(at.step, at.score, at.width):  # it still climbs
        add_scaled(at.step, -shift, at.spare, at.width)
