"""A digest of everything that a Python function can reach: its code, its helpers, and the values that they use.

It changes with whatever could change the function's results, and not with comments, layout or other functions.
Installed libraries count by their names alone, since the runner tells their versions apart.
"""

import dis
import functools
import hashlib
import os
import pickle
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from prereg.step import PREFIX

ANYTHING = "*"
REPLICATIONS = "replications"
RESULTS = "results"
# Code and prose. Any other file is taken to be read by every function.
QUIET_ENDINGS = ("py", "r", "sh", "sbatch", "slurm", "toml", "md", "rmd", "qmd", "html", "css", "tex", "bib")

_MENTION = re.compile(
    rf"(?i)\.({'|'.join(QUIET_ENDINGS)})(?![\w-])|(?:^|/)({RESULTS})(?:/|$)|{PREFIX}({REPLICATIONS})"
)
_LONGEST = 10_000  # a longer text, or one in paragraphs, is neither a path nor a formula
# With these, code finds what it does not name.
_INDIRECT = frozenset(
    {"eval", "exec", "globals", "__import__", "import_module", "importlib", "runpy", "modules", "inspect"}
    | {"_getframe", "__globals__", "__subclasses__", "subprocess", "system", "popen", "admit", "given"}
)
_BOOKKEEPING = frozenset(
    {
        "__doc__",
        "__dict__",
        "__weakref__",
        "__firstlineno__",
        "_abc_impl",
        "__annotations__",
        "__orig_bases__",
    }
    | {"__dataclass_fields__", "__dataclass_params__", "__annotate_func__", "__annotations_cache__"}
    | {"__builtins__", "__cached__", "__loader__", "__spec__", "__file__", "__path__", "__warningregistry__"}
)
TOOL = ("sim", "prereg", "report")  # in the flagship's folder, and yet no part of a study
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
CACHED = type(functools.cache(len))


class Reach(NamedTuple):
    digest: str
    mentions: frozenset[str]  # what else it may read: quiet endings, RESULTS, REPLICATIONS, or ANYTHING


class Reaches(NamedTuple):
    """Of a campaign. One method's results in one condition depend on three of them."""

    shared: Reach
    conditions: Mapping[str, Reach]
    methods: Mapping[str, Reach]


def mentions(texts: Iterable[str]) -> frozenset[str]:
    return frozenset("".join(groups).lower() for text in texts for groups in _MENTION.findall(text))


@dataclass
class _Node:
    """One function, class, module or variable. Those that it uses are its children."""

    item: Any  # held, so that its id is not used again
    digest: bytes = b""
    children: list[Any] = field(default_factory=list)
    mentions: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class _Apart:
    """A value that many functions may share, and that is described once."""

    value: Any


