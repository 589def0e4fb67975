"""The packages on which code relies: those that it names, those that they need, and so on.

A new default in SciPy changes a fit by statsmodels, though the study never imports SciPy.
"""

import importlib.metadata
import re
from collections.abc import Callable, Collection, Iterable, Mapping

_TOOL = "prereg_verifier"  # most of what it needs serves the signing and the report


def of_python(modules: Iterable[str]) -> set[str]:
    """By the names under which a run records them."""
    owners = importlib.metadata.packages_distributions()
    named = (_recorded(name) for module in modules for name in (module, *owners.get(module, ())))
    return _with_all_needed(named, _needed_by)


def of_r(words: Iterable[str], needs: Mapping[str, Collection[str]]) -> set[str]:
    return _with_all_needed(words, lambda name: needs.get(name, ()))


def _with_all_needed(names: Iterable[str], needed_by: Callable[[str], Iterable[str]]) -> set[str]:
    every: set[str] = set()
    waiting = set(names)
    while waiting:
        every |= waiting
        waiting = {needed for name in waiting for needed in needed_by(name)} - every
    return every


def _needed_by(package: str) -> list[str]:
    """Other than for its extras."""
    try:
        lines = importlib.metadata.requires(package) if package != _TOOL else None
    except importlib.metadata.PackageNotFoundError:
        return []
    return [_recorded(re.split(r"[^\w.-]", line)[0]) for line in lines or () if "extra ==" not in line]


def _recorded(name: str) -> str:
    return re.sub(r"[-.]", "_", name).lower()
