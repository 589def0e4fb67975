"""A study's ``signatures/`` folder, and the locks that admit one command at a time, or many shards."""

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
_SHARDS_AT_WORK = "Shards are still at work in this study. Wait for them to end, or stop them: their finished chunks are kept."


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
    """Keep out every other command, and every shard."""
    from filelock import FileLock, Timeout

    state = _state(root)
    try:
        lock = FileLock(state / "lock").acquire(timeout=0)
    except Timeout:
        raise PreregError(_BUSY) from None
    # The lock on the study's folder itself outlasts the removal of .prereg/, but binds this machine only.
    with lock, _flocked(state / "shards.lock", _SHARDS_AT_WORK), _flocked(root, _BUSY):
        yield


@contextmanager
def locked_for_shards(root: Path) -> Iterator[None]:
    """Keep out every command but other shards."""
    with _flocked(_state(root) / "shards.lock", _BUSY, shared=True), _flocked(root, _BUSY, shared=True):
        yield


@contextmanager
def turn_to_start(root: Path) -> Iterator[None]:
    """Wait until no other shard is starting an attempt. This saves work: ``add`` alone decides who starts it."""
    with _flocked(_state(root) / "start.lock", None):
        yield


def _state(root: Path) -> Path:
    if not (root / "protocol.toml").exists() and not (root / SIGNATURES).exists():
        raise BadInput(
            f"{root} has no protocol.toml. Name the study's folder, or start one with `prereg init`."
        )
    if not (root / STATE / ".gitignore").exists():
        atomic.write(root / STATE / ".gitignore", b"*\n")
    return root / STATE


@contextmanager
def _flocked(path: Path, refusal: str | None, *, shared: bool = False) -> Iterator[None]:
    """Lock a file or a folder. If it is taken, raise ``refusal`` or, if there is none, wait."""
    if os.name != "posix":
        yield  # Windows runs no shards, and there an open lock file cannot be removed
        return
    import fcntl

    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(
                descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (fcntl.LOCK_NB if refusal else 0)
            )
        except BlockingIOError:
            raise PreregError(refusal or _BUSY) from None
        except OSError:
            pass  # some network file systems lock no folders, or nothing at all
        yield
    finally:
        os.close(descriptor)
