"""An R process that has taken on the script's session, and answers requests (see ``preregsim/R/engine.R``).

A request goes to R's standard input, and its answer comes back through one pipe. Through another, R sends a byte
as each stage begins, a stage being the drawing of a data set or one method. That tells where it hung or crashed.
"""

import math
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from prereg import step
from prereg.errors import StepFailed
from sim.engine.campaign import Misuse
from sim.engine.serving import ONE_THREAD
from sim.r import wire

START, COMPUTE, MEASURE = 1, 2, 3

# R has no way to notice that this process was killed. This shell does, since its input then ends.
_STOP_GROUP = 'read line; rm -rf "$1"; kill -9 0'
_LOOK_EVERY = 0.05  # seconds


class Ended(StepFailed):
    """R's process ended before it had answered."""

    def __init__(self, code: int) -> None:
        super().__init__(f"R ended unexpectedly, with the exit code {code}. The step's log may say why.")
        self.code = code


class Worker:
    def __init__(self, rscript: str, linked: str, session: bytes) -> None:
        program = shutil.which(rscript) or shutil.which("Rscript")
        if not program:
            raise StepFailed("A worker's machine has no Rscript. Install R there.")
        (self._answers, answers), (self._marks, marks) = os.pipe(), os.pipe()
        os.set_blocking(self._marks, False)
        scratch = tempfile.mkdtemp()
        guard = subprocess.Popen(
            ["/bin/sh", "-c", _STOP_GROUP, "sh", scratch], stdin=subprocess.PIPE, process_group=0
        )
        serve = ("-e", "preregsim:::serve()", f"/dev/fd/{answers}", f"/dev/fd/{marks}")
        self._process = subprocess.Popen(
            [program, "--no-init-file", "--no-site-file", "--default-packages=NULL", *serve],
            cwd=step.given().folder,
            # Errors are data, so they have one language.
            env={**os.environ, **ONE_THREAD, "LD_LIBRARY_PATH": linked, "TMPDIR": scratch, "LANGUAGE": "en"},
            stdin=subprocess.PIPE,
            pass_fds=(answers, marks),
            process_group=guard.pid,
        )
        os.close(answers)
        os.close(marks)
        self.stop = weakref.finalize(self, _stop, guard, self._process, (self._answers, self._marks))
        self.ask(wire.integers(START, len(session)) + session)

    def ask(
        self, request: bytes, watch: Callable[[int], None] = lambda begun: None, patience: float = math.inf
    ) -> Any:
        """R's answer. Meanwhile ``watch`` is told how many stages have begun. ``patience`` is in seconds."""
        assert self._process.stdin
        with suppress(BrokenPipeError):  # it has ended, as is seen below
            self._process.stdin.write(request)
            self._process.stdin.flush()
        received, begun = bytearray(), 0
        deadline = time.monotonic() + patience
        waiting = select.poll()
        waiting.register(self._answers, select.POLLIN)
        while len(received) < 4 + int.from_bytes(received[:4], "little"):
            part = os.read(self._answers, 1 << 20) if waiting.poll(1000 * _LOOK_EVERY) else None
            has_ended = part == b"" or (part is None and self._process.poll() is not None)
            with suppress(BlockingIOError):
                begun += len(os.read(self._marks, 1 << 20))
            if begun:
                watch(begun)
            if has_ended:
                raise Ended(self._process.wait())
            if part is None and time.monotonic() > deadline:
                raise TimeoutError
            received += part or b""
        answer = wire.decoded(bytes(received[4:]))
        if isinstance(answer, str):
            raise Misuse(answer)
        return answer


def end_likewise(code: int) -> NoReturn:
    """End this process as R's did, so that whoever watches it names the replication."""
    if code < 0:
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _stop(
    guard: "subprocess.Popen[bytes]", process: "subprocess.Popen[bytes]", pipes: tuple[int, int]
) -> None:
    guard.communicate()
    process.communicate()
    for pipe in pipes:
        os.close(pipe)
