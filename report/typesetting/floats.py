"""Numbered tables and figures, with captions that name their source, its signed words and any failure."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from markupsafe import Markup, escape

from prereg.protocol import legibility
from prereg.tables import Table
from prereg.tables.names import folded
from report.citing.ledger import COLUMN, Ledger
from report.drawing.figures import Drawing


@dataclass(frozen=True)
class Illustration:
    id: str | None
    drawing: Drawing
    caption: str


class Floats:
    def __init__(self, ledger: Ledger) -> None:
        self.assets: dict[str, bytes] = {}
        self.illustrations: list[Illustration] = []
        self._ledger = ledger
        self._counts = {"Table": 0, "Figure": 0}
        self._names: dict[str, str] = {}

    def table(self, source: Table, caption: Markup, content: Markup, id: str | None, is_long: bool) -> Markup:
        anchor, number = self._numbered("Table", id)
        columns = list(dict.fromkeys(bytes.fromhex(name).decode() for name in COLUMN.findall(content)))
        content = Markup(COLUMN.sub("", content))
        caption += self._signed_words(source, caption + content) + self._varying(source)
        caption += self._ledger.legend(source, content)
        told = self._source(source) + self._columns(columns, content)
        frame = Markup('<table class="results{}"{}><caption>{} {} {}</caption>{}</table>')
        return frame.format(" long" if is_long else "", anchor, number, caption, told, content)

    def figure(
        self, source: Table, words: Markup, drawing: Drawing, id: str | None, other_marks: Iterable[int] = ()
    ) -> Markup:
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
        words += self._ledger.legend(source, " ".join(self._ledger.named))
        self._ledger.named = set()
        plain = legibility.legible(words.striptags().replace("\u2060", " "))
        frame = Markup('<figure{}><img src="{}" alt="{}"><figcaption>{} {} {}</figcaption></figure>')
        anchor, number = self._numbered("Figure", id)
        self.illustrations.append(Illustration(id, drawing, plain))
        return frame.format(anchor, self.asset(drawing.svg), plain, number, words, self._source(source))

    def reference(self, id: str) -> Markup:
        return Markup('<a href="#float-{0}"><!--{0}--></a>').format(id)

    def resolved(self, page: str) -> Markup:
        """With each reference filled in, now that everything has its number."""

        def name(reference: re.Match[str]) -> str:
            if reference[1] not in self._names:
                raise ValueError(f"no table or figure has the id {reference[1]!r}")
            return self._names[reference[1]]

        return Markup(re.sub("<!--(.*?)-->", name, page))

    def asset(self, content: bytes) -> str:
        address = f"asset:{len(self.assets)}.svg"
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
        return (
            Markup(" Names, with the signed words: {}.").format(Markup("; ").join(pairs))
            if pairs
            else Markup()
        )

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


def _letters(text: str) -> str:
    """Without the spaces and breaks that typesetting may change."""
    return "".join(filter(str.isalnum, text))
