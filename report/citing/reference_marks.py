"""Which entries of the bibliography changed after results were known.

A new entry has no mark: the passage that cites it has one.
"""

from collections.abc import Sequence
from itertools import pairwise

from prereg.tables.deviations.marks import Marks
from prereg.tables.deviations.rows import Version
from report.citing import bibtex

_Entries = dict[str, list[bibtex.Entry]]


class ChangedReferences:
    def __init__(self, versions: Sequence[Version], marks: Marks) -> None:
        self._labels: dict[str, set[str]] = {}
        self._everywhere: set[str] = set()  # where an earlier text is missing or cannot be read
        last: _Entries = {}  # also those that were removed, so that none can come back changed
        for old, new in pairwise(versions):
            own = {("setting", "report.bibliography"), ("file", _name(new))}
            rows = (row for row in marks.rows.values() if row.registration == new.number)
            if not (labels := {row.label for row in rows if own.intersection(row.targets)}):
                continue
            before, after = _entries(old), _entries(new)
            if before is None or (after is None and _name(old)):
                self._everywhere |= labels
            last |= before or {}
            for key, entries in (after or {}).items():
                if last.get(key, entries) != entries:
                    self._labels.setdefault(key, set()).update(labels)

    def of(self, key: str) -> set[str]:
        return self._everywhere | self._labels.get(key, set())


def _name(version: Version) -> str:
    return (version.plan.report.bibliography or "") if version.plan else ""


def _entries(version: Version) -> _Entries | None:
    """Each with the entry from which it inherits. None if they cannot be told."""
    text = version.text(_name(version))
    if text is None:
        return None
    try:
        read = bibtex.read(text)
    except ValueError:
        return None
    return {key: own + read.get(own[0].fields.get("crossref", ""), []) for key, own in read.items()}
