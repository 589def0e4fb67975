"""The whole trust decision. Nothing here reads a file, the clock or the network.

A study verifies when all of these hold. Every refusal is raised below, but for a file that cannot be decoded
as what it claims to be; a record whose signature does not hold is such a file. ``grades`` adds further claims.

1. The records form one chain. It opens with registration 1, each record names the digest of the one
   before it, numbers count up without a gap, and each file bears its record's name.
2. A registration signs a protocol, which travels, and no compiled cache, which would outrank its source. An amendment states truly which files changed, and
   whether a run had started.
3. A run starts from the newest registration, and its end record comes right after its start record. That
   signs only results, withholds no table, and calls the run complete only if every step succeeded.
4. The study's files are those of the newest registration, and the results those of the newest run: none
   changed, added or missing. A hash-only file, or an earlier run's result, may be absent.
5. The records say what the signed protocol says: its title, its seed and its steps.
6. A start record names no input but the pilots' log and what the registration promised, and whatever it
   names is there, unchanged. A time stamp is for its registration's bytes, a beacon
   round is the promised one and bears the beacon's signature, and a challenge opens the promised commitment.
7. If the user pinned a registration, it is the one that produced the results.
8. Every record's key is trusted, and the report's too: named by the user or, if they name none, their own.
9. A report's seal covers all its bytes, and follows the run that produced the results. The report may
   withhold only tables, and none that a check or a finding rests on.
10. A report carries a registered study, no record later than its own run, and no file that is not signed.
11. A certificate is of this run and this report, and its verdict follows from what it lists.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import cast

from prereg import protocol
from prereg.errors import AlteredPages, BrokenEvidence
from prereg.evidence import beacon, challenge, envelope, records, seal
from prereg.evidence.chain import Attempt, Chain
from prereg.evidence.challenge import Opened
from prereg.evidence.changes import amendment
from prereg.evidence.records import (
    Certificate,
    Commitment,
    Predicate,
    Record,
    Registration,
    Reveal,
    RunEnd,
    RunStart,
    Seal,
    Verdict,
)

INPUTS = "inputs"  # under signatures/: what a run was given after its registration
_CACHE = re.compile(r"(?i)(^|/)__pycache__/|\.(py[co]|nb[ic])$")
_RESTORE = "Restore it from the published copy."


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


def _require(holds: object, fault: str, details: Sequence[str] = ()) -> None:
    if not holds:
        raise BrokenEvidence(fault, details)


def _require_of(record: Record[Predicate], holds: object, fault: str) -> None:
    _require(holds, f"signatures/{record.name} {fault}. Restore the published records.")


def link(contents: Mapping[str, bytes]) -> Chain:
    """Rules 1 to 3."""
    ordered = _in_order([_named_truly(name, content) for name, content in sorted(contents.items())])
    registrations: list[Record[Registration]] = []
    attempts: list[Attempt] = []
    for record in ordered:
        if type(record.predicate) is Registration:
            registration = cast(Record[Registration], record)
            _check_registration(registration, registrations, bool(attempts))
            registrations.append(registration)
        elif isinstance(record.predicate, RunStart) and registrations:
            _require_of(record, record.predicate.number == len(attempts) + 1, "is out of sequence")
            is_newest = record.predicate.registration == registrations[-1].digest
            _require_of(record, is_newest, "is not for the newest registration")
            attempts.append(Attempt(registrations[-1], cast(Record[RunStart], record)))
        else:
            _require_of(
                record, isinstance(record.predicate, RunEnd) and attempts, "has no place in the chain"
            )
            attempts[-1] = _ended(attempts[-1], cast(Record[RunEnd], record))
    return Chain(tuple(ordered), tuple(registrations), tuple(attempts))


def _named_truly(name: str, content: bytes) -> Record[Predicate]:
    record = records.read(f"signatures/{name}", content)
    _require(record.name == name, f"signatures/{name} holds the record {record.name}. {_RESTORE}")
    return record


def _in_order(unordered: list[Record[Predicate]]) -> list[Record[Predicate]]:
    after: dict[str | None, Record[Predicate]] = {}
    for record in unordered:
        rival = after.setdefault(record.predicate.previous, record)
        _require_of(record, rival is record, f"forks the chain: it follows the same record as {rival.name}")
    ordered: list[Record[Predicate]] = []
    while following := after.pop(ordered[-1].digest if ordered else None, None):
        ordered.append(following)
    unlinked = {record.digest for record in after.values()}
    for record in after.values():
        _require_of(
            record, record.predicate.previous in unlinked, "follows a record that is missing or was replaced"
        )
    return ordered


def _check_registration(
    record: Record[Registration], earlier: Sequence[Record[Registration]], run_started: bool
) -> None:
    predicate = record.predicate
    _require_of(record, predicate.number == len(earlier) + 1, "is out of sequence")
    _require_of(record, protocol.FILE in record.files, "signs no protocol")
    _require_of(record, protocol.FILE not in predicate.hash_only, "signs no protocol that travels")
    _require_of(record, not any(map(_CACHE.search, record.files)), "signs a cache of compiled code")
    expected = None
    if earlier:
        reason = predicate.amendment.reason if predicate.amendment else "none"
        expected = amendment(reason, earlier[-1].files, record.files, run_started)
    _require_of(record, predicate.amendment == expected, "misstates what it amends")


def _ended(attempt: Attempt, end: Record[RunEnd]) -> Attempt:
    predicate = end.predicate
    own = attempt.start.digest, attempt.number, attempt.registration.digest
    _require_of(
        end, (predicate.previous, predicate.number, predicate.registration) == own, "does not end its own run"
    )
    _require_of(end, all(name.startswith("results/") for name in end.files), "signs a non-result")
    _require_of(end, not any(map(is_table, predicate.hash_only)), "withholds a table")
    succeeded = bool(predicate.steps) and all(step.exit_code == 0 for step in predicate.steps)
    _require_of(end, succeeded or predicate.outcome != "complete", "calls a failed run complete")
    return Attempt(attempt.registration, attempt.start, end)


def is_table(name: str) -> bool:
    return name.startswith("results/tables/")


def check_files(source_faults: Sequence[str], result_faults: Sequence[str]) -> None:
    """Rule 4, on what ``compare`` has found."""
    advice = "move them away and make the results again with `prereg run`"
    if source_faults:
        advice = 'disclose a change with `prereg amend -m "REASON"`'
    _require(
        not source_faults and not result_faults,
        f"The study differs from what was signed. Restore these files; the author can {advice}:",
        [*source_faults, *result_faults],
    )


def check_protocol(chain: Chain, plan: protocol.Protocol) -> None:
    """Rule 5."""
    predicate = chain.newest.predicate
    _require(
        (plan.title, *plan.promised_seed) == (predicate.title, predicate.seed, predicate.beacon_round),
        f"signatures/{chain.newest.name} misstates its protocol's title or seed. Ask the author.",
    )
    if run := chain.current_run:
        _require(
            [step.name for step in run.predicate.steps] == [step.name for step in plan.steps],
            f"signatures/{run.name} did not run the protocol's steps. Ask the author.",
        )


def stamp_name(registration: Record[Registration]) -> str:
    return registration.name.removesuffix(".json") + ".tsr"


def pilots_name(run: int) -> str:
    return f"pilots-{run:03}.jsonl"


def named_by(attempt: Attempt) -> dict[str, str]:
    """The files under signatures/ that a start record names, with their hashes."""
    predicate = attempt.start.predicate
    named = {f"{INPUTS}/{name}": digest for name, digest in predicate.inputs.items()}
    return named | ({stamp_name(attempt.registration): predicate.stamp} if predicate.stamp else {})


def check_named_files(chain: Chain, present: Mapping[str, bytes]) -> None:
    """Rule 6. ``present`` holds files by their names under signatures/."""
    for attempt in chain.attempts:
        start, promised = attempt.start.name, attempt.registration.predicate.beacon_round
        allowed = {pilots_name(attempt.number), beacon.file_name(promised) if promised else ""}
        others = [
            name
            for name in attempt.start.predicate.inputs
            if not re.fullmatch(rf"{challenge.PREFIX}\w+\.json", name)
        ]
        _require_of(
            attempt.start, allowed.issuperset(others), "names an input that its registration did not promise"
        )
        for name, digest in named_by(attempt).items():
            _require(name in present, f"signatures/{name} is missing, though {start} names it. {_RESTORE}")
            _require(
                hashlib.sha256(present[name]).hexdigest() == digest,
                f"signatures/{name} is not the file that {start} names. {_RESTORE}",
            )


def checked_stamps(
    chain: Chain, present: Mapping[str, bytes], judge: Callable[[bytes, bytes], Stamp]
) -> dict[str, Stamp]:
    """Rule 6: the stamps, by their registration's digest. ``judge`` takes a stamp and the bytes it is for."""
    stamps = {}
    for registration in chain.registrations:
        if (name := stamp_name(registration)) in present:
            try:
                stamps[registration.digest] = judge(
                    present[name], envelope.decode(registration.content).payload
                )
            except ValueError as fault:
                raise BrokenEvidence(f"signatures/{name} {fault}. {_RESTORE}") from None
    return stamps


