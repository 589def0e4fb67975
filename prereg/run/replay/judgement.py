"""What a difference between a signed output and its replay means.

It contradicts the study only if nothing else can explain it. Otherwise it is a doubt. These are tried in order:

1. It varies by itself: two replays differ there.
2. The steps opened a signed file that is not at hand; or a package that they rely on is another version, or the
   locale that they sort by; or they give up after a time.
3. It cannot be compared, or it is of a kind that machines differ in: a time, a date, a name, the order of rows.
4. The machines are alike, the code asks nothing unrecorded of them, the study repeats, and no step resumed itself.
   Then any other difference contradicts.
5. Otherwise a number contradicts only if it is beyond its Monte Carlo error (see ``monte_carlo``).
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from prereg import tables
from prereg.evidence.records import Doubt
from prereg.protocol import Protocol, tables_meant
from prereg.run.replay import monte_carlo
from prereg.run.replay.comparison import Difference, number, text
from prereg.run.replay.machines import IN_THE_SANDBOX

_CLOCK = re.compile(
    r"(?i)(?<![a-z])((run|cpu|wall|comp|user|sys)?times?|timing|secs?|seconds|ms|mins|minutes|hours|elapsed|duration"
    r"|cpu|wall|date|timestamp|started|finished|mem|memory|pid|cores|threads|jobs|version|self|child)(?![a-z])"
)
# Under other arithmetic, a difference or a value below these may be a solver's or rounding's, whatever its error.
_SOLVERS_TOLERANCE, _RESIDUE = 1e-3, 1e-6
ANYTHING = "any change to it"


@dataclass(frozen=True)
class Explanations:
    """What, other than a forgery, could make a replay differ."""

    machine: Sequence[str] = ()  # what differs between the two environments
    software: Sequence[str] = ()  # those of them that the study's code relies on
    absent: Sequence[str] = ()  # signed files that the steps opened, and that are not at hand
    wobble: Sequence[Difference] = ()  # between two replays
    has_time_limit: bool = False  # the code may give up after a time
    was_resumed: bool = False  # a step went on from its own files, and perhaps with other random numbers


class Reason(NamedTuple):
    why: str
    could_hide: str
    remedy: str


@dataclass
class Judgement:
    """Each part has a detail, which is for the auditor's eyes only: it may quote a private value."""

    contradictions: dict[str, str] = field(default_factory=dict)
    doubted: dict[Reason, dict[str, str]] = field(default_factory=dict)

    def doubt(self, part: str, reason: Reason, detail: str = "") -> None:
        self.doubted.setdefault(reason, {})[part] = detail

    def excuse(self, reason: Reason) -> None:
        """Turn every contradiction into a doubt."""
        for part, detail in self.contradictions.items():
            self.doubt(part, reason, detail)
        self.contradictions.clear()

    @property
    def contradicts_only_later_outputs(self) -> bool:
        """Something is contradicted, but none of the engine's tables by condition."""
        return bool(self.contradictions) and not any(map(tables.is_by_condition, self.contradictions))

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        return tuple(Doubt(parts=tuple(parts), **reason._asdict()) for reason, parts in self.doubted.items())

    @property
    def details(self) -> dict[tuple[str, str], str]:
        """By the reason, which is "" for a contradiction, and the part."""
        groups = [("", self.contradictions), *((reason.why, parts) for reason, parts in self.doubted.items())]
        return {(why, part): detail for why, parts in groups for part, detail in parts.items()}

    @property
    def is_clean(self) -> bool:
        return not self.contradictions and not self.doubted

    def joined(self, other: "Judgement") -> "Judgement":
        reasons = self.doubted | other.doubted
        doubted = {reason: self.doubted.get(reason, {}) | other.doubted.get(reason, {}) for reason in reasons}
        return Judgement(self.contradictions | other.contradictions, doubted)


