"""Typeset tables. One that is too wide for the page is divided into parts, each of which repeats the keys."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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
_NOTE = re.compile(r'<span class="note">.*?</span>')

Line = dict[str, int]  # a line's row of the table, at each level of the column that runs across


class TableColumn(NamedTuple):
    name: str
    heading: Markup
    format: str = ""


@dataclass(frozen=True)
class Strip:
    """A column as it is printed."""

    heading: Markup
    kind: str  # key, words or figures
    cells: list[Markup]
    over: Markup | None = None  # a heading that it shares with its neighbours

    @cached_property
    def gaps(self) -> dict[Markup, float]:
        """The room to leave after each number, so that its digits stand under those of one with marks."""
        marks = {cell: widths.of_marks(str(cell)) if self.kind == "figures" else 0 for cell in self.cells}
        widest = max(marks.values(), default=0)
        return {cell: widest - own for cell, own in marks.items()}

    @cached_property
    def need(self) -> widths.Need:
        heading = widths.of_cell(self.heading, is_heading=True)
        return widths.widest([*self._needs.values(), self._padded(heading, 0)])

    @property
    def usual_width(self) -> float:
        """That which keeps three cells in four on one line."""
        every = sorted(self._needs[cell].most for cell in self.cells)
        return every[len(every) * 3 // 4] if every else 0

    @cached_property
    def _needs(self) -> dict[Markup, widths.Need]:
        return {
            cell: self._padded(widths.of_cell(cell, is_figure=self.kind == "figures"), gap)
            for cell, gap in self.gaps.items()
        }

    def _padded(self, need: widths.Need, gap: float) -> widths.Need:
        return widths.Need(*(size + gap + (_INDENT if self.kind == "words" else 0) for size in need))


class Part(NamedTuple):
    """As much of a table as fits across the page."""

    markup: Markup
    strips: Sequence[Strip]


def typeset(
    ledger: Ledger,
    table: Table,
    rows: list[int],
    keys: Sequence[TableColumn],
    columns: Sequence[TableColumn],
    across: str | None,
) -> list[Part]:
    """The parts of a table that has one line for each distinct value of the keys.

    With ``across``, that column's values become headings.
    """
    table.require([column.name for column in (*keys, *columns)] + ([across] if across else []))
    lines = lines_of(table, rows, [key.name for key in keys], across)
    if len(lines) > LONGEST:
        raise ValueError(f"{len(lines)} rows of {table.name} are over the limit of {LONGEST}; narrow `where`")
    firsts = [next(iter(line.values())) for line in lines]
    leading = [key_column(ledger, table, firsts, key) for key in keys]
    labels = [table.rows[row][keys[0].name] for row in firsts] if len(keys) > 1 else None
    return parts(
        leading, value_strips(ledger, table, lines, columns, ledger.name if across else None), labels
    )


def value_strips(
    ledger: Ledger,
    table: Table,
    lines: Sequence[Line],
    columns: Sequence[TableColumn],
    spell: Callable[[str], str] | None,
) -> list[Strip]:
    """The printed columns of these lines. ``spell`` gives the heading of each level, if levels run across."""
    levels = dict.fromkeys(level for _, level in sorted((row, lv) for ln in lines for lv, row in ln.items()))
    rows = [row for line in lines for row in line.values()]
    strips, kinds = [], [_kind(table, rows, column) for column in columns]
    for level in levels:
        for column, kind in zip(columns, kinds, strict=True):
            own = [Cell(table, line[level], column.name) for line in lines if level in line]
            printed = iter(in_column(ledger, own, column.format, kind == "words"))
            cells = [next(printed) if level in line else Markup("–") for line in lines]
            if spell and len(columns) == 1:
                strips.append(Strip(_breakable(escape(spell(level))), kind, cells))
            else:
                over = _breakable(escape(spell(level))) if spell else None
                strips.append(Strip(_breakable(column.heading), kind, cells, over))
    return [_with_shared_note(strip) for strip in strips]


def parts(
    leading: Sequence[Strip], strips: Sequence[Strip], labels: Sequence[str] | None = None, grouped: int = 1
) -> list[Part]:
    """The table in as many parts as it takes, each with the ``leading`` keys.

    Lines that share a label form a group, for which the first ``grouped`` keys are printed once.
    """
    widest = max((strip.need.least for strip in strips), default=0)
    if widths.least(strip.need for strip in leading) + widest > widths.PAGE:
        # The keys leave no room, so they are printed once, and a number ties the parts together.
        numbers = [escape(n + 1) for n in range(len([*leading, *strips][0].cells))]
        leading, strips, labels = [key_strip(Markup("Line"), numbers)], [*leading, *strips], None
    room = widths.PAGE - widths.least(strip.need for strip in leading)
    groups = [place if strip.over is None else strip.over for place, strip in enumerate(strips)]
    return [
        _part([*leading, *(strips[place] for place in part)], labels, grouped)
        for part in widths.divide([strip.need for strip in strips], groups, room)
    ]


def in_column(ledger: Ledger, cells: Sequence[Cell], spec: str = "", verbatim: bool = False) -> list[Markup]:
    """The cells of one printed column. With no format, its numbers have one number of decimals."""
    specs = [spec] * len(cells) if spec or verbatim else decimals.formats(cells, ledger.assessment.decimals)
    return [ledger.in_table(cell, own, verbatim) for cell, own in zip(cells, specs, strict=True)]


def share_of_page(strips: Sequence[Strip]) -> float:
    """The least share of the page's width that these would take."""
    return widths.least(strip.need for strip in strips) / widths.PAGE


