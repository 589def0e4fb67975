"""Worker processes, each watched so that a replication which hangs or crashes can be named.

``concurrent.futures`` cannot stop one task, or tell which one killed its process.
"""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Protocol

from prereg.errors import StepFailed
from sim.engine import packing, settings
from sim.engine.campaign import DRAWING, IDLE, Campaign, Chunk, Computed
from sim.engine.seeds import RERUN
from sim.engine.serving import ONE_THREAD, shared_place

_START = (
    "import json, sys; sys.path[:0] = json.loads(sys.argv[1]); "
    "from sim.engine.serving import serve_afresh; serve_afresh(*json.loads(sys.argv[2]))"
)
_RESTARTS = 4  # of one worker, for compiling


class Stopped(StepFailed):
    """A replication hung, or took its process down. That may be the machine's doing, so it is not data."""


@dataclass(frozen=True)
class Task:
    """A chunk on its way to a worker, with what is needed to name its replications without opening it."""

    packed: bytes
    address: tuple[str, str, str]  # seed, stream and condition
    methods: tuple[str, ...]
    timeout: float | None
    is_study: bool = False  # of ``simulate``, whose script can rerun one replication

    @classmethod
    def of(cls, chunk: Chunk, packed: bytes, timeout: float | None) -> "Task":
        campaign = chunk.campaign
        address = chunk.seed, campaign.stream or campaign.name, chunk.condition
        return cls(
            packed,
            address,
            tuple(campaign.methods),
            timeout or campaign.timeout,
            type(campaign) is not Campaign,
        )


class Child(Protocol):
    def send_signal(self, sig: int) -> None: ...
    def wait(self) -> int: ...


class Launcher(Protocol):
    """A way to start workers, and to write a chunk so that they can read it."""

    @property
    def may_compile(self) -> bool: ...
    @property
    def cache(self) -> str | None: ...  # numba's folder
    def pack(self, chunk: Chunk) -> bytes: ...
    def start(self, pipe: int, shared: int) -> Child: ...


@dataclass(frozen=True)
class Launch:
    """Starts new interpreters, which import what this process would and take on its settings."""

    path: tuple[str, ...]
    may_compile: bool
    settings: bytes
    folder: str | None = None
    environment: Mapping[str, str] | None = None

    @classmethod
    def like_this_process(cls) -> "Launch":
        path = tuple(map(os.path.abspath, sys.path))
        return cls(path, "numba" in sys.modules, settings.gather(), settings.study_folder())

    @property
    def cache(self) -> str | None:
        return (self.environment or os.environ).get("NUMBA_CACHE_DIR")

    def pack(self, chunk: Chunk) -> bytes:
        return packing.pack(chunk)

    def start(self, pipe: int, shared: int) -> Child:
        with tempfile.TemporaryFile() as carried:
            carried.write(self.settings)
            carried.seek(0)
            given = pipe, shared, carried.fileno()
            return subprocess.Popen(
                [sys.executable, "-Pc", _START, json.dumps(self.path), json.dumps(given)],
                cwd=self.folder,
                env={**(self.environment or os.environ), **ONE_THREAD},
                stdin=subprocess.DEVNULL,
                pass_fds=given,
            )


class Workers:
    """Starts a process for each thread that asks at once, and keeps it for the next task."""

    def __init__(self, launch: Launcher) -> None:
        self._launch, self._lock, self._closed = launch, threading.Lock(), False
        self._all: list[_Process] = []
        self._idle: list[_Process] = []
        self._first, self._is_warm = threading.Lock(), not launch.may_compile

    def compute(self, task: Task) -> Computed:
        with self._first:  # one process compiles, and the others wait to load its code
            if not self._is_warm:
                self._is_warm = True
                return self._settled(task)
        return self._settled(task)

    def _settled(self, task: Task) -> Computed:
        """Compute a task in a process that has compiled nothing.

        Code that numba has just compiled, and the same code from its cache, differ in their last bits.
        So a process that saw the cache change is replaced, and its chunk computed again.
        """
        process = self._take(0)
        computed = process.compute(task)
        while process.restarts < _RESTARTS and process.saw_compilation():
            process.stop()
            process = self._take(process.restarts + 1)
            computed = process.compute(task)
        self._idle.append(process)
        return computed

    def _take(self, restarts: int) -> "_Process":
        with self._lock:
            if self._closed:
                raise Stopped("The run was stopped.")
            if self._idle and not restarts:
                return self._idle.pop()
            self._all.append(_Process(self._launch, restarts))
            return self._all[-1]

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for process in self._all:
            process.stop()


class _Process:
    def __init__(self, launch: Launcher, restarts: int) -> None:
        self.restarts, self._cache = restarts, launch.cache
        self._compiled, self._ending = self._cached(), threading.Lock()
        self._pipe, theirs = Pipe()
        with theirs, tempfile.TemporaryFile() as shared:
            shared.truncate(16)
            self._place = shared_place(shared.fileno())
            self._process = launch.start(theirs.fileno(), shared.fileno())

    def _cached(self) -> set[tuple[Path, int]]:
        indexes = Path(self._cache).glob("*/*.nbi") if self._cache else ()
        return {(path, path.stat().st_mtime_ns) for path in indexes}

    def saw_compilation(self) -> bool:
        return self._cached() != self._compiled

    def compute(self, task: Task) -> Computed:
        self._place[0] = current = IDLE
        since = time.monotonic()
        try:
            self._pipe.send_bytes(task.packed)
            while not self._pipe.poll(0.1):
                if self._place[0] != current or current == IDLE:
                    current, since = self._place[0], time.monotonic()
                elif task.timeout and time.monotonic() - since > task.timeout:
                    fault = self._fault(task, f"ran for over {task.timeout:g} s", " with a longer --timeout")
                    self._process.send_signal(signal.SIGUSR1)  # for the log: where it was
                    self._pipe.poll(0.2)
                    self.stop()
                    raise fault
            answer: Computed | BaseException = self._pipe.recv()
        except (EOFError, ConnectionError):
            code = self.stop()
            end = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise self._fault(task, f"ended its process ({end})", "") from None
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def _fault(self, task: Task, what: str, how: str) -> Stopped:
        replication, stage = self._place
        if replication == IDLE:
            return Stopped(f"A worker {what} before its first replication of {task.address[2]}.")
        where = "while its data were drawn" if stage == DRAWING else f"in the method {task.methods[stage]}"
        seed = ", ".join(map(json.dumps, (*task.address, replication)))
        address = shlex.quote("/".join((*task.address, str(replication))))
        rerun = [f"To run it alone, start the script by hand with {RERUN}={address}"] if task.is_study else []
        return Stopped(
            f"Replication {replication} of {task.address[2]} {what}, {where}. Finished work is kept: "
            f"run again{how} to resume.",
            [f"Its seed: rng = sim.engine.generator({seed})  # for a study in Python", *rerun],
        )

    def stop(self) -> int:
        """Kill the process, and return the exit code, which is the process's own if it had ended."""
        with self._ending:
            self._process.send_signal(signal.SIGKILL)
            return self._process.wait()
