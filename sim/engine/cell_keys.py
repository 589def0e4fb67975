"""The key of a cell, which is one method in one condition: a digest of all that its results may depend on."""

import ast
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from prereg import step
from prereg.folder import access_times
from prereg.folder.selection import SIGNATURES
from sim.engine import reach, settings
from sim.engine.campaign import Campaign

_ABOUT_THE_STUDY = ("readme", "license", "licence", "copying", "changelog", "news", "citation", ".gitignore")
_ENGINES = ("simulate", "run")


def of(campaigns: Iterable[Campaign], seed: str, folder: Path) -> dict[tuple[str, str], dict[str, str]]:
    """Each method's key, by campaign and condition."""
    walker = reach.Walker(str(folder))
    surroundings = walker.of(settings.that_change_results(), list(_set_in_libraries(walker.modules)))
    files = _Files(folder, walker.modules)
    keys = {}
    for campaign in campaigns:
        shared, conditions, methods = campaign.reaches(walker)
        address = repr((seed, campaign.name, campaign.stream, campaign.outputs))
        for name, condition in conditions.items():
            common = repr((address, name, surroundings.digest, shared.digest, condition.digest))
            mentioned = surroundings.mentions | shared.mentions | condition.mentions
            keys[campaign.name, name] = {
                method: _digest(common, method, own.digest, files.digest(mentioned | own.mentions))
                for method, own in methods.items()
            }
    return keys


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


class _Files:
    """The files that a function may read while it computes. Code, prose and results count only if it mentions them."""

    def __init__(self, folder: Path, modules: list[ModuleType]) -> None:
        self._paths: dict[str, dict[str, str]] = {}  # by the mention that makes them count
        for place, folders, names in os.walk(folder):
            skipped = ("__pycache__", SIGNATURES if place == str(folder) else "")
            folders[:] = [name for name in folders if name not in skipped]
            for path in (Path(place, name) for name in names):
                if path.is_file() and path.suffix != ".partial":  # the raw rows that are under way
                    name = path.relative_to(folder)
                    self._paths.setdefault(_mention_of(name), {})[str(name)] = str(path)
        if challenge := step.given().challenge:
            self._paths.setdefault("", {})["/challenge"] = str(challenge)
        for module in modules:  # some lie outside the study
            if os.path.isfile(file := str(vars(module).get("__file__"))):
                self._paths.setdefault(reach.ANYTHING, {})[f"/{module.__name__}"] = file
        self.digest, self._of_kind = cache(self._digest), cache(self._digest_of_kind)

    def _digest(self, mentions: frozenset[str]) -> str:
        kinds = {*self._paths, reach.REPLICATIONS} if reach.ANYTHING in mentions else {"", *mentions}
        count = step.given().replications if reach.REPLICATIONS in kinds else None
        return _digest(count, [self._of_kind(kind) for kind in sorted(kinds)])

    def _digest_of_kind(self, kind: str) -> str:
        return _digest(sorted(access_times.digests(self._paths.get(kind, {})).items()))


def _mention_of(name: Path) -> str:
    ending = name.suffix[1:].lower()
    if name.parts[0] == reach.RESULTS:
        return reach.RESULTS
    if ending in reach.QUIET_ENDINGS:
        return ending
    return "md" if name.stem.lower() in _ABOUT_THE_STUDY else ""


def _set_in_libraries(modules: list[ModuleType]) -> Iterator[tuple[str, list[Any]]]:
    """The statements so far that may have set something in a library, such as ``mp.dps = 50``, with their values."""
    running: dict[int, list[FrameType]] = {}
    frame: FrameType | None = sys._getframe()
    while frame:
        running.setdefault(id(frame.f_globals), []).append(frame)
        frame = frame.f_back
    for module in sorted(set(settings.study_modules()).intersection(modules), key=lambda one: one.__name__):
        tree = settings.parsed(module)
        frames = running.get(id(vars(module)), [])
        known = vars(module) | {name: value for frame in frames for name, value in frame.f_locals.items()}
        code = {
            (getattr(node, "asname", None) or node.name).partition(".")[0]
            for node in ast.walk(tree)
            if isinstance(node, ast.alias | ast.FunctionDef)
        }
        for action in _done(tree, {frame.f_lineno for frame in frames}):
            target = action.func if isinstance(action, ast.Call) else action
            path = ast.unparse(target).replace("[", ".").replace("(", ".").split(".")
            is_container = isinstance(known.get(path[0]), dict | list | set)
            if path[0] in code and not is_container and path[-1] not in _ENGINES:
                used = (node.id for node in ast.walk(action) if isinstance(node, ast.Name))
                yield ast.dump(action), [known.get(name) for name in used]


def _done(node: ast.AST, lines: set[int]) -> Iterator[ast.AST]:
    """The calls and assignments that have run and given no name a value. ``lines`` are running now."""

    def is_running(part: Any) -> bool:
        return any(part.lineno <= line <= part.end_lineno for line in lines)

    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.withitem):
            yield child.context_expr
        elif isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            if is_running(child):
                yield from _done(child, lines)
        elif isinstance(child, ast.stmt) and is_running(child):
            yield from _done(child, lines)
            return
        elif isinstance(child, ast.Expr) and isinstance(child.value, ast.Call):
            yield child.value
        elif isinstance(child, ast.Assign | ast.AugAssign):
            target = child.targets[0] if isinstance(child, ast.Assign) else child.target
            if isinstance(target, ast.Attribute | ast.Subscript):
                yield child
        elif not isinstance(child, ast.expr):
            yield from _done(child, lines)
