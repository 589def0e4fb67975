"""Workers that are copies of the script's process, and so have everything that the script set.

One copy, the template, is made when the engine is called. It computes nothing, and every worker is a copy
of it, so a worker that starts late starts from the same state as the first.
"""

import fcntl
import gc
import io
import multiprocessing
import os
import pickle
import signal
import socket
import stat
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from prereg.errors import StepFailed
from sim.engine import serving
from sim.engine.campaign import Campaign, Chunk

# Each keeps threads of its own. A copy has none of them, and would wait for them for ever.
_THREADED = ("polars", "jax", "tensorflow", "duckdb", "jpype", "juliacall")
_OMP_PAUSE_HARD = 2


def is_safe() -> bool:
    """Whether a copy of this process can go on computing. On macOS the system's own libraries forbid it."""
    if sys.platform != "linux" or any(name in sys.modules for name in _THREADED):
        return False
    if "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
        return False
    ours = threading.current_thread(), threading.main_thread()
    if multiprocessing.active_children() or any(not (t.daemon or t in ours) for t in threading.enumerate()):
        return False  # a pool that the functions may use
    if "numba" in sys.modules:
        with suppress(ValueError):  # it has run nothing in parallel
            return bool(sys.modules["numba"].threading_layer() != "omp")
    return True


def holds_fresh_code() -> bool:
    """Whether numba compiled here what other processes load from its cache, with other last bits."""
    if not (module := sys.modules.get("numba.core.dispatcher")):
        return False
    return any(
        function.stats.cache_path and function.stats.cache_misses for function in _alive(module.Dispatcher)
    )


class Template:
    """A copy of the script's process, from which each worker is forked.

    Make it in the thread that called the engine, since NumPy, decimal and others keep settings by thread.
    """

    def __init__(self, campaigns: Sequence[Campaign]) -> None:
        self.may_compile, self.cache = "numba" in sys.modules, os.environ.get("NUMBA_CACHE_DIR")
        self._campaigns = {campaign.name: campaign for campaign in campaigns}
        inherited = _alive(np.random.BitGenerator, io.TextIOWrapper, io.BufferedWriter)
        self._files = [item for item in inherited if isinstance(item, io.IOBase)]
        self._generators = [
            item
            for item in inherited
            if isinstance(item, np.random.BitGenerator) and item is not np.random.get_bit_generator()  # type: ignore[attr-defined]
        ]
        serving.flush(self._files)  # or every copy would write what is waiting
        _stop_openmp_threads()
        self._lock = threading.Lock()
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(True)
        with theirs:
            self._pid = _fork(lambda: self._attend(theirs))

    def pack(self, chunk: Chunk) -> bytes:
        return pickle.dumps(
            (chunk.campaign.name, chunk.seed, chunk.condition, chunk.replications, chunk.only)
        )

    def start(self, pipe: int, shared: int) -> "_Copy":
        return _Copy(self.ask(0, [pipe, shared]), self)

    def ask(self, pid: int, descriptors: Sequence[int] = ()) -> int:
        """With descriptors, start a worker and return its id. Otherwise wait for one, and return its exit code."""
        with self._lock, suppress(ConnectionError):
            socket.send_fds(self._socket, [pid.to_bytes(8)], descriptors)
            if answer := self._socket.recv(8):
                return int.from_bytes(answer, signed=True)
        raise StepFailed("No worker can be started. Is memory short? Run again with fewer --jobs to resume.")

    def close(self) -> None:
        self._socket.close()
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)

    def _attend(self, requests: socket.socket) -> None:
        self._socket.close()
        requests.setblocking(True)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.environ.update(serving.ONE_THREAD)
        gc.freeze()  # a collection would touch, and so copy, every page of the script's memory
        while True:
            pid, descriptors, _, _ = socket.recv_fds(requests, 8, 2)
            if not pid:
                return
            if descriptors:
                answer = _fork(lambda given=descriptors: self._work(requests, *given))  # type: ignore[misc]
                for descriptor in descriptors:
                    os.close(descriptor)
            else:
                answer = os.waitstatus_to_exitcode(os.waitpid(int.from_bytes(pid), 0)[1])
            requests.sendall(answer.to_bytes(8, signed=True))

    def _work(self, requests: socket.socket, pipe: int, shared: int) -> None:
        requests.close()
        _reopen_inputs()
        serving.serve(pipe, shared, self._unpack, self._generators, self._files)

    def _unpack(self, packed: bytes) -> Chunk:
        name, *rest = pickle.loads(packed)
        return Chunk(self._campaigns[name], *rest)


@dataclass
class _Copy:
    """A worker, with the part of ``Popen`` that is needed to watch it."""

    pid: int
    template: Template
    code: int | None = None

    def send_signal(self, sig: int) -> None:
        if self.code is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, sig)

    def wait(self) -> int:
        if self.code is None:
            self.code = self.template.ask(self.pid)
        return self.code


def _alive(*kinds: type) -> list[Any]:
    return [item for item in gc.get_objects() if issubclass(type(item), kinds)]


def _fork(life: Callable[[], None]) -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of threads; see is_safe
        pid = os.fork()
    if pid == 0:
        serving.live(life)
    return pid


def _stop_openmp_threads() -> None:
    """End OpenMP's threads before a fork.

    GNU OpenMP would wait in a copy for the threads of the original. It starts new ones when it needs them.
    """
    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):
            pause(_OMP_PAUSE_HARD)


def _reopen_inputs() -> None:
    """Open again each file that is open for reading.

    Copies share their position in an open file, such as an ``.npz``, so each opens its own.
    """
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            is_input = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
            if is_input and stat.S_ISREG(os.fstat(descriptor).st_mode):
                own = os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
                os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, descriptor, os.get_inheritable(descriptor))
                os.close(own)