def checked_seed(chain: Chain, present: Mapping[str, bytes]) -> str | None:
    """Rule 6: the newest registration's seed, unless it still waits for its round of the beacon."""
    seed = chain.newest.predicate.seed
    for attempt in chain.attempts:
        if number := attempt.registration.predicate.beacon_round:
            name = f"{INPUTS}/{beacon.file_name(number)}"
            promise = f"does not name round {number} of the beacon, which was promised"
            _require_of(attempt.start, name in named_by(attempt), promise)
            try:
                drawn = beacon.seed(beacon.signature(present[name], number))
            except ValueError as fault:
                raise BrokenEvidence(f"signatures/{name} {fault}. {_RESTORE}") from None
            seed = drawn if attempt.registration is chain.newest else seed
    return seed


def checked_challenges(
    chain: Chain, plan: protocol.Protocol, present: Mapping[str, bytes]
) -> dict[int, Opened]:
    """Rule 6: the challenge of each run that had one, by the run's number."""
    by_run = {}
    promised = [plan.challenge.commitment] if plan.challenge else []
    for attempt in chain.attempts:
        names = [name for name in named_by(attempt) if name.startswith(f"{INPUTS}/{challenge.PREFIX}")]
        given = [checked_reveal(f"signatures/{name}", present[name]) for name in names]
        _require_of(attempt.start, len(given) <= 1, "names more than one challenge")
        if attempt.registration is chain.newest:
            as_promised = [one.commitment for one in given] == promised
            _require_of(attempt.start, as_promised, "does not name the challenge that the protocol promises")
        if given:
            by_run[attempt.number] = given[0]
    return by_run


