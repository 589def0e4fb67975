"""What an output holds, apart from how it was stored: its values, as named columns.

The same values can have other bytes, for a file's format often records a date or a version.
"""

import csv
import dataclasses
import gzip
import hashlib
import io
import json
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable
from typing import Any

Columns = dict[str, list[Any]]  # a missing number is None

LARGEST = 256 << 20
MOST_VALUES = 20_000_000


class Unreadable(ValueError):
    """The file's values cannot be told. The message says why."""


def read(name: str, content: bytes) -> Columns:
    stem, _, ending = name.lower().rpartition(".")
    if ending != "gz" and ending not in _READERS:
        raise Unreadable("its format is not one whose content can be compared")
    try:
        if ending == "gz":
            return read(stem, _bounded(gzip.GzipFile(fileobj=io.BytesIO(content)).read(LARGEST + 1)))
        with warnings.catch_warnings(action="ignore"):
            return _READERS[ending](content)
    except Unreadable:
        raise
    except Exception:  # each library has errors of its own for a file that is not what its name says
        raise Unreadable(f"it cannot be read as a .{ending} file") from None


def _bounded(content: bytes) -> bytes:
    if len(content) > LARGEST:
        raise Unreadable(f"it unpacks to over {LARGEST >> 20} MB")
    return content


def _require_room(values: int) -> None:
    if values > MOST_VALUES:
        raise Unreadable(f"it holds over {MOST_VALUES:,} values")


def _listed(values: list[Any]) -> list[Any]:
    """NaN is not equal to itself."""
    return [None if value != value else value for value in values]


def _delimited(separator: str) -> Callable[[bytes], Columns]:
    def reader(content: bytes) -> Columns:
        _require_room(content.count(separator.encode()) + content.count(b"\n"))
        text = io.StringIO(content.decode("utf-8-sig"), newline="")
        header, *rows = (row for row in csv.reader(text, delimiter=separator) if row)
        if len(set(header)) < len(header) or any(len(row) != len(header) for row in rows):
            rows, header = [header, *rows], []
        columns: Columns = defaultdict(list, {name: [] for name in header})
        for row in rows:
            for place, cell in enumerate(row):
                columns[header[place] if header else f"column {place + 1}"].append(cell.strip())
        return dict(columns) if header else columns | {"line lengths": [len(row) for row in rows]}

    return reader


def of_arrow(table: Any) -> Columns:
    _require_room(table.num_rows * table.num_columns)
    return dict(zip(table.column_names, (_listed(c.to_pylist()) for c in table.columns), strict=True))


def _parquet(content: bytes) -> Columns:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
    _require_room(file.metadata.num_rows * file.metadata.num_columns)
    return of_arrow(file.read())


def _feather(content: bytes) -> Columns:
    import pyarrow.feather

    return of_arrow(pyarrow.feather.read_table(io.BytesIO(content)))


def _numpy(content: bytes) -> Columns:
    import numpy

    loaded = numpy.load(io.BytesIO(content), allow_pickle=False)
    columns: Columns = {}
    for name, array in ({"values": loaded} if isinstance(loaded, numpy.ndarray) else loaded).items():
        _require_room(array.size + sum(map(len, columns.values())))
        columns |= {name: _listed(array.ravel().tolist()), f"{name} (form)": [str(array.shape)]}
    return columns


def _json(content: bytes) -> Columns:
    columns: Columns = defaultdict(list)

    def add(path: str, value: Any) -> None:
        if isinstance(value, dict):
            columns[f"{path} (form)"].append(str(sorted(value)))
            for key in sorted(value):
                add(f"{path}.{key}".removeprefix("."), value[key])
        elif isinstance(value, list):
            columns[f"{path} (form)"].append(f"{len(value)} items")
            for item in value:
                add(path, item)
        else:
            columns[path or "values"] += _listed([value])

    add("", json.loads(content))
    return dict(columns)


def _r_data(content: bytes) -> Columns:
    """Every vector in an RDS or RData file, under the names of the lists that lead to it."""
    from rdata.parser import RObject, RObjectType, parse_data

    columns: Columns = defaultdict(list)
    waiting: list[tuple[str, Any]] = [("", parse_data(content).object)]
    while waiting:
        path, item = waiting.pop()
        if isinstance(item, RObject):
            target = item.referenced_object
            if target is not None:  # an environment may hold itself, and was listed where it first stood
                waiting.append((path, target if target.info.type is RObjectType.SYM else "as above"))
                continue
            if item.info.type is not RObjectType.CHAR:
                size = len(item.value) if hasattr(item.value, "__len__") else ""
                columns[f"{path} (form)"].append(f"{item.info.type.name} {size}")
            names = _r_names(item) if item.info.type is RObjectType.VEC else []
            if names:
                paths = (f"{path}.{name}".removeprefix(".") for name in names)
                waiting += reversed(list(zip(paths, item.value, strict=True)))
            else:
                waiting.append((path, item.value))
            waiting += [(f"{path} (attributes)", part) for part in (item.attributes, item.tag) if part]
        elif isinstance(item, list | tuple):
            waiting += [(path, part) for part in reversed(item)]
        elif dataclasses.is_dataclass(item):
            waiting.append((path, list(vars(item).values())))
        elif hasattr(item, "tolist"):
            _require_room(item.size + len(columns[path or "values"]))
            columns[path or "values"] += _listed(item.tolist())
        else:
            columns[path or "values"].append(item.decode("latin-1") if isinstance(item, bytes) else item)
    return dict(columns)


def _r_names(vector: Any) -> list[str]:
    pair = vector.attributes
    while pair and pair.tag:
        value, rest = pair.value
        if (pair.tag.referenced_object or pair.tag).value.value == b"names":
            return [(name.value or b"").decode(errors="replace") for name in value.value]
        pair = rest
    return []


def _opaque(*parts: bytes) -> Columns:
    """For a format that can only be found the same or not."""
    return {"content": ["#" + hashlib.sha256(part).hexdigest()[:32] for part in parts]}


def _png(content: bytes) -> Columns:
    from PIL import Image

    picture = Image.open(io.BytesIO(content))
    return _opaque(f"{picture.size}".encode() + picture.convert("RGBA").tobytes())


def _office(content: bytes) -> Columns:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _require_room(sum(entry.file_size for entry in archive.infolist()) // 16)
        names = sorted(name for name in archive.namelist() if not name.startswith("docProps/"))
        return _opaque(*(name.encode() + archive.read(name) for name in names))


def _pdf(content: bytes) -> Columns:
    return _opaque(re.sub(rb"/(CreationDate|ModDate) ?\(D:[\d+Z'-]*\)", b"", content))


def _svg(content: bytes) -> Columns:
    return _opaque(re.sub(rb"<dc:date>[\d:.T+-]*</dc:date>", b"", content))


_READERS: dict[str, Callable[[bytes], Columns]] = {
    "csv": _delimited(","),
    "tsv": _delimited("\t"),
    "parquet": _parquet,
    **dict.fromkeys(("feather", "arrow"), _feather),
    **dict.fromkeys(("npy", "npz"), _numpy),
    "json": _json,
    **dict.fromkeys(("rds", "rda", "rdata"), _r_data),
    "png": _png,
    **dict.fromkeys(("xlsx", "docx", "zip"), _office),
    "pdf": _pdf,
    "svg": _svg,
}
