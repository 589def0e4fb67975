"""A receipt: the signed note of what a finished step depended on, and of what it made.

``.prereg/steps/NAME.json`` is the newest one for the step NAME. It counts only if it bears the signature of
the key that started the run which it names, so one that came with someone else's copy of the folder is not used.

The outputs themselves stay in ``results/``. ``.prereg/steps/files/`` has only those that no run record signs: the
files that a later step changed or deleted, and those of a run that is under way or was killed.
"""

import contextlib
import shutil
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from prereg import atomic, files
from prereg.errors import PreregError
from prereg.evidence import keys, primitives
from prereg.evidence.chain import Attempt, Chain
from prereg.evidence.keys import SigningKey
from prereg.evidence.records import Record, RunStart, StepOutcome
from prereg.evidence.records.common import Digest, Value
from prereg.folder.selection import EARLIER, RESULTS, STATE
from prereg.run.reuse.clues import Clues

_PURPOSE = b"prereg receipt of a step\n"
_LARGEST = 512 << 20
FOLDER = ""  # in place of a digest


class Effects(Value):
    """What a step did to its folder. Names are paths in it, and a folder's ends in a slash."""

    made: dict[str, str]  # the digest of each new or changed file, the oldest first
    modes: dict[str, int]
    removed: tuple[str, ...]


class Receipt(Value):
    start: Digest  # of the run in which the step ran
    outcome: StepOutcome
    log: Digest
    effects: Effects
    replications: int | None

    facts: dict[str, Digest]  # the values that it depended on, such as the seed
    found: dict[str, str]  # the digest of each file that was in its folder
    used: frozenset[str]  # the files that it read, and the folders that it listed
    outside: dict[str, str]  # the size and time of each file that it read elsewhere
    clues: Clues

    @property
    def digests(self) -> set[str]:
        return {self.log, *self.effects.made.values()} - {FOLDER}


@dataclass(frozen=True)
class Finished:
    receipt: Receipt
    start: Record[RunStart]


def write(root: Path, receipt: Receipt, key: SigningKey) -> None:
    content = receipt.model_dump_json().encode()
    if Receipt.model_validate_json(content) != receipt:
        raise ValueError("a file's name is not text")
    signature = key.sign(_PURPOSE + content).hex().encode()
    atomic.write(_home(root) / f"{receipt.outcome.name}.json", signature + b"\n" + content)


def read(root: Path, chain: Chain, name: str) -> Finished | None:
    """The caller trusts the chain's keys."""
    try:
        signature, _, content = files.read(_home(root) / f"{name}.json", _LARGEST).partition(b"\n")
        receipt = Receipt.model_validate_json(content)
        (start,) = (attempt.start for attempt in chain.attempts if attempt.start.digest == receipt.start)
        signer = keys.public_key(start.predicate.signer)
        holds = primitives.ed25519_holds(signer, bytes.fromhex(signature.decode()), _PURPOSE + content)
    except (OSError, ValueError, PreregError):
        return None
    return Finished(receipt, start) if holds and receipt.outcome.name == name else None


def clear(root: Path) -> None:
    shutil.rmtree(_home(root), ignore_errors=True)


class Shelf:
    """Finds what earlier runs made, by its digest."""

    def __init__(self, root: Path, attempts: Iterable[Attempt]) -> None:
        self._root, self._own = root, _home(root) / "files"
        self._signed: dict[str, list[tuple[int, str]]] = {}
        for attempt in attempts:
            for name, digest in attempt.end.files.items() if attempt.end else ():
                self._signed.setdefault(digest, []).append((attempt.number, name))

    def places(self, digest: str) -> Iterator[Path]:
        """The files that should have this content, the newest first."""
        paths = [self._own / digest]
        for number, name in reversed(self._signed.get(digest, [])):
            paths += [self._root / set_aside(number, name), self._root / name]
        return (path for path in paths if path.is_file())

    def fetch(self, digest: str, to: Path) -> bool:
        """Make a copy, and check the copy."""
        for path in self.places(digest):
            with contextlib.suppress(OSError):
                shutil.copyfile(path, to)
                if files.digest(to) == digest:
                    return True
        return False

    def put(self, path: Path, digest: str) -> None:
        atomic.copy(path, self._own / digest)


def set_aside(number: int, name: str) -> str:
    """Where a run's output is once a later run has started."""
    return f"{RESULTS}/{EARLIER}/{number:03}/{name.removeprefix(f'{RESULTS}/')}"


def prune(root: Path, chain: Chain, steps: Collection[str], in_results: Collection[str]) -> None:
    """Remove the receipts of other steps than these, and each file that is not needed or is among the results."""
    needed: set[str] = set()
    for path in _home(root).glob("*.json"):
        if path.stem in steps and (finished := read(root, chain, path.stem)):
            needed |= finished.receipt.digests
        else:
            path.unlink()
    needed.difference_update(in_results)
    for path in _home(root).glob("files/*"):
        if path.name not in needed:
            path.unlink()


def _home(root: Path) -> Path:
    return root / STATE / "steps"
