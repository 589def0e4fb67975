"""How a report names the conditions and methods of a simulation.

A factor with one level is stated once, and is no part of a condition's name. Names that are too long for a
figure or a table give way to numbers, and a table says what each number stands for.
"""

from collections.abc import Iterable

from markupsafe import Markup, escape

from prereg.tables.simulations import Standard
from report.citing.ledger import Ledger
from report.drawing import fonts
from report.typesetting import typeset
from report.typesetting.floats import Floats

_LONGEST = {"condition": 215, "method": 160}  # points, of a name in a figure
_MOST_LISTED = 240  # of more conditions than this, only those that a figure names are listed


class Naming:
    def __init__(self, ledger: Ledger, floats: Floats, tables: Standard) -> None:
        self._ledger, self._floats, self._tables = ledger, floats, tables
        self.factors = [factor for factor in tables.factors if len(tables.levels(factor)) > 1]
        self._unstated = [factor for factor in tables.factors if factor not in self.factors]
        self._rows: dict[str, dict[str, int]] = {kind: {} for kind in _LONGEST}  # the first of each
        for place, row in enumerate(tables.performance.rows):
            for kind, first in self._rows.items():
                first.setdefault(row[kind], place)
        self.numbers = {kind: {name: n for n, name in enumerate(own, 1)} for kind, own in self._rows.items()}
        self._listed: dict[str, set[str]] = {kind: set() for kind in _LONGEST}
        self.numbered = [
            kind
            for kind, names in self._rows.items()
            if any(fonts.width(self.in_full(kind, name), 8.5) > _LONGEST[kind] for name in names)
        ]

    def heading(self, factor: str) -> str:
        return self._ledger.name(factor.removesuffix("_"))

    def columns(self, names: Iterable[str]) -> list[typeset.TableColumn]:
        return [typeset.TableColumn(name, escape(self.heading(name))) for name in names]

    def label(self, kind: str, name: str) -> str:
        """The label of a condition or a method, in a figure."""
        return f"{kind} {self.numbers[kind][name]}" if kind in self.numbered else self.in_full(kind, name)

    def constants(self) -> Markup:
        """The sentence that states the constant factors, the first time that it is asked for."""
        row = self._tables.performance.rows[0]
        told = "; ".join(
            " = ".join(map(self._ledger.assessment.names.inline, (f.removesuffix("_"), row[f])))
            for f in self._unstated
        )
        self._unstated = []
        return Markup("<p>In every condition, {}.</p>").format(told) if told else Markup()

    def key(self, kind: str, names: Iterable[str]) -> Markup:
        """The table that explains the numbers of these conditions or methods, unless an earlier one does."""
        every = self._rows[kind]
        wanted = set(every if len(every) <= _MOST_LISTED else names) - self._listed[kind]
        if not wanted:
            return Markup()
        self._listed[kind] |= wanted
        source, rows = self._ledger.table(self._tables.performance.name), sorted(every[n] for n in wanted)
        columns = (
            self.columns(self.factors) if kind == "condition" else [typeset.TableColumn(kind, escape("name"))]
        )
        parts = typeset.typeset(
            self._ledger,
            source,
            rows,
            [*self.columns([kind]), *columns],
            [],
            None,
            repeat_keys=True,
            numbers=self.numbers[kind],
        )
        return typeset.captioned(
            self._floats, source, escape(f"The {kind}s, by number."), parts, None, len(rows) > 16
        )

    def in_full(self, kind: str, name: str) -> str:
        spell, row = self._ledger.name, self._tables.performance.rows[self._rows[kind][name]]
        if kind == "method" or spell(name) != name:
            return " ".join(spell(name).split())
        return (
            " ".join(", ".join(f"{self.heading(f)} = {spell(row[f])}" for f in self.factors).split()) or "all"
        )
