"""A study's records in their order: its registrations, and its attempts at a run."""

from dataclasses import dataclass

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

    @property
    def newest(self) -> Record[Registration]:
        return self.registrations[-1]

    @property
    def graded(self) -> Record[Registration]:
        """The registration that produced the results, or the newest while there are none."""
        return self.attempts[-1].registration if self.attempts else self.newest

    @property
    def current_run(self) -> Record[RunEnd] | None:
        """The newest run, if it is complete and no amendment has superseded it."""
        if self.attempts and self.attempts[-1].outcome == "complete" and self.graded is self.newest:
            return self.attempts[-1].end
        return None

    @property
    def fingerprints(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(record.fingerprint for record in self.records))
