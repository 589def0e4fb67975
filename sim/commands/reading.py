"""The one table reader: a user's file in, named columns out, and no silent guess between them."""

import csv
import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from prereg.errors import BadInput
from sim.arrays import Floats, Ints

MAX_BYTES = 1_000_000_000
_HEAD_LINES = 200
_SEPARATORS = "\t;|, "
_BINARIES = {
    b"PK\x03\x04": "an Excel workbook or another zip archive",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook",
    b"\x1f\x8b": "compressed with gzip, or an R data file",
    b"%PDF": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"<stata_dta>": "a Stata file",
    b"$FL2": "an SPSS file",
    b"ARROW1": "a Feather file",
    b"SQLite format": "a database",
}

# "None", "null" and "-" can name a treatment or a scenario, so they are missing among numbers only.
_NO_LABEL = frozenset(("", "NA", "N/A", "n/a", "NaN", "nan", "#N/A", "<NA>", "NULL", "."))
_NO_NUMBER = frozenset(("", "na", "n/a", "nan", "-nan", "#n/a", "<na>", "null", "none", ".", "-", "–", "—"))
_SPACES = "[ \u00a0\u202f\u2009'’]"


def _numeral(decimal: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:[{thousands}]|{_SPACES})[0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]+|\.)?|[{decimal}][0-9]+)(?:[eE][-+−]?[0-9]+)?"
    return rf"^[-+−–]?(?:{digits}(?:{_SPACES}?%)?|(?i:inf|infinity))$"


_NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
"""How a number is spelled, by its decimal mark."""


@dataclass(frozen=True)
class Labels:
    codes: Ints
    """For each row, its place in ``levels``, or -1 if it is missing."""
    levels: tuple[str, ...]
    """In order of first appearance."""


