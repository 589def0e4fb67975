"""Evidence from third parties in a study's ``signatures/``: time stamps, the beacon's round, a challenge."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from prereg import atomic, beacon, challenge, envelope, files, store, trust
from prereg.errors import BadInput, BrokenEvidence, StepFailed
from prereg.protocol import Beacon, Protocol
from prereg.records import Record, Registration
from prereg.selection import SIGNATURES

INPUTS = "inputs"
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


def stamp_name(registration: Record[Registration]) -> str:
    return registration.name.removesuffix(".json") + ".tsr"


def gather(root: Path, chain: trust.Chain, plan: Protocol, tsa_roots: Sequence[Path]) -> Witnesses:
    """Read and check them. Whatever a start record names must be there, unchanged."""
    folder, found, stamped = root / SIGNATURES, {}, {}

    def broken(name: str, fault: object) -> BrokenEvidence:
        return BrokenEvidence(f"{SIGNATURES}/{name} {fault}. Restore it from the published copy.")

    for attempt in chain.attempts:
        says = attempt.start.says
        named = {f"{INPUTS}/{name}": digest for name, digest in says.inputs.items()}
        for name, digest in (
            named | ({stamp_name(attempt.registration): says.stamp} if says.stamp else {})
        ).items():
            if not (folder / name).is_file():
                raise broken(name, f"is missing, though {attempt.start.name} names it")
            found[name] = files.read(folder / name, _LARGEST)
            if hashlib.sha256(found[name]).hexdigest() != digest:
                raise broken(name, f"is not the file that {attempt.start.name} names")

    with_stamps = [r for r in chain.registrations if (folder / stamp_name(r)).exists()]
    if with_stamps or tsa_roots:
        from prereg import stamps

        trusted = stamps.anchors(tsa_roots)
        for registration in with_stamps:
            name = stamp_name(registration)
            if name not in found:
                found[name] = files.read(folder / name, _LARGEST)
            try:
                stamped[registration.digest] = stamps.judge(found[name], _payload(registration), trusted)
            except ValueError as error:
                raise broken(name, error) from None

    seed = plan.seed if isinstance(plan.seed, str) else None
    for attempt in chain.attempts:
        if number := attempt.registration.says.beacon_round:
            name = f"{INPUTS}/{beacon.file_name(number)}"
            if beacon.file_name(number) not in attempt.start.says.inputs:
                raise broken(
                    attempt.start.name, f"does not name round {number} of the beacon, which was promised"
                )
            try:
                drawn = beacon.seed(beacon.signature(found[name], number))
            except ValueError as error:
                raise broken(name, error) from None
            seed = drawn if attempt.registration is chain.newest else seed
    return Witnesses(stamped, found, seed, _challenges(chain, plan, found))


def _challenges(
    chain: trust.Chain, plan: Protocol, found: Mapping[str, bytes]
) -> dict[int, challenge.Opened]:
    """A run of the newest registration must have been given just what its protocol promises."""
    opened: dict[int, challenge.Opened] = {}
    promised = [plan.challenge.commitment] if plan.challenge else []
    for attempt in chain.attempts:
        names = [
            f"{INPUTS}/{name}" for name in attempt.start.says.inputs if name.startswith(challenge.PREFIX)
        ]
        given = [challenge.opened(f"{SIGNATURES}/{name}", found[name]) for name in names]
        if given[1:] or (
            attempt.registration is chain.newest and [one.commitment for one in given] != promised
        ):
            raise BrokenEvidence(
                f"{SIGNATURES}/{attempt.start.name} does not name the challenge that the protocol promises. Ask the author."
            )
        if given:
            opened[attempt.number] = given[0]
    return opened


def take_challenge(plan: Protocol, earlier: Witnesses, source: Path | None) -> challenge.Opened | None:
    """The promised challenge, from the challenger's reveal or from an earlier attempt."""
    if plan.challenge is None:
        if source:
            raise BadInput("The protocol promises no challenge. Leave out --challenge.")
        return None
    given = (
        [challenge.opened(str(source), files.read(source, _LARGEST))]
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
