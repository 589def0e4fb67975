"""The process that runs one confined command, and stays outside the confinement itself.

It stops a command that passes a limit. However the command ends, the keeper ends only when none of the command's
processes is left, and the scratch folder is safe to read.
"""

import contextlib
import ctypes
import importlib
import json
import os
import resource
import signal
import sys
import threading
import time
from typing import NoReturn

import psutil

from prereg.run.sandbox import clearing
from prereg.run.sandbox.order import SAYS, Order

_STOPPED = 125  # the exit code when the keeper has something to say
_PR_SET_CHILD_SUBREAPER = 36
_TASKS_PER_PROCESS = 16  # the system's own limit counts threads too


def main(descriptor: int) -> NoReturn:
    with open(descriptor, "rb") as file:
        order = Order(*json.load(file))
    tether = _leave_the_group()
    causes: list[str] = []
    status = _STOPPED
    try:
        _limit(order)
        # Kept until the end, since subprocess collects the exit code of a process that is forgotten.
        process = importlib.import_module(f"{__package__}.{order.mechanism}").start(order)
        threading.Thread(target=_watch, args=(order, tether, causes), daemon=True).start()
        while (ended := os.wait())[0] not in (process.pid, tether):
            continue
        code = os.waitstatus_to_exitcode(ended[1])
        status = code if code >= 0 else 128 - code
    except Exception as error:
        causes.append(f"{order.command[0]} could not be started ({error})")
    finally:
        _stop_all()
        causes += clearing.clear(order)
    with contextlib.suppress(OSError):
        for cause in causes[:1]:
            os.write(1, f"\n{SAYS}{cause}\n".encode(errors="replace"))
    os._exit(_STOPPED if causes else status)


def _leave_the_group() -> int:
    """The tool stops a step by killing its process group. A child stays there, and its death tells the keeper."""
    theirs, ours = os.pipe()
    tether = os.fork()
    if tether == 0:
        os.close(ours)
        os.read(theirs, 1)
        os._exit(0)
    os.setsid()  # which also leaves the terminal
    return tether


def _limit(order: Order) -> None:
    """The system's limits, behind those that ``_watch`` keeps.

    Memory has none: code that catches a failed allocation would go on, and give another result.
    """
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: 2 * order.disk}
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans become our children
        with open("/proc/loadavg") as file:
            tasks = int(file.read().split()[3].partition("/")[2])
        limits[resource.RLIMIT_NPROC] = tasks + _TASKS_PER_PROCESS * order.processes
    for kind, most in limits.items():
        lowest = min(one for one in (most, *resource.getrlimit(kind)) if one != resource.RLIM_INFINITY)
        resource.setrlimit(kind, (lowest, lowest))


def _watch(order: Order, tether: int, causes: list[str]) -> None:
    disks = [folder for folder in (order.scratch, "/dev/shm") if os.path.isdir(folder)]
    free = {folder: _free(folder) for folder in disks}
    try:
        while not causes:
            began = time.thread_time()
            family = [one for one in psutil.Process().children(recursive=True) if one.pid != tether]
            if len(family) > order.processes:
                causes.append(f"it started more than {order.processes:,} processes")
            elif _memory(family, "rss") > order.memory and _memory(family, "pss") > order.memory:
                causes.append(f"it used more than {order.memory >> 20:,} MB of memory")
            elif any(
                before - _free(folder) > min(order.disk, 0.9 * before) for folder, before in free.items()
            ):
                causes.append("it wrote more than its share of the free disk space")
            else:
                time.sleep(min(1, max(0.1, 50 * (time.thread_time() - began))))
    finally:
        with contextlib.suppress(OSError):
            os.kill(tether, signal.SIGKILL)


def _free(folder: str) -> int:
    status = os.statvfs(folder)
    return status.f_bavail * status.f_frsize


def _memory(family: list[psutil.Process], measure: str) -> int:
    """``rss`` is quick, but counts shared pages in every process. ``pss`` divides them, where it can be read."""
    total = 0
    for process in family:
        with contextlib.suppress(psutil.Error):
            size = process.memory_info().rss
            if measure == "pss":
                with contextlib.suppress(psutil.AccessDenied):
                    size = getattr(process.memory_full_info(), "pss", size)
            total += size
    return total


def _stop_all() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    process.kill()
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                continue
