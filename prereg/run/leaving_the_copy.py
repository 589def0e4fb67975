"""Noticing that a step has left its verified copy for the study's own folder.

The author may go on working in that folder, so a change there proves nothing by itself. A step is blamed if:

1. its R or Python says that it entered the folder or wrote there (see ``startup``);
2. one of its processes is seen standing in the folder, or holding a file there open for writing;
3. an unsigned file there changed, and its command or one script spells out the folder's path and that file; or
4. in a run, a file appeared in ``results/``, where it would pass for an output.
"""

import contextlib
import itertools
import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import psutil

from prereg.folder import output_folders, source
from prereg.folder.selection import EARLIER, MOST_FILES, PILOT, RESULTS

# A step that strays in its first minute is stopped. Later it may finish, since it may be saving long work.
EARLY = 60.0
GRACE = 2.0  # seconds for the write that gave it away to end
_TOOLS_OWN = tuple(f"{RESULTS}/{name}/" for name in ("logs", PILOT, EARLIER))


class Lookout:
    """Watches the study's own folder while the steps run."""

    def __init__(self, root: Path, scratch: Path, signed: Mapping[str, str], owns_results: bool) -> None:
        """``signed`` gives the path of each verified copy."""
        self.root, self.scratch, self.signed, self.owns_results = root, scratch, signed, owns_results
        self.visits = scratch / "visits"  # lines "entered PATH" and "wrote PATH", and those for ``told``
        self.visits.write_bytes(b"")
        self.pid: int | None = None  # of the step that is running
        self._told: set[tuple[str, str]] = set()
        self._read = 0
        self._seen: dict[str, None] = {}
        self._first_seen: float | None = None
        self._next_look = 0.0
        self._before = self._survey()

    def begin_step(self) -> None:
        self._read_visits()
        self.pid, self._told = None, set()

    def told(self) -> set[tuple[str, str]]:
        """The lines that the step has written, each as a verb and a path. See ``startup``, and ``gate``."""
        self._read_visits()
        return self._told

    def should_stop(self, pid: int, began: float) -> bool:
        """Look at a running step. Times are those of ``time.monotonic``."""
        self.pid = pid
        self._read_visits()
        now = time.monotonic()
        if now >= self._next_look:
            self._look_at_processes(pid)
            self._next_look = now + max(0.5, 100 * (time.monotonic() - now))  # at most 1% of a core
        if self._seen and self._first_seen is None:
            self._first_seen = now
        return self._first_seen is not None and self._first_seen < min(began + EARLY, now - GRACE)

    def evidence(self, command: Sequence[str]) -> list[str]:
        """After a step: what it did in the study's own folder."""
        self._read_visits()
        changed = [name for name in self.changed() if name not in self.signed]
        texts = [" ".join(command), *source.scripts(self.signed)] if changed else []
        spelled = [
            (text, path) for path in self._spellings() for text in texts if source.mentions(text, path)
        ]
        for name in changed:
            folder, _, base = name.rpartition("/")
            is_named = any(
                source.mentions(text, base) or (folder and source.mentions(text, f"{path}/{folder}"))
                for text, path in spelled
            )
            if is_named or (self.owns_results and name.startswith(f"{RESULTS}/")):
                self._note("wrote", str(self.root / name))
        return list(self._seen)

    def changed(self) -> list[str]:
        """The files that anyone has made or changed in the study's own folder since the steps began."""
        return sorted(
            name
            for name, status in self._survey().items()
            if self._before.get(name) != status and not self._is_exempt(self.root / name)
        )

    def _spellings(self) -> list[str]:
        paths = {self.root}
        if (typed := Path(os.environ.get("PWD", "/"))).resolve() == self.root:  # by way of a link
            paths.add(typed)
        home = os.path.expanduser("~")
        below_home = [path.relative_to(home) for path in paths if path.is_relative_to(home)]
        starts = ("~", "$HOME", "${HOME}")
        return [*map(str, paths), *(f"{start}/{path}" for path in below_home for start in starts)]

    def _survey(self) -> dict[str, tuple[int, int]]:
        return dict(itertools.islice(self._files(self.root, ""), MOST_FILES))

    def _files(self, folder: Path, prefix: str) -> Iterator[tuple[str, tuple[int, int]]]:
        with contextlib.suppress(OSError):
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                if entry.is_dir(follow_symlinks=False):
                    if not self._is_exempt(Path(entry.path)):
                        yield from self._files(Path(entry.path), f"{prefix}{entry.name}/")
                else:
                    with contextlib.suppress(OSError):
                        status = entry.stat(follow_symlinks=False)
                        yield prefix + entry.name, (status.st_size, status.st_mtime_ns)

    def _read_visits(self) -> None:
        with self.visits.open("rb") as file:
            file.seek(self._read)
            for line in file:
                if line.endswith(b"\n"):
                    self._read += len(line)
                    verb, _, place = os.fsdecode(line[:-1]).partition(" ")
                    if verb in ("entered", "wrote"):
                        self._note(verb, place)
                    self._told.add((verb, place))

    def _look_at_processes(self, pid: int) -> None:
        with contextlib.suppress(psutil.Error, OSError):
            step = psutil.Process(pid)
            for process in (step, *step.children(recursive=True)):
                with contextlib.suppress(psutil.Error, OSError):
                    self._note("entered", process.cwd())
                    for file in process.open_files():
                        if getattr(file, "mode", "r") != "r":  # only Linux tells
                            self._note("wrote", file.path)

    def _note(self, verb: str, place: str) -> None:
        if not os.path.isabs(place):
            return
        for path in (Path(os.path.realpath(place)), Path(place)):
            if path.is_relative_to(self.root) and not self._is_exempt(path):
                self._seen[f"{verb} {path}"] = None
                return

    def _is_exempt(self, path: Path) -> bool:
        """Logs, checkpoints, temporary files, caches and environments may lie in the study's folder."""
        name = path.relative_to(self.root).as_posix()
        temporary = Path(tempfile.gettempdir()).resolve()
        return path != self.root and (
            f"{name}/".startswith((".", *_TOOLS_OWN))
            or path.is_relative_to(self.scratch)
            or (self.root in temporary.parents and path.is_relative_to(temporary))
            or output_folders.is_tooling(self.root, name)
        )
