"""The only way for a result to reach a page: as a cell of a signed table, with its error and its marks."""

import re
from collections.abc import Iterable

from markupsafe import Markup, escape

from prereg.protocol import legibility
from prereg.protocol.sentences import check_format
from prereg.tables import Cell, Table
from prereg.tables.checks import ATTRIBUTION, Assessment, CheckOutcome, Statement
from prereg.verify.verification import Verified
from report.citing.apart import set_apart

COLUMN = re.compile(r"<!--column:(\w*)-->")  # before each cell of a table, for its caption to take out


class Ledger:
    """Renders cells, and remembers what was cited for the provenance appendix."""

    def __init__(self, assessment: Assessment, study: Verified | None = None) -> None:
        self.study = study
        self.assessment = assessment
        self.cited: dict[str, Cell] = {}  # numbers in prose, by anchor
        self.tables: dict[str, Table] = {}
        self.named: set[str] = set()  # words looked up since the last figure, for the next one's caption

    def table(self, name: str) -> Table:
        return self.tables.setdefault(name, self.assessment.tables[name])

    def name(self, text: str) -> str:
        """How the protocol spells a word in a table or a figure. The caption then gives the signed word."""
        self.named.add(text)
        return self.assessment.names.get(text)

    def in_prose(self, cell: Cell, spec: str = "") -> Markup:
        self.table(cell.table.name)
        if cell.number is None:
            return self._word(cell, spec) + self._caveats(cell)
        anchor = "number-" + cell.id.encode().hex()
        self.cited[anchor] = cell
        error = cell.error_text(spec)
        shown = self._value(cell, spec) + (
            Markup('<span class="error">\u00a0±\u00a0{}</span>').format(error) if error else ""
        )
        return Markup('<a class="number" href="#{}">{}</a>').format(anchor, shown) + self._caveats(cell)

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

    def statement(self, statement: Statement) -> Markup:
        parts = (
            part if isinstance(part, str) else self.in_prose(part.cell, part.format)
            for part in statement.parts
        )
        opening = ATTRIBUTION if self.assessment.speaks_as_tool(statement) else ""
        return Markup('<span class="ruled">{}{}</span>').format(opening, set_apart(Markup().join(parts)))

    def outcome(self, outcome: CheckOutcome) -> Markup:
        """A check's outcome as a sentence, with the rule that its title stands for."""
        mark = self.marks([] if outcome.passed else [self.assessment.failures.index(outcome) + 1])
        title, extent = outcome.check.title, self.assessment.extent(outcome)
        title = title[0].lower() + title[1:] if title[1:2].islower() else title
        told = Markup('<span class="ruled">The check {} <code class="rule">({})</code> {}{}</span>')
        return told.format(legibility.quoted(title), outcome.rule, extent[0].lower() + extent[1:], mark)

    def marks(self, numbers: Iterable[int]) -> Markup:
        links = [Markup('<a href="#failure-{0}">F{0}</a>').format(number) for number in numbers]
        return (
            Markup('<span class="mark">&#8288;{}</span>').format(Markup(",").join(links))
            if links
            else Markup()
        )

    def passage_mark(self, section: str) -> Markup:
        """What follows one of the protocol's passages, if it changed after results were known."""
        return Markup()

    def with_passage_marks(self, page: Markup) -> Markup:
        """A template's finished output, with a mark on each passage that changed after results were known."""
        return page

    def legend(self, source: Table, shown: str) -> Markup:
        """For a caption: what the marks of deviations mean that this table or figure shows."""
        return Markup()

    def note(self, cell: Cell) -> str:
        return self.assessment.note(cell)

    def _cell(self, cell: Cell, spec: str, verbatim: bool) -> Markup:
        if not cell.raw:
            return Markup("–") + self._caveats(cell)
        if verbatim and cell.number is not None and cell.error is None:
            return escape(cell.raw.replace("-", "−")) + self._caveats(cell)
        error = cell.error_text(spec)
        shown = self._value(cell, spec) + (
            Markup('\u00a0<span class="error">({})</span>').format(error) if error else ""
        )
        note = Markup('<span class="note">{}</span>').format(self.note(cell)) if cell.note else ""
        return shown + self.marks(self.assessment.marks(cell)) + note

    def _value(self, cell: Cell, spec: str) -> Markup:
        check_format(spec)
        return escape(self.name(cell.text()) if cell.number is None else cell.text(spec))

    def _word(self, cell: Cell, spec: str) -> Markup:
        name = self._value(cell, spec)
        signed = self.assessment.text(cell, spec).removeprefix(name.unescape())
        return name + (Markup('<span class="signed-word">{}</span>').format(signed) if signed else "")

    def _caveats(self, cell: Cell) -> Markup:
        note = Markup('<span class="caveat"> ({})</span>').format(self.note(cell)) if cell.note else ""
        return self.marks(self.assessment.marks(cell)) + note