def checked_reveal(name: str, stored: bytes) -> Opened:
    """Rule 6: a reveal opens its own commitment, under the key that made that commitment."""
    opened = Opened(records.read_as(Reveal, name, stored))
    predicate, advice = opened.record.predicate, "Ask the challenger for a sound reveal."
    sealed = records.read_as(
        Commitment, f"The commitment in {name}", predicate.commitment.encode(errors="replace")
    )
    _require(
        sealed.digest == predicate.previous,
        f"{name} carries another commitment than the one that it names. {advice}",
    )
    _require(
        sealed.predicate.signer == predicate.signer,
        f"{name} is not signed by the key that sealed the challenge. {advice}",
    )
    _require(
        sealed.files == challenge.sealed_subject(bytes.fromhex(predicate.salt), opened.content),
        f"{name} holds a challenge that was changed after it was sealed. {advice}",
    )
    _require(
        opened.record.files == challenge.opened_subject(opened.content),
        f"{name} misstates the challenge's hash. {advice}",
    )
    return opened


def check_pin(chain: Chain, digest: str) -> None:
    """Rule 7."""
    numbers = {registration.digest: registration.predicate.number for registration in chain.registrations}
    _require(
        digest in numbers,
        f"No registration of this study has the digest {digest}. Ask for the study that has.",
    )
    _require(
        digest == chain.graded.digest,
        f"You pinned registration {numbers.get(digest)}, but this study stands on registration "
        f"{chain.graded.predicate.number}. Read the amendments, and pin {chain.graded.digest} if you accept them.",
    )


