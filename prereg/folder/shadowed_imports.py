"""Finding a study's own ``sim`` or ``prereg``, which Python would import in place of this tool's.

A study may have a ``sim.py``. That is a fault only if its code asks ``sim`` for a name that it does not define.
"""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from prereg.folder import source
from prereg.protocol import Protocol

_OURS = {
    "simulate",
    "engine",
    "measures",
    "survival",
    "estimate",
    "reconstruct",
    "Design",
    "fit_hazard",
    "g_formula",
}


def shadows(plan: Protocol, paths: Mapping[str, str]) -> dict[str, str]:
    """The files at fault, each with what is wrong."""
    code, faults = source.text_of(paths, (".py",)), {}
    asked = _OURS & _asked_of("sim", code)
    for step in (step for step in plan.steps if PurePosixPath(step.command[0]).name.startswith("python")):
        # Python looks first in the script's own folder, or in the study's for -m and -c.
        folder = next(
            (PurePosixPath(word).parent for word in step.command if word.endswith(".py")), PurePosixPath()
        )
        sim, prereg = (_files_of(str(folder / package), paths) for package in ("sim", "prereg"))
        for package, own, needed in (
            ("sim", sim, asked),
            ("prereg", prereg, {"errors"} if asked else {"gate", "errors"} & _asked_of("prereg", code)),
        ):
            if own and needed - _defined_in(own):
                faults[next(iter(own))] = (
                    f"it would shadow prereg-verifier's own `{package}`, which the study uses; rename it"
                )
    return faults


def _files_of(package: str, paths: Mapping[str, str]) -> dict[str, str]:
    """The module or the package of that name, with the file that Python runs first."""
    if f"{package}/__init__.py" in paths:
        inside = {name: path for name, path in paths.items() if name.startswith(f"{package}/")}
        return {f"{package}/__init__.py": paths[f"{package}/__init__.py"]} | inside
    return {name: paths[name] for name in (f"{package}.py",) if name in paths}


def _asked_of(package: str, code: str) -> set[str]:
    aliases = "|".join([package, *re.findall(rf"\bimport {package} as (\w+)", code)])
    listed = " ".join(re.findall(rf"\bfrom {package} import (\([^)]*|.*)", code))
    return {*re.findall(r"\w+", listed), *re.findall(rf"(?<![\w.])(?:{aliases})\.(\w+)", code)}


def _defined_in(files: Mapping[str, str]) -> set[str]:
    names = re.findall(r"(?m)^(?:def |class |(?=\w+ *=))(\w+)", source.text_of(files, (".py",)))
    return {*names, *(part.removesuffix(".py") for name in files for part in name.split("/"))}
