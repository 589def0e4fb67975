"""What the study ran on. It is recorded and compared, but nothing can verify it."""

import contextlib
import hashlib
import os
import platform
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from prereg import files
from prereg.evidence.records import Circumstances, Environment
from prereg.folder import arithmetic, libraries, startup, time_zones
from prereg.folder.probing import OWN, Prober
from prereg.protocol import Step

TOOL = "prereg-verifier code"
R_PACKAGE = "R package "  # before its name, in a list of differences
UNRECORDED = "not recorded"
_INTERPRETERS = {"Rscript", "R", "julia", "python3", "node", "perl", "octave", "bash"}


class Change(NamedTuple):
    name: str
    before: str
    after: str


def uses_r(steps: Iterable[Step], signed: Collection[str]) -> bool:
    programs = {Path(step.command[0]).name for step in steps}
    is_indirect = bool(programs - {"prereg"}) and any(name.lower().endswith(".r") for name in signed)
    return is_indirect or not programs.isdisjoint(("R", "Rscript"))


def describe(
    steps: Collection[Step],
    signed: Collection[str],
    variables: Mapping[str, str],
    *,
    for_run: bool = False,
    prober: Prober = OWN,
) -> Environment:
    """What steps find under these variables. The arithmetic takes longer to ask for, and only a run needs it."""
    interpreters = {"python": f"{platform.python_implementation()} {platform.python_version()}"}
    for name in sorted({step.command[0] for step in steps} & _INTERPRETERS):
        interpreters[name] = _version(name, variables, prober)
    r_packages, r_arithmetic = of_r(steps, variables, prober) if uses_r(steps, signed) else ({}, {})
    probed = arithmetic.probe(variables, prober) if for_run else None
    return Environment(
        system=f"{platform.system()} {platform.machine()}",
        cpu=_cpu(),
        interpreters=interpreters,
        packages=python_packages(prober),
        product=product_digest(),
        r_packages=r_packages,
        arithmetic=probed.facts | r_arithmetic if probed else None,
    )


def python_packages(prober: Prober = OWN) -> dict[str, str]:
    # The folders' names give the same facts as their metadata, in a fiftieth of the time.
    installed = (
        info.stem.partition("-")
        for entry in reversed([*prober.packages, *sys.path])
        for info in Path(entry).glob("*.dist-info")
    )
    return dict(sorted({name.lower(): version for name, _, version in installed}.items()))


def at_signing(root: Path, steps: Collection[Step], signed: Collection[str]) -> Environment:
    """With R's libraries as a run would find them, though there is no workspace yet."""
    variables = dict(os.environ)
    if uses_r(steps, signed):
        root = root.resolve()
        rscript = libraries.rscript((step.command[0] for step in steps), root)
        variables |= {"R_ENVIRON_USER": os.devnull} | libraries.of_r(root, root, signed, rscript).variables
    return describe(steps, signed, variables)


def circumstances(
    variables: Mapping[str, str], jobs: int, on_a_cluster: bool = False, prober: Prober = OWN
) -> Circumstances:
    probed = arithmetic.probe(variables, prober)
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


def of_r(
    steps: Iterable[Step], variables: Mapping[str, str], prober: Prober
) -> tuple[dict[str, str], dict[str, str]]:
    """R's packages, R's own among them, and its BLAS. Both are empty where there is no R."""
    told = _ask_r(steps, variables, prober)
    packages = dict(sorted(dict(re.findall(r"(?m)^package ([\w.]+) (\d\S*)", told)).items()))
    blas = re.search(r"(?m)^blas (.*\S)", told)
    return packages, {"R's BLAS": blas[1]} if blas else {}


def r_needs(steps: Iterable[Step], variables: Mapping[str, str], prober: Prober) -> dict[str, list[str]]:
    """For each R package, those that it depends on or imports."""
    lines = re.findall(r"(?m)^needs ([\w.]+)(.*)", _ask_r(steps, variables, prober))
    return {name: needed.split() for name, needed in lines}


def _ask_r(steps: Iterable[Step], variables: Mapping[str, str], prober: Prober) -> str:
    named = (Path(step.command[0]) for step in steps)
    program = next(
        (p.with_name("Rscript") for p in named if p.is_absolute() and p.name in ("R", "Rscript")), "Rscript"
    )
    command = [str(program), "--no-init-file", "--default-packages=NULL", str(startup.FOLDER / "packages.R")]
    return (prober.ask(command, {**variables, "R_TESTS": ""}, 300) or b"").decode(errors="replace")


def _version(program: str, variables: Mapping[str, str], prober: Prober) -> str:
    """Only the number is kept, since the rest of the banner may hold a path."""
    number = re.search(rb"\d+(\.\d+)+", prober.ask([program, "--version"], variables, 20) or b"")
    return number[0].decode() if number else "unknown"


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
        if path.suffix in (".py", ".R", ".html", ".css", ".j2")
    )
    listing = "".join(f"{files.digest(path)}  {path.relative_to(home).as_posix()}\n" for path in sources)
    return hashlib.sha256(listing.encode()).hexdigest()