@dataclass(eq=False)
class Sheet:
    """A table's columns, each read as numbers or as labels when it is asked for."""

    source: str
    columns: tuple[str, ...]
    """A column with no name in the header, such as R's and pandas's index, is kept as "(unnamed N)"."""
    _cells: Sequence[Any] = field(repr=False)
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    """What was skipped or assumed. Reading a column can add to it, so print it last."""
    _lines: Ints | None = field(default=None, repr=False)
    _decimal: str | None = "."
    """The decimal mark that the table as a whole shows, to settle 1,234 and 1.234."""

    def __len__(self) -> int:
        return len(self._cells[0])

    @property
    def unnamed(self) -> tuple[str, ...]:
        return tuple(name for place, name in enumerate(self.columns) if name == _unnamed(place))

    def line(self, row: int) -> int:
        """The line of the file on which a row starts; its number from 1 in a table with no lines."""
        return int(row + 1 if self._lines is None else self._lines[row])

    def where(self, row: int) -> str:
        return f"{self.source}, {'row' if self._lines is None else 'line'} {self.line(row)}"

    def find(self, name: str) -> str:
        """The column of exactly this name, or else the one that differs only in case and spaces."""
        found = [c for c in self.columns if c == name] or [c for c in self.columns if _key(c) == _key(name)]
        if len(found) == 1:
            return found[0]
        if found:
            raise BadInput(
                f"{self.source} has {len(found)} columns that {name!r} could mean ({listed(found)}). Rename all but one."
            )
        if not self.has_header:
            raise BadInput(
                f"{self.source} has no header, so no column {name!r}. Add one, or name columns by number, from 1 to {len(self.columns)}."
            )
        keys = {_key(column): column for column in self.columns}
        near = difflib.get_close_matches(_key(name), keys, n=1)
        advice = f"Did you mean {keys[near[0]]!r}? Its columns are" if near else "Choose from"
        raise BadInput(f"{self.source} has no column {name!r}. {advice} {listed(self.columns, 30)}.")

    def numbers(self, name: str) -> Floats:
        """NaN where a value is missing. A percent sign divides by 100: 95% is 0.95."""
        cells = self._column(name)
        if not _is_quantity(cells):
            cells = self._text(name)
            try:
                if self._decimal != ".":
                    raise pa.ArrowInvalid
                cells = cells.cast(pa.float64())
            except pa.ArrowInvalid:
                return self._spelled_numbers(self.find(name), cells)
        return _floats(cells)

    def labels(self, name: str) -> Labels:
        """Stray spaces go, and 1.0 is 1. Levels that differ only as Yes, yes and yes. do are refused."""
        encoded = self._text(name).dictionary_encode()
        rows = _array(encoded.indices)
        levels: list[str] = []
        places: dict[str, int] = {}
        lookalikes: dict[str, str] = {}
        codes = []
        for number, cell in enumerate(encoded.dictionary.to_pylist()):
            label = _tidy(cell)
            same = re.sub(r"^(-?\d+)[.,]00?$", r"\1", label)
            if label not in _NO_LABEL and same not in places:
                other = lookalikes.setdefault(
                    unicodedata.normalize("NFKC", same).casefold().rstrip("."), label
                )
                if other != label:
                    raise BadInput(
                        f"{self.where(int(np.argmax(rows == number)))}: column {self.find(name)!r} has {label!r}, and {other!r} earlier. Spell them alike if they are the same, or rename one."
                    )
                places[same] = len(levels)
                levels.append(label)
            codes.append(places.get(same, -1))
        return Labels(np.array(codes, dtype=np.int64)[rows], tuple(levels))

    def is_numeric(self, name: str) -> bool:
        """Whether the column has values, all of them spelled as numbers."""
        return self.numeric_share(name) == 1

    def numeric_share(self, name: str) -> float:
        """Of the values that are not missing. Near 1, suspect a slip, and let ``numbers`` name it."""
        cells = self._column(name)
        if _is_quantity(cells):
            return float(not np.isnan(_floats(cells)).all())
        cells = pc.utf8_trim_whitespace(self._text(name))
        filled = np.count_nonzero(~_absent(cells))
        return int(np.count_nonzero(_matches(cells, "|".join(_NUMERALS.values())))) / max(int(filled), 1)

    def _column(self, name: str) -> Any:
        return self._cells[self.columns.index(self.find(name))]

    def _text(self, name: str) -> Any:
        cells = self._column(name)
        try:
            cells = cells.cast(pa.string())
        except pa.ArrowException:
            raise BadInput(
                f"Column {name!r} of {self.source} holds {cells.type}. Give numbers or text."
            ) from None
        return cells.fill_null("") if cells.null_count else cells

    def _spelled_numbers(self, name: str, cells: Any) -> Floats:
        cells = pc.utf8_trim_whitespace(cells)
        absent = _absent(cells)

        def refuse(rows: Any, problem: str) -> BadInput:
            row = int(np.argmax(rows))
            return BadInput(f"{self.where(row)}: {listed([cells[row].as_py()])} in column {name!r} {problem}")

        fits = {mark: absent | _matches(cells, pattern) for mark, pattern in _NUMERALS.items()}
        if (strays := ~(fits["."] | fits[","])).any():
            raise refuse(
                strays, "is not a number. Write it plainly, as in -1234.5, or leave it empty if missing."
            )
        marks = [mark for mark in fits if fits[mark].all()]
        if not marks:
            raise refuse(
                ~max(fits.values(), key=np.count_nonzero),
                "has another decimal mark than the rest. Use the point or the comma throughout.",
            )
        mark = marks[0]
        if len(marks) == 2 and (marked := ~absent & _matches(cells, "[.,]")).any():
            if self._decimal is None or (self._decimal == "." and self._comma_is_unsettled(cells)):
                raise refuse(
                    marked,
                    "could have a decimal mark or a thousands separator. Save the file with commas between columns, decimal points and no thousands separators.",
                )
            mark = self._decimal
            kind = "point" if mark == "." else "comma"
            self._note(f"Column {name!r} is read with a decimal {kind}, like the rest of {self.source}.")

        percent = _matches(cells, "%$")
        plain = pc.replace_substring_regex(cells, f"{_SPACES}|[%{'.' if mark == ',' else ','}]", "")
        plain = pc.replace_substring(pc.replace_substring_regex(plain, "[−–]", "-"), ",", ".")
        values = np.full(len(cells), np.nan)
        values[~absent] = _floats(plain.filter(_mask(~absent)).cast(pa.float64()))
        if percent.any():
            if (bare := ~percent & ~absent & (values != 0)).any():
                raise refuse(bare, "has no percent sign, and others have. Write them all one way.")
            self._note(f"Column {name!r} of {self.source} has percent signs: 50% is read as 0.5.")
            values /= 100
        return values

    def _comma_is_unsettled(self, cells: Any) -> bool:
        """1,234 is a thousand and more only if some number in the table plainly has a decimal point."""
        head = [c for column in self._cells if column.type == pa.string() for c in column[:1000].to_pylist()]
        return bool(_matches(cells, ",").any()) and _marks(head) != {"."}

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def read(path: Path, wanted: Sequence[str] = ()) -> Sheet:
    """Read delimited text or Parquet. The names in ``wanted`` help to find the header under title rows."""
    try:
        with path.open("rb") as file:
            data = b"" if path.stat().st_size > MAX_BYTES else file.read(MAX_BYTES + 1)
        _check_size(path, max(path.stat().st_size, len(data)))
    except OSError as error:
        raise BadInput(f"{error.strerror} ({path}). Check the path and its permissions.") from None
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return _parquet(path, data)
    return _delimited(str(path), _decoded(path, data), {_key(name) for name in wanted})


