"""The likelihood of person-period rows, with its derivatives, without building the rows.

Every column is a patient term times a period term. Columns are grouped by the shape of their period
term, so the weights can be summed over periods first and the information matrix costs n p², not
n K p². Patients come sorted by follow-up, longest first, which makes each risk set a prefix.

Under either link the log-likelihood is y'η less a cumulant, and its gradient is X'y less X'μ. For the
logit these are the usual log(1 + odds) and hazard. The complementary log-log is not canonical, so on a row
with an event both take a correction, and W is Fisher's expected weight, as in mgcv's trace.
"""

import math
from typing import NamedTuple

import numpy as np

from sim.arrays import Flags, Floats, Ints
from sim.survival.solver.kernels import add_scaled, add_strip, add_tile, dot, exponentiate, fill, inner, leaf

_BLOCK = 512  # patients handled at a time, so that the work stays in cache
_LANES = 16  # loop lengths are rounded up to this, which spares them a scalar remainder
_SURE = 200.0  # a rate of events above which nobody survives a period; ``exponentiate`` clips there


class Layout(NamedTuple):
    """A design rearranged for speed. "Slots" are its columns, reordered by group, time-only ones last."""

    column: Ints  # the design's column in each slot
    bounds: Ints  # group g holds slots bounds[g] to bounds[g + 1]
    group: Ints  # the group of each slot; a time-only slot is a group of its own
    shape: Floats  # group by period
    values: Floats  # block by slot by patient, for the slots that vary between patients
    at_risk: Ints  # block by period


class Scratch(NamedTuple):
    scores: Floats
    hazard: Floats
    weight: Floats
    weighted: Floats
    line: Floats
    by_period: Floats
    blocks: Floats
    totals: Floats


@leaf
def padded(count: int) -> int:
    return (count + _LANES - 1) // _LANES * _LANES


@leaf
def _peak(values: Floats) -> float:
    peak = 0.0
    for value in values:
        if abs(value) > abs(peak) * (1.0 + 1e-9):
            peak = value
    return peak if peak != 0.0 else 1.0


@leaf
def _is_constant(values: Floats) -> bool:
    for value in values:  # noqa: SIM110 (numba has no generator expressions)
        if value != values[0]:
            return False
    return True


@leaf
def _same_shape(period: Floats, shape: Floats) -> bool:
    peak = _peak(period)
    for k in range(len(period)):  # noqa: SIM110
        if abs(period[k] - peak * shape[k]) > 1e-15 * abs(period[k]):
            return False
    return True


