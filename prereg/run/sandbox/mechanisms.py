"""Choosing the mechanism that confines, by trying each on this machine."""

import functools
import os
import socket
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from prereg.errors import BadInput
from prereg.run.sandbox.launcher import Sandbox


class Mechanism(NamedTuple):
    name: str  # of its module
    description: str
    has_loopback: bool = False  # a network of its own, over which a study's processes can talk


BUBBLEWRAP = Mechanism(
    "bubblewrap", "bubblewrap (no network, and none of the auditor's files, variables or processes)", True
)
LANDLOCK = Mechanism(
    "landlock", "Landlock (no network, and none of the auditor's files or variables; processes can be listed)"
)
SEATBELT = Mechanism("seatbelt", "Seatbelt (no network, and none of the auditor's files or variables)")
CANDIDATES = (SEATBELT,) if sys.platform == "darwin" else (BUBBLEWRAP, LANDLOCK)

# Its targets are the self-test's own: a file, a listener on loopback, and this process, which signal 0 leaves be.
_TRIAL = """
import _socket, os, sys
file, port, process = sys.argv[1:]
open("written", "w").close()
attempts = {
    "read a file": lambda: open(file),
    "write a file": lambda: open(file, "r+"),
    "open a connection": lambda: _socket.socket().connect(("127.0.0.1", int(port))),
    "signal a process": lambda: os.kill(int(process), 0) if int(process) > 2 else open(""),
}
for name, attempt in attempts.items():
    try:
        attempt()
    except OSError:
        continue
    sys.exit(f"confined code could {name} outside")
print("confined")
"""


def choose() -> Mechanism:
    faults = []
    for mechanism in CANDIDATES:
        if (fault := fault_of(mechanism)) is None:
            return mechanism
        faults.append(f"{mechanism.name}: {fault}")
    raise BadInput(
        "Nothing on this machine can confine the author's code, so none was run. On Linux, install bubblewrap. "
        "Or pass --no-sandbox, on a machine that holds nothing private. What was tried:",
        faults,
    )


@functools.cache
def fault_of(mechanism: Mechanism) -> str | None:
    """None if Python runs under it, can write in its own folder, and reaches nothing outside."""
    with tempfile.TemporaryDirectory() as temporary, socket.create_server(("127.0.0.1", 0)) as listener:
        folder = Path(temporary).resolve()
        (folder / "scratch").mkdir()
        (folder / "outside").touch()
        targets = map(str, (folder / "outside", listener.getsockname()[1], os.getpid()))
        sandbox = Sandbox(mechanism.name, folder / "scratch", folder)
        code, printed = sandbox.run([sys.executable, "-ISc", _TRIAL, *targets], os.environ, 120)
    last = printed.decode(errors="replace").strip().rpartition("\n")[2]
    return None if code == 0 and last == "confined" else last or f"exit code {code}"
