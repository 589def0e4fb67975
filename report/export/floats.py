"""The numbered tables and figures that stand in a report, with the captions that its pages give them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from prereg import files
from prereg.protocol import legibility
from prereg.tables import spreadsheet
from prereg.tables.checks import Assessment
from report.citing.subject import Output
from report.export import words
from report.export.words import Run, Words
from report.typesetting import pictures
from report.typesetting.pdf import Document

_CAPTION = re.compile(r"(?s)<(?:fig)?caption><b>(Table|Figure)\u00a0(\d+)\.</b> (.*?)</(?:fig)?caption>")
_REFERENCE = re.compile(r'(<a href="#float-([^"]*)">)([^<]*)</a>')
_UNRESOLVED = re.compile(r'<a href="#float-([^"]*)"><!--.*?--></a>')
_NUMBER = re.compile(r"[−+]?[\d,]*\.?\d+(e[−+]?\d+)?%?")
_NO_NUMBER = ("", "–", "n/a", "na", "nan", "inf", "-inf")


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    caption: Words
    source: str  # the signed table and its hash
    over: list[Words]  # for each column, any heading that it shares with its neighbours
    head: list[Words]
    rows: list[list[Words]]

    @property
    def places(self) -> range:
        return range(len(self.head))

    @cached_property
    def headings(self) -> list[Words]:
        """Each column's whole heading, for a format that has one row of them."""
        return [
            words.joined((*over, Run(": "), *own)) if over and own else over or own
            for over, own in zip(self.over, self.head, strict=True)
        ]

    @cached_property
    def is_numeric(self) -> list[bool]:
        columns = ({_value(cell) for cell in {row[place] for row in self.rows}} for place in self.places)
        return [all(_NUMBER.fullmatch(v) or v.lower() in _NO_NUMBER for v in own) for own in columns]


class Figure(NamedTuple):
    name: str
    caption: Words
    contents: dict[str, bytes]  # by the ending of the file's name


class Floats:
    def __init__(self, document: Document, assessed: Assessment) -> None:
        self._document, self._failures = document, assessed.failures
        self._captions = {(kind, int(n)): caption for kind, n, caption in _CAPTION.findall(document.html)}
        self._references = {id: name for _, id, name in _REFERENCE.findall(document.html)}

    def tables(self) -> Iterator[Table]:
        @cache
        def read(markup: str) -> Words:
            return words.read(_UNRESOLVED.sub(lambda link: self._references.get(link[1], ""), markup))

        for printed in sorted(self._document.tables, key=lambda table: table.number or 0):
            if (caption := self._captions.get(("Table", printed.number or 0))) is None:
                continue
            *over, head = [list(map(read, row)) for row in printed.head]
            rows = [list(map(read, row)) for row in printed.rows]
            told = read(caption)
            yield Table(
                _name("table", printed.number, printed.id),
                self._explained(told, [cell for row in (head, *rows) for cell in row]),
                " ".join(f"{words.only(told, 'source')} {words.only(told, 'columns')}".split()),
                over[0] if over else [()] * len(head),
                head,
                rows,
            )

    def figures(self, outputs: Mapping[str, Output]) -> list[Figure]:
        """Those that the tool drew, in three formats, and the author's own, as the step wrote them."""
        figures = {}
        for drawn in self._document.illustrations:
            if caption := self._captions.get(("Figure", drawn.number)):
                contents = {kind: drawn.drawing.saved(kind) for kind in ("pdf", "svg", "png")}
                name = _name("figure", drawn.number, drawn.id)
                figures[drawn.number] = Figure(name, self._explained(words.read(caption)), contents)
        for own in self._document.pictures:
            if caption := self._captions.get(("Figure", own.number)):
                kind = own.output.rpartition(".")[2].lower()
                contents = {kind: files.read_signed(*outputs[own.output], pictures.LARGEST)}
                told = self._explained(words.read(caption + " The author’s own drawing."))
                figures[own.number] = Figure(_name("figure", own.number, own.id), told, contents)
        return [figures[number] for number in sorted(figures)]

    def _explained(self, caption: Words, cells: Sequence[Words] = ()) -> Words:
        """Less its source, and with the meaning of each failure's mark, which the report gives on its first page."""
        marks = " ".join(words.only(each, "mark") for each in {caption, *cells})
        told = [
            Run(f" F{n}: the check {legibility.quoted(self._failures[n - 1].check.title)} failed.")
            for n in sorted(set(map(int, re.findall(r"F(\d+)", marks))))
        ]
        return words.joined((*words.without(caption, "source", "columns"), *told))


def as_csv(table: Table) -> str:
    """With errors, marks and caveats in columns of their own, so that a spreadsheet reads each number as one."""
    columns = []
    for place, heading in enumerate(map(words.plain, table.headings)):
        cells = [row[place] for row in table.rows]
        columns.append([heading, *(_for_spreadsheet(_value(cell)) for cell in cells)])
        for style, name in (("error", "MCSE"), ("mark", "marks"), ("note", "note")):
            own = [words.only(cell, style) for cell in cells]
            if any(own):
                bare = (
                    own
                    if style == "mark"
                    else (re.sub(r"^\((.*)\)$|^±\s(.*)", r"\1\2", text) for text in own)
                )
                columns.append([f"{heading} {name}", *map(_for_spreadsheet, bare)])
    # Without this first character, Excel does not read the file as UTF-8.
    return "\ufeff" + spreadsheet.as_csv(zip(*columns, strict=True))


def _value(cell: Words) -> str:
    return words.plain(words.without(cell, "error", "mark", "note"))


def _for_spreadsheet(text: str) -> str:
    return text.replace("−", "-") if _NUMBER.fullmatch(text) else "" if text == "–" else text


def _name(kind: str, number: int | None, id: str | None) -> str:
    return f"{kind}-{number}" + (f"-{re.sub(r'[^A-Za-z0-9-]', '-', id)[:80]}" if id else "")
