"""What a worker process does: compute the chunks that it is sent, and show where it is."""

import faulthandler
import functools
import io
import mmap
import os
import pickle
import random
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, NoReturn

import cloudpickle
import numpy as np

from prereg.errors import BadInput
from sim.engine import packing, settings
from sim.engine.campaign import IDLE, Chunk, Computed

# The order of a parallel sum would change its last digits.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def shared_place(descriptor: int) -> "memoryview[int]":
    """The replication and the method that a worker is in, in memory that its parent shares."""
    return memoryview(mmap.mmap(descriptor, 16)).cast("q")


def serve(
    pipe: int,
    shared: int,
    unpack: Callable[[bytes], Chunk],
    generators: Sequence[np.random.BitGenerator] = (),
    files: Sequence[io.IOBase] = (),
) -> None:
    """A worker's whole life. It ends when its parent closes the pipe, or dies.

    ``generators`` and ``files`` are those that a copy of the script inherits.
    """
    # The pipe itself stays open until the process has its exit code, whatever becomes of the connection.
    connection, place = Connection(os.dup(pipe)), shared_place(shared)
    for descriptor in (pipe, shared):
        os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.enable(2)
    faulthandler.register(signal.SIGUSR1, 2)
    while True:
        try:
            packed = connection.recv_bytes()
        except (EOFError, ConnectionError):
            return
        try:
            chunk = unpack(packed)
            with _no_outside_draws(generators):
                answer: Computed | Exception = chunk.compute(place)
        except Exception as error:
            error.add_note(f"In a worker:\n{traceback.format_exc()}")
            answer = error
        place[0] = IDLE
        flush(files)
        connection.send_bytes(cloudpickle.dumps(answer))


def serve_afresh(pipe: int, shared: int, carried: int) -> None:
    """Serve in a new interpreter, which takes on the script's settings with its first chunk."""
    with open(carried, "rb") as file:
        waiting = [file.read()]

    def unpack(packed: bytes) -> Chunk:
        set_options = settings.apply(waiting[0]) if waiting else None
        chunk: Chunk = cloudpickle.loads(packed)
        if set_options:
            set_options()
            waiting.clear()
        return chunk

    live(lambda: serve(pipe, shared, unpack))


def live(life: Callable[[], None]) -> NoReturn:
    """Run a process's life and end it there: a copy must not return into the script, or run its exit handlers."""
    code = 1
    try:
        life()
        code = 0
    except SystemExit as end:
        code = end.code if isinstance(end.code, int) else int(end.code is not None)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def flush(files: Sequence[io.IOBase]) -> None:
    for file in files:
        with suppress(OSError, ValueError):  # it is closed
            file.flush()


@functools.lru_cache(maxsize=1)
def _study_modules(imported: int) -> list[ModuleType]:
    """Looked for again only when more modules have been imported, since a chunk may be one quick replication."""
    return settings.study_modules()


@contextmanager
def _no_outside_draws(inherited: Sequence[np.random.BitGenerator]) -> Iterator[None]:
    """Refuse draws from a generator that the script or its modules made: each worker has the same copy."""
    watched: list[tuple[str, Any]] = [
        (f"{module.__name__}.{name}".removeprefix("__main__."), value)
        for module in _study_modules(len(sys.modules))
        for name, value in vars(module).items()
        if issubclass(type(value), packing.GENERATORS)
        and value not in map(packing.global_generator, range(2))
        and not isinstance(value, random.SystemRandom)
    ]
    watched += [("a random generator", bits) for bits in inherited]
    states = [pickle.dumps(value) for _, value in watched]
    yield
    for (name, value), before in zip(watched, states, strict=True):
        if pickle.dumps(value) != before:
            raise BadInput(f"A function draws from {name}, which was made outside it, {packing.ADVICE}")
