"""Seeing what a step reads and writes in its folder."""

import os
import posixpath
import secrets
import stat
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from prereg import files
from prereg.folder import access_times
from prereg.folder.selection import SIGNATURES
from prereg.run import hiding
from prereg.run.reuse.receipts import FOLDER, Effects

IRREGULAR = "irregular "  # before a random word, in place of the digest of a link or a pipe


def is_evidence(name: str) -> bool:
    return name.startswith(f"{SIGNATURES}/")


def parent(name: str) -> str:
    above = posixpath.dirname(name.rstrip("/"))
    return f"{above}/" if above else ""


class Observer:
    """Made just before a step starts."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.began = folder, time.time_ns()
        hiding.forget_compiled_python(folder)
        self.sees_reading = access_times.are_kept(folder.parent)
        entries = dict(hiding.entries(folder))
        for path in entries.values():
            if not os.path.islink(path):
                access_times.arm(path)
        self.before = {name: os.lstat(path) for name, path in entries.items()}

    def touched(self) -> set[str]:
        """The files that the step has read, changed or removed so far, and the folders that it has listed."""
        if not self.sees_reading:
            return set(self.before)
        return {name for name, status in self.before.items() if self._is_touched(name, status)}

    def _is_touched(self, name: str, before: os.stat_result) -> bool:
        try:
            now = os.lstat(self.folder / name)
        except OSError:
            return True
        if now.st_atime_ns != before.st_atime_ns:
            return True
        # A reader may pass over an empty file, and leaves no mark on a link.
        return not hiding.is_folder(name) and (
            _version(now) != _version(before) or not now.st_size or not stat.S_ISREG(now.st_mode)
        )

    def written(self) -> dict[str, os.stat_result]:
        """What is new or changed, the oldest first."""
        return dict(sorted(self._written(), key=lambda item: item[1].st_mtime_ns))

    def _written(self) -> Iterator[tuple[str, os.stat_result]]:
        for name, path in hiding.entries(self.folder):
            try:
                now, before = os.lstat(path), self.before.get(name)
            except FileNotFoundError:  # the step is still at work
                continue
            is_changed = before and not hiding.is_folder(name) and _version(now) != _version(before)
            if (is_changed or not before) and "__pycache__/" not in name:
                yield name, now

    def effects(self) -> Effects:
        written = self.written()
        plain = [name for name, status in written.items() if stat.S_ISREG(status.st_mode)]
        digests = files.digests({name: str(self.folder / name) for name in plain})
        return Effects(
            made={
                name: FOLDER if hiding.is_folder(name) else digests.get(name, IRREGULAR + secrets.token_hex())
                for name in written
            },
            modes={name: stat.S_IMODE(written[name].st_mode) for name in plain},
            removed=tuple(self.before.keys() - dict(hiding.entries(self.folder)).keys()),
        )

    def paths(self, names: Collection[str]) -> dict[str, str]:
        """Of those that are files."""
        return {name: str(self.folder / name) for name in sorted(names) if (self.folder / name).is_file()}


def after(present: Mapping[str, str], effects: Effects) -> dict[str, str]:
    """What is in the folder once a step has had these effects."""
    removed = set(effects.removed)
    return {name: digest for name, digest in present.items() if name not in removed} | effects.made


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
