"""The launcher that confines what it starts."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from prereg import step
from prereg.folder import keyring, libraries
from prereg.run.launching import Launcher
from prereg.run.replay import programs
from prereg.run.sandbox import clearing, software, variables
from prereg.run.sandbox.order import Order, is_within
from prereg.run.workspace import HELD

_PRIVATE = "sandbox"
_LONGEST_ANSWER = 1 << 22
_STOP_GROUP = "read line; kill -9 0"  # when its input ends, as it does when this process dies
_CACHES = ("NUMBA_CACHE_DIR", "MPLCONFIGDIR")


@dataclass(frozen=True)
class Limits:
    memory: int
    processes: int
    disk: int

    @classmethod
    def here(cls, scratch: Path) -> "Limits":
        return cls(
            memory=psutil.virtual_memory().total * 3 // 4,
            processes=max(512, 8 * (os.cpu_count() or 1)),
            disk=shutil.disk_usage(scratch).free // 2,
        )


class Sandbox(Launcher):
    """Starts each command under a keeper. ``root`` is the study, which the command must not see."""

    def __init__(self, mechanism: str, scratch: Path, root: Path, shown: Iterable[str] = ()) -> None:
        self.mechanism, self.limits = mechanism, Limits.here(scratch)
        self._scratch, self._root, self._private = scratch, root, scratch / _PRIVATE
        self._shown = [*software.system(), *software.of_python(), *shown]
        self.landlock_version: int | None = None  # an older one than the system's, for tests
        self._keepers: list[subprocess.Popen[bytes]] = []

    def show(self, paths: Iterable[str]) -> None:
        """Let later commands read these too."""
        self._shown += paths

    def r_libraries(
        self, root: Path, copy: Path, signed: Collection[str], rscript: str | None
    ) -> libraries.RLibraries:
        """The auditor's own R reads the auditor's own start-up files, and none that came with the study."""
        ours = shutil.which("Rscript", path=programs.path_outside(root))
        return libraries.of_r(root, copy, signed, ours, start=Path.home()).behind(self.restored)

    def start(
        self,
        command: Sequence[str],
        folder: Path,
        variables: Mapping[str, str],
        output: IO[bytes],
        group: int,
    ) -> "subprocess.Popen[bytes]":
        # Without `site`, the keeper starts sooner.
        paths = [entry for entry in sys.path if os.path.isabs(entry) and entry.endswith("-packages")]
        paths += [str(Path(psutil.__file__).parents[1]), str(Path(__file__).parents[3])]
        code = f"import sys; sys.path += {paths!r}; from {__package__} import keeper; keeper.main(int(sys.argv[1]))"
        own = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "LANG") if name in os.environ}
        with tempfile.TemporaryFile() as order:
            order.write(json.dumps(self._order(command, folder, variables)).encode())
            order.seek(0)
            keeper = subprocess.Popen(
                [sys.executable, "-ISc", code, str(order.fileno())],
                cwd=os.sep,
                env=own | {"PATH": programs.path_outside(self._root)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=group,
                pass_fds=[order.fileno()],
            )
        self._keepers.append(keeper)
        return keeper

    def ask(self, command: Sequence[str], variables: Mapping[str, str], seconds: float) -> bytes | None:
        code, answer = self.run(command, variables, seconds)
        return None if code else answer

    def run(self, command: Sequence[str], variables: Mapping[str, str], seconds: float) -> tuple[int, bytes]:
        """The exit code of a command that starts in its home folder, and what it printed."""
        with tempfile.TemporaryFile(dir=self._scratch) as output:
            with subprocess.Popen(
                ["/bin/sh", "-c", _STOP_GROUP], stdin=subprocess.PIPE, process_group=0
            ) as guard:
                keeper = self.start(command, self._private / "home", variables, output, guard.pid)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    keeper.wait(seconds)
            code = keeper.wait()
            output.seek(0)
            return code, output.read(_LONGEST_ANSWER)

    def close(self) -> None:
        """Wait until nothing that was started is left."""
        for keeper in self._keepers:
            keeper.wait()
        clearing.remove(str(self._private))

    def _order(self, command: Sequence[str], folder: Path, given: Mapping[str, str]) -> Order:
        told = variables.passed(given)
        home, scratch = os.path.realpath(Path.home()), str(self._scratch)
        guarded = (
            home,
            f"{home}/.local",
            self._root,
            keyring.default_path().parent,
            tempfile.gettempdir(),
            scratch,
        )
        wanted = [*self._shown, *software.of_programs(command[:1], told), *software.of_r(told)]
        outside = (path for path in wanted if not is_within(os.path.normpath(path), scratch))
        readable, links = software.view(outside, [str(path) for path in guarded])
        readable = [path for path in readable if not is_within(path, scratch)]

        self._furnish([path for path in (*readable, *links) if is_within(path, home)], home)
        for cache in (told[name] for name in _CACHES if is_within(told.get(name, ""), scratch)):
            with contextlib.suppress(FileExistsError):
                os.mkdir(cache)
        told |= {"HOME": f"{self._private}/home", "TMPDIR": f"{self._private}/tmp", "PWD": str(folder)}
        folders = {os.path.dirname(path) for path in (*readable, *links)}
        told["PATH"] = os.pathsep.join(
            entry
            for entry in told.get("PATH", os.defpath).split(os.pathsep)
            if entry in folders or any(is_within(os.path.realpath(entry), path) for path in readable)
        )
        named = "\0".join((*told.values(), *command, ""))
        entries = (entry.path for entry in os.scandir(scratch) if not entry.is_symlink())
        writable = [path for path in entries if f"{path}/" in named or f"{path}\0" in named]
        replay = step.given(told).replay
        return Order(
            self.mechanism,
            list(command),
            str(folder),
            told,
            readable,
            links,
            scratch,
            writable,
            str(self._private),
            [f"{scratch}/{HELD}"],
            [str(path) for path in replay.glob("*") if path.is_fifo()] if replay else [],
            **vars(self.limits),
            landlock_version=self.landlock_version,
        )

    def _furnish(self, shown: Iterable[str], home: str) -> None:
        """Make the command's own folders. In its home, a link stands for each library in the auditor's.

        An earlier command may have put anything there, so no link is followed.
        """
        for name in ("home", "tmp", "system", "shm"):
            self._make_folder(self._private / name)
        for path in sorted(shown):
            link = self._private / "home" / os.path.relpath(path, home)
            if not os.path.lexists(link):
                self._make_folder(link.parent)
                link.symlink_to(path)

    def _make_folder(self, folder: Path) -> None:
        if folder != self._scratch:
            self._make_folder(folder.parent)
            if folder.is_symlink() or not folder.is_dir():
                folder.unlink(missing_ok=True)
                folder.mkdir()
