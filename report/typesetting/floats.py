"""Numbered tables and figures, with captions that name their source, its signed words and any failure."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from markupsafe import Markup, escape

from prereg.protocol import legibility
from prereg.tables import Table
from prereg.tables.names import folded
from report.citing.ledger import COLUMN, Ledger
from report.drawing.figures import Drawing

_LABEL = re.compile("(?<=<b>)(Table|Figure)\u00a0([0-9]+)(?=\\.</b>)")


@dataclass(frozen=True)
class Illustration:
    id: str | None
    drawing: Drawing
    caption: str
    number: int


@dataclass(frozen=True)
class Picture:
    """A figure that one of the study's steps drew."""

    id: str | None
    output: str  # its name, under results/
    caption: str
    number: int


@dataclass(frozen=True)
class PrintedTable:
    id: str | None
    caption: Markup
    head: list[list[Markup]]  # a heading over several columns stands in the first, and the others are empty
    rows: list[list[Markup]]
    number: int | None  # None for a table that the author typed with no caption


class Floats:
    def __init__(self, ledger: Ledger) -> None:
        self.assets: dict[str, bytes] = {}
        self.illustrations: list[Illustration] = []
        self.pictures: list[Picture] = []
        self.tables: list[PrintedTable] = []
        # For a caption: a sentence of the protocol's Markdown, or None if it cannot stand in a line. `Body` sets it.
        self.phrase: Callable[[str], Markup | None] = lambda _: None
        self._ledger = ledger
        self._addresses: dict[bytes, str] = {}
        self._counts = {"Table": 0, "Figure": 0}
        self._names: dict[str, str] = {}

    def table(
        self,
        source: Table,
        caption: Markup,
        content: Markup,
        id: str | None,
        is_long: bool,
        is_standard: bool = False,
    ) -> Markup:
        """A standard table's headings are the tool's, so its caption need not say which columns lie under them."""
        anchor, number = self._numbered("Table", id)
        columns = list(dict.fromkeys(bytes.fromhex(name).decode() for name in COLUMN.findall(content)))
        content = Markup(COLUMN.sub("", content))
        caption += self._signed_words(source, caption + content) + self._varying(source)
        caption += self._ledger.legend(source, content)
        told = self._source(source) + ("" if is_standard else self._columns(columns, content))
        head, _, body = content.rpartition("</thead>")
        self.tables.append(PrintedTable(id, caption, _cells(head), _cells(body), self._counts["Table"]))
        frame = Markup('<table class="results{}"{}><caption>{} {} {}</caption>{}</table>')
        return frame.format(" long" if is_long else "", anchor, number, caption, told, content)

    def figure(
        self, source: Table, words: Markup, drawing: Drawing, id: str | None, other_marks: Iterable[int] = ()
    ) -> Markup:
        words = self._caption(source, words, drawing, other_marks)
        anchor, number = self._numbered("Figure", id)
        self.illustrations.append(Illustration(id, drawing, _plain(words), self._counts["Figure"]))
        return self._framed(source, anchor, number, words, drawing)

    def figure_in_brief(self, source: Table, words: Markup, drawing: Drawing, whole: str) -> Markup:
        """A smaller form of the figure with the id ``whole``. It has no number of its own, and is not exported."""
        label = Markup("<b>{} in brief.</b>").format(self.resolved(self.reference(whole)))
        return self._framed(source, Markup(), label, self._caption(source, words, drawing, ()), drawing)

    def _framed(
        self, source: Table, anchor: Markup, label: Markup, words: Markup, drawing: Drawing
    ) -> Markup:
        described = _plain(words) or f"A figure drawn from {source.name}.csv"
        frame = Markup('<figure{}><img src="{}" alt="{}"><figcaption>{} {} {}</figcaption></figure>')
        return frame.format(anchor, self.asset(drawing.svg), described, label, words, self._source(source))

    def _caption(self, source: Table, words: Markup, drawing: Drawing, other_marks: Iterable[int]) -> Markup:
        """A figure's words, with its failures, caveats and deviations."""
        if drawing.has_error_bars:
            words += " Bars span two Monte Carlo errors to each side."
        if marks := drawing.marks.union(other_marks):
            is_shown = drawing.marks and drawing.hollows_marked
            told = (
                " Hollow points depend on a declared failure."
                if is_shown
                else " It depends on a declared failure."
            )
            words += told + self._ledger.marks(sorted(marks))
        if drawing.notes:
            words += f" Starred points: {'; '.join(sorted(drawing.notes))}."
        if drawing.missing:
            words += f" Rows with no value, and so no point: {drawing.missing}."
        words += self._signed_words(source, words, self._ledger.named) + self._varying(source)
        shown = source if drawing.rows is None else replace(source, rows=drawing.rows)
        words += self._ledger.legend(shown, " ".join(self._ledger.named))
        self._ledger.named = {}
        return words

    def written_table(
        self, caption: Markup | None, rows: list[list[Markup]], sides: Sequence[str], id: str | None
    ) -> Markup:
        """A table that the author typed. It says so, since the tool's own tables do not shade their numbers."""
        anchor, number = self._numbered("Table", id) if caption is not None else (Markup(), Markup())
        count = self._counts["Table"] if number else None
        self.tables.append(PrintedTable(id, caption or Markup(), rows[:1], rows[1:], count))

        def line(cells: list[Markup], tag: str) -> Markup:
            cell = Markup('<{0} style="text-align: {1}">{2}</{0}>')
            return Markup("<tr>{}</tr>").format(
                Markup().join(cell.format(tag, side, words) for side, words in zip(sides, cells, strict=True))
            )

        frame = Markup(
            '<table class="written{}"{}><caption>{} {} <span class="own">Typed by the author</span></caption>'
            "<thead>{}</thead><tbody>{}</tbody></table>"
        )
        body = Markup().join(line(row, "td") for row in rows[1:])
        return frame.format(
            " long" if len(rows) > 20 else "", anchor, number, caption or "", line(rows[0], "th"), body
        )

    def picture(
        self, output: str, caption: Markup, id: str | None, width: int, made: tuple[bytes, str] | None
    ) -> Markup:
        """A figure that a step drew, in a labelled frame. ``made`` is its PNG and its file's hash, after a run."""
        caption += self._ledger.picture_legend(output)
        anchor, number = self._numbered("Figure", id)
        self.pictures.append(Picture(id, output, _plain(caption), self._counts["Figure"]))
        image, digest = Markup("<p>The run will draw this figure.</p>"), ""
        if made:
            image = Markup('<img src="{}" alt="{}" style="width: {}%">')
            image, digest = (
                image.format(self.asset(made[0], "png"), _plain(caption) or output, width),
                made[1],
            )
        frame = Markup(
            '<figure class="picture"{}><div><p class="own">The author’s own drawing: prereg did not draw it from '
            'the tables</p>{}</div><figcaption>{} {} <span class="source">{} {}</span></figcaption></figure>'
        )
        return frame.format(anchor, image, number, caption, output, digest)

    def in_order(self, page: Markup) -> Markup:
        """With its tables and figures numbered as they stand, since Markdown's are made after a template's."""
        numbers: dict[tuple[str, int], int] = {}
        for kind in self._counts:
            met = list(dict.fromkeys(int(number) for each, number in _LABEL.findall(page) if each == kind))
            numbers |= {(kind, old): new for old, new in zip(met, sorted(met), strict=True)}

        def moved(kind: str, number: int) -> int:
            return numbers.get((kind, number), number)

        def renamed(kind: str, number: str) -> str:
            return f"{kind}\u00a0{moved(kind, int(number))}"

        self._names = {id: renamed(*name.split()) for id, name in self._names.items()}
        self.illustrations = [
            replace(each, number=moved("Figure", each.number)) for each in self.illustrations
        ]
        self.pictures = [replace(each, number=moved("Figure", each.number)) for each in self.pictures]
        self.tables = [
            replace(each, number=each.number and moved("Table", each.number)) for each in self.tables
        ]
        return Markup(_LABEL.sub(lambda label: renamed(*label.groups()), page))

    def reference(self, id: str) -> Markup:
        return Markup('<a href="#float-{0}"><!--{0}--></a>').format(id)

    def resolved(self, page: str) -> Markup:
        """With each reference filled in, now that everything has its number."""

        def name(reference: re.Match[str]) -> str:
            if reference[1] not in self._names:
                raise ValueError(f"no table or figure has the id {reference[1]!r}")
            return self._names[reference[1]]

        return Markup(re.sub("<!--(.*?)-->", name, page))

    def asset(self, content: bytes, kind: str = "svg") -> str:
        address = self._addresses.setdefault(content, f"asset:{len(self.assets)}.{kind}")
        self.assets[address] = content
        return address

    def _numbered(self, kind: str, id: str | None) -> tuple[Markup, Markup]:
        self._counts[kind] += 1
        name = f"{kind}\u00a0{self._counts[kind]}"
        anchor = Markup(' id="float-{}"').format(id) if id else Markup()
        if id and self._names.setdefault(escape(id), name) != name:
            raise ValueError(f"two tables or figures have the id {id!r}")
        return anchor, Markup("<b>{}.</b>").format(name)

    def _signed_words(self, source: Table, shown: Markup, drawn: Collection[str] = ()) -> Markup:
        """The word in the signed table for each name that is printed or drawn, so that a swap of two shows."""
        letters = _letters(shown.striptags())
        pairs = [
            Markup('{}<span class="signed-word"> [{}]</span>').format(name, word)
            for word, name in self._ledger.assessment.names.changed(source).items()
            if word in drawn or _letters(name) in letters
        ]
        return Markup(" Names: {}.").format(Markup("; ").join(pairs)) if pairs else Markup()

    def _varying(self, source: Table) -> str:
        entries = "; ".join(entry.label for entry in source.varying)
        return f" Registered as varying by run, and not audited: {entries}." if entries else ""

    def _columns(self, columns: list[str], content: Markup) -> Markup:
        """The signed columns from left to right, unless the headings are those. A heading is the author's word."""
        headings = [Markup(heading).striptags() for heading in re.findall(r"<th\b[^>]*>(.*?)</th>", content)]
        if not columns or list(map(folded, headings)) == list(map(folded, columns)):
            return Markup()
        return Markup(' <span class="columns">columns: {}</span>').format(", ".join(columns))

    def _source(self, source: Table) -> Markup:
        link = Markup('<a class="source" href="#table-{}">{}.csv\u00a0{}</a>')
        return link.format(source.name.encode().hex(), source.name, source.digest[:8])


def _plain(words: Markup) -> str:
    """With each formula as its TeX."""
    text = Markup(re.sub(r'<img class="formula"[^>]* alt="([^"]*)"[^>]*>', r"$\1$", words)).striptags()
    return legibility.legible(text.replace("\u2060", " "))


def _cells(content: str) -> list[list[Markup]]:
    rows = []
    for line in re.findall(r"(?s)<tr\b.*?</tr>", content):
        cells: list[Markup] = []
        for attributes, cell in re.findall(r"(?s)<t[hd]\b([^>]*)>(.*?)</t[hd]>", line):
            span = re.search(r'colspan="(\d+)"', attributes)
            cells += [Markup(cell)] + [Markup()] * (int(span[1]) - 1 if span else 0)
        rows.append(cells)
    return rows


def _letters(text: str) -> str:
    """Without the spaces and breaks that typesetting may change."""
    return "".join(filter(str.isalnum, text))
