"""A table's columns as numbers or as labels, with no silent guess at what a cell means."""

import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from prereg.errors import BadInput
from sim.arrays import Floats, Ints
from sim.reading.cells import (
    NO_LABEL,
    NUMERALS,
    SPACES,
    decimal_marks,
    in_one_piece,
    listed,
    matches,
    name_key,
    no_number,
    tidy,
    to_array,
    to_floats,
    to_indices,
    to_mask,
    unnamed_column,
)

_TRUE, _FALSE = "(?i)^(?:true|t|yes)$", "(?i)^(?:false|f|no)$"
_TWO_READINGS = "could have a decimal mark or a thousands separator. If these are thousands, remove the separators. If they are decimals, add a zero to the end of this one."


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
    above: tuple[str, ...] = ()
    """The cells of the row just above the header, in which a digitiser names its curves."""
    _unit: str = "row"
    sources: Labels | None = field(default=None, repr=False)
    """The file of each row, if there are several."""

    def __len__(self) -> int:
        return len(self._cells[0])

    @property
    def unnamed(self) -> tuple[str, ...]:
        return tuple(name for place, name in enumerate(self.columns) if name == unnamed_column(place))

    @property
    def lines(self) -> Ints:
        """The line of its file on which each row starts; its number from 1 in a table with no lines."""
        return np.arange(1, len(self) + 1) if self._lines is None else self._lines

    def place(self, row: int) -> str:
        """A row as "line 6", and with its file if there are several."""
        place = f"{self._unit} {self.lines[row]}"
        return f"{self.sources.levels[self.sources.codes[row]]}, {place}" if self.sources else place

    def where(self, row: int) -> str:
        return self.place(row) if self.sources else f"{self.source}, {self.place(row)}"

    def part(self, places: Sequence[int], rows: Ints) -> "Sheet":
        """The columns at these places, in these rows. It shares this table's notes."""
        return replace(
            self,
            columns=tuple(self.columns[place] for place in places),
            _cells=[self._cells[place].take(to_indices(rows)) for place in places],
            _lines=self.lines[rows],
            above=(),
            sources=self.sources and Labels(self.sources.codes[rows], self.sources.levels),
        )

    def with_numbers(self, columns: Mapping[str, Floats]) -> "Sheet":
        cells = [pa.array(values, mask=np.isnan(values)) for values in columns.values()]
        return replace(self, columns=(*self.columns, *columns), _cells=[*self._cells, *cells])

    def find(self, name: str) -> str:
        """The column of exactly this name, or else the one that differs only in case and spaces."""
        candidates = [c for c in self.columns if c == name] or [
            c for c in self.columns if name_key(c) == name_key(name)
        ]
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            raise BadInput(
                f"{self.source} has {len(candidates)} columns that {name!r} could mean ({listed(candidates)}). Rename all but one."
            )
        if not self.has_header:
            raise BadInput(
                f"{self.source} has no header, so no column {name!r}. Add one, or name columns by number, from 1 to {len(self.columns)}."
            )
        keys = {name_key(column): column for column in self.columns}
        near = difflib.get_close_matches(name_key(name), keys, n=1)
        advice = f"Did you mean {keys[near[0]]!r}? Its columns are" if near else "Choose from"
        raise BadInput(f"{self.source} has no column {name!r}. {advice} {listed(self.columns, 30)}.")

    def numbers(self, name: str) -> Floats:
        """A column as numbers, with NaN where a value is missing. 95% is 0.95; TRUE and FALSE are 1 and 0."""
        cells = self._column(name)
        if _is_quantity(cells):
            return to_floats(cells)
        name, cells = self.find(name), self._text(name)
        try:
            if self._decimal != ".":
                raise pa.ArrowInvalid
            values = to_floats(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            values = self._spelled_numbers(name, cells)
        if (marked := _perhaps_thousands(cells, values)) is not None:
            raise self._refusal(name, cells, marked, _TWO_READINGS)
        return values

    def labels(self, name: str) -> Labels:
        """A column as labels.

        Stray spaces go, and 1.0 is 1. Levels that differ only as Yes, yes and yes. do are refused.
        """
        encoded = self._text(name).dictionary_encode()
        rows = to_array(encoded.indices)
        levels: list[str] = []
        places: dict[str, int] = {}
        lookalikes: dict[str, str] = {}
        codes = []
        for number, cell in enumerate(encoded.dictionary.to_pylist()):
            label = tidy(cell)
            same = re.sub(r"^(-?\d+)[.,]00?$", r"\1", label)
            if label not in NO_LABEL and same not in places:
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
        """The share of numbers among a column's values, less the missing.

        Near 1, suspect a slip, and let ``numbers`` name it.
        """
        cells = self._column(name)
        if _is_quantity(cells):
            return float(not np.isnan(to_floats(cells)).all())
        cells = pc.utf8_trim_whitespace(self._text(name))
        filled = np.count_nonzero(~no_number(cells))
        return int(np.count_nonzero(matches(cells, "|".join(NUMERALS.values())))) / max(int(filled), 1)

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

    def _refusal(self, name: str, cells: Any, rows: Any, problem: str) -> BadInput:
        row = int(np.argmax(rows))
        return BadInput(f"{self.where(row)}: {listed([cells[row].as_py()])} in column {name!r} {problem}")

    def _spelled_numbers(self, name: str, cells: Any) -> Floats:
        cells = pc.utf8_trim_whitespace(cells)
        absent = no_number(cells)
        refuse = partial(self._refusal, name, cells)
        if matches(cells[:1], _TRUE + "|" + _FALSE).all() or absent[0]:
            true = matches(cells, _TRUE)
            if (absent | true | matches(cells, _FALSE)).all():
                return np.where(absent, np.nan, true)
        fits = {mark: absent | matches(cells, pattern) for mark, pattern in NUMERALS.items()}
        if (strays := ~(fits["."] | fits[","])).any():
            if name_key(cells[int(strays.argmax())].as_py()) in map(name_key, self.columns):
                raise refuse(
                    strays,
                    "is the name of a column, so a second header starts here, unlike the first. If you joined files, give them separately.",
                )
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
        if len(marks) == 2 and (marked := ~absent & matches(cells, "[.,]")).any():
            if self._decimal is None or (self._decimal == "." and self._comma_is_unsettled(cells)):
                raise refuse(marked, _TWO_READINGS)
            mark = self._decimal
            kind = "point" if mark == "." else "comma"
            self._note(f"Column {name!r} is read with a decimal {kind}, like the rest of {self.source}.")

        percent = matches(cells, "%$")
        plain = pc.replace_substring_regex(cells, f"{SPACES}|[%{'.' if mark == ',' else ','}]", "")
        plain = pc.replace_substring(pc.replace_substring_regex(plain, "[−–]", "-"), ",", ".")
        values = np.full(len(cells), np.nan)
        values[~absent] = to_floats(plain.filter(to_mask(~absent)).cast(pa.float64()))
        if percent.any():
            if (bare := ~percent & ~absent & (values != 0)).any():
                raise refuse(bare, "has no percent sign, and others have. Write them all one way.")
            self._note(f"Column {name!r} of {self.source} has percent signs: 50% is read as 0.5.")
            values /= 100
        return values

    def _comma_is_unsettled(self, cells: Any) -> bool:
        """Whether a comma in these cells could be either mark.

        1,234 is a thousand and more only if some number in the table plainly has a decimal point.
        """
        head = [c for column in self._cells if column.type == pa.string() for c in column[:1000].to_pylist()]
        return bool(matches(cells, ",").any()) and decimal_marks(head) != {"."}

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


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
        cells.append(in_one_piece(array))
    return Sheet(source, tuple(map(str, frame.columns)), cells)


def _perhaps_thousands(cells: Any, values: Floats) -> Any:
    """The cells like 1.200, if all that have a mark are so, beside whole numbers like 850 that do not fit decimals."""
    sizes = np.abs(values)
    if not 100 <= np.fmax.reduce(sizes) < 1000:
        return None
    for part in (cells[:1000], cells):  # ordinary decimals show themselves early
        marked = matches(part, r"\d[.,]|[.,]\d")
        if (marked & ~matches(part, r"^\s*[-+−–]?[1-9]\d{0,2}[.,]\d{3}\s*$")).any():
            return None
    whole = np.unique(sizes[~marked & (sizes > 0)])
    if not marked.any() or not (whole >= 100).any():
        return None
    return marked if len(whole) > 2 or whole[-1] > 10 * np.median(sizes[marked]) else None


def _is_quantity(cells: Any) -> bool:
    kinds = pa.types
    return any(test(cells.type) for test in (kinds.is_integer, kinds.is_floating, kinds.is_boolean))