@inner
def arrange(subject: Floats, period: Floats, order: Ints, followed: Ints) -> Layout:
    """Lay out a design, given as columns by patients and columns by periods, in this patient order."""
    size, n = subject.shape
    periods = period.shape[1]
    shape = np.empty((size, periods))
    group_of = np.empty(size, np.int64)
    groups = 0
    for j in range(size):
        group_of[j] = -1
        if not _is_constant(subject[j]):
            g = 0
            while g < groups and not _same_shape(period[j], shape[g]):
                g += 1
            if g == groups:
                peak = _peak(period[j])
                for k in range(periods):
                    shape[g, k] = period[j, k] / peak
                groups += 1
            group_of[j] = g

    column, group = np.empty(size, np.int64), np.empty(size, np.int64)
    bounds = np.empty(groups + 1, np.int64)
    slot = bounds[0] = 0
    for g in range(groups):
        for j in range(size):
            if group_of[j] == g:
                column[slot], group[slot] = j, g
                slot += 1
        bounds[g + 1] = slot
    varying = slot
    for j in range(size):
        if group_of[j] < 0:
            column[slot], group[slot] = j, groups + slot - varying
            for k in range(periods):
                shape[group[slot], k] = period[j, k] * subject[j, 0]
            slot += 1

    blocks = (n + _BLOCK - 1) // _BLOCK
    length = padded((n + blocks - 1) // blocks)
    # Four spare cells keep rows off the same cache sets.
    values = np.empty((blocks, varying + 2, length + 4))
    at_risk = np.empty((blocks, periods), np.int64)
    moved = 0
    for i in range(n):
        moved += order[i] != i
    is_in_order = moved == 0  # as in the g-formula, whose copies then vectorise
    for b in range(blocks):
        patients = order[b * length : (b + 1) * length]
        count = len(patients)
        for slot in range(varying + 2):
            target = values[b, slot]
            kept = count if slot < varying else 0
            if slot < varying:
                source, peak = subject[column[slot]], _peak(period[column[slot]])
                if is_in_order:
                    source = source[b * length :]
                    for i in range(count):
                        target[i] = peak * source[i]
                else:
                    for i in range(count):
                        target[i] = peak * source[np.uint64(patients[i])]
            for i in range(kept, length + 4):
                target[i] = 0.0
        for k in range(periods):
            while count > 0 and followed[patients[count - 1]] <= k:
                count -= 1
            at_risk[b, k] = count
    return Layout(column, bounds, group, shape, values, at_risk)


@inner
def zeros(rows: int, columns: int) -> Floats:
    out = np.empty((rows, columns))
    for row in range(rows):
        fill(out[row], 0.0, columns)
    return out


@inner
def scratch_for(layout: Layout) -> Scratch:
    _, slots, length = layout.values.shape
    periods = layout.shape.shape[1]
    return Scratch(
        zeros(len(layout.bounds), length),
        zeros(periods, length),
        zeros(periods + 2, length),
        zeros(slots, length),
        np.empty(length),
        zeros(periods + 2, slots),
        zeros(slots, slots),
        zeros(3, periods),
    )


@leaf
def baseline(layout: Layout, coef: Floats, out: Floats) -> None:
    """The part of the log-odds that all patients share, by period."""
    fill(out, 0.0, len(out))
    for slot in range(layout.bounds[-1], len(layout.column)):
        add_scaled(out, coef[layout.column[slot]], layout.shape[layout.group[slot]], len(out))


@leaf
def _steps_as_at_first(shape: Floats, groups: int, k: int) -> bool:
    for g in range(groups):  # noqa: SIM110
        if abs(shape[g, k] - shape[g, k - 1] - shape[g, 1] + shape[g, 0]) > 1e-15:
            return False
    return True


@leaf
def block_odds(layout: Layout, b: int, coef: Floats, shared: Floats, scores: Floats, out: Floats) -> None:
    """exp(η), period by patient, for those of block ``b`` who are at risk: the odds, or the rate of events."""
    at_risk = layout.at_risk[b]
    groups = len(layout.bounds) - 1
    length = padded(at_risk[0])
    wild = 0  # scores so large that only their sum with the shared part can be exponentiated
    for g in range(groups):
        score = scores[g]
        fill(score, 0.0, length)
        for slot in range(layout.bounds[g], layout.bounds[g + 1]):
            add_scaled(score, coef[layout.column[slot]], layout.values[b, slot], length)
        for i in range(length):
            wild += abs(score[i]) > 50.0 / groups
    ratio, has_ratio = scores[groups], False
    for k in range(len(at_risk)):
        count, odds = padded(at_risk[k]), out[k]
        wild += abs(shared[k]) > 100.0
        if wild or k == 0 or not _steps_as_at_first(layout.shape, groups, k):
            fill(odds, shared[k], count)
            for g in range(groups):
                add_scaled(odds, layout.shape[g, k], scores[g], count)
            exponentiate(odds, count)
            continue
        # Where terms are constant or linear in time, a product takes the place of an exponential.
        if not has_ratio:
            fill(ratio, 0.0, count)
            for g in range(groups):
                add_scaled(ratio, layout.shape[g, 1] - layout.shape[g, 0], scores[g], count)
            exponentiate(ratio, count)
            has_ratio = True
        before, common = out[k - 1], math.exp(shared[k] - shared[k - 1])
        for i in range(count):
            odds[i] = before[i] * ratio[i] * common


@leaf
def add_column_sums(layout: Layout, b: int, rows: Floats, line: Floats, out: Floats) -> None:
    """Add X'r to ``out`` for the varying slots of block ``b``, with r given period by patient."""
    at_risk = layout.at_risk[b]
    length = padded(at_risk[0])
    for g in range(len(layout.bounds) - 1):
        fill(line, 0.0, length)
        for k in range(len(at_risk)):
            add_scaled(line, layout.shape[g, k], rows[k], padded(at_risk[k]))
        for slot in range(layout.bounds[g], layout.bounds[g + 1]):
            out[layout.column[slot]] += dot(line, layout.values[b, slot], length)


@leaf
def add_shared_sums(layout: Layout, by_period: Floats, out: Floats) -> None:
    """Add X'r to ``out`` for the time-only slots, with r already summed over patients."""
    for slot in range(layout.bounds[-1], len(layout.column)):
        out[layout.column[slot]] += dot(by_period, layout.shape[layout.group[slot]], len(by_period))


@leaf
def _hazards(at_risk: Ints, work: Scratch) -> float:
    """Turn a block's odds into hazards and weights, and return its sum of log(1 + odds)."""
    product = work.line
    length = padded(at_risk[0])
    fill(product, 1.0, length)
    for k in range(len(at_risk)):
        hazard, weight, count = work.hazard[k], work.weight[k], padded(at_risk[k])
        for i in range(at_risk[k], count):
            hazard[i] = 0.0
        hazards = weights = 0.0
        for i in range(count):
            odds = hazard[i]
            spared = 1.0 / (1.0 + odds)
            product[i] *= 1.0 + odds
            hazard[i] = odds * spared
            weight[i] = odds * spared * spared
            hazards += hazard[i]
            weights += weight[i]
        work.totals[1, k] += hazards
        work.totals[2, k] += weights
        # A tile spans three periods and runs to the first one's length.
        for i in range(count, padded(at_risk[k - k % 3])):
            weight[i] = 0.0
    # Multiplying first takes one logarithm for many patients. Overflow marks a wild step as infinitely bad.
    total, running = 0.0, 1.0
    for i in range(length):
        running *= product[i]
        if running > 1e100:
            total += math.log(running) if product[i] < 1e300 else math.inf
            running = 1.0
    return total + math.log(running)


@leaf
def survive(rate: Floats, out: Floats, count: int) -> None:
    """Write exp(-rate), the chance of surviving a period under the complementary log-log link."""
    for i in range(count):
        out[i] = -rate[i]
    exponentiate(out, count)
    for i in range(count):
        out[i] = out[i] if rate[i] < _SURE else 0.0


@leaf
def _cloglog_hazards(at_risk: Ints, event: Flags, work: Scratch) -> float:
    """Turn a block's rates into μ and weights, and return its sum of cumulants."""
    total, spared = 0.0, work.line
    for k in range(len(at_risk)):
        rate, weight, count = work.hazard[k], work.weight[k], padded(at_risk[k])
        for i in range(at_risk[k], count):
            rate[i] = 0.0
        survive(rate, spared, count)
        for i in range(count):
            r = rate[i]
            # The hazard over the rate. At a small rate, 1 - spared has lost its digits.
            ratio = (1.0 - spared[i]) / r if r > 1e-3 else 1.0 - r * (1 / 2 - r * (1 / 6 - r / 24))
            weight[i] = r * spared[i] / ratio
        for i in range(at_risk[k + 1] if k + 1 < len(at_risk) else 0, at_risk[k]):
            if event[i]:  # the sum below adds μ, which on this row is not the cumulant
                mean = 1.0 - weight[i] / rate[i]
                total -= mean + math.log(-math.expm1(-rate[i]) / rate[i])
                rate[i] = mean
        rates = weights = 0.0
        for i in range(count):
            rates += rate[i]
            weights += weight[i]
        total += rates
        work.totals[1, k] += rates
        work.totals[2, k] += weights
        for i in range(count, padded(at_risk[k - k % 3])):
            weight[i] = 0.0
    return total


@leaf
def _add_information(layout: Layout, b: int, work: Scratch, information: Floats) -> None:
    values, at_risk, bounds, line = layout.values[b], layout.at_risk[b], layout.bounds, work.line
    for k in range(0, len(at_risk), 3):
        if at_risk[k] > 0:
            for slot in range(0, bounds[-1], 3):
                add_tile(work.by_period, work.weight, k, values, slot, padded(at_risk[k]))
    for h in range(len(bounds) - 1):
        for g in range(h + 1):
            length = int(0)  # noqa: UP018, RUF046 (numba would compile the tiles again for a literal 0)
            for k in range(len(at_risk)):
                factor = layout.shape[g, k] * layout.shape[h, k]
                if length == 0 and factor != 0.0:
                    length = padded(at_risk[k])
                    fill(line, 0.0, length)
                add_scaled(line, factor, work.weight[k], padded(at_risk[k]))
            if length == 0:
                continue
            for row in range(bounds[h], bounds[h + 1]):
                source, target = values[row], work.weighted[row]
                for i in range(length):
                    target[i] = line[i] * source[i]
                fill(work.blocks[row], 0.0, bounds[g + 1])
            for row in range(bounds[h], bounds[h + 1], 3):
                for slot in range(bounds[g], min(bounds[g + 1], row + 1), 3):
                    if row + 1 == bounds[h + 1]:
                        add_strip(work.blocks[row], work.weighted[row], values, slot, length)
                    else:
                        add_tile(work.blocks, work.weighted, row, values, slot, length)
            for row in range(bounds[h], bounds[h + 1]):
                for slot in range(bounds[g], min(bounds[g + 1], row + 1)):
                    information[layout.column[row], layout.column[slot]] += work.blocks[row, slot]


@leaf
def evaluate(
    layout: Layout,
    event: Flags,
    cloglog: bool,
    coef: Floats,
    work: Scratch,
    expected: Floats,
    information: Floats,
) -> float:
    """Write X'μ and X'WX at ``coef``, and return the sum of cumulants. Events are in the layout's order."""
    size, periods, varying = len(layout.column), layout.shape.shape[1], layout.bounds[-1]
    shared, hazards, weights = work.totals[0], work.totals[1], work.totals[2]
    fill(expected, 0.0, size)
    for j in range(size):
        fill(information[j], 0.0, size)
    for k in range(periods):
        hazards[k] = weights[k] = 0.0
        fill(work.by_period[k], 0.0, varying)
    baseline(layout, coef, shared)

    total = 0.0
    for b in range(len(layout.values)):
        block_odds(layout, b, coef, shared, work.scores, work.hazard)
        if cloglog:
            total += _cloglog_hazards(layout.at_risk[b], event[b * (len(work.line) - 4) :], work)
        else:
            total += _hazards(layout.at_risk[b], work)
        add_column_sums(layout, b, work.hazard, work.line, expected)
        _add_information(layout, b, work, information)

    add_shared_sums(layout, hazards, expected)
    for row in range(varying, size):
        target = information[layout.column[row]]
        for k in range(periods):
            factor = layout.shape[layout.group[row], k]
            if factor != 0.0:
                for slot in range(row + 1):
                    summed = work.by_period[k, slot] if slot < varying else weights[k]
                    target[layout.column[slot]] += factor * layout.shape[layout.group[slot], k] * summed
    # Each pair of columns was written on one side of the diagonal only.
    for j in range(size):
        for m in range(j):
            information[j, m] = information[m, j] = information[j, m] + information[m, j]
    return total
