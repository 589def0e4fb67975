"""What goes on the first page, measured so that no text of the author's can push the failures off it."""

import math
from dataclasses import dataclass

from prereg.protocol import Protocol, legibility
from prereg.tables.checks import Assessment

_LINES = 30  # for the title, the subtitle and the failures; the page has about 55
_PER_LINE = 100  # narrow letters
_LONGEST_DETAIL = 240  # of a rule, or of where it failed; the appendix has both whole


@dataclass(frozen=True)
class Failure:
    title: str
    rule: str
    extent: str
    consequence: str


@dataclass(frozen=True)
class Front:
    title: str
    subtitle: str
    failures: list[Failure]  # the first ones, as many as fit
    unchecked: list[str]
    varying: list[str]


def front(protocol: Protocol, assessment: Assessment, unchecked: list[str]) -> Front:
    title = legibility.bounded(protocol.title, legibility.LONGEST_TITLE)
    subtitle = legibility.bounded(protocol.report.subtitle, legibility.LONGEST_TITLE)
    room = _LINES - 2 * _lines(title, 0.55) - _lines(subtitle, 0.8)
    failures: list[Failure] = []
    for outcome in assessment.failures:
        check = outcome.check
        failure = Failure(
            legibility.quoted(check.title),
            legibility.bounded(outcome.rule, _LONGEST_DETAIL),
            legibility.bounded(assessment.extent(outcome), _LONGEST_DETAIL),
            legibility.quoted(check.consequence) if check.consequence else "",
        )
        room -= _lines(f"Not met: {failure.title} {failure.extent} {failure.consequence}")
        room -= _lines(failure.rule)
        if failures and room < 0:
            break
        failures.append(failure)
    return Front(title, subtitle, failures, unchecked, [entry.label for entry in protocol.varying])


def _lines(text: str, share: float = 1) -> int:
    """An estimate on the high side, in type of which a line holds this share of the usual letters."""
    width = sum(
        1 if c.isascii() and not c.isupper() and c not in "mw@%&" else 2 if c < "\u0530" else 4 for c in text
    )
    return math.ceil(width / (_PER_LINE * share))
