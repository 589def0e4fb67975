"""The challenger's files: the secret file, and beside it the commitment and the reveal."""

from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

from prereg import atomic, files, protocol
from prereg.errors import BadInput, BrokenEvidence
from prereg.evidence import challenge, records, trust_rules
from prereg.evidence.records import Commitment, Record
from prereg.folder import keyring
from prereg.folder.selection import SIGNATURES
from prereg.verify import verification


@dataclass(frozen=True)
class Sealing:
    """A signed commitment, where it was written, and what a study's own check said of the file."""

    record: Record[Commitment]
    path: Path
    remarks: list[str]


def seal(file: Path, study_protocol: Path | None, key_file: Path | None) -> Sealing:
    """Sign a commitment to ``file``, unless the study that it is for refuses it."""
    content, path = _read(file), _beside(file, "commitment")
    if path.exists():
        raise BadInput(f"{path} exists, and may have been published. To seal afresh, remove it.")
    plan = protocol.parse(files.read(study_protocol, protocol.LARGEST)) if study_protocol else None
    remarks = _checked(content, plan)
    record = challenge.seal(content, keyring.signing_key(key_file, None))
    atomic.write(path, record.content, replace=False)
    return Sealing(record, path, remarks)


def _checked(content: bytes, plan: protocol.Protocol | None) -> list[str]:
    """The remarks of the checks that are offered under the entry point ``prereg.challenge_checks``.

    A check raises ``BadInput`` to refuse a file, and returns no lines for one that is not meant for its study.
    """
    checks = distribution("prereg-verifier").entry_points.select(group="prereg.challenge_checks")
    return [line for check in checks for line in check.load()(content, plan)]


def reveal(
    file: Path, root: Path, expected: verification.Expectations, key_file: Path | None
) -> tuple[Path, str]:
    """Open ``file`` to the study in ``root``. Returns the reveal's path, and the registration that it names."""
    content, kept = _read(file), _beside(file, "commitment")
    sealed = records.read_as(Commitment, str(kept), files.read(kept, challenge.LARGEST))
    study = verification.verify(root, expected)
    study.require_trust()
    if not study.protocol.challenge or study.protocol.challenge.commitment != sealed.digest:
        raise BrokenEvidence(
            f"The registered protocol does not promise your commitment, {sealed.digest}. Ask the author."
        )
    frozen = study.chain.newest.digest
    opened = challenge.reveal(content, sealed, frozen, keyring.signing_key(key_file, root))
    # Nobody else can know of an earlier reveal that the author has not used.
    own = challenge.parts(content)
    memories = [keyring.default_path().parent / "revealed" / part for part in own]
    earlier = {memory.read_text() for memory in memories if memory.exists()}
    earlier |= {
        one.record.predicate.registration
        for one in study.witnesses.challenges.values()
        if own & challenge.parts(one.content)
    }
    path = _beside(file, "reveal")
    if path.exists():
        old = trust_rules.checked_reveal(str(path), files.read(path, 4 * challenge.LARGEST))
        earlier |= {old.record.predicate.registration} if own & challenge.parts(old.content) else set()
    if others := sorted(earlier - {frozen}):
        raise BrokenEvidence(
            f"You have revealed this challenge, or a part of it, to registration {others[0]}, so it cannot be blind for another. "
            "The author can run with that reveal, as a test that is not blind; or you can seal a new challenge."
        )
    for memory in memories:
        atomic.write(memory, frozen.encode())
    atomic.write(path, opened.record.content)
    return path, frozen


def _read(file: Path) -> bytes:
    if any(
        (folder / SIGNATURES).is_dir() and (folder / protocol.FILE).exists()
        for folder in file.resolve().parents
    ):
        raise BadInput(f"{file} lies inside a study, and could be published with it. Keep it elsewhere.")
    if file.stat().st_size > challenge.LARGEST:
        raise BadInput(f"{file} is over the limit of {challenge.LARGEST >> 10} KB for a challenge. Check it.")
    return files.read(file, challenge.LARGEST)


def _beside(file: Path, kind: str) -> Path:
    return file.with_name(f"{file.stem}.{kind}.json")
