"""A study's records in their order: its registrations, and its attempts at a run."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from prereg.evidence import keys
from prereg.evidence.records import Predicate, Record, Registration, RunEnd, RunStart


@dataclass(frozen=True)
class Attempt:
    registration: Record[Registration]
    start: Record[RunStart]
    end: Record[RunEnd] | None = None

    @property
    def number(self) -> int:
        return self.start.predicate.number

    @property
    def outcome(self) -> str:
        return self.end.predicate.outcome if self.end else "unfinished"


@dataclass(frozen=True)
class Chain:
    records: tuple[Record[Predicate], ...]
    registrations: tuple[Record[Registration], ...]
    attempts: tuple[Attempt, ...]
    joined: tuple[Record[Predicate], ...] = ()  # the records of other copies, which amendments disclose
    other_runs: tuple[Attempt, ...] = ()  # the attempts among those
    # How many registrations the first copy to run apart had in common with this one.
    parted_after: int | None = None
    is_plan: bool = False  # it ends with the registration that a plan is of, and stands for no results

    @property
    def newest(self) -> Record[Registration]:
        return self.registrations[-1]

    @property
    def graded(self) -> Record[Registration]:
        """The registration that produced the results, or the newest while there are none."""
        return self.attempts[-1].registration if self.attempts and not self.is_plan else self.newest

    @property
    def current_run(self) -> Record[RunEnd] | None:
        """The newest run, if it is complete and no amendment has superseded it."""
        last = self.attempts[-1] if self.attempts else None
        if last and last.outcome == "complete" and last.registration is self.newest:
            return last.end
        return None

    @property
    def fingerprints(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(record.fingerprint for record in self.records))

    @property
    def named_keys(self) -> frozenset[str]:
        """The fingerprints of all whom any registration names as an author."""
        return frozenset().union(*map(_named_by, self.registrations))

    def results_were_known(self, registration: Record[Registration]) -> bool:
        """Whether a run had started before it, or may have in another copy."""
        predicate = registration.predicate
        in_another_copy = self.parted_after is not None and predicate.number > self.parted_after
        return in_another_copy or bool(predicate.amendment and predicate.amendment.after_a_run_started)

    def keys_to_name(self, sealer: str | None = None) -> tuple[str, ...]:
        """The fewest fingerprints that a reader must trust, for these records and a seal by this key."""
        needed = [record.fingerprint for record in unvouched(self.records)]
        if sealer and sealer not in _named_by(self.newest):
            needed.append(sealer)
        return tuple(dict.fromkeys(needed))

    def introductions(self, sealer: str) -> tuple[str, ...]:
        """The registrations that lead to this key from one that a reader must name, for its seal to carry."""
        needed, key = self.keys_to_name(sealer), sealer
        path: list[str] = []
        while key not in needed:
            first = next(record for record in self.registrations if key in _named_by(record))
            path.insert(0, first.text)
            key = first.fingerprint
        return tuple(path)


def unvouched(
    signed: Iterable[Record[Predicate]], trusted: Collection[str] = (), revoked: Collection[str] = ()
) -> list[Record[Predicate]]:
    """The records whose key is neither trusted, nor named by the last registration before them.

    If there is none, then every record is trusted, each by way of those before it.
    """
    unknown, named = [], frozenset[str]()
    for record in signed:
        if record.fingerprint not in trusted and record.fingerprint not in named:
            unknown.append(record)
        if isinstance(record.predicate, Registration):
            named = frozenset(map(keys.fingerprint, record.predicate.authors)).difference(revoked)
    return unknown


def _named_by(registration: Record[Registration]) -> frozenset[str]:
    return frozenset(map(keys.fingerprint, registration.predicate.authors))
