"""How a report names the factors, levels, conditions and methods of a simulation.

A factor with one level is stated once, and is no part of a condition's name. Names that are too long for a
figure or a table give way to numbers or letters, which a table or the caption explains.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase

from markupsafe import Markup, escape

from prereg.tables import Cell, digits
from prereg.tables.simulations import Standard
from report.citing.ledger import Ledger
from report.drawing import fonts, labels
from report.standard.design import METHOD, Design
from report.typesetting import listing, typeset
from report.typesetting.floats import Floats
from report.typesetting.typeset import Strip

_LONGEST = {"condition": 215, METHOD: 160}  # points, of a name in a figure
_LONGEST_PART = 130  # points, of a factor's name or a level
_MOST_LISTED = 240  # of more conditions than this, only those that are named are listed


class Naming:
    def __init__(self, ledger: Ledger, floats: Floats, tables: Standard) -> None:
        self._ledger, self._floats, self._table = ledger, floats, tables.performance
        self._design = Design.of(replace(tables, estimand=None))
        self.factors = self._design.factors
        self._unstated = [factor for factor in tables.factors if factor not in self.factors]
        self._short = {factor: digits.short_levels(self._design.levels[factor]) for factor in tables.factors}
        self._rows: dict[str, dict[str, int]] = {kind: {} for kind in _LONGEST}  # the first of each
        for place, row in enumerate(self._table.rows):
            for kind, first in self._rows.items():
                first.setdefault(row[kind], place)
        self.numbers = {kind: {name: n for n, name in enumerate(own, 1)} for kind, own in self._rows.items()}
        self._listed: dict[str, set[str]] = {kind: set() for kind in _LONGEST}
        self._is_numbered: dict[str, bool] = {}
        self._codes: dict[str, None] = {}  # what a caption has yet to explain

    def is_numbered(self, kind: str) -> bool:
        """Whether figures give the conditions, or the methods, by number."""
        if kind not in self._is_numbered:
            sizes = (fonts.width(self.in_full(kind, name), 8.5) for name in self._rows[kind])
            self._is_numbered[kind] = any(size > _LONGEST[kind] for size in sizes)
        return self._is_numbered[kind]

    def heading(self, factor: str) -> str:
        return self._ledger.name(factor.removesuffix("_"))

    def level(self, factor: str, level: str) -> str:
        name = self._ledger.name(level)
        if self._design.is_numeric(factor) or self._short[factor][level] != level:
            return name.replace(level, self._short[factor][level]).replace("-", "−")
        return name

    def null(self, factor: str) -> str:
        """The level at which the factor has no effect."""
        return self.level(factor, self._design.null(factor) or "")

    def in_full(self, kind: str, name: str) -> str:
        spelt, row = self._ledger.name(name), self._table.rows[self._rows[kind][name]]
        if kind == METHOD or self._ledger.assessment.names.get(name) != name:
            return " ".join(spelt.split())
        told = ", ".join(f"{self.heading(f)} = {self.level(f, row[f])}" for f in self.factors) or "all"
        return " ".join(told.split()) + self._ledger.word_mark(name)

    def label(self, kind: str, name: str) -> str:
        """The label of a condition or a method, in a figure."""
        if self.is_numbered(kind):
            return f"{kind} {self.numbers[kind][name]}{self._ledger.word_mark(name)}"
        return self.in_full(kind, name)

    def factor(self, factor: str) -> str:
        """A factor's name in a figure, or its number."""
        name = self.heading(factor)
        if fonts.width(name, 8.5) <= _LONGEST_PART:
            return name
        code = f"factor {self._design.tables.factors.index(factor) + 1}"
        self._codes[f"{code} is {name}"] = None
        return code

    def coded(self, factor: str, level: str) -> str:
        """The letter, or among very many the number, that stands for a level in a figure."""
        levels, name = self._design.levels[factor], self.factor(factor)
        if len(levels) > len(ascii_uppercase):
            self._codes[f"the levels of {name} are numbered in the order of the tables"] = None
            return str(levels.index(level) + 1)
        pairs = (
            f"{letter} = {self.level(factor, each)}"
            for letter, each in zip(ascii_uppercase, levels, strict=False)
        )
        self._codes[f"for {name}, {', '.join(pairs)}"] = None
        return ascii_uppercase[levels.index(level)]

    def told(self, fixed: Mapping[str, Sequence[str]], room: float) -> str:
        """The title of a panel that keeps to these levels, in lines of so many points. Several are all but the null.

        If any panel's title would be too long for one line, each has a line for every factor.
        """
        told, slack = [], 0.0  # by which the longest of the panels' titles is longer
        for factor, (level, *more) in fixed.items():
            if factor == METHOD:
                told.append(self.label(METHOD, level))
            elif more:
                told.append(f"{self.factor(factor)} ≠ {self.null(factor)}")
            else:
                widest = max(
                    fonts.width(self.level(factor, each), 8.5) for each in self._design.levels[factor]
                )
                spell = self.coded if widest > _LONGEST_PART else self.level
                told.append(f"{self.factor(factor)} = {spell(factor, level)}")
                slack += 0 if widest > _LONGEST_PART else widest - fonts.width(spell(factor, level), 8.5)
        if fonts.width(", ".join(told), 8.5) + slack <= room:
            return ", ".join(told)
        return "\n".join(labels.wrap(each, room) for each in told)

    def explained(self) -> str:
        """For a caption: what the letters and numbers stand for that were given out since the last one."""
        told, self._codes = "; ".join(self._codes), {}
        return f" In the labels, {told}." if told else ""

    def constants(self) -> Markup:
        """The sentence that states the constant factors, the first time that it is asked for."""
        row, inline = self._table.rows[0], self._ledger.assessment.names.inline
        told = "; ".join(
            f"{inline(f.removesuffix('_'))} = {inline(self._short[f][row[f]])}" for f in self._unstated
        )
        self._unstated = []
        return Markup("<p>In every condition, {}.</p>").format(told) if told else Markup()

    def factor_strips(self, conditions: Sequence[str]) -> list[Strip]:
        """The columns that give these conditions' levels, for a table."""
        strips = []
        for factor in self.factors:
            cells = {}
            for name in dict.fromkeys(conditions):
                cell = Cell(self._table, self._rows["condition"][name], factor)
                whole, short = (text.replace("-", "−") for text in (cell.raw, self._short[factor][cell.raw]))
                printed = self._ledger.in_table(cell, verbatim=True)
                cells[name] = printed if short == whole else printed.replace(whole, short)
            strips.append(
                typeset.key_strip(escape(self.heading(factor)), [cells[name] for name in conditions])
            )
        return strips

    def number_strip(self, kind: str, names: Sequence[str]) -> Strip:
        return typeset.key_strip(
            escape(kind),
            [escape(f"{self.numbers[kind][name]}{self._ledger.word_mark(name)}") for name in names],
        )

    def key(self, kind: str, names: Iterable[str]) -> Markup:
        """The table that explains the numbers of these conditions or methods, unless an earlier one does."""
        every = self._rows[kind]
        unlisted = set(every if len(every) <= _MOST_LISTED else names) - self._listed[kind]
        if not unlisted:
            return Markup()
        self._listed[kind] |= unlisted
        source, wanted = self._ledger.table(self._table.name), sorted(unlisted, key=every.__getitem__)
        if kind == METHOD:
            cells = [self._ledger.in_table(Cell(source, every[name], kind), verbatim=True) for name in wanted]
            strips = [typeset.key_strip(Markup("name"), cells)]
        else:
            strips = self.factor_strips(wanted)
        leading = [self.number_strip(kind, wanted)]
        is_dense = len(wanted) > listing.SHORT
        parts = listing.parts(leading, strips) if is_dense else typeset.parts(leading, strips)
        caption = escape(f"The {kind}s, by number.")
        return typeset.captioned(
            self._floats, source, caption, parts, None, len(wanted) > 16, is_standard=True
        )
