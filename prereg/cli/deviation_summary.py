"""What ``verify`` says of a study's amendments."""

from collections.abc import Iterator
from typing import Any

from prereg.protocol import legibility
from prereg.tables.checks import Assessment
from prereg.verify.verification import Verified


def assessed(study: Verified) -> Assessment:
    return Assessment(study.protocol, study.tables)


def of(study: Verified) -> dict[str, Any]:
    """Keys for the document that ``verify --json`` prints."""
    return {"deviations": []}


def as_text(document: dict[str, Any]) -> Iterator[str]:
    for change in document["amendments"]:
        when = "after a run had started" if change["after_a_run_started"] else "before any run"
        yield f"Amended in registration {change['number']}, {when}: {legibility.quoted(legibility.legible(change['reason']))}"
        yield from ([f"{verb}: {name}" for verb in ("changed", "added", "removed") for name in change[verb]])
