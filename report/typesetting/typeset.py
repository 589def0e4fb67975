"""Typeset tables. One that is too wide for the page is divided into parts, each of which repeats the keys."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup, escape

from prereg.tables import Cell, Table, decimals
from report.citing.ledger import Ledger
from report.typesetting import widths
from report.typesetting.floats import Floats

LONGEST = 1000  # rows; layout time is the limit
_NO_FIGURE = ("", "na", "nan", "inf", "-inf")  # these may stand in a column of figures
_LONG_CELL = 1000  # characters; a table with such a cell may run over pages
_INDENT = 6  # points, before words that follow figures


class TableColumn(NamedTuple):
    name: str
    heading: Markup
    format: str = ""


@dataclass(frozen=True)
class _Strip:
    """A column as it is printed."""

    heading: Markup
    kind: str  # key, words or figures
    cells: list[Markup]
    over: Markup | None = None  # a heading that it shares with its neighbours

    @cached_property
    def need(self) -> widths.Need:
        needs = [widths.of_cell(cell, is_figure=self.kind == "figures") for cell in set(self.cells)]
        least, most = widths.widest([*needs, widths.of_cell(self.heading, is_heading=True)])
        indent = _INDENT if self.kind == "words" else 0
        return widths.Need(least + indent, most + indent)


def typeset(
    ledger: Ledger,
    table: Table,
    rows: list[int],
    keys: Sequence[TableColumn],
    columns: Sequence[TableColumn],
    across: str | None,
    spell: Callable[[str], str] | None = None,
    repeat_keys: bool = False,
    numbers: Mapping[str, int] | None = None,
) -> list[Markup]:
    """The parts of a table that has one line for each distinct value of the keys.

    With ``across``, that column's values become headings. ``numbers`` stand in for the values of the first key.
    """
    table.require([column.name for column in (*keys, *columns)] + ([across] if across else []))
    lines = _lines(table, rows, keys, across)
    firsts = [next(iter(line.values())) for line in lines]
    leading = [_key(ledger, table, firsts, key) for key in keys]
    labels = [table.rows[row][keys[0].name] if keys else "" for row in firsts]
    if numbers:
        leading[0] = _Strip(keys[0].heading, "key", [escape(numbers[label]) for label in labels])

    strips, kinds = [], [_kind(table, rows, column) for column in columns]
    for level in dict.fromkeys(table.rows[row][across] if across else "" for row in rows):
        for column, kind in zip(columns, kinds, strict=True):
            own = [Cell(table, line[level], column.name) for line in lines if level in line]
            printed = iter(in_column(ledger, own, column.format, kind == "words"))
            cells = [next(printed) if level in line else Markup("–") for line in lines]
            if across and len(columns) == 1:
                strips.append(_Strip(_breakable(escape((spell or ledger.name)(level))), kind, cells))
            else:
                over = _breakable(escape(ledger.name(level))) if across else None
                strips.append(_Strip(_breakable(column.heading), kind, cells, over))

    widest = max((strip.need.least for strip in strips), default=0)
    if widths.least(strip.need for strip in leading) + widest > widths.PAGE:
        # The keys leave no room, so they are printed once, and a number ties the parts together.
        if not numbers:
            leading.insert(0, _Strip(Markup("Line"), "key", [escape(n + 1) for n in range(len(lines))]))
        strips, leading = leading[1:] + strips, leading[:1]
    room = widths.PAGE - widths.least(strip.need for strip in leading)
    groups = [place if strip.over is None else strip.over for place, strip in enumerate(strips)]
    return [
        _part(
            [*leading, *(strips[place] for place in part)], labels if len(leading) > 1 else None, repeat_keys
        )
        for part in widths.divide([strip.need for strip in strips], groups, room)
    ]


def in_column(ledger: Ledger, cells: Sequence[Cell], spec: str = "", verbatim: bool = False) -> list[Markup]:
    """The cells of one printed column. With no format, its numbers have one number of decimals."""
    specs = (
        [spec] * len(cells)
        if spec or verbatim
        else decimals.formats(cells, getattr(ledger.assessment, "decimals", {}))
    )
    return [ledger.in_table(cell, own, verbatim) for cell, own in zip(cells, specs, strict=True)]


def width_of_keys(ledger: Ledger, table: Table, rows: list[int], keys: Sequence[TableColumn]) -> float:
    """The least share of the page that these keys would take."""
    return widths.least(_key(ledger, table, rows, key).need for key in keys) / widths.PAGE


def captioned(
    floats: Floats, source: Table, caption: Markup, parts: list[Markup], id: str | None, is_long: bool
) -> Markup:
    """Each part as a numbered table. The id is that of the first."""
    is_long = is_long or any(len(text) > _LONG_CELL for part in parts for text in str(part).split("<"))
    if len(parts) == 1:
        return floats.table(source, caption, parts[0], id, is_long)
    return Markup().join(
        floats.table(source, caption + f" Part {n} of {len(parts)}.", part, id if n == 1 else None, is_long)
        for n, part in enumerate(parts, 1)
    )


def _lines(
    table: Table, rows: list[int], keys: Sequence[TableColumn], across: str | None
) -> list[dict[str, int]]:
    """For each line, its row at each level of ``across``."""
    lines: dict[object, dict[str, int]] = {}
    for row in rows:
        values = table.rows[row]
        line = lines.setdefault(tuple(values[key.name] for key in keys) if across else row, {})
        if line.setdefault(values[across] if across else "", row) != row:
            raise ValueError(f"two rows of {table.name} fall in one cell; add a key, or narrow `where`")
    if len(lines) > LONGEST:
        raise ValueError(f"{len(lines)} rows of {table.name} are over the limit of {LONGEST}; narrow `where`")
    return list(lines.values())


def _key(ledger: Ledger, table: Table, rows: list[int], key: TableColumn) -> _Strip:
    cells = [ledger.in_table(Cell(table, row, key.name), key.format, not key.format) for row in rows]
    return _Strip(_breakable(key.heading), "key", cells)


def _kind(table: Table, rows: list[int], column: TableColumn) -> str:
    cells = (Cell(table, row, column.name) for row in rows)
    return (
        "figures"
        if all(cell.number is not None or cell.raw.lower() in _NO_FIGURE for cell in cells)
        else "words"
    )


def _breakable(heading: Markup) -> Markup:
    """The heading, free to wrap after an underscore if it is long, as error_distribution is."""
    if all(len(word) <= 12 for word in heading.split()):
        return heading
    return Markup(re.sub(r"(?<=[^\W_]_)(?=[^\W\d_]{2})(?![^<]*>)", "<wbr>", heading))


def _part(strips: list[_Strip], labels: list[str] | None, repeat_keys: bool) -> Markup:
    """The markup of one part of a table.

    Lines that share a label form a group, for which the first key is printed once.
    """
    needs, spans = [strip.need for strip in strips], []
    for over, members in groupby(range(len(strips)), lambda place: strips[place].over):
        places = list(members)
        spans.append(Markup('<th class="span" colspan="{}">{}</th>').format(len(places), over or ""))
        wanted = widths.of_cell(over or "", is_heading=True).least / len(places)
        if widths.least(needs) + wanted * len(places) <= widths.PAGE:
            for place in places:
                needs[place] = widths.widest([needs[place], widths.Need(wanted, wanted)])
    sizes = (Markup('<col style="width: {:.3%}">').format(share) for share in widths.shares(needs))
    head = _tag("tr", Markup().join(_tag("th", s.heading, s.kind.replace("key", "words")) for s in strips))
    if any(strip.over is not None for strip in strips):
        head = _tag("tr", Markup().join(spans)) + head

    def line(place: int, opens_group: bool) -> Markup:
        cells = [strip.cells[place] for strip in strips]
        if labels and not opens_group and not repeat_keys:
            cells[0] = Markup()
        return _tag("tr", Markup().join(_tag("td", c, s.kind) for c, s in zip(cells, strips, strict=True)))

    groups = groupby(range(len(strips[0].cells)), lambda place: labels[place] if labels else "")
    body = (
        _tag("tbody", Markup().join(line(place, n == 0) for n, place in enumerate(group)))
        for _, group in groups
    )
    return _tag("colgroup", Markup().join(sizes)) + _tag("thead", head) + Markup().join(body)


def _tag(name: str, content: str, style: str = "") -> Markup:
    return Markup('<{0} class="{2}">{1}</{0}>' if style else "<{0}>{1}</{0}>").format(name, content, style)