def from_frame(frame: Any, source: str = "the data frame") -> Sheet:
    """A pandas DataFrame, held to the same rules as a file."""
    if frame.empty:
        raise BadInput(f"There is no data in {source}. Give it at least one row.")
    cells = []
    for _, column in frame.items():
        try:
            array = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            array = pa.array(column.astype("string"), from_pandas=True)
        cells.append(_whole(array))
    return Sheet(source, tuple(map(str, frame.columns)), cells)


def listed(values: Sequence[str], most: int = 8) -> str:
    """A user's words, quoted for a message and kept short."""
    shown = ", ".join(repr(value if len(value) <= 60 else value[:57] + "...") for value in values[:most])
    return shown + (f" and {len(values) - most:,} more" if len(values) > most else "")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise BadInput(
            f"{path} holds more than {MAX_BYTES / 1e9:g} GB, which is the limit. Keep only the columns that you need."
        )


def _parquet(path: Path, data: bytes) -> Sheet:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        _check_size(path, 4 * file.metadata.num_rows * file.metadata.num_columns)
        table = file.read()
    except (pa.ArrowException, OSError):
        raise BadInput(f"{path} is a damaged Parquet file. Write it again.") from None
    if not table.num_rows or not table.num_columns:
        raise BadInput(f"{path} has no rows of data. Check the export.")
    return Sheet(str(path), tuple(table.column_names), [_whole(column) for column in table.columns])


