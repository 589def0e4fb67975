"""The system calls that Linux refuses to confined code, under either mechanism. libseccomp builds the filter."""

import errno
from collections.abc import Collection

import pyseccomp
from pyseccomp import ALLOW, EQ, ERRNO, GE, MASKED_EQ, Arg, SyscallFilter

REFUSE = ERRNO(errno.EPERM)
_CLONE_NEWUSER = 0x10000000
_FAMILIES = 64  # more than Linux has
# The kernel's key rings, ways around this filter, and parts of the kernel that no study needs.
_ABSENT = "keyctl add_key request_key io_uring_setup clone3 unshare setns bpf perf_event_open userfaultfd syslog socketcall"


def refusing(socket_families: Collection[int]) -> SyscallFilter:
    """A filter that allows only these families of sockets."""
    rules = SyscallFilter(ALLOW)
    add(rules, ERRNO(errno.ENOSYS), _ABSENT)
    add(rules, REFUSE, "clone", Arg(0, MASKED_EQ, _CLONE_NEWUSER, _CLONE_NEWUSER))
    add(rules, REFUSE, "socket", Arg(0, GE, _FAMILIES))
    for family in set(range(_FAMILIES)).difference(socket_families):
        add(rules, REFUSE, "socket", Arg(0, EQ, family))
    return rules


def add(rules: SyscallFilter, action: int, names: str, *conditions: Arg) -> None:
    for name in names.split():
        rules.add_rule(action, number(name), *conditions)


def number(name: str) -> int:
    """Calls that are newer than some releases of libseccomp have one number on every processor."""
    return {"fchmodat2": 452, "setxattrat": 463, "removexattrat": 466}.get(name) or int(
        pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name)
    )
