"""The likelihood of person-period rows, with its derivatives, without building the rows.

The weights are summed over periods first, once for each pair of groups, so the information matrix costs
n p², not n K p². Patients are sorted by follow-up, longest first, so a batch stops at its first patient's last period.

Under either link the log-likelihood is y'η less a cumulant, and its gradient is X'y less X'μ. For the
logit these are the usual log(1 + odds) and hazard. The complementary log-log is not canonical, so on a row
with an event both take a correction, and W is Fisher's expected weight, as in mgcv's trace.
"""

import math
from typing import NamedTuple

from sim.survival.solver.compiling import inlined, inner
from sim.survival.solver.kernels import TILE, add_tile, clear
from sim.survival.solver.lanes import BATCH, Lanes, batch_of, if_less, total
from sim.survival.solver.layout import (
    Factors,
    Layout,
    Predictor,
    add_column_sums,
    new_predictor,
    set_coefficients,
    spared_at,
    take_column_sums,
    write_odds,
)
from sim.survival.solver.tables import Batches, Integers, Numbers, Pool, Table, batches_in, zeros

_BLOCK = 256 // BATCH  # batches handled at a time, so that the work stays in cache
_FOLLOWED, _SURVIVED = (
    1,
    2,
)  # after the slot of ones: a patient's number of rows, and of rows without the event


class Sample(NamedTuple):
    """The patients, sorted and in batches."""

    values: Batches
    batches: int
    longest: Integers  # by batch: the follow-up of its first patient
    at_risk: Integers  # by period
    events: Integers  # by period


class Scratch(NamedTuple):
    predictor: Predictor
    hazard: Batches  # by period, for one batch
    weight: Batches
    weights: Batches  # by period, summed over batches
    sums: Batches  # by slot, summed over batches
    pair_of: Integers  # the pair of a varying group and a later group; 0 if their shapes never meet
    pairs: Integers  # for each pair: its two groups, and the first and last periods in which they meet
    pair_count: int
    lines: Batches  # a block's weights, summed over periods for each pair; those of pair 0 stay zero
    strip: Batches  # a block's values in three slots, times their lines
    products: Numbers  # X'WX by slot, with two spare columns after each group, for tiles that overhang


@inner
def sort(pool: Pool, design: Factors, layout: Layout, followed: Integers, event: Table[bool]) -> Sample:
    """Lay out the patients in order of falling follow-up, by a counting sort."""
    patients, periods, varying = design.patients, design.periods, layout.varying
    at_risk, events = zeros(pool, 1, periods + 1).integers, zeros(pool, 1, periods).integers
    for i in range(patients):
        at_risk[followed[i] - 1] += 1
        events[followed[i] - 1] += event[i]
    for k in range(1, periods):
        at_risk[periods - k - 1] += at_risk[periods - k]

    batches, cells = batches_in(patients), (varying + 3) * BATCH
    values, longest = zeros(pool, batches, cells), zeros(pool, 1, batches).integers
    place, placed = zeros(pool, 1, patients).integers, zeros(pool, 1, periods + 1).integers
    for i in range(patients):
        rows = followed[i]
        rank = at_risk[rows] + placed[rows]
        placed[rows] += 1
        b = rank // BATCH
        longest[b] = max(longest[b], rows)
        place[i] = cell = b * (cells - BATCH) + rank
        values[cell + varying * BATCH] = 1.0
        values[cell + (varying + _FOLLOWED) * BATCH] = rows
        values[cell + (varying + _SURVIVED) * BATCH] = rows - event[i]
    for slot in range(varying):
        j = layout.column[slot]
        peak = layout.peak[j]
        for i in range(patients):
            values[place[i] + slot * BATCH] = peak * design.subject[j, i]
    return Sample(values.batches, batches, longest, at_risk, events)


@inner
def new_scratch(pool: Pool, layout: Layout) -> Scratch:
    size, periods, groups, span = layout.size, layout.periods, layout.groups, layout.span
    pair_of = zeros(pool, groups, layout.shapes).integers
    pairs, count = zeros(pool, 4, groups * layout.shapes + 1).integers, 1
    for g in range(groups):
        for h in range(g, layout.shapes):
            start, stop = max(span[g, 0], span[h, 0]), min(span[g, 1], span[h, 1])
            if start < stop:
                pair_of[g, h] = count
                pairs[0, count], pairs[1, count], pairs[2, count], pairs[3, count] = g, h, start, stop
                count += 1
    return Scratch(
        new_predictor(pool, layout),
        zeros(pool, periods, BATCH).batches,
        zeros(pool, periods, BATCH).batches,
        zeros(pool, periods, BATCH).batches,
        zeros(pool, size, BATCH).batches,
        pair_of,
        pairs,
        count,
        zeros(pool, _BLOCK, count * BATCH).batches,
        zeros(pool, _BLOCK, TILE * BATCH).batches,
        zeros(pool, size + 2, layout.varying + 2 * groups),
    )


@inner
def write_observed(layout: Layout, sample: Sample, work: Scratch, out: Numbers) -> None:
    """Write X'y."""
    values = sample.values
    for b in range(sample.batches):
        followed, survived = values[b, layout.varying + _FOLLOWED], values[b, layout.varying + _SURVIVED]
        for k in range(sample.longest[b]):
            work.hazard[k] = if_less(k, survived, 0.0, if_less(k, followed, 1.0, 0.0))
        add_column_sums(layout, values, b, sample.longest[b], work.hazard, work.sums)
    take_column_sums(layout, work.sums, out)


@inlined
def _logit_rows(hazard: Batches, weight: Batches, periods: int, followed: Lanes) -> Lanes:
    """Turn a batch's odds into hazards and weights. Returns each patient's product of 1 + odds."""
    product = batch_of(1.0)
    for k in range(periods):
        odds = if_less(k, followed, hazard[k], 0.0)
        product *= 1.0 + odds
        spared = 1.0 / (1.0 + odds)
        hazard[k] = mean = odds * spared
        weight[k] = mean * spared
    return product


