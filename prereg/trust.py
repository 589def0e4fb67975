"""The whole trust decision. Nothing here reads a file, the clock or the network.

A study verifies when all of these hold:

1. Each record's signature holds under the key that it names (``records.read``).
2. The records form one chain. It opens with registration 1, each record names the digest of the one
   before it, numbers count up without a gap, and each file bears its record's name.
3. An amendment states truly which files changed, and whether a run had started.
4. A run starts from the newest registration, and its end record comes right after its start record.
5. The study's files are those of the newest registration: none changed, added or missing. A hash-only
   file may be absent, and is then "not checked".
6. The results are those of the newest run, by the same rule. Earlier runs' results may be absent.
7. If the auditor pinned a registration, it is the one that produced the results.
8. Every record's key is trusted, and the report's too: named by the auditor or, if they name none, their own.
9. A report's seal covers all its bytes (``seal.read``), and follows the run that produced the results.
   It may withhold no table that a check or a finding rests on.
10. A time stamp is for its registration's bytes, a beacon round bears the beacon's signature, a
    challenge opens the commitment that the protocol promises (``challenge.opened``), and whichever of them
    a start record names is there, unchanged (``witnesses.gather``).

Further claims are graded, and their absence is no fault:

11. A third party's date needs a stamp under a trusted root, which the run's start record names.
12. An unpredictable seed needs that stamp to precede the beacon's round by the stamp's accuracy.
13. An audit counts if it is of this run and this report, under a key that the user trusts as an
    auditor's and that signed nothing in the study. If such an audit found a difference, the study fails.
14. A challenge is blind if its reveal names the registration that produced the results, no run of another
    registration had any of its mechanisms, no step names a file outside the study, and its key is one that the user names as a challenger's and that signed nothing
    in the study.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import cast

from prereg import beacon, protocol, records
from prereg.challenge import Opened, parts
from prereg.errors import BrokenEvidence
from prereg.records import Amendment, Certificate, Predicate, Record, Registration, RunEnd, RunStart, Seal


@dataclass(frozen=True)
class Attempt:
    registration: Record[Registration]
    start: Record[RunStart]
    end: Record[RunEnd] | None = None

    @property
    def number(self) -> int:
        return self.start.says.number

    @property
    def outcome(self) -> str:
        return self.end.says.outcome if self.end else "unfinished"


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


@dataclass(frozen=True)
class Comparison:
    changed: tuple[str, ...]
    added: tuple[str, ...]
    missing: tuple[str, ...]
    not_checked: tuple[str, ...]


@dataclass(frozen=True)
class Signers:
    """The keys that this user trusts, and whether they named them or fell back on their own."""

    fingerprints: frozenset[str]
    named: bool


@dataclass(frozen=True)
class Stamp:
    time: datetime
    accuracy: timedelta
    authority: str | None  # None unless its signature holds under a trusted root


@dataclass(frozen=True)
class Claim:
    id: str
    title: str
    proved: bool
    detail: str


def link(contents: Mapping[str, bytes]) -> Chain:
    """Rules 1 to 4."""
    ordered = _in_order([_named_truly(name, content) for name, content in sorted(contents.items())])
    registrations: list[Record[Registration]] = []
    attempts: list[Attempt] = []
    for record in ordered:
        says = record.says
        if type(says) is Registration:
            _require(says.number == len(registrations) + 1, record, "is out of sequence")
            _require(
                protocol.FILE in record.files and protocol.FILE not in says.hash_only,
                record,
                "signs no protocol",
            )
            expected = None
            if registrations:
                reason = says.amendment.reason if says.amendment else "none"
                expected = amendment(reason, registrations[-1].files, record.files, bool(attempts))
            _require(says.amendment == expected, record, "misstates what it amends")
            registrations.append(cast(Record[Registration], record))
        elif isinstance(says, RunStart) and registrations:
            _require(says.number == len(attempts) + 1, record, "is out of sequence")
            _require(
                says.registration == registrations[-1].digest, record, "is not for the newest registration"
            )
            attempts.append(Attempt(registrations[-1], cast(Record[RunStart], record)))
        elif isinstance(says, RunEnd) and attempts:
            last = attempts[-1]
            follows = says.previous == last.start.digest and says.number == last.number
            _require(
                follows and says.registration == last.registration.digest, record, "does not end its own run"
            )
            _require(all(name.startswith("results/") for name in record.files), record, "signs a non-result")
            _require(not any(map(is_table, says.hash_only)), record, "withholds a table")
            succeeded = bool(says.steps) and all(step.exit_code == 0 for step in says.steps)
            _require(succeeded or says.outcome != "complete", record, "calls a failed run complete")
            attempts[-1] = Attempt(last.registration, last.start, cast(Record[RunEnd], record))
        else:
            _require(False, record, "has no place in the chain")
    return Chain(tuple(ordered), tuple(registrations), tuple(attempts))


def _named_truly(name: str, content: bytes) -> Record[Predicate]:
    record = records.read(f"signatures/{name}", content)
    if record.name != name:
        raise BrokenEvidence(
            f"signatures/{name} holds the record {record.name}. Restore the published records."
        )
    return record


def _in_order(found: list[Record[Predicate]]) -> list[Record[Predicate]]:
    after: dict[str | None, Record[Predicate]] = {}
    for record in found:
        rival = after.setdefault(record.says.previous, record)
        _require(rival is record, record, f"forks the chain: it follows the same record as {rival.name}")
    ordered: list[Record[Predicate]] = []
    while following := after.pop(ordered[-1].digest if ordered else None, None):
        ordered.append(following)
    unlinked = {record.digest for record in after.values()}
    for record in after.values():
        _require(record.says.previous in unlinked, record, "follows a record that is missing or was replaced")
    return ordered


def _require(holds: bool, record: Record[Predicate], fault: str) -> None:
    if not holds:
        raise BrokenEvidence(f"signatures/{record.name} {fault}. Restore the published records.")


def is_table(name: str) -> bool:
    return name.startswith("results/tables/")


def amendment(
    reason: str, before: Mapping[str, str], after: Mapping[str, str], run_started: bool
) -> Amendment:
    """Rule 3: what an amendment must say."""
    change = compare(before, after)
    return Amendment(
        reason=reason,
        changed=change.changed,
        added=change.added,
        removed=change.missing,
        after_a_run_started=run_started,
    )


def compare(
    signed: Mapping[str, str], found: Mapping[str, str], optional: Collection[str] = ()
) -> Comparison:
    """Rules 5 and 6."""
    absent = signed.keys() - found.keys()
    return Comparison(
        changed=tuple(sorted(name for name, digest in signed.items() if found.get(name, digest) != digest)),
        added=tuple(sorted(found.keys() - signed.keys())),
        missing=tuple(sorted(absent.difference(optional))),
        not_checked=tuple(sorted(absent.intersection(optional))),
    )


def check_pin(chain: Chain, digest: str) -> None:
    """Rule 7."""
    if digest == chain.graded.digest:
        return
    for registration in chain.registrations:
        if registration.digest == digest:
            raise BrokenEvidence(
                f"You pinned registration {registration.says.number}, but this study stands on registration "
                f"{chain.graded.says.number}. Read the amendments, and pin {chain.graded.digest} if you accept them."
            )
    raise BrokenEvidence(
        f"No registration of this study has the digest {digest}. Ask for the study that has."
    )


def strangers(signed: Iterable[Record[Predicate]], signers: Signers) -> list[str]:
    """Rule 8: the keys that are not trusted. If the user named their signers, any such key is a failure."""
    unknown = [record for record in signed if record.fingerprint not in signers.fingerprints]
    if unknown and signers.named:
        raise BrokenEvidence(
            "The study is not signed by the key that you named. Ask the author about these:",
            [f"{record.name} is signed by {record.fingerprint}" for record in unknown],
        )
    return list(dict.fromkeys(record.fingerprint for record in unknown))


def check_seal(chain: Chain, seal: Record[Seal]) -> None:
    """Rule 9. The tables that may not be withheld are checked once the protocol has been read."""
    end = chain.attempts[-1].end if chain.attempts else None
    if not end or end.says.outcome != "complete" or seal.says.previous != end.digest:
        raise BrokenEvidence("results/report.pdf is the report of another run or study. Get the right one.")
    if not all(map(is_table, seal.says.withheld)):
        raise BrokenEvidence(
            "results/report.pdf withholds results that the protocol publishes. Ask the author."
        )


def grade_bytes(chain: Chain, checked: int, not_checked: int) -> Claim:
    detail = f"{checked} files match their signed hashes"
    if not_checked:
        detail += f"; {not_checked} absent, not checked"
    if chain.graded is not chain.newest:
        detail += "; the code that produced the results has since been amended, and is not checked"
    return Claim("bytes_intact", "Bytes intact", True, detail)


def grade_signers(keys: Collection[str], unknown: Collection[str], signers: Signers) -> Claim:
    detail = "signed by a key that you named" if signers.named else "signed by you"
    if unknown:
        detail = "signed by a key that you have not named"
    if len(keys) > 1:
        detail += "; the key changed along the way, and continuity is unproved"
    return Claim("signer_trusted", "Signer trusted", not unknown, detail)


def grade_dating(chain: Chain, stamps: Mapping[str, Stamp]) -> tuple[Claim, Claim]:
    """Rules 11 and 12."""
    says, stamp = chain.graded.says, stamps.get(chain.graded.digest)
    date, by = f"self-dated {says.signed_at:%Y-%m-%d %H:%M %Z}", None
    if stamp and chain.attempts and not chain.attempts[-1].start.says.stamp:
        date += "; its time stamp came after the run had started, and does not count"
    elif stamp and not stamp.authority:
        date += "; its time stamp does not verify under a root that you trust (see --tsa-root)"
    elif stamp:
        by = stamp.time + stamp.accuracy
        date = f"registered by {by:%Y-%m-%d %H:%M:%S} UTC, according to {stamp.authority}"

    seed, unpredictable = "the author's choice", False
    if says.beacon_round:
        due = beacon.time_of(says.beacon_round)
        unpredictable = by is not None and by < due
        proof = "after the trusted time stamp" if unpredictable else "but no trusted time stamp precedes it"
        seed = f"round {says.beacon_round} of the quicknet beacon, at {due:%Y-%m-%d %H:%M:%S} UTC, {proof}"
    return (
        Claim("third_party_date", "Dated by a third party", by is not None, date),
        Claim("seed_unpredictable", "Seed unpredictable", unpredictable, seed),
    )


def grade_challenge(
    chain: Chain,
    plan: protocol.Protocol,
    given: Mapping[int, Opened],
    authors: Collection[str],
    challengers: Collection[str],
) -> Claim:
    """Rule 14. ``given`` holds the challenge of each run that had one."""
    opened = given.get(chain.current_run.says.number) if chain.current_run else None
    key = opened.record.fingerprint if opened else None
    if opened is None:
        fault = "no results of the newest registration come from a challenge"
    elif any(
        one.record.says.registration != chain.graded.digest
        or chain.attempts[run - 1].registration is not chain.graded
        for run, one in given.items()
        if parts(one.content) & parts(opened.content)
    ):
        fault = "it was revealed to another registration than the one that produced the results"
    elif any(word.startswith(("/", "../")) for step in plan.steps for word in step.command[1:]):
        fault = "a step names a file outside the study, which the registration did not freeze"
    elif key in authors:
        fault = "the challenge is signed by the author, and does not count"
    elif key not in challengers:
        fault = f"the challenge is signed by {key}; confirm whose key that is, and name it with --challenger"
    else:
        fault = None
    others = len({one.content for one in given.values()}) - 1
    granted = f"blind, on the challenger's word ({key})" + f"; other challenges run before: {others}" * (
        others > 0
    )
    return Claim("blind", "Blind challenge", not fault, fault or granted)


def grade_audit(
    chain: Chain,
    report: str | None,
    authors: Collection[str],
    audit: Record[Certificate] | None,
    auditors: Signers,
) -> tuple[Claim, ...]:
    """Rule 13. ``report`` is the SHA-256 of the whole PDF."""
    grades = [(False, "not audited")] * 3
    if audit:
        says, run = audit.says, chain.current_run
        if (
            not run
            or says.previous != run.digest
            or (report and audit.files.get("report.pdf", report) != report)
        ):
            raise BrokenEvidence(
                "The certificate is of another run or another report. Give the one for this report."
            )
        if audit.fingerprint in authors:
            grades = [(False, "the certificate is signed by the author, and does not count")] * 3
        elif audit.fingerprint not in auditors.fingerprints:
            grades = [
                (False, f"the certificate is signed by {audit.fingerprint}; name it with --auditor")
            ] * 3
        elif says.mismatches:
            raise BrokenEvidence(
                "The auditor found differences. Ask the author about these:", says.mismatches
            )
        else:
            extent = "{} of {} conditions".format(*says.replayed) if says.conditions else "every step, whole"
            extent += " (the certificate lists what was not covered)" if says.not_covered else ""
            pages = says.pages_compared and report is not None and "report.pdf" in audit.files
            found = (
                (says.re_executed, extent),
                (says.re_executed, f"{says.outputs_rebuilt} rebuilt"),
                (pages, "every page"),
            )
            grades = [
                (ok, f"{what}, by {audit.fingerprint}" if ok else "not covered by the audit")
                for ok, what in found
            ]
    titles = ("Conditions replayed", "Tables rebuilt", "Pages compared")
    return tuple(
        Claim(t.lower().replace(" ", "_"), t, *grade) for t, grade in zip(titles, grades, strict=True)
    )
