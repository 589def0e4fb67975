"""Deciding the system calls that honest code needs, and that Landlock cannot keep inside the sandbox.

These are changes of a file's permissions and, before Linux 6.12, signals. seccomp passes each such call to the keeper.
"""

import contextlib
import ctypes
import errno
import os
import re

import psutil
from pyseccomp import Notification, NotificationResponse, SyscallFilter

from prereg.run.sandbox.order import Order, is_within
from prereg.run.sandbox.system_calls import number

MODES = "chmod fchmod fchmodat"
SIGNALS = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo"
_LET_THROUGH = 1  # SECCOMP_USER_NOTIF_FLAG_CONTINUE
_AT_FDCWD, _PATH_MAX = -100, 4096


def serve(calls: SyscallFilter, order: Order) -> None:
    names = {number(name): name for name in f"{MODES} {SIGNALS}".split()}
    while True:
        with contextlib.suppress(OSError):  # the caller has ended meanwhile
            call = calls.receive_notify()
            error, flags = 0, 0
            try:
                if names[call.syscall] in MODES.split():
                    _change_mode(call, names[call.syscall], order)
                else:
                    _require_our_own(call)
                    flags = _LET_THROUGH
            except (OSError, OverflowError, psutil.Error) as refusal:
                error = -(getattr(refusal, "errno", None) or errno.ESRCH)
            calls.respond_notify(NotificationResponse(error, flags, call.id, 0))


def _change_mode(call: Notification, name: str, order: Order) -> None:
    """The keeper opens the file and changes it itself, so the caller cannot put another in its place meanwhile."""
    caller, arguments = f"/proc/{call.pid}", list(call.syscall_args)
    descriptor = _AT_FDCWD if name == "chmod" else ctypes.c_int(arguments.pop(0)).value
    path = f"{caller}/cwd" if descriptor == _AT_FDCWD else f"{caller}/fd/{descriptor}"
    if name != "fchmod":
        with open(f"{caller}/mem", "rb", buffering=0) as memory:
            named = os.fsdecode(os.pread(memory.fileno(), _PATH_MAX, arguments.pop(0)).partition(b"\0")[0])
        path = os.path.join(path, re.sub(r"^/proc/self(?=/)", caller, named))
    opened = os.open(path, os.O_PATH)
    try:
        if not any(is_within(os.readlink(f"/proc/self/fd/{opened}"), own) for own in order.writable):
            raise OSError(errno.EPERM, path)
        os.chmod(f"/proc/self/fd/{opened}", arguments[0] & 0o1777)
    finally:
        os.close(opened)


def _require_our_own(call: Notification) -> None:
    """A signal may go to a confined process, or to a group of them. They are in sessions of their own."""
    target = ctypes.c_int(call.syscall_args[0]).value
    if target == 0:  # the caller's group
        return
    keeper, family = os.getpid(), psutil.Process().children(recursive=True)
    for process in family:
        with contextlib.suppress(OSError):
            is_meant = target == -os.getpgid(process.pid) or os.path.exists(
                f"/proc/{process.pid}/task/{target}"
            )
            if is_meant and target != -1 and os.getsid(process.pid) not in (keeper, os.getsid(os.getppid())):
                return
    raise OSError(errno.ESRCH, "no such process in the sandbox")
