"""What the study ran on. It is recorded and compared, but nothing can verify it."""

import contextlib
import hashlib
import os
import platform
import re
import subprocess
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from prereg import files
from prereg.evidence.records import Circumstances, Environment
from prereg.folder import arithmetic, libraries, time_zones
from prereg.protocol import Step

TOOL = "prereg-verifier code"
R_PACKAGE = "R package "  # before its name, in a list of differences
UNRECORDED = "not recorded"
_INTERPRETERS = {"Rscript", "R", "julia", "python3", "node", "perl", "octave", "bash"}
# The study's own profile is not run, so renv's library is looked into from outside.
_R_PROBE = r"""
renv <- Sys.getenv("RENV_PATHS_LIBRARY")
places <- c(if (nzchar(renv)) Sys.glob(file.path(renv, c("*/*/*", "*/*", "*"))), .libPaths())
found <- Sys.glob(file.path(places, "*", "Meta", "package.rds"))
for (file in rev(found)) cat("package", readRDS(file)$DESCRIPTION[c("Package", "Version")], "\n")
blas <- extSoftVersion()[["BLAS"]]
cat("blas", paste(basename(dirname(blas)), basename(blas), sep = "/"), La_version(), "\n")
"""


class Change(NamedTuple):
    name: str
    before: str
    after: str


def uses_r(steps: Iterable[Step], signed: Collection[str]) -> bool:
    programs = {Path(step.command[0]).name for step in steps}
    is_indirect = bool(programs - {"prereg"}) and any(name.lower().endswith(".r") for name in signed)
    return is_indirect or not programs.isdisjoint(("R", "Rscript"))


def describe(
    steps: Collection[Step], signed: Collection[str], variables: Mapping[str, str], *, for_run: bool = False
) -> Environment:
    """What steps find under these variables. The arithmetic takes longer to ask for, and only a run needs it."""
    interpreters = {"python": f"{platform.python_implementation()} {platform.python_version()}"}
    for name in sorted({step.command[0] for step in steps} & _INTERPRETERS):
        interpreters[name] = _version(name)
    # The folders' names give the same facts as their metadata, in a fiftieth of the time.
    installed = (
        info.stem.partition("-") for entry in reversed(sys.path) for info in Path(entry).glob("*.dist-info")
    )
    r_packages, r_arithmetic = _of_r(steps, variables) if uses_r(steps, signed) else ({}, {})
    probed = arithmetic.probe(variables) if for_run else None
    return Environment(
        system=f"{platform.system()} {platform.machine()}",
        cpu=_cpu(),
        interpreters=interpreters,
        packages=dict(sorted({name.lower(): version for name, _, version in installed}.items())),
        product=product_digest(),
        r_packages=r_packages,
        arithmetic=probed.facts | r_arithmetic if probed else None,
    )


def at_signing(root: Path, steps: Collection[Step], signed: Collection[str]) -> Environment:
    """With R's libraries as a run would find them, though there is no workspace yet."""
    variables = dict(os.environ)
    if uses_r(steps, signed):
        root = root.resolve()
        rscript = libraries.rscript((step.command[0] for step in steps), root)
        variables |= {"R_ENVIRON_USER": os.devnull} | libraries.of_r(root, root, signed, rscript).variables
    return describe(steps, signed, variables)


def circumstances(variables: Mapping[str, str], jobs: int, on_a_cluster: bool = False) -> Circumstances:
    probed = arithmetic.probe(variables)
    threads, locale = (probed.threads, probed.locale) if probed else (1, "C")
    return Circumstances(
        jobs=jobs,
        threads=threads,
        locale=locale,
        time_zone=time_zones.of(variables),
        on_a_cluster=on_a_cluster,
    )


def differences(before: Environment, after: Environment) -> list[Change]:
    """What differs, among the kinds of fact that both record."""
    old, new = (
        {"system": e.system, "cpu": e.cpu, TOOL: e.product} | e.packages | e.interpreters
        for e in (before, after)
    )
    if before.r_packages is not None and after.r_packages is not None:
        old |= {R_PACKAGE + name: version for name, version in before.r_packages.items()}
        new |= {R_PACKAGE + name: version for name, version in after.r_packages.items()}
    if before.arithmetic is not None and after.arithmetic is not None:
        old, new = old | before.arithmetic, new | after.arithmetic
    return changes(old, new)


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[Change]:
    return [
        Change(name, old.get(name, "absent"), new.get(name, "absent"))
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def _of_r(steps: Iterable[Step], variables: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """R's packages, R's own among them, and its BLAS. Both are empty where there is no R."""
    named = (Path(step.command[0]) for step in steps)
    program = next(
        (p.with_name("Rscript") for p in named if p.is_absolute() and p.name in ("R", "Rscript")), "Rscript"
    )
    try:
        answer = subprocess.run(
            [program, "--no-init-file", "--default-packages=NULL", "-"],
            input=_R_PROBE.encode(),
            capture_output=True,
            cwd=os.sep,
            env={**variables, "R_TESTS": ""},
            timeout=300,
        )
    except (OSError, subprocess.TimeoutExpired):
        return {}, {}
    told = answer.stdout.decode(errors="replace")
    packages = dict(sorted(dict(re.findall(r"(?m)^package (\S+) (\S+)", told)).items()))
    blas = re.search(r"(?m)^blas (.*\S)", told)
    return packages, {"R's BLAS": blas[1]} if blas else {}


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
    home = Path(__file__).parents[2]
    sources = sorted(
        path
        for package in ("prereg", "sim", "report")
        for path in (home / package).rglob("*")
        if path.suffix in (".py", ".R", ".html", ".css")
    )
    listing = "".join(f"{files.digest(path)}  {path.relative_to(home).as_posix()}\n" for path in sources)
    return hashlib.sha256(listing.encode()).hexdigest()