def _decoded(path: Path, data: bytes) -> str:
    for start, kind in _BINARIES.items():
        if data.startswith(start):
            raise BadInput(f"{path} is {kind}, not a text table. Save the table as CSV.")
    # Left to choose among all code pages, the library takes half a minute on a large file, and errs on a small one.
    match = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9
    ).best()
    text = "" if match is None else str(match)
    if match is None or len(re.findall("[\0-\x08]", text[:4000])) > len(text[:4000]) / 40:
        raise BadInput(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save the table as CSV in UTF-8."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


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
                if any(cells := [_tidy(cell) for cell in row]) and not _is_remark(lines[start]):
                    rows[start] = cells
                start = reader.line_num
        except csv.Error:
            pass  # An enormous cell: the rows before it have to do.
        return cls(separator, rows)

    @property
    def width(self) -> int:
        later = list(self.rows.values())[len(self.rows) // 2 :]
        return max(Counter(map(len, later)).items(), key=lambda item: item[::-1], default=(0, 0))[0]

    def merit(self, wanted: set[str]) -> tuple[int, ...]:
        full = [row for row in self.rows.values() if len(row) == self.width]
        if self.width < 2 or (self.separator == " " and any(c.endswith((",", ";", "|")) for c in full[-1])):
            return (-1,)
        hits = max(_hits(row, wanted) for row in self.rows.values())
        return hits, len(full), all(map(_is_numeral, full[-1]))

    def header(self, wanted: set[str]) -> tuple[int | None, int]:
        """The line of the header, if there is one, and the line of the first row under it."""
        width = self.width
        full = {line: row for line, row in self.rows.items() if len(row) == width}
        columns = list(zip(*list(full.values())[len(full) // 2 :], strict=True))
        numeric = [sum(map(_is_numeral, c)) > sum(map(_is_word, c)) for c in columns]

        def is_data(row: list[str]) -> bool:
            if width > 2 and row == ["", *map(str, range(width - 1))]:
                return False  # pandas's names for an array's columns
            cells = [cell for cell, is_number in zip(row, numeric, strict=False) if is_number]
            return _is_numeral(row[0]) or (
                len(row) == width and any(map(_is_numeral, cells)) and not any(map(_is_word, cells))
            )

        first = next((line for line, row in self.rows.items() if is_data(row)), None)
        merits = {}
        for line, row in self.rows.items():
            hits, above = _hits(row, wanted), first is None or line < first
            fits = len(row) >= min(max(2, width - 1), width) and (hits or not any(row[width:]))
            if hits > 1 or (above and fits and (hits or sum(map(bool, row)) >= min(2, width))):
                merits[line] = hits, sum(map(_is_word, row)), -line if hits or first is None else line
        if not merits:
            return None, min(self.rows) if first is None else first
        header = max(merits, key=merits.__getitem__)
        below = [line for line in self.rows if line > header]
        return header, below[0] if below else -1


def _delimited(source: str, text: str, wanted: set[str]) -> Sheet:
    lines = text[:2_000_000].split("\n", _HEAD_LINES)[:_HEAD_LINES]
    separators = _SEPARATORS
    if told := re.fullmatch(r'"?sep=([\t -~])"?[,;\s]*', lines[0], re.IGNORECASE):
        separators, lines[0] = told[1], ""
    head = max((_Head.split(lines, s) for s in separators), key=lambda head: head.merit(wanted))
    if not head.rows:
        raise BadInput(f"{source} is empty. Check the export.")
    if text.lstrip()[:1] in "{[<" and re.match(
        r'\s*(\[\s*)?\{\s*"|\s*<(\?xml|!doctype|html|table)', text, re.I
    ):
        raise BadInput(f"{source} is JSON, XML or HTML, not a text table. Save the table as CSV.")
    header, start = head.header(wanted)
    if start < 0:
        raise BadInput(f"{source} has a header but no rows of data. Check the export.")
    notes = []
    if titles := [line for line in lines[: start if header is None else header] if line.strip(_SEPARATORS)]:
        notes.append(f"Skipped above the table in {source}: {listed(titles, 3)}.")

    cells, row_lines = _body(source, text, start, head, notes.append)
    filled = [bool(pc.max(pc.binary_length(pc.utf8_trim_whitespace(c))).as_py()) for c in cells[-1:]]
    names = [""] * len(cells) if header is None else head.rows[header]
    if len(names) == len(cells) - 1 and filled[-1]:
        if len(cells[0].unique()) < len(cells[0]):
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
        str(place + 1) if header is None else name or _unnamed(place) for place, name in enumerate(names)
    )
    marks = _marks([cell for column in cells for cell in column[:_HEAD_LINES].to_pylist()])
    # Semicolons come from places where 1.234 is a thousand and more.
    decimal = marks.pop() if len(marks) == 1 else None if head.separator == ";" else "."
    if decimal == "," and head.separator == ",":
        decimal = None
    return Sheet(source, columns, cells, header is not None, notes, row_lines, decimal)


def _body(
    source: str, text: str, start: int, head: _Head, note: Callable[[str], None]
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
    data = body.encode(errors="replace")
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        ragged.append(row)
        return "skip" if _is_remark(row.text) or not row.text.strip(_SEPARATORS + '"\x1a') else "error"

    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            # Only on one thread does a ragged row know its number.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise BadInput(f"{source} cannot be split into columns. Save the table again as CSV.") from None
        row = ragged[-1]
        raise BadInput(
            f"{source}, line {start + row.number} has {row.actual_columns} cells where most have {width}: {listed([row.text])}. Give every row the same cells, quote text that holds {separator!r}, and delete what is not data."
        ) from None
    cells = [_whole(column) for column in table.columns]
    if remarks := [row.text for row in ragged if _is_remark(row.text)]:
        note(f"Skipped in {source}: {listed(remarks, 3)}.")
    lines = np.delete(np.arange(table.num_rows + len(ragged)), [row.number - 1 for row in ragged]) + start + 1
    if b'"' in data and data.count(b"\n", 0, -1) >= table.num_rows + len(ragged):
        breaks = sum(_array(pc.count_substring(column, "\n")) for column in cells)
        lines += np.cumsum(breaks) - breaks
        swallowed = rf"\n(?:[^\n]*{re.escape(separator)}){{{min(width - 1, 100)}}}"
        if (rows := np.any([_matches(column, swallowed) for column in cells], axis=0)).any():
            raise BadInput(
                f"{source}, line {lines[np.argmax(rows)]} opens a quotation mark that takes in the rows below. Close it, or remove it."
            )
    if (blank := _blank(cells)).any():
        cells, lines = [column.filter(_mask(~blank)) for column in cells], lines[~blank]
    if not len(lines):
        raise BadInput(f"{source} has no rows of data. Check the export.")
    return cells, lines


def _blank(cells: Sequence[Any]) -> Any:
    rows = np.ones(len(cells[0]), dtype=bool)
    for column in cells:
        if rows.any():
            rows &= (_array(pc.binary_length(column)) == 0) | _flags(pc.utf8_is_space(column))
    return rows


def _tidy(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).replace("\0", "").replace("\ufeff", "").split())


def _key(name: str) -> str:
    return _tidy(name).casefold().replace(" ", "")


def _unnamed(place: int) -> str:
    return f"(unnamed {place + 1})"


def _hits(row: Sequence[str], wanted: set[str]) -> int:
    return len({_key(cell) for cell in row if not _is_numeral(cell)} & wanted - {""}) if wanted else 0


def _is_remark(line: str) -> bool:
    return line.startswith("```")


def _is_numeral(cell: str) -> bool:
    return any(re.match(pattern, cell) for pattern in _NUMERALS.values())


def _is_word(cell: str) -> bool:
    return cell.casefold() not in _NO_NUMBER and not _is_numeral(cell)


def _marks(cells: Sequence[str | None]) -> set[str]:
    """The decimal marks of the cells that can be read in one way only."""
    readings = ([m for m, p in _NUMERALS.items() if re.match(p, c.strip())] for c in set(cells) if c)
    return {marks[0] for marks in readings if len(marks) == 1}


def _is_quantity(cells: Any) -> bool:
    kinds = pa.types
    return any(test(cells.type) for test in (kinds.is_integer, kinds.is_floating, kinds.is_boolean))


def _absent(cells: Any) -> Any:
    return _matches(cells, f"(?i)^(?:{'|'.join(word.replace('.', '[.]') for word in sorted(_NO_NUMBER))})$")


def _whole(column: Any) -> Any:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


# pyarrow's usual conversions to and from NumPy import pandas, which takes longer than most files do.


def _array(column: Any) -> Any:
    return np.from_dlpack(column)


def _flags(column: Any) -> Any:
    return _array(column.cast(pa.uint8())).astype(bool)


def _mask(flags: Any) -> Any:
    return pa.Array.from_buffers(
        pa.bool_(), len(flags), [None, pa.py_buffer(np.packbits(flags, bitorder="little"))]
    )


def _matches(cells: Any, pattern: str) -> Any:
    return _flags(pc.match_substring_regex(cells, pattern))


def _floats(column: Any) -> Floats:
    values = np.full(len(column), np.nan)
    values[_flags(column.is_valid())] = _array(column.drop_null().cast(pa.float64(), safe=False))
    return values
