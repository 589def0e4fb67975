"""The only way for a result to reach a page: as a cell of a signed table, with its error and its marks."""

import re
from collections.abc import Iterable

from markupsafe import Markup, escape

from prereg.protocol import legibility
from prereg.protocol.sentences import check_format
from prereg.tables import Cell, Table
from prereg.tables.checks import ATTRIBUTION, Assessment, CheckOutcome, Statement
from prereg.tables.deviations.marks import Labels, bracketed, ordered
from prereg.tables.deviations.rows import when
from prereg.tables.deviations.table import Deviations
from prereg.verify.verification import Verified
from report.citing import passage_marks
from report.citing.apart import set_apart
from report.citing.reference_marks import ChangedReferences

COLUMN = re.compile(r"<!--column:(\w*)-->")  # before each cell of a table, for its caption to take out
_LABEL = re.compile(r"(?:#deviation-|\[|,)(D\d+)(?=[\",\]])")
_MOST_EXPLAINED = 6  # marks, in one caption
_BODY = {  # what stands above a template's pages, by the change to it
    "added": "The author wrote these pages, and chose which results they show, {}.",
    "removed": "The author’s own pages were withdrawn {}, and the standard report took their place.",
    "rewritten": "The author rewrote most of these pages {}, so their passages have no marks of their own.",
    "changed": "The author changed what these pages show {}, in ways that have no mark of their own.",
    "unknown": "An earlier text of these pages cannot be shown, so any part may have changed {}.",
}


