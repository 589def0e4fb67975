"""Telling which files a program has read, from the times of access that the file system keeps.

This works for a program in any language. The tool's own code inside a step, such as the gate and the engine,
reads with the functions below, so that the step is not taken to depend on all that they merely check.
"""

import contextlib
import hashlib
import io
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

_EARLIER = 2 * 10**9  # nanoseconds; the coarsest file systems count in two seconds


def arm(path: str | Path) -> None:
    """Put the time of access before that of the last change. Most systems record a read only then."""
    changed = os.stat(path).st_mtime_ns
    os.utime(path, ns=(changed - _EARLIER, changed))


def are_kept(folder: Path) -> bool:
    """Whether reading a file, and listing a folder, leave a mark on this disk."""
    with tempfile.TemporaryDirectory(dir=folder) as name:
        place, file = Path(name), Path(name, "probe")
        file.write_bytes(b"probe")
        for path, use in ((file, Path.read_bytes), (place, os.listdir)) * 2:
            arm(path)
            before = path.stat().st_atime_ns
            use(path)
            if path.stat().st_atime_ns == before:
                return False
    return True


def read(path: str | Path) -> bytes:
    """A file's content. On Linux, this leaves no mark."""
    with _opened(path) as file:
        return file.read()


def digests(paths: Mapping[str, str]) -> dict[str, str]:
    """The SHA-256 of each file, by name. On Linux, this leaves no mark."""
    hashes = {}
    for name, path in paths.items():
        with _opened(path) as file:
            hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def listing(folder: Path) -> list[tuple[str, bool]]:
    """Each name in a folder, and whether it is a folder itself. On Linux, this leaves no mark."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | getattr(os, "O_NOATIME", 0))
    except OSError:
        return []
    try:
        with os.scandir(descriptor) as scan:
            return sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in scan)
    finally:
        os.close(descriptor)


def _opened(path: str | Path) -> io.BufferedReader:
    with contextlib.suppress(PermissionError):  # only a file's owner may ask for this
        return os.fdopen(os.open(path, os.O_RDONLY | getattr(os, "O_NOATIME", 0)), "rb")
    return open(path, "rb")
