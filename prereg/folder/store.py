"""A study's ``signatures/`` folder, and the lock that lets one command at a time write to a study."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from prereg import atomic, files
from prereg.errors import BadInput, PreregError
from prereg.evidence import records, trust_rules
from prereg.evidence.chain import Chain
from prereg.evidence.records import Predicate, Record
from prereg.folder.selection import SIGNATURES, STATE

LARGEST_RECORD = 128 << 20
MOST_RECORDS = 10_000
_BUSY = "Another prereg command is at work in this study. Wait for it to end."


def contents(root: Path) -> dict[str, bytes]:
    if not root.is_dir():
        raise BadInput(f"{root} is not a folder. Name the study's folder.")
    paths = [path for path in (root / SIGNATURES).glob("*.json") if not path.name.startswith(".")]
    if len(paths) > MOST_RECORDS or sum(path.stat().st_size for path in paths) > 4 * LARGEST_RECORD:
        raise BadInput(
            f"{root / SIGNATURES} is over the limit of {MOST_RECORDS:,} records or 512 MB. Check it."
        )
    return {path.name: files.read(path, LARGEST_RECORD) for path in paths}


def load(root: Path) -> Chain:
    stored = contents(root)
    if not stored:
        if not (root / "protocol.toml").exists():
            raise BadInput(f"{root} has no protocol.toml and no signatures. Name the study's folder.")
        raise PreregError(
            "The study is not registered: it has no signatures. If it is yours, run `prereg sign`."
        )
    return trust_rules.link(stored)


def is_next(root: Path, record: Record[Predicate]) -> bool:
    """Whether the record follows the last one that is stored."""
    stored = contents(root)
    return record.predicate.previous == (trust_rules.link(stored).records[-1].digest if stored else None)


def add(root: Path, record: Record[Predicate]) -> None:
    """Store a record as the next in the chain, or refuse. Even without the lock, the chain cannot fork.

    A writer first claims the place after the last record. It renames a folder that holds its own record to
    ``.after-DIGEST``, which fails while another's is there, on NFS too. A claimed record is stored only if it
    is still the next, by a rename that also frees the claim. So a later claimant finds the place filled.
    Anyone may do that second part, so a writer that dies blocks nobody.
    """
    path = root / SIGNATURES / record.name
    claim = root / SIGNATURES / f".after-{record.predicate.previous or 'nothing'}"
    offer = atomic.partial_beside(claim)
    try:
        atomic.write(offer / record.digest, record.content)
        offer.rename(claim)
    except OSError as error:
        # These mean another's claim, or our own if NFS sent the request twice.
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT):
            raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        shutil.rmtree(offer, ignore_errors=True)
    _settle(root, claim)
    if not path.exists() or files.read(path, LARGEST_RECORD) != record.content:
        raise PreregError(
            f"Another prereg command added a record meanwhile, so {record.name} was not stored. "
            "Wait for it to end, and run this command again."
        )


def _settle(root: Path, claim: Path) -> None:
    with suppress(FileNotFoundError):  # another writer has settled it
        for path in claim.iterdir():
            record = records.read(str(path), files.read(path, LARGEST_RECORD))
            if is_next(root, record):
                path.rename(root / SIGNATURES / record.name)
            else:
                path.unlink()
    with suppress(OSError):
        claim.rmdir()


@contextmanager
def locked(root: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    if not (root / "protocol.toml").exists() and not (root / SIGNATURES).exists():
        raise BadInput(
            f"{root} has no protocol.toml. Name the study's folder, or start one with `prereg init`."
        )
    if not (root / STATE / ".gitignore").exists():
        atomic.write(root / STATE / ".gitignore", b"*\n")
    try:
        lock = FileLock(root / STATE / "lock").acquire(timeout=0)
    except Timeout:
        raise PreregError(_BUSY) from None
    with lock, _folder_locked(root):
        yield


@contextmanager
def _folder_locked(root: Path) -> Iterator[None]:
    """A lock on the study's folder itself. It outlasts the removal of .prereg/, but binds this machine only."""
    if os.name != "posix":
        yield  # on Windows, an open lock file cannot be removed
        return
    import fcntl

    descriptor = os.open(root, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PreregError(_BUSY) from None
        except OSError:
            pass  # some network file systems lock no folders
        yield
    finally:
        os.close(descriptor)
