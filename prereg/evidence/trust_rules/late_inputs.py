"""Rule 6: what a run was given after its registration."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from prereg import protocol
from prereg.errors import BrokenEvidence
from prereg.evidence import beacon, challenge, envelope, records
from prereg.evidence.chain import Attempt, Chain
from prereg.evidence.challenge import Opened
from prereg.evidence.records import (
    Commitment,
    Record,
    Registration,
    Reveal,
)
from prereg.evidence.trust_rules.refusing import RESTORE, require, require_of

INPUTS = "inputs"  # under signatures/: what a run was given after its registration


@dataclass(frozen=True)
class Stamp:
    time: datetime
    accuracy: timedelta
    authority: str | None  # None unless its signature holds under a trusted root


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
        require_of(
            attempt.start, allowed.issuperset(others), "names an input that its registration did not promise"
        )
        for name, digest in named_by(attempt).items():
            require(name in present, f"signatures/{name} is missing, though {start} names it. {RESTORE}")
            require(
                hashlib.sha256(present[name]).hexdigest() == digest,
                f"signatures/{name} is not the file that {start} names. {RESTORE}",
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
                raise BrokenEvidence(f"signatures/{name} {fault}. {RESTORE}") from None
    return stamps


def checked_seed(chain: Chain, present: Mapping[str, bytes]) -> str | None:
    """Rule 6: the newest registration's seed, unless it still waits for its round of the beacon."""
    seed = chain.newest.predicate.seed
    for attempt in chain.attempts:
        if number := attempt.registration.predicate.beacon_round:
            name = f"{INPUTS}/{beacon.file_name(number)}"
            promise = f"does not name round {number} of the beacon, which was promised"
            require_of(attempt.start, name in named_by(attempt), promise)
            try:
                drawn = beacon.seed(beacon.signature(present[name], number))
            except ValueError as fault:
                raise BrokenEvidence(f"signatures/{name} {fault}. {RESTORE}") from None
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
        require_of(attempt.start, len(given) <= 1, "names more than one challenge")
        if attempt.registration is chain.newest:
            as_promised = [one.commitment for one in given] == promised
            require_of(attempt.start, as_promised, "does not name the challenge that the protocol promises")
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
    require(
        sealed.digest == predicate.previous,
        f"{name} carries another commitment than the one that it names. {advice}",
    )
    require(
        sealed.predicate.signer == predicate.signer,
        f"{name} is not signed by the key that sealed the challenge. {advice}",
    )
    require(
        sealed.files == challenge.sealed_subject(bytes.fromhex(predicate.salt), opened.content),
        f"{name} holds a challenge that was changed after it was sealed. {advice}",
    )
    require(
        opened.record.files == challenge.opened_subject(opened.content),
        f"{name} misstates the challenge's hash. {advice}",
    )
    return opened
