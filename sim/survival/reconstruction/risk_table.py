"""The numbers at risk: sound in themselves, and in agreement with the curve."""

from itertools import pairwise

import numpy as np

from prereg.errors import BadInput
from sim.arrays import Floats, Ints
from sim.survival.patients import Curve
from sim.survival.reconstruction.digitised import SLACK, falling

MOST_PATIENTS = 100_000
TOO_FAR = 0.05  # in survival: no digitiser misses by this much
_SHOWS = 0.9  # in patients: one, less some rounding
_HEAVY = 0.25, 10  # censored in one interval: a share, and a number
_FAR_BEYOND = 3  # times the rate of censoring on either side
_MANY_EVENTS = 5  # where so many are expected, there are none less than once in a hundred
_PLAIN_STEP = 0.008  # in survival: more than jitter


def checked(times: Floats, counts: Floats) -> tuple[Floats, Ints]:
    """The table as far as its first zero."""
    if times.shape != counts.shape or not np.isfinite(times).all() or (np.diff(times) <= 0).any():
        raise BadInput(
            "The risk table needs one count for each time, in rising order of time. Check its rows."
        )
    if not len(times) or times[0] != 0:
        raise BadInput("The risk table does not start at time 0. Give the arm's size as its first count.")
    for time, count in zip(times, counts, strict=True):
        if not (count >= 0 and count.is_integer()):
            raise BadInput(
                f"The number at risk at time {time:g} is {count:g}. Give a whole number of patients."
            )
    if not 1 <= counts[0] <= MOST_PATIENTS:
        raise BadInput(f"The arm has {counts[0]:,.0f} patients. Give from 1 to {MOST_PATIENTS:,}.")
    for (start, before), (stop, after) in pairwise(zip(times, counts, strict=True)):
        if after > before:
            raise BadInput(
                f"The number at risk rises from {before:g} to {after:g} between times {start:g} and {stop:g}. "
                "Check the table against the figure; late entry cannot be reconstructed."
            )
    rows = np.count_nonzero(counts) + 1
    return times[:rows], counts[:rows].astype(np.int64)


def aligned(curve: Curve, times: Floats, counts: Ints) -> tuple[Curve, list[str]]:
    """Move a drop that lies next to a time of the table across it, if that removes a contradiction.

    Assessments are often due at the table's times, so a slight misreading can put many events on the wrong side.
    """
    notes = []
    excess = _excess(_levels(curve, times), counts)
    for j in np.flatnonzero(np.maximum(excess[:-1], excess[1:]) >= _SHOWS) + 1:
        near = np.flatnonzero(np.abs(curve.time - times[j]) <= SLACK * curve.end)
        near = near[curve.time[near] > times[j - 1]]
        if not len(near):
            continue
        as_read, levels = np.searchsorted(curve.time, times[j]), _levels(curve, times)
        cuts = np.arange(near[0], near[-1] + 2)  # the first point that the table has not yet counted
        trials = np.tile(levels, (len(cuts), 1))
        trials[:, j] = curve.survival[cuts - 1]
        cost = np.floor(_excess(trials, counts)[:, j - 1 : j + 1] + 1 - _SHOWS).sum(axis=1)
        cut = cuts[np.lexsort((np.abs(cuts - as_read), cost))[0]]
        if cut != as_read:
            start, stop = (
                (times[j - 1], times[j]) if cut < as_read else (times[j], [*times, curve.end][j + 1])
            )
            notes.append(
                f"The risk table contradicts the curve between times {start:g} and {stop:g}, unless the fall of "
                f"{abs(curve.survival[cut - 1] - levels[j]):.3f} next to time {times[j]:g} comes "
                f"{'after' if cut < as_read else 'before'} that count. Moved it there."
            )
            time = curve.time.copy()
            time[cut:as_read] = times[j]
            time[as_read:cut] = times[j] - 1e-4 * (times[j] - time[as_read - 1])
            curve = falling(time, curve.survival)
    return curve, notes