class Ledger:
    """Renders cells, and remembers what was cited for the provenance appendix."""

    def __init__(self, assessment: Assessment, study: Verified | None = None) -> None:
        self.study = study
        self.assessment = assessment
        self.deviations = study.past.deviations if study else Deviations()
        self._late = self.deviations.marks
        assessment.disclose(self._late)
        self._references = ChangedReferences(study.past.versions if study else (), self._late)
        self._of_every_passage: Labels = ()
        self._of_whole_tables: set[str] = set()  # the marks that every result of some cited table has
        self.cited: dict[str, Cell] = {}  # numbers in prose, by anchor
        self.tables: dict[str, Table] = {}
        self.named: dict[
            str, Labels
        ] = {}  # words printed since the last figure, with their marks, for its caption

    def table(self, name: str) -> Table:
        return self.tables.setdefault(name, self.assessment.tables[name])

    def name(self, text: str) -> str:
        """How the protocol spells a word in a table or a figure. The caption then gives the signed word."""
        return self._marked(text, self._late.of_word(text))

    def name_of(self, cell: Cell) -> str:
        """The same for a word in a known place, with the marks that it would have in a printed table."""
        return self._marked(cell.raw, self._late.in_table(cell, is_key=True))

    def _marked(self, word: str, labels: Labels) -> str:
        self.named[word] = labels
        return self._spelt(word) + bracketed(labels)

    def word_mark(self, word: str) -> str:
        """What follows a method or a condition in a figure, as " [D2]", if it is a deviation."""
        return bracketed(self._late.of_word(word))

    def in_prose(self, cell: Cell, spec: str = "") -> Markup:
        self.table(cell.table.name)
        own, whole = self._late.of_cell(cell), self._late.throughout(cell.table)
        labels = ordered([*set(own).intersection(whole), *self._late.telling(cell.table, own)])
        self._of_whole_tables.update(whole)
        if cell.number is None:
            return self._word(cell, spec) + self._caveats(cell, labels)
        anchor = "number-" + cell.id.encode().hex()
        self.cited[anchor] = cell
        error = cell.error_text(spec)
        shown = self._value(cell, spec) + (
            Markup('<span class="error">\u00a0±\u00a0{}</span>').format(error) if error else ""
        )
        return Markup('<a class="number" href="#{}">{}</a>').format(anchor, shown) + self._caveats(
            cell, labels
        )

    def in_table(self, cell: Cell, spec: str = "", verbatim: bool = False) -> Markup:
        """A cell's markup, for a table.

        A key, or a number in a column of words, is ``verbatim``: it keeps the digits that it was written with.
        """
        return Markup("<!--column:{}-->").format(cell.column.encode().hex()) + self._cell(
            cell, spec, verbatim
        )

    def in_appendix(self, cell: Cell) -> str:
        """A cited number to six significant digits, past which an honest replay may differ; whole if it is whole."""
        value = cell.number
        if value is None or cell.raw.lstrip("+-").isdigit():
            return cell.raw
        return format(value, ".0f" if value.is_integer() and abs(value) < 1e15 else ".6g")

    def statement(self, statement: Statement, is_sequel: bool = False) -> Markup:
        """A finding's sentence. After another of the same finding, its mark is not spelt out again."""
        parts = (
            part if isinstance(part, str) else self.in_prose(part.cell, part.format)
            for part in statement.parts
        )
        opening = ATTRIBUTION if self.assessment.speaks_as_tool(statement) else ""
        sentence = opening + set_apart(Markup().join(parts))
        sentence = Markup(self._closed(sentence, self.assessment.closing_marks(statement)))
        labels = self._late.of("finding", statement.finding.id)
        if not labels:  # a rule that was made with results known is no registered rule
            sentence = Markup('<span class="ruled">{}</span>').format(sentence)
        standing = self.assessment.standing(statement.finding)
        if is_sequel and labels:
            standing = standing.replace(self._late.spelt_out(labels), bracketed(labels).strip())
        return self._standing(standing, labels) + " " + sentence if standing else sentence

    def outcome(self, outcome: CheckOutcome) -> Markup:
        """A check's outcome as a sentence, with the rule that its title stands for."""
        mark = self.marks([] if outcome.passed else [self.assessment.failures.index(outcome) + 1])
        title, extent = outcome.check.title, self.assessment.extent(outcome)
        title = title[0].lower() + title[1:] if title[1:2].islower() else title
        told = Markup('The check {} <code class="rule">({})</code> {}{}').format(
            legibility.quoted(title), outcome.tested_rule, extent[0].lower() + extent[1:], mark
        )
        if outcome.deviation:
            return self._standing(outcome.deviation, self._late.of("check", outcome.check.id)) + " " + told
        return Markup('<span class="ruled">{}</span>').format(told)

    def marks(self, numbers: Iterable[int], labels: Iterable[str] = ()) -> Markup:
        """Those of declared failures, by their numbers, and of deviations, by their labels."""
        links = [Markup('<a href="#failure-{0}">F{0}</a>').format(number) for number in numbers]
        links += [
            Markup('<a class="deviation" href="#deviation-{0}">{0}</a>').format(label) for label in labels
        ]
        return (
            Markup('<span class="mark">&#8288;{}</span>').format(Markup(",").join(links))
            if links
            else Markup()
        )

    def passage_mark(self, section: str) -> Markup:
        """What follows one of the protocol's passages, if it changed after results were known."""
        return self._spelt_out(self._late.of("passage", section))

    def body_mark(self) -> Markup:
        """For a passage that is printed away from the body: the marks that stand above the whole body."""
        return self._spelt_out(self._of_every_passage)

    def _spelt_out(self, labels: Labels) -> Markup:
        return " " + self._standing(self._late.spelt_out(labels), labels) if labels else Markup()

    def setting_mark(self, path: str) -> Markup:
        """What follows a value under ``[study]``, if it changed after results were known."""
        return self.marks((), self._late.of("setting", f"study.{path}"))

    def with_passage_marks(self, page: Markup) -> Markup:
        """A template's finished output, with a mark on each passage that changed after results were known."""
        everywhere = set(self._late.of("template", "logic"))
        if not self._late.rows:
            return page
        pieces = passage_marks.blocks(str(page))
        found, lost = passage_marks.find(pieces, self.deviations.passages)
        for place in range(0, len(pieces), 2):
            if "<td" not in pieces[place]:
                pieces[place] = self._closed(pieces[place], found.get(place, ()))
        self._of_every_passage = ordered(everywhere | lost)
        told = [self._of_the_body(ordered(own)) for own in self._by_change(everywhere | lost)]
        opening = (
            Markup('<div class="notices"><p>{}</p></div>').format(Markup(" ").join(told)) if told else ""
        )
        return opening + Markup("".join(pieces))

    def _closed(self, passage: str, labels: Iterable[str]) -> str:
        """A passage with these marks at its end. A whole table's mark stands there too, and not at each number."""
        passage, repeated = passage_marks.without_repeats(str(passage), self._of_whole_tables)
        marks = self.marks((), ordered([*labels, *repeated]))
        return passage.rstrip() + str(marks) if marks else passage

    def _by_change(self, labels: set[str]) -> list[list[str]]:
        groups = ([own for own in labels if self._late.rows[own].change == change] for change in _BODY)
        return [group for group in groups if group]

    def _of_the_body(self, labels: Labels) -> Markup:
        rows = [self._late.rows[label] for label in labels]
        return (
            self._standing(f"[{','.join(labels)}]", labels) + " " + _BODY[rows[0].change].format(when(rows))
        )

    def reference_mark(self, key: str) -> Markup:
        """What follows an entry in the list of references, if it changed after results were known."""
        return self.marks((), ordered(self._references.of(key)))

    def picture_legend(self, output: str) -> Markup:
        """For the caption of a figure that a step drew: the changes after which its bytes differed."""
        return self._explained(self._late.of_picture(output), "Redrawn ")

    def legend(self, source: Table, shown: str) -> Markup:
        """For a caption: what the marks of deviations mean that this table or figure shows."""
        if not self._late.rows:
            return Markup()
        if "<td" in shown:
            labels = set(_LABEL.findall(shown)) & self._late.rows.keys()
        else:  # a figure, of which any row may be drawn, with or without its name
            labels = {label for row in source.rows for label in self._late.of_row(source, row)}
            labels.update(*self.named.values())
        return self._explained(ordered({*labels, *self._late.throughout(source)}, _MOST_EXPLAINED))

    def _explained(self, labels: Labels, opening: str = "") -> Markup:
        rows = [self._late.rows[label] for label in labels]
        words = f"{(opening + when(rows)).capitalize()}: {'; '.join(row.told for row in rows)}."
        return " " + self._standing(words, labels) if rows else Markup()

    def note(self, cell: Cell) -> str:
        return self.assessment.note(cell)

    def _cell(self, cell: Cell, spec: str, verbatim: bool) -> Markup:
        labels = self._late.in_table(cell, is_key=verbatim)
        if not cell.raw:
            return Markup("–") + self._caveats(cell, labels)
        if verbatim and cell.number is not None and cell.error is None:
            return escape(cell.raw.replace("-", "−")) + self._caveats(cell, labels)
        error = cell.error_text(spec)
        shown = self._value(cell, spec) + (
            Markup('\u00a0<span class="error">({})</span>').format(error) if error else ""
        )
        note = Markup('<span class="note">{}</span>').format(self.note(cell)) if cell.note else ""
        return shown + self.marks(self.assessment.marks(cell), labels) + note

    def _spelt(self, text: str) -> str:
        self.named.setdefault(text, ())
        return self.assessment.names.get(text)

    def _standing(self, words: str, labels: Labels) -> Markup:
        target = Markup(' href="#deviation-{}"').format(labels[0]) if labels else ""
        return Markup('<a class="standing"{}>{}</a>').format(target, words)

    def _value(self, cell: Cell, spec: str) -> Markup:
        check_format(spec)
        return escape(self._spelt(cell.text()) if cell.number is None else cell.text(spec))

    def _word(self, cell: Cell, spec: str) -> Markup:
        name = self._value(cell, spec)
        signed = self.assessment.text(cell, spec).removeprefix(name.unescape())
        return name + (Markup('<span class="signed-word">{}</span>').format(signed) if signed else "")

    def _caveats(self, cell: Cell, labels: Labels) -> Markup:
        note = Markup('<span class="caveat"> ({})</span>').format(self.note(cell)) if cell.note else ""
        return self.marks(self.assessment.marks(cell), labels) + note
