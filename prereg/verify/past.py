"""What a study was before its amendments, as far as that is proved.

All that is read here travels in the report, so a folder and its PDF give the same table of deviations.
"""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from prereg import files
from prereg.errors import BrokenEvidence
from prereg.evidence import history_rules, trust_rules
from prereg.evidence.chain import Attempt, Chain
from prereg.evidence.records import Record, Registration
from prereg.folder import history, pilot_log, source
from prereg.folder.selection import SIGNATURES
from prereg.protocol import FILE, Protocol
from prereg.tables import Tables, simulations
from prereg.tables.deviations import sources, table
from prereg.tables.deviations.rows import Run, Version, amended, as_lines
from prereg.verify import witnesses

# Bytes, which leave a report's attachment room for the study itself. What does not fit counts as missing.
ROOM_FOR_TEXT, ROOM_FOR_TABLES = 16 << 20, 48 << 20
_LEAST = 2048  # that a file counts for, which bounds their number


@dataclass(frozen=True)
class Past:
    files: dict[str, bytes] = field(default_factory=dict)  # those that travel, by name under signatures/
    versions: Sequence[Version] = ()
    runs: Sequence[Run] = ()
    pilot_seeds: frozenset[str] = frozenset()
    runs_elsewhere: int = 0  # attempts in other copies of the study
    first_run: Version | None = None  # the version on which the first attempt started

    @cached_property
    def deviations(self) -> table.Deviations:
        return (
            table.compute(self.versions, self.runs, self.pilot_seeds, self.runs_elsewhere, self.first_run)
            if self.versions
            else table.Deviations()
        )

    def since(self, registration: int) -> list[str]:
        """Lines that tell what has changed after this registration."""
        rows = [row for row in self.deviations.rows if row.registration > registration]
        count, late = sum(row.is_of_substance for row in rows), sum(row.is_late for row in rows)
        told = f"{count or 'no'} change{'s' if count > 1 else ''} of substance"
        if late:
            told += f", {late} made when results were or may have been known"
        lines = [f"Since registration {registration}: {told}."]
        for version in self.versions[registration:]:
            lines.append(amended(version.number, version.known, version.reason))
            lines += (
                line for row in rows if row.registration == version.number for line in as_lines(row.as_dict())
            )
        return [*lines, *(notice.text for notice in self.deviations.notices)]


def gather(root: Path, chain: Chain, plan: Protocol) -> Past:
    history.check(root)
    reader = _Reader(root, chain, plan)
    versions = reader.versions()
    seeds = {str(int(pilot.seed)) for pilot in _pilots(root, chain)}
    # A pilot's seed follows from the protocol's, so this holds even if the log of pilots was deleted.
    seeds |= {pilot_log.seed_for(version.plan) for version in versions[:-1] if version.plan}
    for place in range(_first_foreseen(chain, plan, versions, seeds), len(versions)):
        if versions[place].known == "no":
            versions[place] = replace(versions[place], known="possibly")
    ended = [attempt for attempt in chain.attempts if attempt.end]
    runs = reader.runs(ended, versions) if versions[1:] or ended[1:] else []
    first_run = versions[chain.attempts[0].registration.predicate.number - 1] if chain.attempts else None
    return Past(reader.carried, versions, runs, frozenset(seeds), len(chain.other_runs), first_run)


def check_pin(root: Path, chain: Chain, plan: Protocol, digest: str, accepted: str | None = None) -> None:
    """Hold the study to a pinned registration. If that is an earlier one, the refusal lists what changed since.

    The user may have ``accepted`` those changes, by naming the registration to which they lead.
    """
    earlier = [record.digest for record in chain.registrations[: chain.graded.predicate.number]]
    if accepted is not None and digest in earlier:
        digest = accepted
    try:
        trust_rules.check_pin(chain, digest)
    except BrokenEvidence as refusal:
        if digest not in earlier:
            raise
        raise BrokenEvidence(
            refusal.message, gather(root, chain, plan).since(earlier.index(digest) + 1)
        ) from None


