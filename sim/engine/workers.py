"""Worker processes, each watched so that a replication which hangs or crashes can be named.

``concurrent.futures`` cannot stop one task, or tell which one killed its process.
"""

import faulthandler
import json
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

import cloudpickle

from prereg.errors import StepFailed
from sim.engine import packing
from sim.engine.campaign import DRAWING, Chunk, Computed

_START = (
    "import json, sys; sys.path[:0] = json.loads(sys.argv[1]); "
    "from sim.engine.workers import serve; serve(*json.loads(sys.argv[2]))"
)
# The order of a parallel sum would change its last digits.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_IDLE = -1  # in place of a replication's number
_RESTARTS = 4  # of one worker, for compiling


class Stopped(StepFailed):
    """A replication hung, or took its process down. That may be the machine's doing, so it is not data."""


@dataclass(frozen=True)
class Task:
    """A chunk on its way to a worker, with what is needed to name its replications without opening it."""

    pickled: bytes
    address: tuple[str, str, str]  # seed, stream and condition
    methods: tuple[str, ...]
    timeout: float | None

    @classmethod
    def of(cls, chunk: Chunk, timeout: float | None) -> "Task":
        campaign = chunk.campaign
        address = chunk.seed, campaign.stream or campaign.name, chunk.condition
        return cls(packing.pack(chunk), address, tuple(campaign.methods), timeout or campaign.timeout)


@dataclass(frozen=True)
class Launch:
    """How to start a worker that imports what this process would."""

    path: tuple[str, ...]
    may_compile: bool
    folder: str | None = None
    environment: Mapping[str, str] | None = None

    @classmethod
    def like_this_process(cls) -> "Launch":
        return cls(tuple(map(os.path.abspath, sys.path)), "numba" in sys.modules)


class Workers:
    """Starts a process for each thread that asks at once, and keeps it for the next task."""

    def __init__(self, launch: Launch) -> None:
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
        """Code that numba has just compiled, and the same code from its cache, differ in their last bits.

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
    def __init__(self, launch: Launch, restarts: int) -> None:
        environment = {**(launch.environment or os.environ), **_ONE_THREAD}
        self.restarts, self._cache = restarts, environment.get("NUMBA_CACHE_DIR")
        self._compiled = self._cached()
        self._pipe, theirs = Pipe()
        with theirs, tempfile.TemporaryFile() as shared:
            shared.truncate(16)
            self._place = _place(shared.fileno())
            given = theirs.fileno(), shared.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-Pc", _START, json.dumps(launch.path), json.dumps(given)],
                cwd=launch.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                pass_fds=given,
            )

    def _cached(self) -> set[tuple[Path, int]]:
        found = Path(self._cache).glob("*/*.nbi") if self._cache else ()
        return {(path, path.stat().st_mtime_ns) for path in found}

    def saw_compilation(self) -> bool:
        return self._cached() != self._compiled

    def compute(self, task: Task) -> Computed:
        self._place[0] = current = _IDLE
        since = time.monotonic()
        try:
            self._pipe.send_bytes(task.pickled)
            while not self._pipe.poll(0.1):
                if self._place[0] != current or current == _IDLE:
                    current, since = self._place[0], time.monotonic()
                elif task.timeout and time.monotonic() - since > task.timeout:
                    fault = self._fault(task, f"ran for over {task.timeout:g} s", " with a longer --timeout")
                    self._process.send_signal(signal.SIGUSR1)  # for the log: where it was
                    self._pipe.poll(0.2)
                    self.stop()
                    raise fault
            answer: Computed | BaseException = self._pipe.recv()
        except (EOFError, ConnectionError):
            code = self._process.wait()
            end = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise self._fault(task, f"ended its process ({end})", "") from None
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def _fault(self, task: Task, what: str, how: str) -> Stopped:
        replication, stage = self._place
        if replication == _IDLE:
            return Stopped(f"A worker {what} before its first replication of {task.address[2]}.")
        where = "while its data were drawn" if stage == DRAWING else f"in the method {task.methods[stage]}"
        seed = ", ".join(map(json.dumps, (*task.address, replication)))
        return Stopped(
            f"Replication {replication} of {task.address[2]} {what}, {where}. Finished work is kept: "
            f"run again{how} to resume.",
            [f"Its seed: rng = sim.engine.generator({seed})"],
        )

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


def _place(descriptor: int) -> "memoryview[int]":
    """The replication and the method that a worker is in, in memory that its parent shares."""
    return memoryview(mmap.mmap(descriptor, 16)).cast("q")


def serve(pipe: int, shared: int) -> None:
    """A worker's whole life. It ends when its parent closes the pipe, or dies."""
    connection, place = Connection(pipe), _place(shared)
    for descriptor in (pipe, shared):
        os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    while True:
        try:
            pickled = connection.recv_bytes()
        except (EOFError, ConnectionError):
            return
        try:
            chunk: Chunk = cloudpickle.loads(pickled)
            with packing.no_outside_draws():
                answer: Computed | Exception = chunk.compute(place)
        except Exception as error:
            error.add_note(f"In a worker:\n{traceback.format_exc()}")
            answer = error
        place[0] = _IDLE
        connection.send_bytes(cloudpickle.dumps(answer))
