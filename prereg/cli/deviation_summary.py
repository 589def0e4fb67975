"""What ``verify`` says of a study's amendments."""

from collections.abc import Iterator
from typing import Any

from prereg.tables.checks import Assessment
from prereg.tables.deviations.rows import WHEN, theirs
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
        yield from (line for row in first for line in _lines(row))
    for change in document["amendments"]:
        own = rows.get(change["number"], [])
        when = WHEN[own[0]["results_known"] if own else "possibly" if change["after_a_run_started"] else "no"]
        yield f"Amended in registration {change['number']}, {when}: {theirs(change['reason'], 2000)}"
        yield from (line for row in own for line in _lines(row))
    yield from document["deviation_notices"]


def _lines(row: dict[str, Any]) -> Iterator[str]:
    change = "layout or comments" if row["change"] == "layout" else row["change"]
    opening = f"  {row['label']:4} {change}: {row['what']}"
    if row["change"] == "spelling":
        yield f"{opening} ({row['before']} to {row['after']})"
        return
    yield opening
    for word, key in () if row["change"] == "layout" else (("from", "before"), ("to", "after")):
        if row[key] and row[key] not in row["what"]:
            yield f"         {word:4}  {row[key]}"