def untrusted_keys(signed: Iterable[Record[Predicate]], signers: Signers) -> list[str]:
    """Rule 8: the keys that are not trusted. If the user named their signers, any such key is a failure."""
    unknown = [record for record in signed if record.fingerprint not in signers.fingerprints]
    _require(
        not (unknown and signers.named),
        "The study is not signed by the key that you named. Ask the author about these:",
        [f"{record.name} is signed by {record.fingerprint}" for record in unknown],
    )
    return list(dict.fromkeys(record.fingerprint for record in unknown))


def checked_seal(name: str, content: bytes) -> Record[Seal]:
    """Rule 9: the seal, if it covers every byte of the PDF."""
    try:
        sealed = seal.find(name, content)
        _require(sealed.is_intact, f"{name} has changed since it was sealed.")
        _require(sealed.original == content, f"{name} has bytes added or changed after its seal.")
    except BrokenEvidence as fault:
        raise AlteredPages(fault.message.removesuffix(_RESTORE).strip()) from None
    return sealed.record


def check_report(chain: Chain, sealed: Record[Seal]) -> None:
    """Rule 9."""
    end = chain.attempts[-1].end if chain.attempts else None
    _require(
        end and end.predicate.outcome == "complete" and sealed.predicate.previous == end.digest,
        "results/report.pdf is the report of another run or study. Get the right one.",
    )


def check_withheld(withheld: Collection[str], absent: Collection[str], rested_on: Collection[str]) -> None:
    """Rule 9. ``rested_on`` are the tables of checks and findings, by their paths."""
    _require(
        all(map(is_table, withheld)),
        "results/report.pdf withholds results that the protocol publishes. Ask the author.",
    )
    hidden = sorted(set(rested_on).intersection(absent))
    _require(
        not hidden, "The report withholds tables that its checks or findings rest on. Ask for these:", hidden
    )


def check_carries_study(name: str, carried: Collection[str]) -> None:
    """Rule 10, before the files are read."""
    has_records = any(path.startswith("signatures/") for path in carried)
    takes_reports_place = any(
        f"{path}/".startswith(f"results/{seal.REPORT}/") or path == "results" for path in carried
    )
    _require(
        has_records and not takes_reports_place,
        f"{name} does not carry a registered study. Ask the author for a sound report.",
    )


def check_carried(name: str, carried: Collection[str], chain: Chain, evidence: Collection[str]) -> None:
    """Rule 10. ``evidence`` names the records and witnesses under signatures/ that have verified."""
    run = chain.current_run
    _require(run, f"{name} carries records that come after its own run, or no complete run. Ask the author.")
    signed = {*chain.newest.files, *(run.files if run else ()), *(f"signatures/{path}" for path in evidence)}
    extra = sorted(set(carried) - signed)
    _require(not extra, f"{name} carries files that no record signs. Ask the author:", extra)


def verdict(contradictions: Collection[object], doubts: Collection[object]) -> Verdict:
    return "contradicted" if contradictions else "inconclusive" if doubts else "confirmed"


def check_certificate(chain: Chain, report: str | None, audit: Record[Certificate]) -> None:
    """Rule 11. ``report`` is the SHA-256 of the whole PDF, if there is one."""
    predicate, run = audit.predicate, chain.current_run
    other = "The certificate is of another run or another report. Give the one for this report."
    _require(run and predicate.previous == run.digest, other)
    _require(not report or audit.files.get(seal.REPORT, report) == report, other)
    _require(
        predicate.verdict == verdict(predicate.contradictions, predicate.doubts),
        "The certificate's verdict does not follow from what it lists. Ask the auditor.",
    )