def captioned(
    floats: Floats,
    source: Table,
    caption: Markup,
    parts: list[Part],
    id: str | None,
    is_long: bool,
    is_standard: bool = False,
) -> Markup:
    """Each part as a numbered table. The id is that of the first."""
    is_long = is_long or any(len(text) > _LONG_CELL for part in parts for text in str(part.markup).split("<"))
    tables = []
    for n, (markup, strips) in enumerate(parts, 1):
        words = caption + f" Part {n} of {len(parts)}." if len(parts) > 1 else caption
        tables.append(floats.table(source, words, markup, id if n == 1 else None, is_long, is_standard))
        # For an export. The markup leaves out a repeated key, and that of a listing has no cells.
        head = [[strip.heading for strip in strips]]
        if any(strip.over is not None for strip in strips):
            head.insert(0, [strip.over or Markup() for strip in strips])
        rows = [list(row) for row in zip(*(strip.cells for strip in strips), strict=True)]
        floats.tables[-1] = replace(floats.tables[-1], head=head, rows=rows)
    return Markup().join(tables)


def lines_of(table: Table, rows: Sequence[int], keys: Sequence[str], across: str | None) -> list[Line]:
    lines: dict[object, Line] = {}
    for row in rows:
        values = table.rows[row]
        line = lines.setdefault(tuple(values[key] for key in keys) if across else row, {})
        if line.setdefault(values[across] if across else "", row) != row:
            raise ValueError(f"two rows of {table.name} fall in one cell; add a key, or narrow `where`")
    return list(lines.values())


def key_column(ledger: Ledger, table: Table, rows: Sequence[int], key: TableColumn) -> Strip:
    cells = [ledger.in_table(Cell(table, row, key.name), key.format, not key.format) for row in rows]
    return key_strip(key.heading, cells)


def key_strip(heading: Markup, cells: list[Markup]) -> Strip:
    return _with_shared_note(Strip(_breakable(heading), "key", cells))


def _with_shared_note(strip: Strip) -> Strip:
    """A caveat that every number of a column has is printed once, under its heading."""
    first = _NOTE.search(strip.cells[0]) if len(strip.cells) > 1 else None
    if not first or not all(first[0] in cell for cell in strip.cells):
        return strip
    cells = [Markup(str(cell).replace(first[0], "")) for cell in strip.cells]
    return Strip(strip.heading + Markup(" " + first[0]), strip.kind, cells, strip.over)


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


def _part(strips: list[Strip], labels: Sequence[str] | None, grouped: int) -> Part:
    needs, spans = [strip.need for strip in strips], []
    for over, members in groupby(range(len(strips)), lambda place: strips[place].over):
        places = list(members)
        spans.append(Markup('<th class="span" colspan="{}">{}</th>').format(len(places), over or ""))
        wanted = widths.of_cell(over or "", is_heading=True).least / len(places)
        if widths.least(needs) + wanted * len(places) <= widths.PAGE:
            for place in places:
                needs[place] = widths.widest([needs[place], widths.Need(wanted, wanted)])
    sizes = (
        Markup('<col style="width: {:.3%}">').format(share)
        for share in widths.shares(needs, [strip.usual_width for strip in strips])
    )
    head = _tag("tr", Markup().join(_tag("th", s.heading, s.kind.replace("key", "words")) for s in strips))
    if any(strip.over is not None for strip in strips):
        head = _tag("tr", Markup().join(spans)) + head

    def line(place: int, opens_group: bool) -> Markup:
        cells = [strip.cells[place] for strip in strips]
        if labels and not opens_group:
            cells[:grouped] = [Markup()] * grouped
        return _tag("tr", Markup().join(_cell(c, s) for c, s in zip(cells, strips, strict=True)))

    groups = groupby(range(len(strips[0].cells)), lambda place: labels[place] if labels else "")
    body = (
        _tag("tbody", Markup().join(line(place, n == 0) for n, place in enumerate(group)))
        for _, group in groups
    )
    return Part(_tag("colgroup", Markup().join(sizes)) + _tag("thead", head) + Markup().join(body), strips)


def _cell(content: Markup, strip: Strip) -> Markup:
    if gap := strip.gaps.get(content):
        return Markup('<td class="figures" style="--gap: {:.1f}pt">{}</td>').format(gap, content)
    return _tag("td", content, strip.kind)


def _tag(name: str, content: str, style: str = "") -> Markup:
    return Markup('<{0} class="{2}">{1}</{0}>' if style else "<{0}>{1}</{0}>").format(name, content, style)
