"""A design arranged for speed, and its products Xβ and X'r for one batch of patients.

Every column is a patient term times a period term. Columns are grouped by the *shape* of their period term,
so that sums over periods are taken once for each group. *Slots* are the columns in the order of their groups.
A column that is the same for all patients is a group of its own, and these come last.

``values[b, slot]`` holds the patient terms of batch b. After the slots that vary comes one of ones.
"""

import math
from typing import NamedTuple

from sim.survival.solver.compiling import inlined, inner
from sim.survival.solver.kernels import exp
from sim.survival.solver.lanes import BATCH, Lanes, batch_of, if_less, total
from sim.survival.solver.tables import (
    Batches,
    Integers,
    Numbers,
    Pool,
    batches_in,
    present,
    read_batch,
    zeros,
)

SURE = 200.0  # a rate of events above which nobody survives a period; ``exp`` clips there


class Factors(NamedTuple):
    """A design as Python gives it."""

    subject: Numbers  # column by patient
    period: Numbers  # column by period
    size: int
    patients: int
    periods: int


class Layout(NamedTuple):
    size: int
    periods: int
    varying: int  # how many slots vary between patients
    groups: int  # how many groups those slots form
    shapes: int  # how many groups there are in all
    column: Integers  # the design's column in each slot
    group: Integers  # the group of each slot
    bounds: Integers  # group g holds slots bounds[g] to bounds[g + 1]
    peak: Numbers  # by column: its period term is this times its group's shape
    shape: Numbers  # group by period
    span: Integers  # the shape of group g is zero outside periods span[g, 0] to span[g, 1]


class Predictor(NamedTuple):
    """Coefficients, made ready for ``write_odds``."""

    coef: Numbers  # by slot
    shared: Numbers  # by period: the part of η that all patients share
    growth: Numbers  # by period: exp of that part's rise since the last; zero where η must be summed anew
    scores: Batches  # room for each group's part of η, before its shape


@inner
def _peak(period: Numbers, j: int, periods: int) -> float:
    peak = 0.0
    for k in range(periods):
        if abs(period[j, k]) > abs(peak) * (1.0 + 1e-9):
            peak = period[j, k]
    return peak if peak != 0.0 else 1.0


@inner
def _varies(subject: Numbers, j: int, patients: int) -> bool:
    for b in range(batches_in(patients)):
        change = (read_batch(subject, j, b, patients) - subject[j, 0]) * present(b, patients)
        if total(if_less(change, 0.0, 1.0, change)) != 0.0:
            return True
    return False


@inner
def _group_for(period: Numbers, j: int, periods: int, peak: float, shape: Numbers, groups: int) -> int:
    """The first group whose shape is that of column j, or else a new one."""
    for g in range(groups):
        k = 0
        while k < periods and abs(period[j, k] - peak * shape[g, k]) <= 1e-15 * abs(period[j, k]):
            k += 1
        if k == periods:
            return g
    for k in range(periods):
        shape[groups, k] = period[j, k] / peak
    return groups


@inner
def arrange(pool: Pool, design: Factors, fixed: int, level: float) -> Layout:
    """Group a design's columns. In column ``fixed``, unless that is -1, every patient's term counts as ``level``."""
    subject, period, size, patients, periods = design
    peak, shape = zeros(pool, 1, size), zeros(pool, size, periods)
    group_of = zeros(pool, 1, size).integers
    groups = varying = 0
    for j in range(size):
        group_of[j] = -1
        if j != fixed and _varies(subject, j, patients):
            peak[j] = _peak(period, j, periods)
            group_of[j] = _group_for(period, j, periods, peak[j], shape, groups)
            groups += group_of[j] == groups
            varying += 1
    shapes = groups
    for j in range(size):
        if group_of[j] < 0:
            for k in range(periods):
                shape[shapes, k] = period[j, k] * (level if j == fixed else subject[j, 0])
            group_of[j] = shapes
            shapes += 1

    column, group = zeros(pool, 1, size).integers, zeros(pool, 1, size).integers
    bounds, span = zeros(pool, 1, shapes + 1).integers, zeros(pool, shapes, 2).integers
    slot = 0
    for g in range(shapes):
        for j in range(size):
            if group_of[j] == g:
                column[slot], group[slot] = j, g
                slot += 1
        bounds[g + 1] = slot
        for k in range(periods):
            if shape[g, k] != 0.0:
                span[g, 1] = k + 1
            elif span[g, 1] == 0:
                span[g, 0] = k + 1
    return Layout(size, periods, varying, groups, shapes, column, group, bounds, peak, shape, span)


