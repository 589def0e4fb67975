"""What ``verify`` says of a study's amendments."""

from collections.abc import Iterator
from typing import Any

from prereg.tables.checks import Assessment
from prereg.tables.deviations.rows import amended, as_lines
from prereg.verify.verification import Verified


def assessed(study: Verified) -> Assessment:
    assessment = Assessment(study.protocol, study.tables)
    assessment.disclose(study.past.deviations.marks)
    return assessment


def of(study: Verified) -> dict[str, Any]:
    """Keys for the document that ``verify --json`` prints."""
    found = study.past.deviations
    return {
        "deviations": [row.as_dict() for row in found.rows],
        "deviation_notices": [notice.text for notice in found.notices],
    }


def as_text(document: dict[str, Any]) -> Iterator[str]:
    rows: dict[int, list[dict[str, Any]]] = {}
    for row in document["deviations"]:
        rows.setdefault(row["registration"], []).append(row)
    if first := rows.get(1):
        yield "In registration 1:"
        yield from (line for row in first for line in as_lines(row))
    for change in document["amendments"]:
        yield amended(change["number"], change["results_known"], change["reason"])
        yield from (line for row in rows.get(change["number"], []) for line in as_lines(row))
    yield from document["deviation_notices"]
