"""Rules 1 to 3 and 12: the records, and the chain that they form."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

from prereg import protocol
from prereg.evidence import records
from prereg.evidence.chain import Attempt, Chain
from prereg.evidence.changes import amendment
from prereg.evidence.records import (
    Predicate,
    Record,
    Registration,
    RunEnd,
    RunStart,
)
from prereg.evidence.trust_rules.refusing import RESTORE, require, require_of

_CACHE = re.compile(r"(?i)(^|/)__pycache__/|\.(py[co]|nb[ic])$")
JOIN = 'If two copies of the study went on apart, `prereg join -m "REASON"` keeps the runs of both.'


@dataclass(frozen=True)
class _Place:
    """Where a line of records stands after one of them."""

    registration: Record[Registration] | None = None
    attempt: Attempt | None = None
    has_run: bool = False  # in this line, or in one that it has joined
    shared: int = 0  # how many of the chain's own registrations this line has


@dataclass
class _Lines:
    """The chain, and the lines of other copies that branch off it."""

    places: dict[str | None, _Place] = field(default_factory=lambda: {None: _Place()})  # by a record's digest
    joined: list[Record[Predicate]] = field(default_factory=list)

    def follow(self, record: Record[Predicate], is_own: bool) -> _Place:
        predicate, place = record.predicate, self.places[record.predicate.previous]
        if type(predicate) is Registration:
            registration = cast(Record[Registration], record)
            has_run = any([place.has_run, *(self._join(registration, text) for text in predicate.joined)])
            _check_registration(registration, place.registration, has_run)
            place = _Place(registration, place.attempt, has_run, place.shared + is_own)
        elif isinstance(predicate, RunStart) and place.registration:
            number = place.attempt.number + 1 if place.attempt else 1
            require_of(record, predicate.number == number, "is out of sequence")
            is_newest = predicate.registration == place.registration.digest
            require_of(record, is_newest, "is not for the newest registration")
            attempt = Attempt(place.registration, cast(Record[RunStart], record))
            place = replace(place, attempt=attempt, has_run=True)
        else:
            require_of(record, isinstance(predicate, RunEnd) and place.attempt, "has no place in the chain")
            place = replace(place, attempt=_ended(cast(Attempt, place.attempt), cast(Record[RunEnd], record)))
        self.places[record.digest] = place
        return place

    def _join(self, amendment: Record[Registration], text: str) -> bool:
        """Rule 12. Returns whether a run had started by the record that was joined."""
        record = records.read(f"A record inside signatures/{amendment.name}", text.encode(errors="replace"))
        if record.digest not in self.places:
            follows = record.predicate.previous and record.predicate.previous in self.places
            require_of(amendment, follows, "joins a record that follows none of this study's")
            self.follow(record, is_own=False)
            self.joined.append(record)
        return self.places[record.digest].has_run


def link(contents: Mapping[str, bytes]) -> Chain:
    """Rules 1 to 3 and 12."""
    ordered = _in_order([_named_truly(name, content) for name, content in sorted(contents.items())])
    lines = _Lines()
    own = [lines.follow(record, is_own=True) for record in ordered]
    others = [lines.places[r.digest] for r in lines.joined if isinstance(r.predicate, RunStart | RunEnd)]
    return Chain(
        tuple(ordered),
        tuple(cast(Record[Registration], r) for r in ordered if isinstance(r.predicate, Registration)),
        _attempts(own),
        joined=tuple(lines.joined),
        other_runs=_attempts(others),
        parted_after=min((place.shared for place in others), default=None),
    )


def _attempts(places: Iterable[_Place]) -> tuple[Attempt, ...]:
    return tuple({place.attempt.start.digest: place.attempt for place in places if place.attempt}.values())


def _named_truly(name: str, content: bytes) -> Record[Predicate]:
    require(not content.startswith(b"<<<<<<<"), f"signatures/{name} holds a conflict from git. {JOIN}")
    record = records.read(f"signatures/{name}", content)
    require(record.name == name, f"signatures/{name} holds the record {record.name}. {RESTORE} {JOIN}")
    return record


def _in_order(unordered: list[Record[Predicate]]) -> list[Record[Predicate]]:
    after: dict[str | None, Record[Predicate]] = {}
    for record in unordered:
        rival = after.setdefault(record.predicate.previous, record)
        require(
            rival is record,
            f"signatures/{record.name} forks the chain: it follows the same record as {rival.name}. {JOIN}",
        )
    ordered: list[Record[Predicate]] = []
    while following := after.pop(ordered[-1].digest if ordered else None, None):
        ordered.append(following)
    unlinked = {record.digest for record in after.values()}
    for record in after.values():
        require(
            record.predicate.previous in unlinked,
            f"signatures/{record.name} follows a record that is missing or was replaced. "
            f"Restore the published records. {JOIN}",
        )
    return ordered


def _check_registration(
    record: Record[Registration], earlier: Record[Registration] | None, run_started: bool
) -> None:
    predicate = record.predicate
    require_of(
        record, predicate.number == (earlier.predicate.number + 1 if earlier else 1), "is out of sequence"
    )
    require_of(record, protocol.FILE in record.files, "signs no protocol")
    require_of(record, protocol.FILE not in predicate.hash_only, "signs no protocol that travels")
    require_of(record, not any(map(_CACHE.search, record.files)), "signs a cache of compiled code")
    expected = None
    if earlier:
        reason = predicate.amendment.reason if predicate.amendment else "none"
        expected = amendment(reason, earlier.files, record.files, run_started)
    require_of(record, predicate.amendment == expected, "misstates what it amends")


def _ended(attempt: Attempt, end: Record[RunEnd]) -> Attempt:
    predicate = end.predicate
    own = attempt.start.digest, attempt.number, attempt.registration.digest
    require_of(
        end, (predicate.previous, predicate.number, predicate.registration) == own, "does not end its own run"
    )
    require_of(end, all(name.startswith("results/") for name in end.files), "signs a non-result")
    require_of(end, not any(map(is_table, predicate.hash_only)), "withholds a table")
    succeeded = bool(predicate.steps) and all(step.exit_code == 0 for step in predicate.steps)
    require_of(end, succeeded or predicate.outcome != "complete", "calls a failed run complete")
    return Attempt(attempt.registration, attempt.start, end)


def is_table(name: str) -> bool:
    return name.startswith("results/tables/")
