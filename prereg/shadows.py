"""Finding a study's file that Python would import in place of this tool's own API.

A study may have a ``sim.py`` of its own. It is a fault only if the study asks ``sim`` for something of ours.
"""

import ast
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from prereg import protocol

_API = {
    "sim": {
        *("simulate", "engine", "measures", "survival", "estimate", "reconstruct"),
        *("Design", "fit_hazard", "g_formula"),
    },
    "prereg": {"gate", "errors", "atomic"},
}
_LARGEST = 1 << 20


def shadows(plan: protocol.Protocol, paths: Mapping[str, str]) -> dict[str, str]:
    # Python looks first in the script's own folder, or in the study's for -m and -c.
    folders = {
        next((PurePosixPath(word).parent for word in step.command if word.endswith(".py")), PurePosixPath())
        for step in plan.steps
        if PurePosixPath(step.command[0]).name.startswith("python")
    }
    local = {
        name: package
        for folder in folders
        for package in _API
        for name in (str(folder / f"{package}.py"), str(folder / package / "__init__.py"))
        if name in paths
    }
    if not local:
        return {}
    trees = {name: _parsed(path) for name, path in paths.items() if name.endswith(".py")}
    asked = {pair for tree in trees.values() for pair in _asked(tree) if pair[1] in _API.get(pair[0], ())}
    if "sim" not in local.values() and any(package == "sim" for package, _ in asked):
        asked.add(("prereg", "errors"))  # which ours imports
    found = {}
    for name, package in local.items():
        offered = set(_bound(trees[name], package))
        if name.endswith("/__init__.py"):
            home = name.removesuffix("__init__.py")
            offered |= {
                path[len(home) :].split("/")[0].removesuffix(".py") for path in paths if path.startswith(home)
            }
        if offered.isdisjoint(("*", "__getattr__")) and {n for p, n in asked if p == package} - offered:
            found[name] = (
                f"it would shadow prereg-verifier's own `{package}`, which the study uses; rename it"
            )
    return found


def _parsed(path: str) -> ast.AST:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(Path(path).read_bytes() if Path(path).stat().st_size <= _LARGEST else "")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.parse("")  # the step that runs it will say why


def _asked(tree: ast.AST) -> Iterator[tuple[str, ...]]:
    """Each (package, name) that a module takes from another."""
    nodes, aliases = list(ast.walk(tree)), dict[str, str]()
    for node in nodes:
        if isinstance(node, ast.Import):
            aliases |= {alias.asname or alias.name: alias.name for alias in node.names}
            yield from (tuple(alias.name.split(".")[:2]) for alias in node.names if "." in alias.name)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (tuple(f"{node.module}.{alias.name}".split(".")[:2]) for alias in node.names)
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in aliases:
            yield aliases[node.value.id], node.attr


def _bound(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Import) or (
            isinstance(node, ast.ImportFrom) and (node.level or node.module != package)
        ):
            yield from (alias.asname or alias.name for alias in node.names)
