"""The tables in an RDS or RData file.

``rdata`` parses the file. Only its tables are converted, so a fitted model or a function beside them does no harm.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from rdata.parser import DEFAULT_ALTREP_MAP, CharFlags, RObjectType, parse_data

from prereg.errors import BadInput
from sim.reading.cells import unnamed_column
from sim.reading.table import Sheet
from sim.reading.unpacking import CELL_BYTES, Allowance

_VECTORS = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL, RObjectType.STR)


def tables(source: str, data: bytes, allowance: Allowance) -> dict[str, Any]:
    """Each data frame, and each matrix with named columns, under a name such as ``results`` or ``fits$2``."""

    def sequence(expand: Any, state: Any) -> Any:
        allowance.spend(source, CELL_BYTES * int(state.value[0]))  # R stores 1:n as three numbers
        return expand(state)

    expanders = {
        name: partial(sequence, expand) if name.startswith(b"compact_") else expand
        for name, expand in DEFAULT_ALTREP_MAP.items()
    }
    try:
        with warnings.catch_warnings(action="ignore"):  # of the file's extension
            top = parse_data(data, altrep_constructor_dict=expanders).object
    except BadInput:
        raise
    except Exception:  # the parser has no error of its own
        raise BadInput(
            f"{source} is an R data file that is damaged, or holds a kind of object that only R can read. Save the data frame alone, with saveRDS()."
        ) from None
    objects = _pairs(top) if top.info.type is RObjectType.LIST else {"": top}
    found = dict(table for name, item in objects.items() for table in _tables_in(name, item))
    if not found and top.info.type in (*_VECTORS, RObjectType.VEC) and "names" in _attributes(top):
        found = {"": top}  # c(est = 0.4, se = 0.1), or a list of columns
    if not found:
        raise BadInput(
            f"{source} holds no data frame, and no matrix with named columns. Save one, as in saveRDS(as.data.frame(results), 'results.rds')."
        )
    return found


def sheet(source: str, table: Any) -> Sheet:
    attributes = _attributes(table)
    if names := _column_names(table):
        row_names, values = attributes["dimnames"].value[0], _values(table)
        height = len(values) // len(names)
        cells = [values.slice(place * height, height) for place in range(len(names))]
    else:
        names, row_names = _strings(attributes.get("names")), attributes.get("row.names")
        if table.info.type is RObjectType.VEC:
            cells = [_column(column, _height(table)) for column in table.value]
        else:
            values = _values(table)
            cells = [values.slice(place, 1) for place in range(len(values))]
    if not cells or not len(cells[0]):
        raise BadInput(f"{source} has no rows of data. Check the export.")
    if len(names) != len(cells) or len(set(map(len, cells))) > 1:
        raise BadInput(f"{source} is a list of parts that do not make a table. Save a data frame.")
    if row_names is not None and row_names.info.type is RObjectType.STR:
        names, cells = [None, *names], [_values(row_names), *cells]
    return Sheet(source, tuple(name or unnamed_column(place) for place, name in enumerate(names)), cells)


def _tables_in(name: str, item: Any) -> Iterator[tuple[str, Any]]:
    classes = _strings(_attributes(item).get("class"))
    if "data.frame" in classes or _column_names(item):
        yield name, item
    elif item.info.type is RObjectType.VEC and (not classes or "list" in classes or not name):
        names = _strings(_attributes(item).get("names"))
        for place, part in enumerate(item.value):
            own = names[place] if names and names[place] and names.count(names[place]) == 1 else place + 1
            yield from _tables_in(f"{name}${own}".removeprefix("$"), part)


def _column_names(item: Any) -> list[str | None]:
    """The names of a matrix's columns; none for anything else."""
    sides = _attributes(item).get("dimnames") if item.info.type in _VECTORS else None
    return _strings(sides.value[1]) if sides is not None and len(sides.value) == 2 else []


def _height(frame: Any) -> int | None:
    """A data frame's number of rows; None for a plain list. R stores the row names 1 to n as (NA, -n)."""
    if (row_names := _attributes(frame).get("row.names")) is None:
        return None
    if row_names.info.type is RObjectType.INT and np.ma.is_masked(row_names.value):
        return abs(int(row_names.value[1]))
    return len(row_names.value)


def _column(item: Any, height: int | None) -> Any:
    if item.info.type not in _VECTORS or height not in (None, len(item.value)):
        return pa.nulls(height or 1, pa.list_(pa.null()))  # a list or a matrix, refused if it is asked for
    values, attributes = _values(item), _attributes(item)
    classes = _strings(attributes.get("class"))
    if "factor" in classes:
        return _values(attributes["levels"]).take(pa.array(np.ma.asarray(item.value) - 1))
    if "integer64" in classes:
        whole = np.asarray(item.value, np.float64).view(np.int64)
        return pa.array(whole, mask=whole == np.iinfo(np.int64).min)
    if "Date" in classes or "POSIXct" in classes:
        times = np.array(values.to_pylist(), float).astype("M8[D]" if "Date" in classes else "M8[s]")
        return pa.array(times.astype(str), mask=np.isnat(times))
    if (labelled := attributes.get("labels")) is not None:  # as haven imports Stata's and SPSS's columns
        names = _strings(_attributes(labelled).get("names"))
        labels = dict(zip(_values(labelled).to_pylist(), names, strict=False))
        labels.pop(None, None)
        codes, texts = values.to_pylist(), values.cast(pa.string()).to_pylist()
        if labels.keys() & codes:
            return pa.array(map(labels.get, codes, texts), pa.string())
    return values


def _values(vector: Any) -> Any:
    if vector.info.type is RObjectType.STR:
        return pa.array(_strings(vector), pa.string())
    values = np.ma.getdata(vector.value)
    absent = np.isnan(values) if vector.info.type is RObjectType.REAL else np.ma.getmaskarray(vector.value)
    return pa.array(values.astype(values.dtype.newbyteorder("=")), mask=absent)


def _strings(vector: Any) -> list[str | None]:
    if vector is None or vector.info.type is not RObjectType.STR:
        return []
    return [_string(item) for item in vector.value]


def _string(item: Any) -> str | None:
    if item.value is None:
        return None
    text: bytes = item.value
    try:
        return text.decode("cp1252" if item.info.gp & CharFlags.LATIN1 else "utf-8")
    except UnicodeDecodeError:  # unmarked text from R on Windows, before 4.2
        return text.decode("latin-1")


def _attributes(item: Any) -> dict[str, Any]:
    return _pairs(item.attributes)


def _pairs(pair: Any) -> dict[str, Any]:
    """A pairlist's values by name."""
    values = {}
    while pair is not None and pair.info.type is RObjectType.LIST and pair.tag:
        name = _string((pair.tag.referenced_object or pair.tag).value)
        values[name or ""], pair = pair.value
    return values
