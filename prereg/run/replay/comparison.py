"""Where two sets of a study's outputs differ. What a difference means is for ``judgement`` to say."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from prereg import files, rules, tables
from prereg.folder.outputs import steady
from prereg.protocol import Protocol
from prereg.run.replay import file_formats
from prereg.run.replay.file_formats import Columns, Unreadable

TOLERANCE = 1e-6


class Outputs(NamedTuple):
    """By the names that a run record gives them."""

    paths: Mapping[str, str]  # of those that are at hand
    digests: Mapping[str, str]


@dataclass(frozen=True)
class Difference:
    """How one output differs, beyond last digits."""

    name: str
    form: Literal["missing", "extra", "withheld", "unreadable", "reshaped", "reordered", "cells"]
    obstacle: str = ""  # why it is unreadable
    before: Columns = field(default_factory=dict)
    after: Columns = field(default_factory=dict)
    cells: Mapping[str, list[int]] = field(default_factory=dict)  # column -> rows
    row_names: Sequence[str] = ()  # where a row's number would tell nothing

    def describe(self, cells: list[tuple[str, int]] | None = None) -> str:
        """In words, quoting the first of these cells, or of all that differ. A value may be private."""
        if self.form != "cells":
            return _FORMS[self.form] + self.obstacle
        cells = cells or sorted(
            ((c, row) for c, rows in self.cells.items() for row in rows), key=lambda c: c[1]
        )
        column, row = cells[0]
        was, now = (text(side[column][row])[:80] for side in (self.before, self.after))
        more = f" (and {len(cells) - 1:,} more)" if cells[1:] else ""
        where = self.row_names[row] if self.row_names else f"row {row + 1}"
        return f"{where}, {column}, was {was!r} and comes out as {now!r}{more}"


_FORMS = {
    "missing": "the steps do not make it",
    "extra": "the steps make it, and the run record leaves it out",
    "withheld": "it comes out with other bytes, and only its hash is at hand",
    "unreadable": "it comes out with other bytes, and ",
    "reshaped": "it comes out with other rows or columns",
    "reordered": "it comes out with the same rows in another order",
}


@dataclass
class Comparison:
    equal: list[str] = field(default_factory=list)  # in bytes, in content, or but for last digits
    rounded: list[str] = field(default_factory=list)  # those of them in which a number's last digits differ
    differences: dict[str, Difference] = field(default_factory=dict)


def compare(plan: Protocol, before: Outputs, after: Outputs, tolerance: float) -> Comparison:
    """Logs are left out, and so is whatever the protocol registers as varying."""
    compared = Comparison()
    for name in steady(plan, {*before.digests, *after.digests}):
        difference = None
        if name not in after.digests:
            difference = Difference(name, "missing")
        elif name not in before.digests:
            difference = Difference(name, "extra")
        elif before.digests[name] != after.digests[name]:
            difference = _by_content(plan, name, before, after, tolerance, compared)
        if difference:
            compared.differences[name] = difference
        else:
            compared.equal.append(name)
    return compared


def _by_content(
    plan: Protocol, name: str, before: Outputs, after: Outputs, tolerance: float, compared: Comparison
) -> Difference | None:
    if name not in before.paths:
        return Difference(name, "withheld")
    try:
        old, new = (_read(plan, name, side) for side in (before, after))
    except Unreadable as obstacle:
        return Difference(name, "unreadable", str(obstacle))
    if not _reported_alike(name, before, after):
        return Difference(name, "reshaped")
    return of_values(name, old, new, tolerance, compared)


def of_values(
    name: str, old: Columns, new: Columns, tolerance: float, compared: Comparison
) -> Difference | None:
    """How two sets of columns differ. If it is only in last digits, that is noted in ``compared``."""
    shapes = [[(column, len(values)) for column, values in side.items()] for side in (old, new)]
    if shapes[0] != shapes[1]:
        return Difference(name, "reshaped")

    cells, is_rounded = {}, False
    for column in (column for column in old if old[column] != new[column]):
        error = tables.error_column(column, new)
        unequal = [row for row, (a, b) in enumerate(zip(old[column], new[column], strict=True)) if a != b]
        errors = new[error] if error and len(new[error]) == len(new[column]) else None
        apart = [
            row
            for row in unequal
            if not _close(old[column][row], new[column][row], errors[row] if errors else None, tolerance)
        ]
        is_rounded |= len(apart) < len(unequal)
        if apart:
            cells[column] = apart
    if not cells:
        compared.rounded += [name] if is_rounded else []
        return None
    if len(old) > 1 and _sorted_rows(old) == _sorted_rows(new):
        return Difference(name, "reordered")
    return Difference(name, "cells", "", old, new, cells)


def _reported_alike(name: str, *sides: Outputs) -> bool:
    """A table with the right values could still be misquoted or padded, so that no report or rule can read it."""
    if not (table := tables.name_of(name)):
        return True
    sizes = [os.path.getsize(side.paths[name]) for side in sides]
    readable = {tables.Tables(*side).is_readable(table) for side in sides}
    return len(readable) == 1 and sizes[0] < 2 * sizes[1] + 1000


def _read(plan: Protocol, name: str, side: Outputs) -> Columns:
    path, digest = Path(side.paths[name]), side.digests[name]
    if os.path.getsize(path) > file_formats.LARGEST:
        raise Unreadable(f"it is over {file_formats.LARGEST >> 20} MB")
    if table_name := tables.name_of(name):  # as a report would read it
        try:
            table = tables.load(table_name, path, digest)
        except rules.RuleError:
            pass
        else:
            table = replace(table, varying=tuple(entry for entry in plan.varying if entry.is_of(table_name)))
            return {
                column: [
                    "" if table.varies(place, column) else row[column] for place, row in enumerate(table.rows)
                ]
                for column in table.columns
            }
    return file_formats.read(name, files.read_signed(path, digest, file_formats.LARGEST))


def _sorted_rows(columns: Columns) -> list[str]:
    """All that is not of the table's own length stays in its place."""
    length = max(map(len, columns.values()))
    rows = zip(*(values for values in columns.values() if len(values) == length), strict=True)
    return sorted(map(repr, rows)) + [repr(values) for values in columns.values() if len(values) < length]


def text(value: Any) -> str:
    return "" if value is None else str(value)


def number(value: Any) -> float | None:
    """A finite number, but not a word such as TRUE."""
    return None if text(value).isalpha() else rules.as_number(text(value))


def _close(first: Any, second: Any, error: Any, tolerance: float) -> bool:
    """Relative to the number's own size, or to its Monte Carlo error. No difference is too small to count."""
    a, b = number(first), number(second)
    if a is None or b is None or all(text(value).lstrip("-").isdigit() for value in (first, second)):
        return False  # words and counts have no last digits
    return math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance * abs(number(error) or 0))
