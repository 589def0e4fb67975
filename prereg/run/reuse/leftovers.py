"""Giving a killed script its own temporary files again, so that it can resume.

The files that a step has written are copied to its attempt's checkpoints while it runs, since the workspace does
not outlast a kill. They are all put back, or none is: a note of progress is wrong without the files that it counts.
They are put back only for a script that plainly means to resume. Another would add to them, and count twice.
"""

import contextlib
import hashlib
import json
import os
import re
import shutil
import stat
import time
from collections.abc import Collection, Mapping
from pathlib import Path

import psutil

from prereg import atomic
from prereg.evidence.records import is_plain_path
from prereg.folder import source
from prereg.run import hiding
from prereg.run.leaving_the_copy import Lookout
from prereg.run.reuse.observing import Observer

_LIST = "list.json"
_TEMPORARY = re.compile(
    r"(?i)(?<![a-z])(te?mp(file|orary)?|checkpoint|ckpt|resume|partial|progress|state)s?(?![a-z])"
)
_RESUMES = re.compile(r"SimDesign|exists|\bis_?file\b|FileNotFoundError|\[ +!? *-[efs] ")
# R and Python say when they append to a file. A shell and R's compiled writers do not.
_APPENDS = re.compile(
    r"""(fwrite|write_\w+)\((?s:.{0,500})append *= *T|\btee -a|>> *(["$]|[\w/-]*[a-z][./]\w)"""
)


def may_resume(scripts: Mapping[str, str]) -> bool:
    return any(map(_RESUMES.search, source.scripts(scripts)))


class Leftovers:
    """``home`` belongs to one step, registration, key and machine. ``found`` is what the step finds in its folder."""

    def __init__(self, home: Path, found: Mapping[str, str], lookout: Lookout) -> None:
        self._home, self._lookout = home, lookout
        self._found = hashlib.sha256(json.dumps(found, sort_keys=True).encode()).hexdigest()
        self._open: set[str] = set()
        self._saved: dict[str, str] = {}
        self._next_look = 0.0

    def put_back(self, folder: Path) -> bool:
        try:
            found, copies = json.loads((self._home / _LIST).read_bytes())
        except (OSError, ValueError):
            return False
        is_whole = all(
            is_plain_path(name.rstrip("/")) and (not copy or (self._home / copy).is_file())
            for name, copy in copies.items()
        )
        if found != self._found or not is_whole:
            return False
        for name, copy in copies.items():
            (folder / name if hiding.is_folder(name) else (folder / name).parent).mkdir(
                parents=True, exist_ok=True
            )
            if copy:
                shutil.copy(self._home / copy, folder / name)
        return True

    def look(self, observer: Observer) -> None:
        """Called often while the step runs. It takes at most a fiftieth of the time."""
        began, pid = time.monotonic(), self._lookout.pid
        if pid and began >= self._next_look:
            self.save(observer, pid)
            self._next_look = began + 50 * (time.monotonic() - began)

    def save(self, observer: Observer, pid: int | None = None) -> None:
        """Copy what the step has written and closed, if none of that changes meanwhile."""
        with contextlib.suppress(OSError):  # a full disk must not stop the step
            written = observer.written()
            has_temporary = any(_TEMPORARY.search(name) for name in written if not hiding.is_folder(name))
            if not has_temporary or any(verb == "appended" for verb, _ in self._lookout.told()):
                self.drop()
                return
            if pid:
                self._open = _open_files(pid)
            copies = self._copies(observer.folder, written)
            if copies == self._saved or not _means_to_resume(observer, written):
                return
            for name, copy in copies.items():
                if copy and not (self._home / copy).exists():
                    atomic.copy(observer.folder / name, self._home / copy)
            if copies == self._copies(observer.folder, observer.written()):
                atomic.write(self._home / _LIST, json.dumps([self._found, copies]).encode())
                self._saved = copies
            needed = {_LIST, *self._saved.values(), *copies.values()}
            for path in self._home.iterdir() if self._saved else ():
                if path.name not in needed:
                    path.unlink()

    def drop(self) -> None:
        shutil.rmtree(self._home, ignore_errors=True)
        self._saved = {}

    def _copies(self, folder: Path, written: Mapping[str, os.stat_result]) -> dict[str, str]:
        """A name for the copy of each file in its present state. A folder has none."""
        copies = {}
        for name, status in written.items():
            if hiding.is_folder(name):
                copies[name] = ""
            elif str(folder / name) not in self._open:
                state = ascii((name, status.st_size, status.st_ctime_ns))
                copies[name] = hashlib.sha256(state.encode()).hexdigest()
        return copies


def _means_to_resume(observer: Observer, written: Mapping[str, os.stat_result]) -> bool:
    are_plain = all(stat.S_ISREG(one.st_mode) or stat.S_ISDIR(one.st_mode) for one in written.values())
    if not are_plain or not observer.before.keys().isdisjoint(written):  # it would change an input twice
        return False
    code = "\n".join(source.scripts(observer.paths(observer.touched())))
    return bool(_RESUMES.search(code)) and not _APPENDS.search(code) and not _uses_the_engine(code)


def _uses_the_engine(code: str) -> bool:
    """The engine has checkpoints of its own, and refuses to write over its tables."""
    return "sim" in source.python_imports(code) or source.calls_preregsim(code)


def _open_files(pid: int) -> set[str]:
    """Those that a step's processes may be writing."""
    paths: set[str] = set()
    processes: Collection[psutil.Process] = ()
    with contextlib.suppress(psutil.Error):
        processes = (psutil.Process(pid), *psutil.Process(pid).children(recursive=True))
    for process in processes:
        with contextlib.suppress(psutil.Error):
            paths |= {file.path for file in process.open_files() if getattr(file, "mode", "w") != "r"}
    return paths
