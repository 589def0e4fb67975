"""Refuses a table whose rows are not one for each patient, followed from time zero.

Such a table gives a wrong answer and no other sign: every further row of a patient counts as one more
patient, who was censored. So the columns that the user did not name are read too.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from prereg.errors import BadInput
from sim.arrays import Flags, Floats, Ints
from sim.reading import Sheet, listed

_PERSON = (
    r"patient|pat|pt|subject|subj|usubj|sub|participant|person|pers|individual|indiv|animal|study|record|case"
)
_ID = re.compile(
    rf"(unique|anon)?(({_PERSON})(id|identifier|key|code|no|nr|num|number)|[pseu]?id(no|nr|num|number|code)?)"
    r"|id(patient|subject|person)|patient|subject|subj|participant|person|individual|identifier|mrn|seqn"
)
_START = re.compile(r"(t|time|age)?(start|begin|entry|enter)(time|day|month|year|age)?s?|t0|time0")
_CHANCE = 1e-6  # below which a pattern in the rows is taken for their layout
_MOST = 0.9  # of the rows, which must fit a pattern: a few slips do not hide it
_ONE_ROW = "Give one row for each patient: the time from the start of treatment to the first event or to the end of follow-up, with the arm and covariates as they were at the start."
_OVERRULE = "If every row is a different patient, name the columns that tell them apart with --id."


def check_rows(
    sheet: Sheet, ids: Sequence[str], roles: Sequence[str], rows: Ints, time: Floats, event: Flags, arm: Ints
) -> None:
    """Raise ``BadInput`` if, among these rows, a patient has several or enters late.

    Args:
        ids: the columns that together identify a patient. If there are none, every column is tried.
        roles: the columns of the time, the event and the treatment, in that order.
    """
    if ids:
        keys = [_codes(sheet, name)[rows] for name in ids]
        for name, codes in zip(ids, keys, strict=True):
            if (codes < 0).any():
                raise BadInput(
                    f"{sheet.where(int(rows[codes.argmin()]))}: the id in {name!r} is missing. Fill it in."
                )
        _refuse_repeat(sheet, ids, rows, np.unique(keys, axis=1, return_inverse=True)[1], _ONE_ROW)
    others = [name for name in sheet.columns if name not in (*roles, *ids) and sheet.columns.count(name) == 1]
    advice = f"{_ONE_ROW} {_OVERRULE}"
    if not ids:
        for name in others:
            if _ID.fullmatch(_letters(name)) and (codes := _codes(sheet, name)[rows]).max() > 1:
                _refuse_repeat(sheet, [name], rows, codes, advice)
    for name in others:
        named_start = bool(_START.fullmatch(_letters(name)))
        if ids and not named_start:
            continue
        numbers = _numbers(sheet, name)
        if numbers is not None and _could_be_starts(start := numbers[rows], time):
            first = int(np.argmax(start > 0))
            late_start = f"{sheet.where(int(rows[first]))}: this row runs from {name!r} = {start[first]:g} to {roles[0]!r} = {time[first]:g}"
            if not ids and _continues(start, time, event, named_start):
                raise BadInput(
                    f"{late_start}, and starts where another stops. So patients have several rows. {advice}"
                )
            if named_start and (start < time).mean() > _MOST:
                raise BadInput(
                    f"{late_start}. Delayed entry is not supported, as every patient counts as at risk from time 0. If treatment began at {name!r}, subtract it from the times and delete the column. If it is not a time of entry, rename it."
                )
        if not ids:
            try:
                codes = _codes(sheet, name, numbers)[rows]
            except BadInput:
                continue  # a column that nobody named need not be tidy
            if _groups_visits(codes, time, event, arm):
                why = "Rows that share a value there share an arm, and only the last has an event, as a patient's visits do."
                _refuse_repeat(sheet, [name], rows, codes, f"{why} {advice}")


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _numbers(sheet: Sheet, name: str) -> Floats | None:
    notes = list(sheet.notes)
    try:
        return sheet.numbers(name)
    except BadInput:
        return None
    finally:
        sheet.notes[:] = notes  # how an unused column is spelled is of no interest


def _codes(sheet: Sheet, name: str, numbers: Floats | None = None) -> Ints:
    """The same code for the same value, and -1 for a missing one."""
    if numbers is None:
        numbers = _numbers(sheet, name)
        # As numbers, the ids 1.1 and 1.10 are one, and so are very long ones that differ at the end.
        if numbers is None or (np.abs(numbers) > 2**53).any() or (numbers % 1 > 0).any():
            return sheet.labels(name).codes
    return np.where(np.isnan(numbers), -1, np.unique(numbers, return_inverse=True)[1])


def _refuse_repeat(sheet: Sheet, names: Sequence[str], rows: Ints, codes: Ints, advice: str) -> None:
    rows, codes = rows[codes >= 0], codes[codes >= 0]
    counts = np.bincount(codes)
    if counts.max(initial=0) > 1:
        first, second = rows[codes == codes[np.argmax(counts[codes] > 1)]][:2]
        raise BadInput(
            f"{sheet.where(int(second))} repeats the {listed(names)} of {sheet.where(int(first)).rpartition(', ')[2]}: {len(rows):,} rows hold {np.count_nonzero(counts):,} ids, and each row would count as a patient. {advice}"
        )


def _could_be_starts(start: Floats, time: Floats) -> bool:
    return bool((start > 0).any() and ((start >= 0) & (start <= time)).mean() > _MOST)


def _continues(start: Floats, stop: Floats, event: Flags, named_start: bool) -> bool:
    """Whether rows that start after time 0 do so where another row stops, beyond what chance explains."""
    later = np.flatnonzero(start > 0)
    values, needed = np.unique(start[later], return_counts=True)
    stops = np.sort(stop)
    stopped_by = np.searchsorted(stops, values, side="right")
    available = stopped_by - np.searchsorted(stops, values)
    if not (start == 0).any() or np.minimum(needed, available).sum() < _MOST * len(later):
        return False
    if named_start:
        return True
    # An unrelated column would seldom be below the time in every row, or equal that of the row above.
    below_time = np.log(np.maximum(1 - stopped_by / len(stop), _CHANCE)) @ needed
    if (start[later] < stop[later]).all() and below_time < math.log(_CHANCE):
        open_stops = stop[~event]
        if np.isin(start[later], open_stops).mean() > _MOST:
            return True
    as_above = np.log(available / len(stop) + _CHANCE) @ needed
    return bool((start[later] == stop[later - 1]).mean() > _MOST and as_above < math.log(_CHANCE))


def _groups_visits(codes: Ints, time: Floats, event: Flags, arm: Ints) -> bool:
    """Whether rows with the same code are one patient's: in one arm, at different times, any event last."""
    present = np.flatnonzero(codes >= 0)
    distinct = np.count_nonzero(np.bincount(codes[present]))
    if distinct == len(present) or distinct < 10:
        return False
    if np.count_nonzero(event[present]) * _MOST > distinct:  # more than one event for each value
        return False
    order = present[np.lexsort([event[present], time[present], codes[present]])]
    same = np.diff(codes[order]) == 0
    earlier, later = order[:-1][same], order[1:][same]
    fits = (arm[earlier] == arm[later]) & ~event[earlier] & (time[earlier] < time[later])
    # Unlike a patient's, the events of a clinic are seldom its last rows.
    if fits.mean() <= _MOST or event[earlier].sum() >= (1 - _MOST) * event[later].sum():
        return False
    from scipy.special import bdtr

    # How often two unrelated patients would fit, among the rows that have a value.
    by_chance = (1 - event[present].mean()) * ((np.bincount(arm[present]) / len(present)) ** 2).sum()
    return bool(bdtr(np.count_nonzero(~fits), len(fits), 1 - by_chance) < _CHANCE)