_REGISTER = "the author seeds it or, if it is a time or the like, registers it under [[varying]]"
_SAME_MACHINE = "audit where the environment is the author's"
_INSTALL = "audit with `--same-versions`, or install the author's version of each yourself"
_UNCONFINED = "audit with `--no-sandbox`, on a machine that holds nothing private"
_VARIES = Reason("it varies by itself: two replays here differ too", ANYTHING, _REGISTER)
_OF_THE_MACHINE = Reason(
    "what differs looks like a time, a date, a name or a message, which machines differ in",
    "any change to those cells",
    _REGISTER,
)
_OF_THE_SPEED = Reason(
    "it differs, and the code seems to give up after a time, so its results depend on the machine's speed",
    ANYTHING,
    "the author limits the number of iterations, and not the time",
)
_BY_FORM = {
    "withheld": Reason(
        "its values are not in the report, so they cannot be compared",
        ANYTHING,
        "audit the study's folder, or have the author list it under [files] publish_results",
    ),
    "unreadable": Reason(
        "its content cannot be compared value by value",
        ANYTHING,
        f"{_SAME_MACHINE}; or {_REGISTER}",
    ),
    "reordered": Reason("it has the same rows in another order", "only their order", _SAME_MACHINE),
}
_OTHER_FILES = Reason("only one of the two runs made it", ANYTHING, f"{_SAME_MACHINE}; or {_REGISTER}")


def judge(plan: Protocol, differences: Mapping[str, Difference], known: Explanations) -> Judgement:
    return _Judge(plan, differences, known).all()


def lacking(absent: Sequence[str]) -> Reason:
    return Reason(
        f"the steps read {_some(absent)}, of which you have only the hash",
        ANYTHING,
        "get that from the author, put it into the folder that `prereg extract` makes, and audit the folder",
    )


def is_clock(column: str) -> bool:
    return bool(_CLOCK.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column)))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if names[6:] else "")