@inner
def new_predictor(pool: Pool, layout: Layout) -> Predictor:
    shared, growth = zeros(pool, 1, layout.periods), zeros(pool, 1, layout.periods)
    return Predictor(zeros(pool, 1, layout.size), shared, growth, zeros(pool, layout.groups, BATCH).batches)


@inner
def set_coefficients(layout: Layout, coef: Numbers, predictor: Predictor) -> None:
    """Where terms are constant or linear in time, each period's odds are the last one's times two factors.

    One is the patient's own, and the other is the period's ``growth``. That saves an exponential.
    """
    by_slot, shared, growth, _ = predictor
    shape = layout.shape
    for slot in range(layout.size):
        by_slot[slot] = coef[layout.column[slot]]
    before = math.inf
    for k in range(layout.periods):
        now = 0.0
        for g in range(layout.groups, layout.shapes):
            now += by_slot[layout.bounds[g]] * shape[g, k]
        is_steady = abs(before) + abs(now) < 100.0
        for g in range(layout.groups if is_steady else 0):
            is_steady &= abs(shape[g, k] - shape[g, k - 1] - shape[g, 1] + shape[g, 0]) <= 1e-15
        growth[k] = math.exp(now - before) if is_steady else 0.0
        shared[k] = before = now


@inner
def write_odds(
    layout: Layout, predictor: Predictor, values: Batches, b: int, periods: int, out: Batches
) -> None:
    """Write exp(η) for batch b in its first periods: the odds, or the rate of events."""
    coef, shared, growth, scores = predictor
    shape, bounds = layout.shape, layout.bounds
    squares = slope = odds = batch_of(0.0)
    drifts = False
    for g in range(layout.groups):
        score = batch_of(0.0)
        for slot in range(bounds[g], bounds[g + 1]):
            score += coef[slot] * values[b, slot]
        scores[g] = score
        squares += score * score
        if periods > 1 and shape[g, 1] != shape[g, 0]:
            slope += (shape[g, 1] - shape[g, 0]) * score
            drifts = True
    # Scores that could sum to over 50 may be exponentiated only together with the shared part.
    is_tame = total(if_less(squares * layout.groups, 2500.0, 0.0, 1.0)) == 0.0
    ratio = exp(slope) if drifts else batch_of(1.0)
    for k in range(periods):
        if is_tame and growth[k] > 0.0:
            odds *= ratio * growth[k]
        else:
            eta = batch_of(shared[k])
            for g in range(layout.groups):
                eta += shape[g, k] * scores[g]
            odds = exp(eta)
        out[k] = odds


@inlined
def spared_at(rate: Lanes) -> Lanes:
    """The chance of surviving a period, under the complementary log-log link."""
    return if_less(rate, SURE, exp(0.0 - rate), 0.0)


@inner
def add_column_sums(
    layout: Layout, values: Batches, b: int, periods: int, rows: Batches, sums: Batches
) -> None:
    """Add batch b's part of X'r to ``sums``, by slot. ``rows`` holds r for the first periods."""
    for g in range(layout.shapes):
        line = batch_of(0.0)
        for k in range(layout.span[g, 0], min(layout.span[g, 1], periods)):
            line += layout.shape[g, k] * rows[k]
        for slot in range(layout.bounds[g], layout.bounds[g + 1]):
            sums[slot] += line * values[b, min(slot, layout.varying)]


@inner
def take_column_sums(layout: Layout, sums: Batches, out: Numbers) -> None:
    """Write X'r in the design's order, and set ``sums`` back to zero."""
    for slot in range(layout.size):
        out[layout.column[slot]] = total(sums[slot])
        sums[slot] = 0.0
