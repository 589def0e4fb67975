"""What the study ran on. It is recorded and compared, but nothing can verify it."""

import contextlib
import hashlib
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from prereg import files
from prereg.protocol import Step
from prereg.records import Environment

_INTERPRETERS = {"Rscript", "R", "julia", "python3", "node", "perl", "octave", "bash"}


def describe(steps: Iterable[Step]) -> Environment:
    interpreters = {"python": f"{platform.python_implementation()} {platform.python_version()}"}
    for name in sorted({step.command[0] for step in steps} & _INTERPRETERS):
        interpreters[name] = _version(name)
    # The folders' names give the same facts as their metadata, in a fiftieth of the time.
    installed = (
        found.stem.partition("-") for entry in reversed(sys.path) for found in Path(entry).glob("*.dist-info")
    )
    return Environment(
        system=f"{platform.system()} {platform.machine()}",
        cpu=_cpu(),
        interpreters=interpreters,
        packages=dict(sorted({name.lower(): version for name, _, version in installed}.items())),
        product=product_digest(),
    )


def differences(before: Environment, after: Environment) -> list[tuple[str, str, str]]:
    """What differs, with its value before and after."""
    old, new = (
        {"system": e.system, "cpu": e.cpu, "prereg-verifier code": e.product} | e.packages | e.interpreters
        for e in (before, after)
    )
    return [
        (name, old.get(name, "absent"), new.get(name, "absent"))
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def _version(program: str) -> str:
    """Only the number is kept, since the rest of the banner may hold a path."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        answer = subprocess.run(
            [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
        if number := re.search(rb"\d+(\.\d+)+", answer.stdout + answer.stderr):
            return number[0].decode()
    return "unknown"


def _cpu() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def product_digest() -> str:
    home = Path(__file__).parent.parent
    sources = sorted(
        path
        for package in ("prereg", "sim", "report")
        for path in (home / package).rglob("*")
        if path.suffix in (".py", ".html", ".css")
    )
    listing = "".join(f"{files.digest(path)}  {path.relative_to(home).as_posix()}\n" for path in sources)
    return hashlib.sha256(listing.encode()).hexdigest()
