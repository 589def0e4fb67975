"""Confinement by macOS's Seatbelt. It has not been tried on a Mac, so the self-test alone decides whether it is used."""

import subprocess

from prereg.run.sandbox.order import Order

_PROFILE = """
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"""


def start(order: Order) -> "subprocess.Popen[bytes]":
    """Paths are passed as parameters, so none is read as a part of the profile."""
    rights = dict.fromkeys(order.readable, "file-read*") | dict.fromkeys(
        order.writable, "file-read* file-write*"
    )
    profile, parameters = _PROFILE, []
    for place, (path, granted) in enumerate(rights.items()):
        profile += f'(allow {granted} (subpath (param "P{place}")))\n'
        parameters += ["-D", f"P{place}={path}"]
    return subprocess.Popen(
        ["/usr/bin/sandbox-exec", "-p", profile, *parameters, "--", *order.command],
        cwd=order.folder,
        env=order.variables,
    )
