"""Telling a file's format by its bytes, and finding the tables in it."""

import io
import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import charset_normalizer
import pyarrow as pa

from prereg.errors import BadInput
from sim.reading import delimited, unpacking
from sim.reading.cells import in_one_piece
from sim.reading.table import Sheet, from_frame
from sim.reading.unpacking import CELL_BYTES, Allowance

_OTHER_ENCODINGS = {"utf_16": "UTF-16", "cp1252": "Windows-1252"}
_R_DATA = re.compile(rb"RD[XAB][23]\r?\n|X\n\0\0\0[\2\3]|B\n[\2\3]\0\0\0|A\r?\n[23]\r?\n\d{6}\r?\n\d{6}\r?\n")
_STATA = re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01")
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml", "[Content_Types].xml"}
_REFUSED = {
    rb"%PDF": "a PDF",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"\$FL[23]": "an SPSS file",
    rb"\0{12}\xc2\xea\x81\x60": "a SAS file",
    rb"ARROW1": "a Feather file",
    rb"SQLite format": "a database",
    rb"(?s).{257}ustar[\0 ]": "a tar archive",
    rb"PK\x03\x04|\x1f\x8b": "packed twice",
}


@dataclass(frozen=True)
class Table:
    """A table that has been found in a file, and not yet read."""

    sheet: Callable[[str, set[str]], Sheet]
    """Reads it, given what messages call it and the keys of the names that its header may hold."""
    text: Callable[[], str] = str
    """Its lines as they were typed; empty for a format that has none."""


def tables(source: str, data: bytes, allowance: Allowance, *, in_archive: bool = False) -> dict[str, Table]:
    """A file's tables by name: a workbook's sheets, R's objects, an archive's files, or the one with no name."""
    data = unpacking.unpacked(source, data, allowance)
    if data.startswith(_ZIP):
        with _unzipping(source):
            archive = zipfile.ZipFile(io.BytesIO(data))
            if _WORKBOOK_PARTS.intersection(archive.namelist()):
                return _workbook(source, data, archive, allowance)
        if not in_archive:
            return _archived(source, archive, allowance)
    allowance.spend(source, len(data))
    if data.startswith(_OLD_EXCEL):
        return _workbook(source, data, None, allowance)
    if _R_DATA.match(data):
        from sim.reading import r_data

        def reader(item: object) -> Table:
            return Table(lambda called, wanted: r_data.sheet(called, item))

        return {name: reader(item) for name, item in r_data.tables(source, data, allowance).items()}
    if _STATA.match(data):
        return {"": Table(lambda called, wanted: _stata(called, data))}
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return {"": Table(lambda called, wanted: _parquet(called, data, allowance))}
    text, encoding = _decoded(source, data)
    return {"": Table(partial(_delimited, text, encoding), lambda: text)}


@contextmanager
def _unzipping(source: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError):
        raise BadInput(
            f"{source} is an Excel workbook or a zip archive that is damaged, or has a password. Save it again."
        ) from None


def _workbook(
    source: str, data: bytes, archive: zipfile.ZipFile | None, allowance: Allowance
) -> dict[str, Table]:
    from sim.reading import workbooks

    if archive:
        workbooks.require_room(source, archive, allowance)

    def reader(page: object) -> Table:
        return Table(
            lambda called, wanted: workbooks.sheet(called, page, wanted), partial(workbooks.text, page)
        )

    return {name: reader(page) for name, page in workbooks.tables(source, data).items()}


def _archived(source: str, archive: zipfile.ZipFile, allowance: Allowance) -> dict[str, Table]:
    """The files of a zip archive, less the hidden ones. Each is unpacked only when it is read."""

    def inner(name: str) -> Table:
        called = f"{source}::{name}"
        with _unzipping(source), archive.open(name) as member:
            data = unpacking.drained(called, member, allowance)
        first, *others = tables(called, data, allowance, in_archive=True).values()
        if others:
            raise BadInput(f"{called} holds several tables. Unpack the archive, and name one of them.")
        return first

    def reader(name: str) -> Table:
        return Table(lambda called, wanted: inner(name).sheet(called, wanted), lambda: inner(name).text())

    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.[^/]|__MACOSX/)", name)]
    if not names:
        raise BadInput(f"{source} is empty. Check the export.")
    return {name: reader(name) for name in sorted(names)}


def _stata(source: str, data: bytes) -> Sheet:
    """A Stata file. A value that has a label is read as its label, and .a to .z are missing."""
    import pandas as pd

    try:
        with warnings.catch_warnings(action="ignore"):
            frame = pd.read_stata(io.BytesIO(data))
    except Exception as error:  # pandas has no error of its own
        if repeated := re.search(r"Value labels for column (\S+) are not unique", str(error)):
            raise BadInput(
                f"Column {repeated[1]!r} of {source} has one label for several values. Label them apart, or drop the labels."
            ) from None
        raise BadInput(f"{source} is a Stata file that is damaged or cut short. Save it again.") from None
    return from_frame(frame, source)


def _parquet(source: str, data: bytes, allowance: Allowance) -> Sheet:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        unpacked = CELL_BYTES * file.metadata.num_rows * file.metadata.num_columns
        allowance.spend(source, max(0, unpacked - len(data)))
        table = file.read()
    except (pa.ArrowException, OSError):
        raise BadInput(f"{source} is a damaged Parquet file. Write it again.") from None
    if not table.num_rows or not table.num_columns:
        raise BadInput(f"{source} has no rows of data. Check the export.")
    return Sheet(source, tuple(table.column_names), [in_one_piece(column) for column in table.columns])


def _delimited(text: str, encoding: str, source: str, wanted: set[str]) -> Sheet:
    sheet = Sheet(source, *delimited.split(source, text, wanted), _unit="line")
    if encoding in _OTHER_ENCODINGS:
        sheet.notes.append(
            f"{source} is not UTF-8, and is read as {_OTHER_ENCODINGS[encoding]}. If a label looks garbled, save it as UTF-8."
        )
    return sheet


def _decoded(source: str, data: bytes) -> tuple[str, str]:
    for start, kind in _REFUSED.items():
        if re.match(start, data):
            raise BadInput(f"{source} is {kind}, which cannot be read. Save the table as CSV.")
    # Left to weigh every code page, the library takes half a minute on a large file, and on a small one
    # prefers Windows-1252 to valid UTF-8. With one character to weigh, it takes the first that decodes.
    match = charset_normalizer.from_bytes(
        data, 1, 1, threshold=9, cp_isolation=["utf_8", *_OTHER_ENCODINGS], preemptive_behaviour=False
    ).best()
    text = "" if match is None else str(match)
    if match is None or len(re.findall("[\0-\x08]", text[:4000])) > len(text[:4000]) / 40:
        raise BadInput(
            f"{source} is not text in UTF-8, UTF-16 or Windows-1252. Save the table as CSV in UTF-8."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text, match.encoding
