"""A file's bytes, unpacked if they are compressed, and the limit on their size."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from prereg.errors import BadInput

MAX_BYTES = 1_000_000_000
CELL_BYTES = 4
"""What a cell counts for, where a format says how many it holds before they are read."""
_PIECE = 1 << 24
_COMPRESSIONS: dict[tuple[bytes, ...], tuple[str, Callable[[io.BytesIO], Any]]] = {
    (b"\x1f\x8b",): ("gzip", gzip.open),
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): ("bzip2", bz2.open),
    (b"\xfd7zXZ\0",): ("xz", lzma.open),
    (b"\x28\xb5\x2f\xfd",): ("Zstandard", lambda file: pa.CompressedInputStream(file, "zstd")),
}


class Allowance:
    """How much more may be read for one table, over all its files."""

    def __init__(self) -> None:
        self.left = MAX_BYTES

    def require(self, source: str, size: int) -> None:
        if size > self.left:
            holds = "holds" if self.left == MAX_BYTES else "and the files before it hold"
            raise BadInput(
                f"{source} {holds} more than {MAX_BYTES / 1e9:g} GB when unpacked, which is the limit. Keep only the columns that you need."
            )

    def spend(self, source: str, size: int) -> None:
        self.require(source, size)
        self.left -= size


def load(path: Path, allowance: Allowance) -> bytes:
    try:
        with path.open("rb") as file:
            allowance.require(str(path), path.stat().st_size)
            data = file.read(allowance.left + 1)
    except OSError as error:
        raise BadInput(f"{error.strerror} ({path}). Check the path and its permissions.") from None
    allowance.require(str(path), len(data))
    return data


def unpacked(source: str, data: bytes, allowance: Allowance) -> bytes:
    """The bytes that ``data`` holds, if it is compressed; or else ``data``."""
    for starts, (kind, opener) in _COMPRESSIONS.items():
        if data.startswith(starts):
            try:
                with opener(io.BytesIO(data)) as stream:
                    return drained(source, stream, allowance)
            except (OSError, EOFError, zlib.error, lzma.LZMAError, pa.ArrowException):
                raise BadInput(
                    f"{source} is compressed with {kind}, and is damaged or cut short. Copy or write it again."
                ) from None
    return data


def drained(source: str, stream: Any, allowance: Allowance) -> bytes:
    """All of a stream, which is left as soon as it passes the limit."""
    whole = io.BytesIO()
    while piece := stream.read(_PIECE):
        allowance.require(source, whole.tell() + len(piece))
        whole.write(piece)
    return whole.getvalue()
