"""Typeset tables."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup

from prereg.tables import Cell, Table
from report.ledger import Ledger

LONGEST = 1000  # rows; layout time is the limit


class Column(NamedTuple):
    name: str
    heading: Markup
    format: str = ""


def typeset(
    ledger: Ledger,
    table: Table,
    rows: list[int],
    keys: Sequence[Column],
    columns: Sequence[Column],
    across: str | None,
    spell: Callable[[str], str] | None = None,
    repeat_keys: bool = False,
) -> Markup:
    """One line for each distinct value of the keys. With ``across``, that column's values become headings."""
    table.require([column.name for column in (*keys, *columns)] + ([across] if across else []))
    levels = list(dict.fromkeys(table.rows[row][across] for row in rows)) if across else [""]
    lines: dict[object, dict[str, int]] = {}
    for row in rows:
        values = table.rows[row]
        line = lines.setdefault(tuple(values[key.name] for key in keys) if across else row, {})
        if line.setdefault(values[across] if across else "", row) != row:
            raise ValueError(f"two rows of {table.name} fall in one cell; add a key, or narrow `where`")
    if len(lines) > LONGEST:
        raise ValueError(f"{len(lines)} rows of {table.name} are over the limit of {LONGEST}; narrow `where`")

    def kind(column: Column) -> str:
        cells = [Cell(table, row, column.name) for row in rows]
        return (
            "figures" if all(cell.number is not None or cell.raw in ("", "NA") for cell in cells) else "words"
        )

    kinds = [kind(column) for column in columns]
    heading = [_tag("th", key.heading, "words") for key in keys]
    if across and len(columns) == 1:
        heading += [_tag("th", (spell or ledger.name)(level), kinds[0]) for level in levels]
    else:
        heading += [_tag("th", c.heading, k) for _ in levels for c, k in zip(columns, kinds, strict=True)]
    head = _tag("tr", Markup().join(heading))
    if across and len(columns) > 1:
        spans = (
            Markup('<th class="span" colspan="{}">{}</th>').format(len(columns), ledger.name(v))
            for v in levels
        )
        head = _tag("tr", Markup("<th></th>") * len(keys) + Markup().join(spans)) + head

    def cells(line: dict[str, int], opens_group: bool) -> Markup:
        first = next(iter(line.values()))
        found = [ledger.in_table(Cell(table, first, key.name), key.format, not key.format) for key in keys]
        if not opens_group:
            found[0] = Markup()
        values = (
            _tag(
                "td",
                ledger.in_table(Cell(table, line[level], c.name), c.format, k == "words")
                if level in line
                else "–",
                k,
            )
            for level in levels
            for c, k in zip(columns, kinds, strict=True)
        )
        return Markup().join(_tag("td", text, "key") for text in found) + Markup().join(values)

    # With several keys, the first is printed once for each run of lines that share it.
    groups = groupby(
        lines.values(),
        lambda line: table.rows[next(iter(line.values()))][keys[0].name] if len(keys) > 1 else "",
    )
    body = Markup().join(
        _tag(
            "tbody",
            Markup().join(
                _tag("tr", cells(line, place == 0 or len(keys) < 2 or repeat_keys))
                for place, line in enumerate(group)
            ),
        )
        for _, group in groups
    )
    return _tag("thead", head) + body


def _tag(name: str, content: str, style: str = "") -> Markup:
    return Markup('<{0} class="{2}">{1}</{0}>' if style else "<{0}>{1}</{0}>").format(name, content, style)
