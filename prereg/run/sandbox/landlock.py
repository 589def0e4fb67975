"""Confinement by Landlock, for a Linux that allows no bubblewrap. What Landlock does not guard, seccomp does."""

import ctypes
import errno
import fcntl
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import landlockpy
from landlockpy import AccessFS, Ruleset, Scope
from pyseccomp import ERRNO, MASKED_EQ, NE, NOTIFY, Arg, SyscallFilter

from prereg.run.sandbox import deputy, system_calls
from prereg.run.sandbox.order import Order
from prereg.run.sandbox.system_calls import REFUSE, add

# The versions of Landlock that first guard these.
_TRUNCATION, _SIGNALS, _LOCAL_SOCKETS = 3, 6, 9

_READ = AccessFS.READ_FILE | AccessFS.READ_DIR | AccessFS.EXECUTE
_WRITE = ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK | AccessFS.IOCTL_DEV)
_OF_A_FILE = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.EXECUTE
_OF_SEMAPHORES = _OF_A_FILE | AccessFS.MAKE_REG | AccessFS.REMOVE_FILE
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")

_SHARED_WITH_OTHERS = (
    "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink"
)
_ATTRIBUTES = "setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat"
_INT = 0xFFFFFFFF  # the kernel reads only these bits of an int
_F_SETOWN_EX, _FIOSETOWN, _SIOCSPGRP = 15, 0x8901, 0x8902
_CAPABILITIES_VERSION = 0x20080522


def start(order: Order) -> "subprocess.Popen[bytes]":
    version = order.landlock_version or landlockpy.abi_version()
    if version < _TRUNCATION:
        raise OSError("Landlock needs Linux 6.2 or later")
    files, calls = _files(order, version), _calls(version)

    def restrict() -> None:
        files.restrict()
        _drop_capabilities()

    def filtered() -> "subprocess.Popen[bytes]":
        calls.load()
        return subprocess.Popen(
            order.command, cwd=order.folder, env=order.variables, start_new_session=True, preexec_fn=restrict
        )

    # The filter binds the thread that loads it, and what that starts. The keeper's other threads stay free.
    with ThreadPoolExecutor(1) as thread:
        process = thread.submit(filtered).result()
    threading.Thread(target=deputy.serve, args=(calls, order), daemon=True).start()
    return process


def _files(order: Order, version: int) -> Ruleset:
    handled = ~AccessFS.NONE if version >= _LOCAL_SOCKETS else ~AccessFS.RESOLVE_UNIX
    rules = Ruleset(handled_fs=handled, scoped=~Scope.NONE if version >= _SIGNALS else Scope.NONE)
    # The output is opened again by a command that writes to /dev/stdout.
    rights = dict.fromkeys((*order.readable, "/proc"), _READ) | {"/dev/shm": _OF_SEMAPHORES}
    rights |= dict.fromkeys((*order.writable, *_DEVICES, "/proc/self/fd/1"), _WRITE)
    for path, granted in rights.items():
        if os.path.exists(path):
            rules.allow_path(path, granted if os.path.isdir(path) else granted & _OF_A_FILE)
    return rules


def _calls(version: int) -> SyscallFilter:
    rules = system_calls.refusing([socket.AF_UNIX] if version >= _LOCAL_SOCKETS else [])
    if version < _LOCAL_SOCKETS:  # one of a pair of datagram sockets can still send to any other
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
            add(rules, REFUSE, "socketpair", Arg(1, MASKED_EQ, 0xF, kind))
    add(rules, REFUSE, _SHARED_WITH_OTHERS)
    add(rules, REFUSE, "prlimit64", Arg(0, NE, 0), Arg(2, NE, 0))
    add(rules, REFUSE, "setpriority", Arg(0, NE, os.PRIO_PROCESS))
    add(rules, REFUSE, "setpriority", Arg(1, NE, 0))
    add(rules, ERRNO(errno.ENOTSUP), _ATTRIBUTES)
    add(rules, ERRNO(0), "chown lchown fchown fchownat")  # as if done, since a copying program asks for it
    add(rules, ERRNO(errno.ENOSYS), "fchmodat2")
    add(rules, NOTIFY, deputy.MODES)
    if version < _SIGNALS:
        add(rules, NOTIFY, deputy.SIGNALS)
        add(rules, ERRNO(errno.ENOSYS), "pidfd_send_signal")
        for request in (fcntl.F_SETOWN, _F_SETOWN_EX):
            add(rules, REFUSE, "fcntl", Arg(1, MASKED_EQ, _INT, request))
        for request in (_FIOSETOWN, _SIOCSPGRP):
            add(rules, REFUSE, "ioctl", Arg(1, MASKED_EQ, _INT, request))
    return rules


def _drop_capabilities() -> None:
    """Those of root. Since Landlock forbids new privileges, no program gets them back."""
    header, none = (ctypes.c_uint32 * 2)(_CAPABILITIES_VERSION, 0), (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None).capset(header, none):
        raise OSError("capabilities could not be dropped")
