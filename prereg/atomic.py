"""Writing a file so that it is either whole or absent."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PARTIAL = ".prereg-partial-*"


def partial_beside(path: Path) -> Path:
    """An unused name in the same folder, which no listing of a study counts."""
    return path.with_name(PARTIAL.replace("*", secrets.token_hex(8)))


@contextmanager
def _temporary(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = partial_beside(path)
    try:
        yield temporary
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def writing(path: Path, *, mode: int = 0o666, replace: bool = True) -> Iterator[BinaryIO]:
    """Write and sync under a temporary name, then rename. Without ``replace``, never overwrite."""
    with _temporary(path) as temporary:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if replace:
            temporary.replace(path)
        else:
            os.link(temporary, path)


def write(path: Path, data: bytes, *, mode: int = 0o666, replace: bool = True) -> None:
    with writing(path, mode=mode, replace=replace) as file:
        file.write(data)


def copy(source: Path, path: Path) -> None:
    """Copy and sync under a temporary name, then rename. NFS may report a full disk only at the sync."""
    with _temporary(path) as temporary:
        shutil.copyfile(source, temporary)
        with open(temporary, "r+b") as file:
            os.fsync(file.fileno())
        shutil.copymode(source, temporary)
        temporary.replace(path)


def move(source: Path, path: Path) -> None:
    """Rename or, between disks, remove the source once its copy is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise OSError(error.errno, error.strerror, str(path)) from error
        copy(source, path)
        source.unlink()
