"""Finding the table in a text: its separator, its header and its rows."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from prereg.errors import BadInput
from sim.arrays import Ints
from sim.reading.cells import (
    decimal_marks,
    in_one_piece,
    is_numeral,
    is_word,
    listed,
    matches,
    name_key,
    tidy,
    to_array,
    to_flags,
    to_indices,
    to_mask,
    unnamed_column,
)

_HEAD_LINES = 200
_SEPARATORS = "\t;|, "


@dataclass(frozen=True)
class _Head:
    """The first rows, as one separator would split them."""

    separator: str
    rows: dict[int, list[str]]
    """Those that are not empty, by the line on which they start, from 0."""

    @classmethod
    def split(cls, lines: Sequence[str], separator: str) -> "_Head":
        if separator == " ":
            lines = [line.replace("\t", " ").strip() for line in lines]
        reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
        rows, start = {}, 0
        try:
            for row in reader:
                if any(cells := [tidy(cell) for cell in row]) and not _is_remark(lines[start]):
                    rows[start] = cells
                start = reader.line_num
        except csv.Error:
            pass  # An enormous cell: the rows before it have to do.
        return cls(separator, rows)

    @cached_property
    def width(self) -> int:
        later = list(self.rows.values())[len(self.rows) // 2 :]
        return max(Counter(map(len, later)).items(), key=lambda item: item[::-1], default=(0, 0))[0]

    def merit(self, wanted: set[str]) -> tuple[int, ...]:
        full = [row for row in self.rows.values() if len(row) == self.width]
        if self.width < 2 or (self.separator == " " and any(c.endswith((",", ";", "|")) for c in full[-1])):
            return (-1,)
        hits = max(_hits(row, wanted) for row in self.rows.values())
        return hits, len(full), all(map(is_numeral, full[-1]))

    def header(self, wanted: set[str]) -> tuple[int | None, int]:
        """The line of the header, if there is one, and the line of the first row under it."""
        width = self.width
        full = {line: row for line, row in self.rows.items() if len(row) == width}
        columns = list(zip(*list(full.values())[len(full) // 2 :], strict=True))
        numeric = [sum(map(is_numeral, c)) > sum(map(is_word, c)) for c in columns]

        def is_data(row: list[str]) -> bool:
            if width > 2 and row == ["", *map(str, range(width - 1))]:
                return False  # pandas's names for an array's columns
            cells = [cell for cell, is_number in zip(row, numeric, strict=False) if is_number]
            return is_numeral(row[0]) or (
                len(row) == width and any(map(is_numeral, cells)) and not any(map(is_word, cells))
            )

        first = next((line for line, row in self.rows.items() if is_data(row)), None)
        merits = {}
        for line, row in self.rows.items():
            hits, above = _hits(row, wanted), first is None or line < first
            fits = len(row) >= min(max(2, width - 1), width) and (hits or not any(row[width:]))
            if hits > 1 or (above and fits and (hits or sum(map(bool, row)) >= min(2, width))):
                merits[line] = hits, sum(map(is_word, row)), -line if hits or first is None else line
        if not merits:
            return None, min(self.rows) if first is None else first
        header = max(merits, key=merits.__getitem__)
        below = [line for line in self.rows if line > header]
        if below and all(re.fullmatch(r"[-–—=:]*|[(\[]\D*[)\]]", cell) for cell in self.rows[below[0]]):
            del below[0]  # a rule, or units in brackets
        return header, below[0] if below else -1


class Split(NamedTuple):
    columns: tuple[str, ...]
    cells: list[Any]
    has_header: bool
    notes: list[str]
    lines: Ints
    decimal: str | None
    above: tuple[str, ...]


def split(source: str, text: str, wanted: set[str], separators: str = _SEPARATORS) -> Split:
    lines = text[:2_000_000].split("\n", _HEAD_LINES)[:_HEAD_LINES]
    if told := re.fullmatch(r'"?sep=([\t -~])"?[,;\s]*', lines[0], re.IGNORECASE):
        separators, lines[0] = told[1], ""
    head = max((_Head.split(lines, s) for s in separators), key=lambda head: head.merit(wanted))
    if not head.rows:
        raise BadInput(f"{source} is empty. Check the export.")
    if re.match(r'\s*(\[\s*)?\{\s*"|\s*<(\?xml|!doctype|html|table)', text, re.I):
        raise BadInput(f"{source} is JSON, XML or HTML, not a text table. Save the table as CSV.")
    header, start = head.header(wanted)
    if start < 0:
        raise BadInput(f"{source} has a header but no rows of data. Check the export.")
    notes = []
    if titles := [line for n, line in enumerate(lines[:start]) if n != header and line.strip(_SEPARATORS)]:
        notes.append(f"Skipped above the data in {source}: {listed(titles, 3)}.")

    cells, row_lines = _body(
        source, text, start, head, None if header is None else lines[header], notes.append
    )
    if header is not None and len(again := _header_rows(cells, head.rows[header])):
        for row in again[again > 0] - 1 if titles else ():
            filled = [cell for column in cells if (cell := tidy(column[row].as_py()))]
            if len(filled) == 1 and is_word(filled[0]):
                raise BadInput(
                    f"{source}, line {row_lines[row]} starts another table, under the title {listed(filled)}. Give each table a file or sheet of its own, or make one table with a column that tells them apart."
                )
        notes.append(_repeated_header(source, row_lines[again].tolist()))
        kept = np.delete(np.arange(len(row_lines)), again)
        cells, row_lines = [column.take(to_indices(kept)) for column in cells], row_lines[kept]
        if not len(kept):
            raise BadInput(f"{source} has a header but no rows of data. Check the export.")
    names = [""] * len(cells) if header is None else head.rows[header]
    if len(names) == len(cells) - 1 and not _blank(cells[-1:]).all():
        if not _are_row_names(cells[0], quoted=lines[start].lstrip().startswith('"')):
            raise BadInput(
                f"{source}, line {start + 1} has {len(cells)} cells under {len(names)} names. Name every column; with decimal commas, put semicolons between columns."
            )
        notes.append(f"The header of {source} is one name short, so its first column is taken as row names.")
        names = ["", *names]
    if any(names[len(cells) :]) or (len(names) < len(cells) - 1 and not _blank(cells[len(names) :]).all()):
        raise BadInput(
            f"{source}, line {start + 1} has {len(cells)} cells under {len(names)} names. Give every row a cell for each name; with decimal commas, put semicolons between columns."
        )
    names = (names + [""] * len(cells))[: len(cells)]
    while not names[-1] and _blank(cells[-1:]).all():
        del names[-1], cells[-1]
    columns = tuple(
        str(place + 1) if header is None else name or unnamed_column(place)
        for place, name in enumerate(names)
    )
    decimal = _decimal(
        [cell for column in cells for cell in column[:_HEAD_LINES].to_pylist()], head.separator
    )
    above = head.rows.get(header - 1, []) if header else []
    return Split(columns, cells, header is not None, notes, row_lines, decimal, tuple(above))


def _header_rows(cells: Sequence[Any], names: Sequence[str]) -> Ints:
    """The rows that repeat the header, as joining files leaves them."""
    words = [place for place, name in enumerate(names[: len(cells)]) if is_word(name)]
    if not words:
        return np.zeros(0, np.int64)
    rows = np.flatnonzero(to_flags(pc.match_substring(cells[words[0]], names[words[0]])))
    for column, name in zip(cells, names, strict=False):
        alike = column.take(to_indices(rows)).dictionary_encode()
        same = np.array([tidy(cell).strip('"') == name for cell in alike.dictionary.to_pylist()], bool)
        rows = rows[same[to_array(alike.indices)]] if len(rows) else rows
    return rows


def _repeated_header(source: str, lines: Sequence[int]) -> str:
    return f"Repeats of the header, skipped in {source}: {len(lines):,}, first at line {lines[0]}."


def _decimal(cells: list[str], separator: str) -> str | None:
    """The decimal mark that a table shows, or None if 1.234 could be a thousand and more."""
    marks = decimal_marks(cells)
    if separator != ",":
        return marks.pop() if len(marks) == 1 else None
    if marks:
        return "." if "." in marks else None
    # Commas between columns go with decimal points. But round thousands, such as 1.200, are no likely decimals.
    pointed = [cell.strip() for cell in cells if "." in cell and is_numeral(cell.strip())]
    return None if pointed and all(cell.endswith("0") for cell in pointed) else "."


def _body(
    source: str, text: str, start: int, head: _Head, header: str | None, note: Callable[[str], None]
) -> tuple[list[Any], Ints]:
    """The columns of text from line ``start`` on, less empty rows, and the line of each row."""
    separator, width = head.separator, head.width
    offset = 0
    for _ in range(start):
        offset = text.index("\n", offset) + 1
    body = text[offset:]
    if separator == " ":
        body = re.sub(r'(?m)("[^"\n]*")|^ +| +$|(?<= ) +', r"\1", body.replace("\t", " "))
    elif '"' in body and f'{separator} "' in body:
        body = re.sub(rf'("[^"]*")|(?<={re.escape(separator)}) +(?=")', r"\1", body)
    data, quoted = body.encode(errors="replace"), '"' in body
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        ragged.append(row)
        if row.text == header:  # R's is one name short
            return "skip"
        return "skip" if _is_remark(row.text) or not row.text.strip(_SEPARATORS + '"\x1a') else "error"

    names = list(map(str, range(width)))

    # Arrow's own copy: a thread of its that lets go of Python's bytes while Python exits aborts the process.
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data

    def parse(handler: Callable[[Any], str] | None) -> Any:
        # Only on one thread does a ragged row know its number.
        block = len(data) + 1 if handler else 1 << 22
        return pyarrow.csv.read_csv(
            pa.BufferReader(buffer),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=not handler, block_size=block),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=handler,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )

    try:
        try:
            table = parse(None)
        except pa.ArrowInvalid:
            table = parse(on_ragged)
    except pa.ArrowInvalid:
        if not ragged:
            raise BadInput(f"{source} cannot be split into columns. Save the table again as CSV.") from None
        row = ragged[-1]
        raise BadInput(
            f"{source}, line {start + row.number} has {row.actual_columns} cells where most have {width}: {listed([row.text])}. Give every row the same cells, quote text that holds {separator!r}, and delete what is not data."
        ) from None
    cells = [in_one_piece(column) for column in table.columns]
    if remarks := [row.text for row in ragged if _is_remark(row.text)]:
        note(f"Skipped in {source}: {listed(remarks, 3)}.")
    if again := [start + row.number for row in ragged if row.text == header]:
        note(_repeated_header(source, again))
    lines = np.delete(np.arange(table.num_rows + len(ragged)), [row.number - 1 for row in ragged]) + start + 1
    if quoted and data.count(b"\n", 0, -1) >= table.num_rows + len(ragged):
        breaks = sum(to_array(pc.count_substring(column, "\n")) for column in cells)
        lines += np.cumsum(breaks) - breaks
        swallowed = rf"\n(?:[^\n]*{re.escape(separator)}){{{min(width - 1, 100)}}}"
        if (rows := np.any([matches(column, swallowed) for column in cells], axis=0)).any():
            raise BadInput(
                f"{source}, line {lines[np.argmax(rows)]} opens a quotation mark that takes in the rows below. Close it, or remove it."
            )
    if (blank := _blank(cells)).any():
        cells, lines = [column.filter(to_mask(~blank)) for column in cells], lines[~blank]
    if not len(lines):
        raise BadInput(f"{source} has no rows of data. Check the export.")
    return cells, lines


def _are_row_names(column: Any, *, quoted: bool) -> bool:
    """Whether a column holds row names as R writes them: quoted and distinct, or 1 to n."""
    if quoted:
        return len(column.unique()) == len(column)
    return len(column) > 1 and all(cell.strip() == str(n) for n, cell in enumerate(column.to_pylist(), 1))


def _blank(cells: Sequence[Any]) -> Any:
    rows = np.ones(len(cells[0]), dtype=bool)
    for column in cells:
        if rows.any():
            rows &= (to_array(pc.binary_length(column)) == 0) | to_flags(pc.utf8_is_space(column))
    return rows


def _hits(row: Sequence[str], wanted: set[str]) -> int:
    return len({name_key(cell) for cell in row if not is_numeral(cell)} & wanted - {""}) if wanted else 0


def _is_remark(line: str) -> bool:
    return line.startswith("```")