def contradictions(curve: Curve, times: Floats, counts: Ints) -> list[str]:
    """The intervals in which the curve falls further than it would if all who leave the table had an event.

    Real figures do so by a patient or two, which is reported. A gap that no misreading explains is refused.
    """
    notes = []
    levels, stops = _levels(curve, times), np.append(times[1:], curve.end)
    lowest = 1.0  # that the table lets the curve be
    for j, excess in enumerate(_excess(levels, counts)):
        complaint = (
            f"The risk table contradicts the curve between times {times[j]:g} and {stops[j]:g}: the curve falls "
            f"from {levels[j]:.3f} to {levels[j + 1]:.3f}, "
        )
        if j + 1 < len(counts):
            lowest *= counts[j + 1] / counts[j]
            complaint += f"which leaves at most {counts[j + 1] - excess:.0f} of {counts[j]}, but the table has {counts[j + 1]}."
        elif counts[j] == 0:
            complaint += "but nobody is at risk."
        else:
            break
        if excess >= _SHOWS:
            if lowest - levels[j + 1] > TOO_FAR and (excess > 1.5 or counts[j] == 0):
                raise BadInput(
                    f"{complaint} Check the counts, the unit of time, that the arms are not swapped, and that no "
                    "step is skipped there."
                )
            notes.append(complaint)
        lowest = max(lowest, levels[j + 1])
    return notes


def heavy_censoring(stairs: Curve, times: Floats, counts: Ints) -> list[str]:
    """The intervals censored far beyond those before and after.

    Censoring that rises to the end of follow-up is usual, and passes. An event lowers the curve by survival over
    the number at risk, so a mistyped count may show in the steps, and is then refused.
    """
    known = (counts > 0) & (stairs.before(times) > 0)
    times, counts = times[known], counts[known]
    levels = stairs.before(times)
    size = counts / levels
    lost = np.maximum(1 - size[1:] / size[:-1], 0)
    censored = lost * counts[:-1] * (1 + levels[1:] / levels[:-1]) / 2
    rate = -np.log1p(-lost) / np.diff(times)
    drop = stairs.before(stairs.time) - stairs.survival
    notes = []
    for j in np.flatnonzero((lost >= _HEAVY[0]) & (censored >= _HEAVY[1])):
        complaint = (
            f"The risk table falls from {counts[j]} to {counts[j + 1]} between times {times[j]:g} and "
            f"{times[j + 1]:g}, and the curve only from {levels[j]:.3f} to {levels[j + 1]:.3f}, so about "
            f"{lost[j]:.0%} are censored there"
        )
        later = stairs.time[(stairs.time > times[j + 1]) & (drop > max(_PLAIN_STEP, 0.6 / size[j]))]
        apart = np.count_nonzero(np.diff(later, prepend=-np.inf) > SLACK * stairs.end)
        if apart > 2 * counts[j + 1] + 3:
            raise BadInput(
                f"{complaint}. But the curve has {apart} steps after that, too many for {counts[j + 1]} patients. "
                "Check the counts."
            )
        if j + 1 < len(rate) and rate[j] >= _FAR_BEYOND * max(rate[j + 1], rate[abs(j - 1)]):
            notes.append(f"{complaint}, far more than is usual. Check both counts.")
    return notes


def require_whole_curve(curve: Curve, times: Floats, counts: Ints) -> None:
    """Refuse a curve that stops before the table, if its last hazard would have given many more events."""
    later = times > curve.end
    if not later.any() or not curve.survival[-1]:
        return
    hazard = np.log(curve.at(np.array(curve.end / 2)) / curve.survival[-1]) / (curve.end / 2)
    followed = counts[later] @ np.diff(times[later], prepend=curve.end)  # at the least
    if min(hazard * followed, counts[later][0] - counts[-1]) > _MANY_EVENTS:
        raise BadInput(
            f"The curve stops at time {curve.end:g}, but the table has patients at {times[counts > 0][-1]:g}. "
            "Digitise the rest; if it is flat, add a point at its end. Or leave out the later counts."
        )


def _levels(curve: Curve, times: Floats) -> Floats:
    return curve.before(np.append(times, np.inf))


def _excess(levels: Floats, counts: Ints) -> Floats:
    """For each interval, the open one included, the events that the table has no room for."""
    entering, leaving = levels[..., :-1], levels[..., 1:]
    excess = np.append(counts[1:], 0) - counts * leaving / np.maximum(entering, 1e-12)
    if counts[-1] == 0:
        excess[..., -1] = (entering - leaving)[..., -1] * counts[0]
    return np.asarray(np.maximum(excess, 0))
