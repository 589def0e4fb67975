"""One number of decimals for a printed column of numbers.

Each number needs the decimals that show the first digit of its Monte Carlo error, or two digits of an error that
starts with 1. A column takes the most that its ordinary numbers need. A number far out of scale with the others, such
as that of a method which diverges, has no say, and keeps digits of its own.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from statistics import median_high

from prereg.tables import digits
from prereg.tables.reading import Cell

_SIGNIFICANT = 4  # digits, of a number that has no error
_FINER, _COARSER = 2, 5  # decimals: how far an ordinary number's need lies from the column's


def formats(cells: Sequence[Cell], registered: int | Mapping[str, int]) -> list[str]:
    """The format of each cell of one printed column, for ``Cell.text`` and ``Cell.error_text``.

    ``registered`` is the protocol's ``[report] decimals``.
    """
    needs = [_need_of_error(cell) for cell in cells]
    if all(need is None for need in needs):
        needs = [_need_of_value(cell) for cell in cells]
    known = [need for need in needs if need is not None]
    usual = median_high(known) if known else 0
    places = max([0, *(need for need in known if need <= max(usual, 0) + _FINER)])
    return [_format(cell, need, places, registered) for cell, need in zip(cells, needs, strict=True)]


def _format(cell: Cell, need: int | None, places: int, registered: int | Mapping[str, int]) -> str:
    if cell.number is None:
        return ""
    is_whole = cell.raw.lstrip("+-").isdigit() and not cell.error
    if isinstance(registered, int):
        asked = None if is_whole and not places else registered  # a column of counts stays whole
    else:
        measure = cell.table.rows[cell.row].get("measure") if cell.column == "value" else None
        asked = registered.get(measure or cell.column, registered.get(cell.column))
    if asked is not None:
        return "" if need is not None and need < -_COARSER else f".{asked}f"
    is_ordinary = (
        abs(cell.number - round(cell.number, places)) <= abs(cell.number) / 20
        if need is None
        else places - _COARSER <= need <= places
    )
    if not is_ordinary or places > digits.MOST_PLACES or (is_whole and not places):
        return ""
    return f".{places}f"


def _need_of_error(cell: Cell) -> int | None:
    """Negative for an error of tens or more."""
    error = None if cell.number is None else digits.without_rounding_noise(cell.number, cell.error)
    if not error:
        return None
    first, _, power = f"{abs(error):.1e}".partition("e")
    return -int(power) + first.startswith("1")


def _need_of_value(cell: Cell) -> int | None:
    """Never more decimals than were written."""
    if not cell.number:
        return None
    number = Decimal(repr(cell.number)).normalize()
    written = max(0, -int(number.as_tuple().exponent))
    return min(written, _SIGNIFICANT - 1 - number.adjusted())
