"""A risk table typed as journals print it: a row of times, and a row of counts for each arm.

Months     0        6       12
Placebo    24 (0)   11 (2)  5 (3)
"""

import csv
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from prereg.errors import BadInput
from sim.curves.curve_files import plain
from sim.reading import Sheet, from_frame, listed

_MOST_LINES = 200
_TIMES_LABEL = re.compile(
    r"(?i)^t?$|time|\b(day|week|month|year|mo|wk|yr)s?\b|at.risk|^(arm|group|treatment)$"
)
_BRACKETED = re.compile(r"(?<=\d)\s*[(\[][\d\s,.%]+[)\]]")  # the number censored, or of events
_TIME = re.compile(r"\d+([.,]\d+)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,\s]\d{3})+")
_BLANK = re.compile(r"(?i)[-–—.·]*|n/?a|nr")


class _Row(NamedTuple):
    line: int
    label: str
    cells: list[str]


def as_columns(source: str, text: str, arms: Sequence[str], sized: Sequence[str]) -> Sheet | None:
    """The table with a column of times and one for each arm; None if the text is not in this layout."""
    lines = _BRACKETED.sub("", text).split("\n")
    if len(lines) > _MOST_LINES:
        return None
    names = {plain(arm): arm for arm in arms}
    splits = [[_row(n, line, mark, names) for n, line in enumerate(lines, 1)] for mark in "\t;|, "]
    for rows in splits:
        times = _rows_of_times([row for row in rows if len(row.cells) > 1], names)
        named = [
            row for row in rows if row not in times and re.search(r"[^\W\d]", row.label) and _counts(row)
        ]
        if times and named:
            break
    else:
        if any(_has_a_row_each(rows, names) for rows in splits):
            raise BadInput(
                f"{source} has a row for each arm, but no row of times. Add one of plain, rising numbers, as in 'Time 0 6 12'."
            )
        return None
    if any(row.cells != times[0].cells for row in times):
        raise BadInput(f"{source} has {len(times)} different rows of times. Keep one.")
    columns = {"time": [float(cell.replace(",", ".")) for cell in times[0].cells]}
    for key, arm in names.items():
        own = [row for row in rows if plain(row.label) == key and row.cells]
        if len(own) > 1:
            raise BadInput(
                f"{source}, lines {own[0].line} and {own[1].line} are both rows of {arm!r}. Keep its numbers at risk only."
            )
        if own:
            columns[arm] = _numbers(source, own[0], len(times[0].cells))
        elif arm not in sized:
            raise BadInput(
                f"{source} has no row for {arm!r}; its rows are {listed([row.label for row in named])}. Name the arms alike in both places."
            )
    import pandas as pd

    sheet = from_frame(pd.DataFrame(columns), source)
    sheet.notes.append(
        f"Took the times from line {times[0].line} of {source}, and a row of counts for each arm."
    )
    if _BRACKETED.search(text):
        sheet.notes.append(f"Left out the numbers in brackets in {source}.")
    return sheet


def _row(number: int, line: str, separator: str, names: dict[str, str]) -> _Row:
    if separator == " ":
        cells = line.replace('"', "").split()
        # A label may hold spaces and numbers, as "Drug 10 mg" does.
        ends = [end for end in range(len(cells), 0, -1) if plain("".join(cells[:end]).rstrip(":")) in names]
        ends += [end for end, cell in enumerate(cells) if _TIME.fullmatch(cell)]
        end = ends[0] if ends else len(cells)
        label, cells = " ".join(cells[:end]), cells[end:]
    else:
        parts = next(csv.reader([line[:10_000].strip("|")], delimiter=separator, skipinitialspace=True))
        label, *cells = [cell.strip() for cell in parts] or [""]
        if label == "0":  # times, with no cell above the arms' names
            label, cells = "", [label, *cells]
    while cells and not cells[-1]:
        cells.pop()
    return _Row(number, label.rstrip(":"), cells)


def _rows_of_times(rows: Sequence[_Row], names: dict[str, str]) -> list[_Row]:
    """The rows of rising numbers that are labelled as times, or that stand first and start from 0."""
    return [
        row
        for row in rows
        if plain(row.label) not in names
        and _rises(row)
        and (
            _TIMES_LABEL.search(row.label) or (row is rows[0] and len(row.cells) > 2 and row.cells[0] == "0")
        )
    ]


def _has_a_row_each(rows: Sequence[_Row], names: dict[str, str]) -> bool:
    own = [row for row in rows if plain(row.label) in names and not _TIME.fullmatch(row.label)]
    return len(own) == len(names) and all(len(r.cells) > 2 and r.cells[0] != "0" and _counts(r) for r in own)


def _rises(row: _Row) -> bool:
    if not all(map(_TIME.fullmatch, row.cells)):
        return False
    times = [float(cell.replace(",", ".")) for cell in row.cells]
    return times == sorted(set(times))


def _counts(row: _Row) -> bool:
    """Whether a row could be one of numbers at risk."""
    return sum(cell[:1].isdigit() for cell in row.cells) > 1


def _numbers(source: str, row: _Row, width: int) -> list[float]:
    """A row's counts. One that stops early, as an arm's does when nobody is left, is blank from there."""
    if len(row.cells) > width:
        raise BadInput(
            f"{source}, line {row.line} has {len(row.cells)} numbers at risk for {width} times. Give one for each time, with no separator of thousands."
        )
    numbers = [math.nan] * width
    for place, cell in enumerate(row.cells):
        if _THOUSANDS.fullmatch(cell):
            numbers[place] = float(re.sub(r"\D", "", cell))
        elif re.fullmatch(r"\d+(\.0)?", cell):
            numbers[place] = float(cell)
        elif not _BLANK.fullmatch(cell):
            raise BadInput(
                f"{source}, line {row.line}: {listed([cell])} is not a number of patients. Write it plainly, as in 1234."
            )
    return numbers
