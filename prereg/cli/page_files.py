"""A verified study's files as the page shows them: filtered, and one screenful at a time."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prereg import files, tables
from prereg.rules import RuleError
from prereg.terminal import printable
from prereg.verify.verification import Verified

LARGEST = 16 << 20  # of a file that is shown as text
_ROWS, _LINES, _CELLS = 100, 500, 4000  # on one page
_COLUMNS = 400
# In characters. A longer line is folded, and a table with a cell ten times as long is shown as text.
_WIDEST = 300

Row = tuple[int, Sequence[str]]  # its number in the file, and its cells


class Files:
    """The signed files that a study carries. The one that was read last is kept."""

    def __init__(self, study: Verified) -> None:
        self._paths = study.sources.paths | study.results.paths
        self._name: str | None = None
        self._columns: Sequence[str] = ()
        self._rows: list[Row] = []

    def listed(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "label": printable(tables.name_of(name) or name),
                "is_table": bool(tables.name_of(name)),
            }
            for name in sorted(self._paths, key=lambda name: ("/" in (tables.name_of(name) or name), name))
        ]

    def read(self, name: str, words: str, page: int) -> dict[str, Any]:
        """One page of the rows, or lines, that match all the words."""
        if name != self._name:
            path = Path(self._paths[name])
            table = _table(name, path)
            lines = None if table else _lines(path)
            if not table and lines is None:
                told = f"This file ({path.stat().st_size:,} bytes) is not text, or is too large to show."
                return {"place": told, "rows": [], "page": 0, "pages": 1}
            self._name, (self._columns, self._rows) = name, table or ((), lines or [])

        matching = _matching(self._columns, self._rows, words)
        size = min(_ROWS, _CELLS // len(self._columns)) if self._columns else _LINES
        pages = max(1, -(-len(matching) // size))
        page = min(max(page, 0), pages - 1)
        shown = matching[page * size : (page + 1) * size]
        unit = "rows" if self._columns else "lines"
        place = (
            f"{len(matching):,} of {len(self._rows):,} {unit} match."
            if words.strip()
            else f"{len(matching):,} {unit}."
        )
        return {
            "columns": [printable(column) for column in self._columns] or None,
            "rows": [[str(number), *map(printable, cells)] for number, cells in shown],
            "place": place + (f" Page {page + 1:,} of {pages:,}." if pages > 1 else ""),
            "page": page,
            "pages": pages,
        }


def _table(name: str, path: Path) -> tuple[Sequence[str], list[Row]] | None:
    if not name.endswith(".csv"):
        return None
    try:
        table = tables.load(name, path, files.digest(path))
    except RuleError:
        return None
    rows: list[Row] = [(number, tuple(row.values())) for number, row in enumerate(table.rows, 1)]
    widest = max(max(map(len, cells)) for cells in (table.columns, *(cells for _, cells in rows)))
    return (table.columns, rows) if len(table.columns) <= _COLUMNS and widest <= 10 * _WIDEST else None


def _lines(path: Path) -> list[Row] | None:
    if path.stat().st_size > LARGEST or b"\0" in (content := files.read(path, LARGEST)):
        return None
    if max(content.count(b"\n"), content.count(b"\r")) > tables.MOST_ROWS:
        return None
    rows: list[Row] = []
    for number, encoded in enumerate(content.splitlines(), 1):
        line = encoded.decode("utf-8-sig" if number == 1 else "utf-8", "backslashreplace").expandtabs(4)
        rows += [(number, (line[start : start + _WIDEST],)) for start in range(0, len(line) or 1, _WIDEST)]
    return rows


def _matching(columns: Sequence[str], rows: list[Row], words: str) -> list[Row]:
    """``column=value`` asks for a whole cell; any other word may stand anywhere. Quotes hold words together."""
    try:
        wanted = shlex.split(words.replace("\\", "\\\\"))
    except ValueError:  # an open quote
        wanted = words.split()
    for word in wanted:
        column, equals, value = word.partition("=")
        if equals and column in columns:
            place, value = columns.index(column), value.casefold()
            rows = [row for row in rows if row[1][place].casefold() == value]
        else:
            word = word.casefold()
            rows = [row for row in rows if word in "\n".join(row[1]).casefold()]
    return rows
