"""A row of the table of deviations, and the earlier states of a study from which the rows are computed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from prereg.protocol import Protocol, legibility
from prereg.tables.reading import Tables

Known = Literal["yes", "possibly", "no"]
Change = Literal["added", "removed", "changed", "rewritten", "spelling", "layout", "unknown"]
Target = tuple[str, ...]  # what a row marks: its kind, then its name, as ("check", "cover")

EVERY_RULE: Target = ("every rule and passage",)
NOT_KEPT, MISSING = "unknown, as format v1 kept no copy", "missing or withheld"
_QUIET = ("spelling", "layout")
LONGEST = 600  # characters, of a cell
WHEN = {
    "yes": "after results were known",
    "possibly": "after results may have been known",
    "no": "before any run",
}


@dataclass(frozen=True, eq=False)
class Version:
    """A study as one registration signed it."""

    number: int
    plan: Protocol | None  # None if its text is not at hand
    seed: str
    files: Mapping[str, str]  # their hashes, by name
    texts: Mapping[str, bytes] = field(default_factory=dict)  # of changed files, by hash, if at hand
    private: frozenset[str] = frozenset()  # the files whose text may not travel
    reason: str = ""
    known: Known = "no"  # whether results were known when it was signed
    is_v1: bool = False
    named_in_code: frozenset[str] = frozenset()  # files that look like prose, but that a step may read

    def text(self, name: str | None) -> str | None:
        """A file's text: empty if this version has no such file, and None if it is not at hand."""
        if name is None or name not in self.files:
            return ""
        content = None if name in self.private else self.texts.get(self.files[name])
        return None if content is None else content.decode("utf-8-sig", "replace")

    @property
    def template(self) -> str | None:
        return self.plan.report.template if self.plan else None

    @property
    def absence(self) -> str:
        """Why something of this version cannot be shown."""
        return NOT_KEPT if self.is_v1 else MISSING


@dataclass(frozen=True, eq=False)
class Run:
    """An attempt that has an end record, with those of its tables that are at hand."""

    number: int
    version: Version
    is_complete: bool
    tables: Tables
    lacking: tuple[str, ...] = ()  # tables that should be at hand, and are not
    pictures: Mapping[str, str] = field(default_factory=dict)  # the hashes of those that it drew, by name


@dataclass(frozen=True)
class Deviation:
    kind: str
    what: str
    change: Change
    before: str = ""
    after: str = ""
    targets: tuple[Target, ...] = ()
    texts: tuple[str, str] | None = None  # a file's, before and after
    note: str = ""  # the tool's sentences on it, which stand above ``before`` and ``after``
    registration: int = 0
    reason: str = ""
    known: Known = "no"
    label: str = ""  # D1, D2 and so on, if it is late

    @property
    def is_of_substance(self) -> bool:
        return self.change not in _QUIET and self.kind not in ("author", "document")

    @property
    def is_late(self) -> bool:
        """Whether it is a change of substance, made when results were or may have been known."""
        return self.known != "no" and self.is_of_substance

    @property
    def told(self) -> str:
        """In a few words, as: D2, method “t” added."""
        change = "may have changed" if self.change == "unknown" else self.change
        return f"{self.label}, {legibility.bounded(self.what, 120)} {change}"

    def as_dict(self) -> dict[str, str | int]:
        return {
            "label": self.label,
            "registration": self.registration,
            "kind": self.kind,
            "what": legibility.bounded(self.what, 200),
            "change": self.change,
            "note": legibility.bounded(self.note, 2 * LONGEST),
            "before": legibility.bounded(self.before, LONGEST),
            "after": legibility.bounded(self.after, LONGEST),
            "reason": legibility.bounded(self.reason, LONGEST),
            "results_known": self.known,
        }


def amended(registration: int, known: str, reason: str) -> str:
    """The line above an amendment's rows, in a terminal."""
    return f"Amended in registration {registration}, {WHEN[known]}: {theirs(reason, 2000)}"


def as_lines(row: Mapping[str, Any]) -> Iterator[str]:
    """A row from ``Deviation.as_dict``, for a terminal."""
    change = {"layout": "layout or comments", "unknown": "may have changed"}.get(row["change"], row["change"])
    opening = f"  {row['label']:4} {change}: {row['what']}"
    if row["change"] == "spelling":
        pairs = zip(row["before"].split(", "), row["after"].split(", "), strict=False)
        yield f"{opening} ({', '.join(map(' to '.join, pairs))})"
        return
    yield opening
    if row["note"]:
        yield f"         {row['note']}"
    for word, key in () if row["change"] == "layout" else (("from", "before"), ("to", "after")):
        if row[key]:
            yield f"         {word:4}  {row[key]}"


def theirs(text: str, most: int = 60) -> str:
    """The author's words, fit to stand among the tool's."""
    return legibility.quoted(text, most)


def listed(words: Iterable[str], most: int = 8) -> str:
    every = list(words)
    return ", ".join(map(theirs, every[:most])) + (f" and {len(every) - most:,} more" if every[most:] else "")


def change_of(before: object, after: object) -> Change:
    return "added" if not before else "removed" if not after else "changed"


def when(rows: Iterable[Deviation]) -> str:
    """When the latest of these changes was made."""
    known = {row.known for row in rows}
    return next((words for key, words in WHEN.items() if key in known), WHEN["no"])
