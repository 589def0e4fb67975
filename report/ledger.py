"""The only way for a result to reach a page: as a cell of a signed table, with its error and its marks."""

from collections.abc import Iterable

from markupsafe import Markup, escape

from prereg.checks import Assessment, Statement
from prereg.sentences import NUMBER_FORMAT
from prereg.tables import Cell, Table


class Ledger:
    """Renders cells, and remembers what was cited for the provenance appendix."""

    def __init__(self, assessment: Assessment) -> None:
        self.assessment = assessment
        self.cited: dict[str, Cell] = {}  # numbers in prose, by anchor
        self.tables: dict[str, Table] = {}

    def table(self, name: str) -> Table:
        return self.tables.setdefault(name, self.assessment.tables[name])

    def name(self, text: str) -> str:
        """How the protocol spells a key for readers."""
        return self.assessment.names.get(text, text)

    def in_prose(self, cell: Cell, spec: str = "") -> Markup:
        self.table(cell.table.name)
        if cell.number is None:
            return self._value(cell, spec) + self._caveats(cell)
        anchor = "number-" + cell.id.encode().hex()
        self.cited[anchor] = cell
        error = cell.error_text(spec)
        shown = self._value(cell, spec) + (
            Markup('<span class="error">\u00a0±\u00a0{}</span>').format(error) if error else ""
        )
        return Markup('<a class="number" href="#{}">{}</a>').format(anchor, shown) + self._caveats(cell)

    def in_table(self, cell: Cell, spec: str = "", verbatim: bool = False) -> Markup:
        """A key, or a number in a column of words, is ``verbatim``: it keeps the digits that it was written with."""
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

    def statement(self, statement: Statement) -> Markup:
        parts = (
            part if isinstance(part, str) else self.in_prose(part.cell, part.format)
            for part in statement.parts
        )
        return Markup().join(parts)

    def marks(self, numbers: Iterable[int]) -> Markup:
        links = [Markup('<a href="#failure-{0}">F{0}</a>').format(number) for number in numbers]
        return (
            Markup('<span class="mark">\u2060{}</span>').format(Markup(",").join(links))
            if links
            else Markup()
        )

    def note(self, cell: Cell) -> str:
        return self.assessment.note(cell)

    def _value(self, cell: Cell, spec: str) -> Markup:
        if not NUMBER_FORMAT.fullmatch(spec):
            raise ValueError(f"{spec!r} is not a format; write '.2f', '+.3f', ',.0f' or '.1%'")
        return escape(self.assessment.text(cell, spec))

    def _caveats(self, cell: Cell) -> Markup:
        return self.marks(self.assessment.marks(cell)) + (f" ({self.note(cell)})" if cell.note else "")