class Walker:
    """Finds reaches in this process as it stands. ``folder`` is the study's."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._nodes: dict[int, _Node] = {}
        self._whole: dict[int, Reach] = {}
        self.modules = [module for module in list(sys.modules.values()) if self._is_own_module(module)]
        self._globals: dict[str, list[Any]] = {}
        for module in sorted(self.modules, key=lambda one: one.__name__):
            for name, value in vars(module).items():
                self._globals.setdefault(name, []).append(value)

    def of(self, *roots: Any) -> Reach:
        return self._walked(roots, is_whole=False)

    def _walked(self, root: Any, *, is_whole: bool) -> Reach:
        """Thousands of conditions may lead to one class. So what a module defines is walked whole, and only once."""
        digest, mentioned = hashlib.sha256(), set[str]()
        order, queue = {id(root): 0}, [root]
        for item in queue:
            if not is_whole and self._is_code(item) and "<locals>" not in getattr(item, "__qualname__", ""):
                if id(item) not in self._whole:
                    self._whole[id(item)] = self._walked(item, is_whole=True)
                digest.update(self._whole[id(item)].digest.encode())
                mentioned |= self._whole[id(item)].mentions
                continue
            node = self._nodes.get(id(item)) or self._node(item)
            for child in node.children:
                if order.setdefault(id(child), len(queue)) == len(queue):
                    queue.append(child)
            digest.update(node.digest + repr([order[id(child)] for child in node.children]).encode())
            mentioned |= node.mentions
        return Reach(digest.hexdigest(), frozenset(mentioned))

    def _node(self, item: Any) -> _Node:
        node = self._nodes[id(item)] = _Node(item)
        digest, texts = hashlib.sha256(), set()

        def stand_in(part: Any) -> Any:
            """What is pickled in place of a part that has no pickle, or one that would differ by run."""
            if type(part) is str or isinstance(part, PurePath):
                text = str(part).replace(self.folder, "")
                if len(text) < _LONGEST and "\n\n" not in text:
                    texts.add(text)
                return None if text == str(part) else text.encode(errors="surrogatepass")
            if type(part) is _Apart or self._is_code(part):
                node.children.append(part.value if type(part) is _Apart else part)
                return len(node.children)
            if issubclass(type(part), ModuleType):
                return part.__name__.encode()
            return _unwrapped(part)

        pickler = pickle.Pickler(SimpleNamespace(write=digest.update), 4)
        pickler.persistent_id = stand_in  # type: ignore[method-assign]
        try:
            pickler.dump(self._described(item, node))
            node.digest = digest.digest()
        except Exception:  # such as a lock, or an open file
            node.mentions.add(ANYTHING)
        node.mentions |= mentions(texts)
        node.children += self._named_in(sorted(texts))
        return node

    def _described(self, item: Any, node: _Node) -> Any:
        if not self._is_code(item):
            return item
        if type(item) is not FunctionType:
            members = {name: _Apart(value) for name, value in vars(item).items() if name not in _BOOKKEEPING}
            kinds = (type(item), *item.__bases__) if isinstance(item, type) else ()
            return item.__name__, kinds, members
        used = dict(self._used_by(item, node)) if self._is_own(item.__globals__) else {}
        cells = [_Apart(cell.cell_contents) for cell in item.__closure__ or ()]
        return _code(item.__code__), item.__defaults__, item.__kwdefaults__, vars(item), cells, used

    def _used_by(self, function: FunctionType, node: _Node) -> Iterator[tuple[str, Any]]:
        """The globals that a function names. Of ``module.name``, that is not the whole module."""
        for code in _nested(function.__code__):
            if _INDIRECT.intersection(code.co_names):
                node.mentions.add(ANYTHING)
            path, value = "", None
            for step in (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"):
                is_attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
                if path and is_attribute and self._is_own_module(value) and step.argval in vars(value):
                    path, value = f"{path}.{step.argval}", vars(value)[step.argval]
                    continue
                if path:
                    yield path, _Apart(value)
                path = ""
                if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
                    path, value = step.argval, function.__globals__[step.argval]
                elif step.opname == "IMPORT_NAME" and not _is_installed(step.argval):
                    node.mentions.add(ANYTHING)

    def _named_in(self, texts: Iterable[str]) -> Iterator[Any]:
        """The globals that a library may look up from a text, as in the formula ``y ~ spline(x)``."""
        for text in texts:
            is_formula = any(sign in text for sign in "~@(")
            for word in re.findall(r"[^\W\d]\w*", text) if is_formula or text.isidentifier() else ():
                yield from (value for value in self._globals.get(word, ()) if is_formula or callable(value))

    def _is_code(self, item: Any) -> bool:
        """Whether it is a function, class or module that its name and a library's version do not settle."""
        if type(item) is FunctionType:
            return self._is_own(item.__globals__) or not _has_name(item)
        if issubclass(type(item), type):
            return self._is_own_module(sys.modules.get(item.__module__))
        return self._is_own_module(item)

    def _is_own_module(self, item: Any) -> bool:
        if not issubclass(type(item), ModuleType):
            return False
        variables = variables_of(item)
        is_loaded_code = variables.get("__file__") or variables.get("__path__") is not None
        return bool(is_loaded_code) and self._is_own(variables)

    def _is_own(self, variables: Mapping[str, Any]) -> bool:
        """Of a module's variables. A package that is installed as editable changes without its version."""
        file = str(variables.get("__file__") or next(iter(variables.get("__path__", ())), ""))
        if file.startswith(self.folder + os.sep):
            return True
        return not _is_library(file) and str(variables.get("__name__")).partition(".")[0] not in TOOL


def variables_of(module: ModuleType) -> dict[str, Any]:
    """A module's variables, read without waking a module that loads on first use."""
    variables: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return variables


def _is_library(file: str) -> bool:
    return file.startswith(_STANDARD_LIBRARY) or "site-packages" in file or "dist-packages" in file


def _is_installed(module: str) -> bool:
    from importlib.machinery import PathFinder

    top = module.partition(".")[0]
    spec = PathFinder.find_spec(top) if top else None
    return _is_library(str(spec.origin)) if spec else top in sys.stdlib_module_names


def _has_name(function: FunctionType) -> bool:
    holder: Any = sys.modules.get(function.__module__)
    for part in function.__qualname__.split("."):
        holder = getattr(holder, part, None)
    return holder is function


def _unwrapped(part: Any) -> tuple[Any, ...] | None:
    kind = type(part)
    if kind is CACHED or kind is staticmethod or kind is classmethod:
        return kind.__name__, part.__wrapped__
    if part is np.random.normal.__self__:  # type: ignore[attr-defined]
        return (b"the replication's generator",)  # every distribution of scipy.stats holds it
    if kind is property:
        return part.fget, part.fset
    if kind is functools.cached_property:
        return (part.func,)
    if kind is MappingProxyType:
        return (dict(part),)
    if kind.__name__ == "_tuplegetter":
        return kind.__name__, part.__reduce__()[1][0]
    if kind.__module__ == "numba.core.registry" and hasattr(part, "py_func"):
        fixed = () if part._can_compile else part.signatures
        return part.py_func, ascii((part.targetoptions, part.locals, fixed)).encode()
    return None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _code(code: CodeType) -> list[Any]:
    """What code does, without its place in a file and without its docstring."""
    described = []
    for one in _nested(code):
        loaded = (step.arg for step in dis.get_instructions(one) if step.opcode in dis.hasconst)
        constants = [one.co_consts[place] for place in loaded if place is not None]
        names = one.co_qualname, one.co_names, one.co_varnames, one.co_freevars, one.co_cellvars
        counts = one.co_argcount, one.co_posonlyargcount, one.co_kwonlyargcount, one.co_flags
        plain = [constant for constant in constants if not isinstance(constant, CodeType)]
        described.append((one.co_code, one.co_exceptiontable, ascii((names, counts)).encode(), plain))
    return described