def _pilots(root: Path, chain: Chain) -> list[pilot_log.LoggedPilot]:
    logs = {
        name: files.read_signed(root / SIGNATURES / name, digest, witnesses.LARGEST)
        for attempt in chain.attempts
        for name, digest in trust_rules.named_by(attempt).items()
        if name.endswith(trust_rules.pilots_name(attempt.number))
    }
    return pilot_log.disclosed(chain.registrations, logs)


def _first_foreseen(chain: Chain, plan: Protocol, versions: Sequence[Version], seeds: Container[str]) -> int:
    """The place of the first registration that had a pilot's seed, or changed after a pilot gave these results."""
    results = pilot_log.results_digest(plan, chain.current_run.files) if chain.current_run else None
    for place, (record, version) in enumerate(zip(chain.registrations, versions, strict=True)):
        alike = [pilot for pilot in pilot_log.disclosed([record], {}) if results and pilot.results == results]
        if version.seed in seeds or (alike and not alike[0].is_of(record.files)):
            return place
    return len(versions)


def _seed(registration: Registration) -> str:
    if registration.seed is None:
        return f"round {registration.beacon_round} of the beacon"
    return registration.seed.lstrip("0") or "0"


class _Reader:
    def __init__(self, root: Path, chain: Chain, plan: Protocol) -> None:
        self._root, self._chain, self._plan = root, chain, plan
        self.carried: dict[str, bytes] = {}
        self._texts: dict[str, bytes] = {}
        self._read_tables: dict[object, Tables] = {}
        self._room = {"text": ROOM_FOR_TEXT, "tables": ROOM_FOR_TABLES}
        withheld = set(chain.newest.predicate.hash_only)
        self._present = {digest: name for name, digest in chain.newest.files.items() if name not in withheld}

    def versions(self) -> list[Version]:
        chain, newest = self._chain, self._chain.newest
        plans: dict[str, Protocol | None] = {newest.files[FILE]: self._plan}
        versions: list[Version] = []
        for record, known in zip(chain.registrations, history_rules.results_known(chain), strict=True):
            digest, predicate = record.files[FILE], record.predicate
            if digest not in plans:
                plans[digest] = history.protocol_of(self._root, record) if self._read(digest) else None
            if own := plans[digest]:
                history_rules.check_earlier_protocol(record, own)
            # No release of format v1 can go on from a later record.
            is_v1 = versions[-1].is_v1 if versions else len(chain.registrations) > 1
            versions.append(
                Version(
                    predicate.number,
                    own,
                    _seed(predicate),
                    record.files,
                    self._texts,
                    self._private(record, own),
                    predicate.amendment.reason if predicate.amendment else "",
                    known,
                    is_v1 and history_rules.is_v1(record),
                )
            )
        self._read_changed(versions)
        named = self._named_in_code(versions)
        return [replace(version, named_in_code=named) for version in versions]

    def _named_in_code(self, versions: Sequence[Version]) -> frozenset[str]:
        """The changed files that look like prose, but whose names a command has, or a script that travels quotes."""
        changed = {
            name for old, new in pairwise(versions) for name, _ in old.files.items() ^ new.files.items()
        }
        prose = list(filter(sources.may_be_prose, changed))
        if not prose:
            return frozenset()
        code = "\n".join(source.scripts({name: str(self._root / name) for name in self._present.values()}))
        quoted = set(re.findall(r"""["'/]([^"'/\n]+)(?=["'])""", code))
        steps = (step for version in versions if version.plan for step in version.plan.steps)
        quoted.update(part for step in steps for word in step.command for part in re.split(r"[\s/=<]", word))
        return frozenset(name for name in prose if name.rpartition("/")[2] in quoted)

    def _private(self, record: Record[Registration], own: Protocol | None) -> frozenset[str]:
        if record is self._chain.newest:
            return frozenset(record.predicate.hash_only)
        return history.private_files(record, own, self._chain.newest, self._plan)

    def _read_changed(self, versions: Sequence[Version]) -> None:
        """Both texts of each file that an amendment changed, and first those of templates."""
        wanted = []
        for old, new in pairwise(versions):
            templates = {old.template, new.template}
            for name in sorted({*old.files, *new.files}):
                if old.files.get(name) != new.files.get(name) or (name in templates and len(templates) > 1):
                    sides = (v for v in (old, new) if name in v.files and name not in v.private)
                    wanted += [(name not in templates, version.files[name]) for version in sides]
        for _, digest in sorted(wanted, key=lambda pair: pair[0]):
            self._read(digest)

    def _read(self, digest: str) -> bool:
        if digest not in self._texts:
            places = [self._present[digest]] if digest in self._present else []
            path = history.locate(self._root, digest, places, history.LARGEST_TEXT)
            if not path or not self._fits(path, "text"):
                return False
            self._texts[digest] = files.read_signed(path, digest, history.LARGEST_TEXT)
            if not places:
                self.carried[history_rules.kept_name(digest)] = self._texts[digest]
        return True

    def _fits(self, path: Path, kind: str) -> bool:
        size = max(path.stat().st_size, _LEAST)
        if size > self._room[kind]:
            return False
        self._room[kind] -= size
        return True

    def runs(self, ended: Sequence[Attempt], versions: Sequence[Version]) -> list[Run]:
        """Of the present run, the tables that any protocol's rules read; of others, their own protocol's."""
        travelling: set[str] = set()  # the hashes of the tables that the report carries in any case
        runs = []
        for attempt in sorted(ended, key=lambda attempt: attempt.end is not self._chain.current_run):
            version = versions[attempt.registration.predicate.number - 1]
            is_present = attempt.end is self._chain.current_run
            needed = history.wanted_tables(attempt, [version.plan])
            plans = [own.plan for own in versions] if is_present else [version.plan, self._plan]
            located = history.locate_tables(self._root, attempt, history.wanted_tables(attempt, plans))
            tables = self._tables(attempt, located, version.plan)
            private = history.private_tables(attempt, tables, version.plan, self._plan, version.private)
            if is_present:
                sure = self._plan.rests_on(tables.names) | simulations.names(tables)
                travelling = {tables.digest(name) for name in sure & located.keys()}
            absent = {
                name
                for name, path in located.items()
                if name in private or not self._carry(path, tables.digest(name), travelling)
            }
            tables = self._tables(
                attempt, {n: p for n, p in located.items() if n not in absent}, version.plan
            )
            lacking = () if is_present else tuple(name for name in needed if not tables.has(name))
            is_complete = attempt.outcome == "complete"
            runs.append(Run(attempt.number, version, is_complete, tables, lacking, _pictures(attempt)))
        return sorted(runs, key=lambda run: run.number)

    def _tables(self, attempt: Attempt, located: dict[str, Path], own: Protocol | None) -> Tables:
        """Runs with the same tables share one reading of them, as after each of ten corrections to the prose."""
        tables = history.as_tables(attempt, located, own)
        signed = tuple((name, tables.digest(name), name in located) for name in tables.names)
        return self._read_tables.setdefault((signed, own.varying if own else ()), tables)

    def _carry(self, path: Path, digest: str, travelling: Container[str]) -> bool:
        name = history_rules.kept_name(digest)
        if digest not in travelling and name not in self.carried:
            if not self._fits(path, "tables"):
                return False
            self.carried[name] = files.read_signed(path, digest, ROOM_FOR_TABLES)
        return True


def _pictures(attempt: Attempt) -> dict[str, str]:
    made = attempt.end.files if attempt.end else {}
    return {name: digest for name, digest in made.items() if name.lower().endswith((".png", ".svg", ".pdf"))}
