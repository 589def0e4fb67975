"""Evidence from third parties in a study's ``signatures/``: time stamps, the beacon's round, a challenge."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from prereg import atomic, beacon, challenge, envelope, files, store, trust
from prereg.chain import Chain
from prereg.errors import BadInput, BrokenEvidence, StepFailed
from prereg.protocol import Beacon, Protocol
from prereg.records import Record, Registration
from prereg.selection import SIGNATURES
from prereg.trust import INPUTS as INPUTS
from prereg.trust import stamp_name as stamp_name

_LARGEST = 1 << 20


@dataclass(frozen=True)
class Witnesses:
    stamps: dict[str, trust.Stamp]  # by the digest of the registration
    files: dict[str, bytes]  # by name under signatures/
    seed: str | None  # of the newest registration, unless it still waits for its round
    challenges: dict[int, challenge.Opened]  # by the number of the run that was given it

    def digest(self, name: str) -> str | None:
        return hashlib.sha256(self.files[name]).hexdigest() if name in self.files else None


@dataclass(frozen=True)
class Stamping:
    path: Path
    stamp: trust.Stamp
    is_new: bool
    missed_by_the_run: bool


def gather(root: Path, chain: Chain, plan: Protocol, tsa_roots: Sequence[Path]) -> Witnesses:
    """Read them, and put them to the rules."""
    folder = root / SIGNATURES
    names = [name for attempt in chain.attempts for name in trust.named_by(attempt)]
    names += map(stamp_name, chain.registrations)
    present = {name: files.read(folder / name, _LARGEST) for name in names if (folder / name).is_file()}
    trust.check_named_files(chain, present)

    stamped = {}
    if tsa_roots or any(name.endswith(".tsr") for name in present):
        from prereg import stamps  # slow to import

        stamped = trust.checked_stamps(
            chain, present, partial(stamps.judge, trusted=stamps.anchors(tsa_roots))
        )
    return Witnesses(
        stamped, present, trust.checked_seed(chain, present), trust.checked_challenges(chain, plan, present)
    )


def take_challenge(plan: Protocol, earlier: Witnesses, source: Path | None) -> challenge.Opened | None:
    """The promised challenge, from the challenger's reveal or from an earlier attempt."""
    if plan.challenge is None:
        if source:
            raise BadInput("The protocol promises no challenge. Leave out --challenge.")
        return None
    given = (
        [trust.checked_reveal(str(source), files.read(source, _LARGEST))]
        if source
        else earlier.challenges.values()
    )
    if fitting := [one for one in given if one.commitment == plan.challenge.commitment]:
        return fitting[-1]
    if source:
        raise BrokenEvidence(
            f"{source} opens another commitment than the protocol promises. Get the right reveal."
        )
    raise StepFailed(
        "The protocol promises a challenge. Send the registered study to the challenger for "
        "`prereg challenge reveal`, and give their file with --challenge."
    )


def _payload(registration: Record[Registration]) -> bytes:
    return envelope.decode(registration.content).payload


def stamp(root: Path, authority: str) -> Stamping:
    """Stamp the newest registration, unless it has a stamp."""
    from prereg import stamps

    with store.locked(root):
        chain = store.load(root)
        path, message = root / SIGNATURES / stamp_name(chain.newest), _payload(chain.newest)
        if is_new := not path.exists():
            atomic.write(path, stamps.request(message, authority))
        try:
            found = stamps.judge(files.read(path, _LARGEST), message, stamps.anchors())
        except ValueError as error:
            raise BrokenEvidence(f"{path} {error}. Remove it, and stamp again.") from None
        missed = any(a.registration is chain.newest and not a.start.says.stamp for a in chain.attempts[-1:])
        return Stamping(path, found, is_new, missed)


def take_round(root: Path, promised: Beacon, source: str | None) -> tuple[str, bytes]:
    """Get the promised round from a file, a relay, or an earlier attempt. Returns the seed and what to store."""
    number, kept = promised.round, root / SIGNATURES / INPUTS / beacon.file_name(promised.round)
    if source is None and not kept.exists():
        due = beacon.time_of(number)
        wait = f"It is due at {due:%Y-%m-%d %H:%M:%S} UTC; then give" if due > datetime.now(UTC) else "Give"
        raise StepFailed(
            f"The seed is round {number} of the quicknet beacon. {wait} --beacon download, or save "
            f"{beacon.address(beacon.RELAY, number)} and give --beacon FILE."
        )
    if source and (source == "download" or "://" in source):
        from prereg import network

        content = network.fetch(beacon.address(beacon.RELAY if source == "download" else source, number))
    else:
        content = files.read(Path(source or kept), _LARGEST)
    try:
        signed = beacon.signature(content, number)
    except ValueError as error:
        raise BrokenEvidence(f"{source or kept} {error}. Get round {number} from a drand relay.") from None
    return beacon.seed(signed), beacon.stored(number, signed)
