"""Reading the values that ``preregsim/R/wire.R`` writes.

Values are written a depth at a time: the outermost, then the items of all lists among them, and so on. A depth
is four parts, each after its size in bytes: every value's kind, length and whether it has names; all numbers;
all texts; all names. Integers have four bytes, numbers are doubles, both are little-endian, and a text is UTF-8
that ends in a zero. So no number is rounded on the way.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

_NUMBERS, _TEXTS, _LIST, _NULL, _OTHER = range(1, 6)


@dataclass(frozen=True)
class Other:
    """A value with no counterpart here, such as a fitted model."""

    what: str


def integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def decoded(content: bytes) -> Any:
    """The value. What has names becomes a dict, a vector of one its item, and any other vector or list a list."""
    parts = list(_parts(content))
    values: list[Any] = []
    while parts:
        values = _depth(*parts[-4:], items=values)
        del parts[-4:]
    return values[0]


def _parts(content: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(content):
        end = start + 4 + int.from_bytes(content[start : start + 4], "little")
        yield content[start + 4 : end]
        start = end


def _depth(*parts: bytes, items: list[Any]) -> list[Any]:
    shapes, numbers, texts, names = parts
    words, keys = (iter(part.decode().split("\0")) for part in (texts, names))
    sources = {
        _NUMBERS: iter(np.frombuffer(numbers, "<f8").tolist()),
        _TEXTS: words,
        _LIST: iter(items),
        _NULL: iter(()),
    }
    values: list[Any] = []
    for kind, size, is_named in struct.iter_unpack("<3i", shapes):
        value: Any
        if kind == _OTHER:
            value = Other(next(words))
        elif is_named:
            value = dict(zip(islice(keys, size), islice(sources[kind], size), strict=True))
            if len(value) < size:
                value = Other("value whose names repeat")
        elif size == 1 and kind != _LIST:
            value = next(sources[kind])
        else:
            value = None if kind == _NULL else list(islice(sources[kind], size))
        values.append(value)
    return values
