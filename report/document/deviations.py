"""What a report shows of the changes to its study."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from prereg.protocol import legibility
from prereg.tables.deviations import differences, notices
from prereg.tables.deviations.rows import WHEN, Deviation, Run, theirs, when
from report.citing.ledger import Ledger
from report.citing.subject import Subject
from report.drawing import fonts

_LINES = 9  # of page 1; past these, a second notice of a kind is only counted
_OPENING_LINES = 2
_MANY_CHANGES = 40  # of more, page 1 names none, and counts each kind
_FIRST = (
    "seed",
    "protocol",
    "results",
    "method",
    "condition",
    "estimand",
    "measure",
    "table",
    "check",
    "finding",
)
_PER_LINE = 125  # narrow letters, in their type
_LONGEST_NOTICE = 3 * _PER_LINE
_MOST_ROWS, _MOST_NOTICES = 300, 100
_DIFF_LINES, _ALL_DIFF_LINES = 60, 240  # of one file, and of all
_CONTEXT = 2  # lines
_LONGEST_LINE = 220
_STATED = "the author tells of earlier runs"
_COUNTED = {
    "failed": ("check failed in an earlier run", "checks failed in earlier runs"),
    "check": ("check was changed or removed", "checks were changed or removed"),
    "finding": ("finding was changed or removed", "findings were changed or removed"),
    "dropped": ("part of the study was dropped", "parts of the study were dropped"),
    "otherwise": (
        "finding came out otherwise in an earlier run",
        "findings came out otherwise in earlier runs",
    ),
}


@dataclass(frozen=True)
class Amendment:
    heading: str
    reason: str
    rows: list[dict[str, str | int]]


@dataclass(frozen=True)
class Diff:
    heading: str
    lines: list[tuple[str, str]]  # each with its sign: "-", "+", " ", or "@" before a stretch
    left_out: int
    removed: int  # lines, in all
    added: int


@dataclass(frozen=True)
class Shown:
    """For the templates ``deviations*.html`` and ``front.html``."""

    band: str  # for the band at the top of page 1
    opening: str
    first_page: list[str]
    elsewhere: str  # what page 1 had no room for
    has_late_findings: bool
    has_late_checks: bool
    has_statement: bool  # the author's, of runs that no record shows
    repeats: int  # complete runs whose tables are those of the one before
    notices: list[str]  # those that page 1 does not print whole
    amendments: list[Amendment]
    unlisted: list[str]  # the labels of rows past the limit, "" for a quiet one
    diffs: list[Diff]


def shown(subject: Subject, ledger: Ledger) -> Shown | None:
    """None if there is nothing to tell."""
    found, plan = ledger.deviations, subject.protocol
    told = found.notices
    if subject.study is None and plan.earlier_runs.strip():
        told = [notices.statement(plan.earlier_runs)]
    if not (found.rows or told or (subject.study and subject.study.chain.registrations[1:])):
        return None
    late = [row for row in found.rows if row.label]
    changes = f"{len(late)} change{'s' if late[1:] else ''} {when(late)}" if late else ""
    failed = sum(notice.kind == "failed" for notice in told)
    has_statement = any(notice.kind == "statement" for notice in told)
    alerts = [changes, _counted("failed", failed) if failed else "", _STATED if has_statement else ""]
    band = "; ".join(filter(None, alerts))
    first_page, elsewhere = _fitting(told)
    listed = sorted(found.rows, key=lambda row: not row.label)[:_MOST_ROWS]
    kept = set(map(id, listed))
    diffs = dict(_diffs([row for row in found.rows if id(row) in kept]))
    whole = (_printable(notice.text) for notice in told)
    return Shown(
        band=band and f"{band[0].upper()}{band[1:]}: see below.",
        opening=_opening(late),
        first_page=first_page,
        elsewhere=elsewhere,
        has_late_findings=any(found.marks.of("finding", finding.id) for finding in plan.findings),
        has_late_checks=any(row.kind in ("check", "protocol", "results") for row in late) or bool(failed),
        has_statement=has_statement,
        repeats=_repeats(subject.study.past.runs if subject.study else ()),
        notices=[text for text in whole if text not in first_page][:_MOST_NOTICES],
        amendments=list(_amendments(subject, [row for row in found.rows if id(row) in kept], diffs)),
        unlisted=[row.label for row in found.rows if id(row) not in kept],
        diffs=list(diffs.values()),
    )


def _opening(late: Sequence[Deviation]) -> str:
    """What the labels stand for, as far as there is room. First come those that mark results."""
    if not late:
        return ""
    ranks = {kind: rank for rank, kind in enumerate(_FIRST)}
    waiting = sorted(late, key=lambda row: ranks.get(row.kind, len(ranks) + (row.kind == "file")))
    named: list[Deviation] = []
    for row in waiting if len(late) <= _MANY_CHANGES else ():
        is_full = _lines("; ".join(_printable(own.told) for own in (*named, row))) > _OPENING_LINES
        if named and (is_full or (row.kind == "file" and named[0].kind != "file")):
            break
        named.append(row)
    told = [_printable(row.told) for row in sorted(named, key=lambda row: int(row.label[1:]))]
    if rest := waiting[len(named) :]:
        told.append(f"and {_tally(rest)}" if named else _tally(rest))
    return f"{when(late).capitalize()}: {'; '.join(told)}. See the table of deviations."


def _tally(rows: Iterable[Deviation]) -> str:
    """As "changes to 3 checks, 1 finding and 40 files"."""
    things: dict[str, set[object]] = {}
    for row in rows:
        kind = "earlier run" if row.kind == "results" else row.kind
        own = {target[1] for target in row.targets if target[0] == row.kind}
        things.setdefault(kind, set()).update(own or {row.what})
    *first, last = (f"{len(own):,} {kind}{'s' if len(own) > 1 else ''}" for kind, own in things.items())
    return "changes to " + " and ".join(filter(None, (", ".join(first), last)))


def _repeats(runs: Sequence[Run]) -> int:
    signed = ({name: run.tables.digest(name) for name in run.tables.names} for run in runs if run.is_complete)
    return sum(bool(after) and before == after for before, after in pairwise(signed))


def _counted(kind: str, count: int) -> str:
    return f"{count} {_COUNTED[kind][count > 1]}"


def _lines(text: str) -> int:
    return math.ceil(fonts.width(text, 8.6) / 440)


def _fitting(told: Sequence[notices.Notice]) -> tuple[list[str], str]:
    """The notices for page 1, and a count of the rest. The first of each kind always has a place."""
    turns = [turn for _, own in groupby(told, lambda notice: notice.kind) for turn, _ in enumerate(own)]
    chosen, room = {}, _LINES
    for place in sorted(range(len(told)), key=turns.__getitem__):
        text = _printable(legibility.bounded(told[place].text, _LONGEST_NOTICE))
        if _lines(text) <= room or not turns[place] or told[place].kind not in _COUNTED:
            chosen[place] = text
            room -= _lines(text)
    rest = [notice.kind for place, notice in enumerate(told) if place not in chosen]
    counts = "; ".join(_counted(kind, rest.count(kind)) for kind in dict.fromkeys(rest))
    return [chosen[place] for place in sorted(chosen)], counts and f"Also, under “Deviations”: {counts}."


def _amendments(
    subject: Subject, rows: Sequence[Deviation], diffs: Mapping[int, Diff]
) -> Iterator[Amendment]:
    by_number = {number: list(own) for number, own in groupby(rows, lambda row: row.registration)}
    for version in subject.study.past.versions if subject.study else ():
        own = by_number.get(version.number, [])
        if own or 1 < version.number <= _MOST_ROWS:
            timing = f", {WHEN[version.known]}" if version.number > 1 else ""
            cells = [_cells(row, diffs.get(id(row))) for row in own]
            reason = _printable(theirs(version.reason, 2000)) if version.reason else ""
            yield Amendment(f"Registration {version.number}{timing}", reason, cells)


def _cells(row: Deviation, diff: Diff | None) -> dict[str, str | int]:
    """Lines that are printed under "Changed text" are not also in the table."""
    if diff:
        counts = (
            f"{count:,} {verb}" for verb, count in (("removed", diff.removed), ("added", diff.added)) if count
        )
        row = replace(
            row,
            before="",
            after="",
            note=f"Lines: {', '.join(counts) or 'other endings'}. See “Changed text”.",
        )
    return {
        key: _printable(value) if isinstance(value, str) else value for key, value in row.as_dict().items()
    }


def _diffs(rows: Sequence[Deviation]) -> Iterator[tuple[int, Diff]]:
    """Each with the id of its row. Those of late changes come first, since the room may not hold all."""
    room = _ALL_DIFF_LINES
    for row in sorted((row for row in rows if row.texts), key=lambda row: not row.label):
        if room <= 0 or not row.texts:
            break
        lines = list(_diff(*(text.splitlines() for text in row.texts)))
        most = min(room, _DIFF_LINES)
        room -= min(most, len(lines)) + 3
        heading = f"{row.label} {row.what}, {row.change} in registration {row.registration}".strip()
        if row.kind in ("file", "document") and row.before:
            heading += f" (was {row.before})"
        yield (
            id(row),
            Diff(
                _printable(heading[0].upper() + heading[1:]),
                [(sign, _line(text)) for sign, text in lines[:most]]
                or [("@", "Only its line endings differ.")],
                sum(sign in "+-" for sign, _ in lines[most:]),
                *(sum(sign == own for sign, _ in lines) for own in "-+"),
            ),
        )


def _diff(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    done = 0  # lines of the new text
    stretches = list(differences.stretches(old, new))
    for place, (gone, come) in enumerate(stretches):
        start = max(done, come.start - _CONTEXT)
        if start > done or not place:
            yield "@", f"line {start + 1}"
        yield from ((" ", line) for line in new[start : come.start])
        removed, added = old[gone.start : gone.stop], new[come.start : come.stop]
        if len(removed) == len(added) == 1:  # a long line is cut to where it differs
            removed, added = ([side] for side in differences.excerpts(removed[0], added[0]))
        yield from (("-", line) for line in removed)
        yield from (("+", line) for line in added)
        following = stretches[place + 1][1].start if place + 1 < len(stretches) else len(new)
        done = min(come.stop + _CONTEXT, following)
        yield from ((" ", line) for line in new[come.stop : done])


def _line(text: str) -> str:
    """A line of code with its indentation, and no padding that could push its end out of sight."""
    indentation = len(text.expandtabs(4)) - len(text.expandtabs(4).lstrip())
    return " " * min(indentation, 40) + _printable(legibility.bounded(text, _LONGEST_LINE))


def _printable(text: str) -> str:
    """Earlier text cannot be corrected, so a character that no font has must not stop the report."""
    text = legibility.legible(text)
    if text.isascii():
        return text
    return text.translate(
        {ord(c): f"<U+{ord(c):04X}>" for c in set(text) if not c.isascii() and fonts.lacking_in(c)}
    )
