"""One simulation, or one of its estimands, as a report speaks of it."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from markupsafe import Markup, escape

from prereg.protocol import legibility
from prereg.tables import Table
from prereg.tables.simulations import Standard
from report.citing.ledger import Ledger
from report.citing.subject import Subject
from report.standard.design import HEADINGS, Design
from report.standard.naming import Naming
from report.typesetting.floats import Floats

_BLOCK = re.compile(r"(?m)^\s*([-+*>#]+|\d+[.)])\s|^\s*\||```|!\[")
_MARKDOWN = re.compile(rf"{_BLOCK.pattern}|[$*`\[\\{{]|\b_")
_SENTENCE_END = re.compile(r"(?<=[^\W\d_]{3}[.?!])\s+(?=[A-Z])|(?<=\d\.)\s+(?=[A-Z])")


@dataclass(frozen=True, eq=False)
class Simulation:
    subject: Subject
    ledger: Ledger
    floats: Floats
    tables: Standard
    naming: Naming
    among: int = 1  # so many estimands have a section each
    # The id of the table that first had some lines. The estimands share it.
    printed: dict[tuple[str, ...], str] = field(default_factory=dict)

    @cached_property
    def design(self) -> Design:
        return Design.of(self.tables, self.subject.protocol.report.effect)

    def heading(self, measure: str) -> str:
        if measure in self.design.tests:
            return f"Rejection rate at {self.design.tests[measure]}"
        return HEADINGS.get(measure) or self.ledger.name(measure)

    def in_a_sentence(self, measure: str) -> str:
        """A heading of the tool's loses its capital."""
        heading = self.heading(measure)
        return (
            heading[0].lower() + heading[1:]
            if measure in HEADINGS or measure in self.design.tests
            else heading
        )

    def further(self, kind: str) -> tuple[Table, list[int]]:
        """A table that only some studies have, with this estimand's rows; there are none if it is absent."""
        table = self.tables.further(self.subject.tables, kind)
        if table is None:
            return self.tables.performance, []
        return self.ledger.table(table.name), self.tables.places(table)

    def estimand(self) -> Markup:
        """For a caption: the estimand's label in the tables, or else what the protocol says of it."""
        if self.tables.estimand:
            return escape(f" Estimand: {self.ledger.name(self.tables.estimand)}.")
        passage = self.subject.protocol.ademp["estimands"]
        if not passage or self._has_labels:
            return Markup()
        words = opening(self.floats, passage, 140) or "as the protocol defines it."
        return Markup(" Estimand: {}{}").format(words, self.ledger.passage_mark("estimands"))

    @cached_property
    def _has_labels(self) -> bool:
        return self.tables.estimand is not None or self.tables.by_estimand()[0].estimand is not None


def opening(floats: Floats, passage: str, most: int) -> Markup | None:
    """The first sentences of one of the protocol's passages, up to so many characters, in quotation marks.

    None if it is empty, or starts with what cannot stand in a line, such as a list.
    """
    paragraph, *others = re.split(r"\n\s*\n", passage.strip())
    first, *rest = _SENTENCE_END.split(paragraph)
    while rest and (len(first) + len(rest[0]) < most or first.count("$") % 2):
        first += " " + rest.pop(0)
    more = " …" if rest or others else ""
    if not _MARKDOWN.search(first):
        return (
            escape(legibility.quoted(legibility.bounded(" ".join(first.split()) + more, most)))
            if first
            else None
        )
    if len(first) > 2 * most or _BLOCK.search(first):  # cutting it could halve a formula
        return None
    return floats.phrase(legibility.quoted(first + more))


def listed(words: list[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
