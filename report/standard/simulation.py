"""One simulation, or one of its estimands, as a report speaks of it."""

import re
from dataclasses import dataclass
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

_MARKDOWN = re.compile(r"[$*`|\[\\<#]|\b_|^\s*([-+>]|\d+[.)])\s")
_SENTENCE_END = re.compile(r"(?<=[^\W\d_]{3}[.?!])\s+(?=[A-Z])|(?<=\d\.)\s+(?=[A-Z])|\n\s*\n")


@dataclass(frozen=True, eq=False)
class Simulation:
    subject: Subject
    ledger: Ledger
    floats: Floats
    tables: Standard
    naming: Naming
    among: int = 1  # so many estimands have a section each

    @cached_property
    def design(self) -> Design:
        return Design.of(self.tables)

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
        words = opening(passage, 140) or "as the design states under “Estimands”."
        return Markup(" Estimand: {}{}").format(words, self.ledger.passage_mark("estimands"))

    @cached_property
    def _has_labels(self) -> bool:
        return self.tables.estimand is not None or self.tables.by_estimand()[0].estimand is not None


def opening(passage: str, most: int) -> str | None:
    """A passage in quotation marks, if it is plain text: whole if it has at most so many characters, or its start."""
    first, *rest = (" ".join(sentence.split()) for sentence in _SENTENCE_END.split(passage.strip()))
    while rest and len(first) + len(rest[0]) < most:
        first += " " + rest.pop(0)
    if _MARKDOWN.search(first):
        return None
    return legibility.quoted(legibility.bounded(first + (" …" if rest else ""), most))


def listed(words: list[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
