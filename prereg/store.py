"""A study's ``signatures/`` folder, and the lock that lets one command at a time write to a study."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prereg import atomic, files, trust
from prereg.chain import Chain
from prereg.errors import BadInput, PreregError
from prereg.records import Predicate, Record
from prereg.selection import SIGNATURES, STATE

LARGEST_RECORD = 128 << 20
MOST_RECORDS = 10_000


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
    found = contents(root)
    if not found:
        if not (root / "protocol.toml").exists():
            raise BadInput(f"{root} has no protocol.toml and no signatures. Name the study's folder.")
        raise PreregError("The study is not registered: it has no signatures. Its author runs `prereg sign`.")
    return trust.link(found)


def add(root: Path, record: Record[Predicate]) -> None:
    """Store a record. The caller holds the lock."""
    atomic.write(root / SIGNATURES / record.name, record.content)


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
        raise PreregError("Another prereg command is at work in this study. Wait for it to end.") from None
    with lock:
        yield
