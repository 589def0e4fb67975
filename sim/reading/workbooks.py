"""The sheets of an Excel or OpenDocument workbook. A sheet's table is found as that of a text file is."""

import csv
import io
import re
import zipfile
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, MergedCellsNotSupported, SheetTypeEnum

from prereg.errors import BadInput
from sim.reading import delimited
from sim.reading.cells import NO_LABEL
from sim.reading.table import Sheet
from sim.reading.unpacking import Allowance

_CELL_BYTES = 32  # that calamine takes for each cell of a sheet's rectangle, full or empty


def require_room(source: str, archive: zipfile.ZipFile, allowance: Allowance) -> None:
    """Refuse a workbook that is too large unpacked, or in which a stray cell makes a sheet so."""
    allowance.spend(source, sum(member.file_size for member in archive.infolist()))
    for name in archive.namelist():
        with archive.open(name) as member:
            corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,8})"', member.read(4096))
        if corner:
            width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(corner[1])))
            if _CELL_BYTES * width * int(corner[2]) > allowance.left:
                raise BadInput(
                    f"A sheet of {source} reaches to cell {(corner[1] + corner[2]).decode()}, which is over the limit on size. Delete the rows and columns beyond the table, or save it as CSV."
                )


def tables(source: str, data: bytes) -> dict[str, Any]:
    """The sheets that are not empty, by name."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [about.name for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
        found = {name: page for name in names if (page := _page(book, name)).height}
    except CalamineError:
        raise BadInput(
            f"{source} is not an Excel workbook that can be read: it is damaged, has a password, or is another kind of document. Save the table again."
        ) from None
    if not found:
        raise BadInput(f"{source} is empty. Check the export.")
    return found


def _page(book: CalamineWorkbook, name: str) -> Any:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return book.get_sheet_by_name(name, load_merged_cells=False)


def text(page: Any) -> str:
    """A sheet as text, with a line for each row and tabs between cells."""
    return _as_text(_rows(page))


def sheet(source: str, page: Any, wanted: set[str]) -> Sheet:
    rows = _rows(page)
    found = delimited.split(source, _as_text(rows), wanted, separators="\t")
    body = [rows[line - 1] for line in found.lines.tolist()]
    cells = list(found.cells)
    for place in range(len(cells)):
        # What the workbook holds as numbers needs no guess at a decimal mark.
        values = [None if row[place] in NO_LABEL else row[place] for row in body]
        if all(value is None or type(value) in (int, float) for value in values):
            cells[place] = pa.array(values, pa.float64())
    return Sheet(source, *found._replace(cells=cells), _unit="row")


def _rows(page: Any) -> list[list[Any]]:
    """The rows from the first, without the empty columns at the left. A merged cell stands in all its rows."""
    left = page.start[1]
    rows = [
        [cell.value if isinstance(cell, CellError) else cell for cell in row[left:]]
        for row in page.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    try:
        merged = page.merged_cell_ranges or ()
    except MergedCellsNotSupported:
        merged = ()
    for (top, column), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            if 0 <= column - left < len(row):
                row[column - left] = rows[top][column - left]
    return rows


def _as_text(rows: list[list[Any]]) -> str:
    def spelled(cell: Any) -> str:
        return repr(cell).removesuffix(".0") if isinstance(cell, float) else " ".join(str(cell).split())

    out = io.StringIO()
    csv.writer(out, delimiter="\t", lineterminator="\n").writerows(map(spelled, row) for row in rows)
    return out.getvalue()
