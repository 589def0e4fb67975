"""What the text of a cell can mean, for one cell and for a column of them."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sim.arrays import Floats, Ints

# "None", "null" and "-" can name a treatment or a scenario, so they are missing among numbers only.
NO_LABEL = frozenset(("", "NA", "N/A", "n/a", "NaN", "nan", "#N/A", "<NA>", "NULL", "."))
_NO_NUMBER = frozenset(("", "na", "n/a", "nan", "-nan", "#n/a", "<na>", "null", "none", ".", "-", "–", "—"))
SPACES = "[ \u00a0\u202f\u2009'’]"


def _numeral(decimal: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:[{thousands}]|{SPACES})[0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]+|\.)?|[{decimal}][0-9]+)(?:[eE][-+−]?[0-9]+)?"
    return rf"^[-+−–]?(?:{digits}(?:{SPACES}?%)?|(?i:inf|infinity))$"


NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
"""How a number is spelled, by its decimal mark."""


def listed(values: Sequence[str], most: int = 8) -> str:
    """A user's words, quoted for a message and kept short."""
    shown = ", ".join(repr(value if len(value) <= 60 else value[:57] + "...") for value in values[:most])
    return shown + (f" and {len(values) - most:,} more" if len(values) > most else "")


def tidy(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).replace("\0", "").replace("\ufeff", "").split())


def name_key(name: str) -> str:
    return tidy(name).casefold().replace(" ", "")


def unnamed_column(place: int) -> str:
    return f"(unnamed {place + 1})"


def is_numeral(cell: str) -> bool:
    return any(re.match(pattern, cell) for pattern in NUMERALS.values())


def is_word(cell: str) -> bool:
    return cell.casefold() not in _NO_NUMBER and not is_numeral(cell)


def decimal_marks(cells: Sequence[str | None]) -> set[str]:
    """The decimal marks of the cells that can be read in one way only."""
    readings = ([m for m, p in NUMERALS.items() if re.match(p, c.strip())] for c in set(cells) if c)
    return {marks[0] for marks in readings if len(marks) == 1}


def no_number(cells: Any) -> Any:
    return matches(cells, f"(?i)^(?:{'|'.join(word.replace('.', '[.]') for word in sorted(_NO_NUMBER))})$")


def in_one_piece(column: Any) -> Any:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


# pyarrow's usual conversions to and from NumPy import pandas, which takes longer than most files do.


def to_array(column: Any) -> Any:
    return np.from_dlpack(column)


def to_flags(column: Any) -> Any:
    return to_array(column.cast(pa.uint8())).astype(bool)


def to_mask(flags: Any) -> Any:
    return pa.Array.from_buffers(
        pa.bool_(), len(flags), [None, pa.py_buffer(np.packbits(flags, bitorder="little"))]
    )


def to_indices(rows: Ints) -> Any:
    return pa.Array.from_buffers(
        pa.int64(), len(rows), [None, pa.py_buffer(np.ascontiguousarray(rows, np.int64))]
    )


def matches(cells: Any, pattern: str) -> Any:
    return to_flags(pc.match_substring_regex(cells, pattern))


def to_floats(column: Any) -> Floats:
    values = np.full(len(column), np.nan)
    values[to_flags(column.is_valid())] = to_array(column.drop_null().cast(pa.float64(), safe=False))
    return values
