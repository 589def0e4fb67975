"""What a run is given after its registration: the beacon's round, and a challenger's reveal."""

from datetime import UTC, datetime
from pathlib import Path

from prereg import files
from prereg.errors import BadInput, BrokenEvidence, StepFailed
from prereg.evidence import beacon, challenge, trust_rules
from prereg.evidence.trust_rules import INPUTS
from prereg.folder.selection import SIGNATURES
from prereg.protocol import Beacon, Protocol
from prereg.verify.witnesses import LARGEST, Witnesses


def take_challenge(plan: Protocol, earlier: Witnesses, source: Path | None) -> challenge.Opened | None:
    """The promised challenge, from the challenger's reveal or from an earlier attempt."""
    if plan.challenge is None:
        if source:
            raise BadInput("The protocol promises no challenge. Leave out --challenge.")
        return None
    given = (
        [trust_rules.checked_reveal(str(source), files.read(source, LARGEST))]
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
        from prereg.verify import network

        content = network.fetch(beacon.address(beacon.RELAY if source == "download" else source, number))
    else:
        content = files.read(Path(source or kept), LARGEST)
    try:
        signed = beacon.signature(content, number)
    except ValueError as error:
        raise BrokenEvidence(f"{source or kept} {error}. Get round {number} from a drand relay.") from None
    return beacon.seed(signed), beacon.stored(number, signed)