@inlined
def _cloglog_rows(
    hazard: Batches, weight: Batches, periods: int, followed: Lanes, survived: Lanes
) -> tuple[float, Lanes]:
    """Turn a batch's rates into μ and weights.

    Returns the sum of the cumulants of rows without an event, and the exponentials of those with one.
    """
    rates, product = batch_of(0.0), batch_of(1.0)
    for k in range(periods):
        r = if_less(k, followed, hazard[k], 0.0)
        spared = spared_at(r)
        # The rate over the hazard. At a small rate, 1 - spared has lost its digits.
        ratio = if_less(1e-3, r, r / (1.0 - spared), 1.0 + r * (1 / 2 + r * (1 / 12)))
        weight[k] = r * spared * ratio
        hazard[k] = if_less(k, survived, r, 1.0 - spared * ratio)
        rates += if_less(k, survived, r, 0.0)
        product *= if_less(k, survived, 1.0, ratio)
    return total(rates), product


@inner
def _sum_of_logs(cells: Numbers) -> float:
    """Infinite if a product may hold odds that ``exp`` has clipped, which would flatter the likelihood."""
    logs = 0.0
    for i in range(BATCH):
        logs += math.log(cells[i]) if cells[i] < 1e300 else math.inf
    return logs


@inner
def _sum_weights(layout: Layout, work: Scratch, periods: int, row: int) -> None:
    """Add a batch's weights to those of each period, and write its row of the block's lines."""
    shape, pairs, weight = layout.shape, work.pairs, work.weight
    for k in range(periods):
        work.weights[k] += weight[k]
    for pair in range(1, work.pair_count):
        g, h, line = pairs[0, pair], pairs[1, pair], batch_of(0.0)
        for k in range(pairs[2, pair], min(pairs[3, pair], periods)):
            line += shape[g, k] * shape[h, k] * weight[k]
        work.lines[row, pair] = line


@inner
def _add_products(layout: Layout, sample: Sample, work: Scratch, first: int, count: int) -> None:
    """Add a block's part of X'WX, for each varying group against its own slots and all later ones."""
    values, bounds, size = sample.values, layout.bounds, layout.size
    for g in range(layout.groups):
        for row in range(bounds[g], size, TILE):
            last, reach = (
                min(row + TILE, size),
                0,
            )  # the batches after ``reach`` are at risk too briefly to count
            for slot in range(row, last):
                pair = work.pair_of[g, layout.group[slot]]
                if pair:
                    reach = max(reach, batches_in(sample.at_risk[work.pairs[2, pair]]) - first)
            reach = min(reach, count)
            if reach == 0:
                continue
            for slot in range(row, last):
                pair, source = work.pair_of[g, layout.group[slot]], min(slot, layout.varying)
                for b in range(reach):
                    work.strip[b, slot - row] = work.lines[b, pair] * values[first + b, source]
            for slot in range(bounds[g], min(bounds[g + 1], last), TILE):
                add_tile(work.products, row, slot + 2 * g, work.strip, values, first, slot, reach)


@inner
def _take_information(layout: Layout, work: Scratch, information: Numbers) -> None:
    """Write X'WX in the design's order, and set its sums back to zero."""
    shape, span, column, group = layout.shape, layout.span, layout.column, layout.group
    by_period = work.weight.numbers
    for k in range(layout.periods):
        by_period[k] = total(work.weights[k])
        work.weights[k] = 0.0
    for slot in range(layout.size):
        g, j = group[slot], column[slot]
        for row in range(slot, layout.size):
            if slot < layout.varying:
                cell = work.products[row, slot + 2 * g]
            else:
                h, cell = group[row], 0.0
                for k in range(max(span[g, 0], span[h, 0]), min(span[g, 1], span[h, 1])):
                    cell += shape[g, k] * shape[h, k] * by_period[k]
            information[j, column[row]] = information[column[row], j] = cell
    clear(work.products, layout.size + 2, batches_in(layout.varying + 2 * layout.groups))


@inner
def evaluate(
    layout: Layout,
    sample: Sample,
    work: Scratch,
    cloglog: bool,
    coef: Numbers,
    expected: Numbers,
    information: Numbers,
) -> float:
    """Write X'μ and X'WX at ``coef``, and return the sum of cumulants."""
    values, hazard, weight = sample.values, work.hazard, work.weight
    set_coefficients(layout, coef, work.predictor)
    cumulants, running = 0.0, batch_of(1.0)
    for first in range(0, sample.batches, _BLOCK):
        count = min(_BLOCK, sample.batches - first)
        for b in range(first, first + count):
            periods, followed = sample.longest[b], values[b, layout.varying + _FOLLOWED]
            write_odds(layout, work.predictor, values, b, periods, hazard)
            if cloglog:
                survived = values[b, layout.varying + _SURVIVED]
                rates, product = _cloglog_rows(hazard, weight, periods, followed, survived)
                cumulants += rates
            else:
                product = _logit_rows(hazard, weight, periods, followed)
            add_column_sums(layout, values, b, periods, hazard, work.sums)
            _sum_weights(layout, work, periods, b - first)
            # Multiplying first takes one logarithm for many patients. Overflow marks a wild step as infinitely bad.
            running *= product
            if b + 1 == sample.batches or total(running) > 1e100:
                hazard[0] = running
                cumulants += _sum_of_logs(hazard.numbers)
                running = batch_of(1.0)
        _add_products(layout, sample, work, first, count)
    take_column_sums(layout, work.sums, expected)
    _take_information(layout, work, information)
    return cumulants