class _Judge:
    def __init__(self, plan: Protocol, differences: Mapping[str, Difference], known: Explanations) -> None:
        self._plan, self._differences, self._known = plan, differences, known
        self._unsteady = {d.name for d in known.wobble if d.form != "cells"}
        self._unsteady_cells = {
            (d.name, column, row) for d in known.wobble for column, rows in d.cells.items() for row in rows
        }
        is_random = any(
            d.form == "reshaped"
            or any(_kind(d, c, row) == "number" for c, rows in d.cells.items() for row in rows)
            for d in known.wobble
        )
        # If there is one, the two runs may have drawn other data.
        self._cause: str | None = None
        self._remedy = _SAME_MACHINE
        if is_random:
            self._cause, self._remedy = "the study does not repeat", _REGISTER
        elif known.was_resumed:
            self._cause = "the author's run was resumed, which can change the random numbers"
            self._remedy = "the author runs it in one go, with `prereg run --fresh`"
        elif known.machine:
            self._cause = "the machines may differ"
        self._comparisons = sum(
            len(rows)
            for d in differences.values()
            for column, rows in d.cells.items()
            if tables.error_column(column, d.after)
        )

    def all(self) -> Judgement:
        judged = Judgement()
        for name, difference in self._differences.items():
            if difference.form != "cells":
                if reason := self._of_whole(difference):
                    judged.doubt(name, reason, difference.describe())
                else:
                    judged.contradictions[name] = difference.describe()
                continue
            errors = monte_carlo.Errors(difference, self._plan.replications)
            by_reason: dict[Reason | None, list[tuple[str, int]]] = defaultdict(list)
            for column, rows in difference.cells.items():
                labels = self._labels(difference, column)
                for row in rows:
                    by_reason[self._of_cell(errors, column, row, labels)].append((column, row))
            if unexplained := by_reason.pop(None, None):
                beyond = ", beyond Monte Carlo error" if self._cause else ""
                judged.contradictions[_part(name, unexplained)] = difference.describe(unexplained) + beyond
                continue
            for reason, cells in by_reason.items():
                assert reason
                judged.doubt(_part(name, cells), reason, difference.describe(cells))
        return judged

    def _of_whole(self, difference: Difference) -> Reason | None:
        name, form = difference.name, difference.form
        if name in self._unsteady or (form != "reshaped" and any(d.name == name for d in self._known.wobble)):
            return _VARIES
        if form in ("missing", "extra"):
            opposite = "extra" if form == "missing" else "missing"  # then the name may hold a date
            if not tables.name_of(name) or any(d.form == opposite for d in self._differences.values()):
                return _OTHER_FILES
        if reason := self._outside() or _BY_FORM.get(form):
            return reason
        return self._unjudged("it differs in form") if self._cause else None

    def _of_cell(
        self, errors: monte_carlo.Errors, column: str, row: int, labels: set[str] | None
    ) -> Reason | None:
        difference = errors.table
        if difference.name in self._unsteady or (difference.name, column, row) in self._unsteady_cells:
            return _VARIES
        sizes = [number(side[column][row]) for side in (difference.before, difference.after)]
        if self._cause and all(size is not None and abs(size) < _RESIDUE for size in sizes):
            return self._unjudged("it is so near zero that rounding may be all of it")
        if reason := self._outside():
            return reason
        kind = _kind(difference, column, row)
        if kind == "word" and column == "content":
            return _BY_FORM["unreadable"]
        if kind == "clock" or (
            kind == "word" and labels is not None and text(difference.before[column][row]) not in labels
        ):
            return _OF_THE_MACHINE
        if not self._cause:
            return None

        statistic = errors.statistic(column, row)
        limit = monte_carlo.limit(self._comparisons, errors.replications(column, row))
        if statistic is None or math.isinf(limit):
            return self._unjudged("it differs, with no Monte Carlo error to judge by")
        if statistic <= limit:
            # The limit is in errors of a difference, each of which is √2 errors of one number.
            reach = 5 * math.ceil(limit * math.sqrt(2) / 5)
            return Reason(
                f"it agrees only within Monte Carlo error, and {self._cause}",
                f"a change of up to about {reach} Monte Carlo errors in any of those numbers",
                self._remedy,
            )
        a, b = (number(side[column][row]) or 0 for side in (difference.before, difference.after))
        if math.isclose(a, b, rel_tol=_SOLVERS_TOLERANCE):
            return self._unjudged("it differs by no more than a solver's tolerance could")
        return None

    def _outside(self) -> Reason | None:
        """These can change a result by any amount."""
        if absent := self._known.absent:
            return lacking(absent)
        if software := self._known.software:
            remedies = dict.fromkeys(
                _UNCONFINED if name.endswith(IN_THE_SANDBOX) else _INSTALL for name in software
            )
            why = f"it differs, and so does what the study relies on: {_some(software)}"
            return Reason(why, ANYTHING, "; ".join(remedies))
        return _OF_THE_SPEED if self._known.has_time_limit else None

    def _unjudged(self, what: str) -> Reason:
        return Reason(f"{what}, and {self._cause}", ANYTHING, self._remedy)

    def _labels(self, difference: Difference, column: str) -> set[str] | None:
        """The words that the replay itself puts in this column, or None if a check or a finding reads it.

        A signed word that is among them stands in the wrong row. One that is not may be a host's name or a path.
        """
        table = tables.name_of(difference.name)
        for rule in self._plan.rules:
            if table and tables_meant(rule.table, [table]) and column in rule.columns:
                return None
        return set(map(text, difference.after[column]))


def _kind(difference: Difference, column: str, row: int) -> str:
    measures = difference.after.get("measure", [])
    values = (side[column][row] for side in (difference.before, difference.after))
    if is_clock(column.removesuffix("_mcse")) or (row < len(measures) and is_clock(text(measures[row]))):
        return "clock"
    return "word" if all(number(value) is None for value in values) else "number"


def _part(name: str, cells: Iterable[tuple[str, int]]) -> str:
    """The columns of other outputs than tables may be named by private values."""
    columns = list(dict.fromkeys(column for column, _ in cells))
    return f"{name} ({_some(columns)})" if tables.name_of(name) else name
