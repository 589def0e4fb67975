"""Reading and hashing files that may be huge, or may not be files at all."""

import hashlib
import os
import stat
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from prereg.errors import BadInput, BrokenEvidence

_CHUNK = 1 << 20


def chunks(path: str | Path) -> Iterator[bytes]:
    # Non-blocking, so that a named pipe in a file's place cannot hang the verifier.
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise BadInput(f"{path} is not a regular file. Put a file in its place.")
        size = min(status.st_size + 4096, _CHUNK)
        while chunk := os.read(descriptor, size):
            yield chunk
            if len(chunk) == status.st_size < size:  # all of it, and there was room for more
                break
    finally:
        os.close(descriptor)


def read(path: Path, largest: int) -> bytes:
    if path.stat().st_size > largest:
        raise BadInput(
            f"{path} is over the limit of {largest >> 20} MB for such a file. Check that it is the right one."
        )
    return b"".join(chunks(path))


def read_signed(path: Path, digest: str, largest: int) -> bytes:
    """Return the very bytes that were signed, even if the file changes after it was verified."""
    content = read(path, largest)
    if hashlib.sha256(content).hexdigest() != digest:
        raise BrokenEvidence(f"{path} changed after it was verified. Restore it, and run the command again.")
    return content


def digest(path: str | Path) -> str:
    hashed = hashlib.sha256()
    for chunk in chunks(path):
        hashed.update(chunk)
    return hashed.hexdigest()


def digests(paths: Mapping[str, str], inspect: Callable[[str, bytes], None] | None = None) -> dict[str, str]:
    """Hash files by name, the large ones on every core. ``inspect`` sees each one's first megabyte."""
    hashes, large = {}, []
    for name, path in paths.items():
        pieces = chunks(path)
        head = next(pieces, b"")
        if inspect:
            inspect(name, head)
        if next(pieces, None) is None:
            hashes[name] = hashlib.sha256(head).hexdigest()
        else:
            hashes[name] = ""
            large.append(name)
    if sys.platform == "emscripten":  # a browser's Python has no threads
        hashes.update({name: digest(paths[name]) for name in large})
    elif large:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            hashes.update(zip(large, pool.map(digest, [paths[name] for name in large]), strict=True))
    return hashes


def differs_only_in_line_endings(path: str, signed: str) -> bool:
    if os.path.getsize(path) > 64 * _CHUNK:
        return False
    unix = b"".join(chunks(path)).replace(b"\r\n", b"\n")
    return any(hashlib.sha256(form).hexdigest() == signed for form in (unix, unix.replace(b"\n", b"\r\n")))


def require_writable(folder: Path, advice: str) -> None:
    """Fail before long work, rather than after it."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise BadInput(f"Cannot write to {folder}. {advice}")
