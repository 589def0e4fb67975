"""The key by which a manuscript asks for a number, such as ``performance/n=5/Cox robust/bias``.

It is the table's name, the labels that tell the row apart, and the column, each as it was signed. A character that
LaTeX cannot pass on is spelt by its code, as ``<U+25>`` for a per cent sign. No two numbers have one key.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from prereg.protocol import legibility
from prereg.tables import Cell, Table, simulations

_UNSAFE = re.compile(r'[\\{}%#$&^~|"`]|<(?=U\+|row )|[^\S ]|(?<= ) |[\x00-\x1f\x7f-\x9f]')
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9_.,=+() ]|(?<= ) ")


class Keyed(NamedTuple):
    key: str
    former: str  # its key in the first release, if that is another and can mean no other number
    cell: Cell


def of(tables: Sequence[Table]) -> list[Keyed]:
    """Every number of these tables."""
    numbers = [number for table in tables for number in _numbers(table)]
    keys = ["/".join(_readable(*part) for part in parts) for parts, _ in numbers]

    def respell_twins(spell: Callable[[int], str]) -> None:
        alike = Counter(map(_as_read, keys))
        for place, key in enumerate(keys):
            if alike[_as_read(key)] > 1:
                keys[place] = spell(place)

    respell_twins(lambda n: "/".join(_NOT_PLAIN.sub(_coded, word) for _, word in numbers[n][0]))
    respell_twins(lambda n: f"{keys[n]}<row {numbers[n][1].row + 1}>")
    formers = ["/".join(_former(word) for _, word in parts) for parts, _ in numbers]
    uses = Counter(map(_as_read, (*keys, *formers)))
    return [
        Keyed(key, former if uses[_as_read(former)] == 1 else "", cell)
        for key, former, (_, cell) in zip(keys, formers, numbers, strict=True)
    ]


@lru_cache(maxsize=1 << 14)
def _readable(column: str, word: str) -> str:
    word = _UNSAFE.sub(_coded, word.replace(", ", ",") if column == "condition" else word)
    if legibility.hidden_character(word) or not word.isprintable():
        return re.sub("[^ -~]", _coded, word)
    return word


def _coded(character: re.Match[str]) -> str:
    return f"<U+{ord(character[0]):X}>"


def _as_read(key: str) -> str:
    """The key as pandoc compares it: after its ligatures, and with no space beside a slash."""
    key = key.replace("---", "—").replace("--", "–").replace(" /", "/").replace("/ ", "/")
    return key.replace("''", "”").replace("'", "’").replace("\u2018", "’").replace("“", "”")


@lru_cache(maxsize=1 << 14)
def _former(word: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.,=/+-]", lambda c: f"({ord(c[0]):x})", word.replace(" ", ""))


def _numbers(table: Table) -> Iterator[tuple[list[tuple[str, str]], Cell]]:
    """A table's numbers, each with the parts of its key. A part is a word, after the column that it labels, if any."""
    labels = simulations.keys(table) or _labels(table)
    skipped = {
        *table.columns[: table.columns.index(labels[-1]) + 1 if labels else 0],
        *map(table.error_column, table.columns),
    }
    for place, row in enumerate(table.rows):
        parts = [("", table.name), *((label, row[label]) for label in labels)]
        for column in table.columns:
            if column not in skipped and (cell := Cell(table, place, column)).number is not None:
                yield (parts if column == "value" else [*parts, ("", column)]), cell


def _labels(table: Table) -> list[str]:
    """The leading columns that tell the rows apart."""
    labels: list[str] = []

    def distinct(columns: list[str]) -> int:
        return len({tuple(row[column] for column in columns) for row in table.rows})

    for column in table.columns:
        if not table.error_column(column) and distinct([*labels, column]) > distinct(labels):
            labels.append(column)
    return labels
