"""What a script has set, carried to workers that cannot be copies of its process, as on a cluster.

That is the variables of the study's own modules and classes, what the study replaced in a library, warning
filters, the environment, the working folder, and the options of NumPy, pandas, scikit-learn and decimal.
No such list is complete, so ``spot_checks`` compares the workers' results with the script's own.
"""

import ast
import decimal
import functools
import inspect
import io
import os
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path, PurePath
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import psutil

from prereg import step
from prereg.errors import BadInput
from prereg.folder import access_times
from sim.engine import packing
from sim.engine.reach import TOOL, variables_of

_ABSENT = object()

Owner = tuple[str, str]  # a module's name, and that of a class in it or ""


def study_folder() -> str | None:
    """The study's folder, or None outside a step."""
    folder = step.given().folder
    return str(folder) if folder else None


def study_modules() -> list[ModuleType]:
    """The script, and the modules that were imported from the study's folder."""
    folder = study_folder()
    return [
        module
        for name, module in list(sys.modules.items())
        if folder
        and issubclass(type(module), ModuleType)
        and str(variables_of(module).get("__file__")).startswith(folder + os.sep)
        and name.partition(".")[0] not in TOOL
    ]


def gather() -> bytes:
    own = study_modules()
    values: dict[tuple[Owner, str], bytes] = {}
    for module in own:
        for owner, name, value in _members(module):
            if module.__name__ != "__main__" and not _is_definition(module, name, value):
                with suppress(Exception):  # such as a lock, which is left as the import makes it
                    values[owner, name] = _dumps(value)
    for owner, name, value, author in _patches(own):
        try:
            values[owner, name] = _dumps(value)
        except Exception as error:
            if author == "__main__":  # what a module replaces, its import replaces again
                raise BadInput(
                    f"The script replaces {'.'.join(filter(None, (*owner, name)))}, and that cannot be sent "
                    f"to a worker ({error}). Replace it in a module which the script imports."
                ) from None
    modules = [module.__name__ for module in own if module.__name__ != "__main__"]
    return _dumps((os.getcwd(), _environment(), modules, values, _dumps(_options())))


def that_change_results() -> object:
    """The settings, less those that merely importing a library makes."""
    options = {name: value for name, value in _options().items() if name in ("numpy", "decimal", "recursion")}
    return os.getcwd(), sorted(_environment().items()), options, list(_patches(study_modules()))


def apply(gathered: bytes) -> Callable[[], None]:
    """Take on the script's settings, and return a function that sets the libraries' options.

    Call that after the study's functions are loaded, since imports add warning filters.
    """
    folder, environment, modules, values, options = _loads(gathered)
    for name, text in environment.items():
        if text is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = text
    for name in modules:
        with suppress(ImportError):  # it was loaded by its path, and is sent with the functions
            import_module(name)
    changes = []
    for ((module, inner), name), packed in values.items():
        with suppress(ImportError):
            owner = functools.reduce(getattr, inner.split(".") if inner else (), import_module(module))
            if not _is_packed_as(vars(owner).get(name, _ABSENT), packed):
                changes.append((owner, name, _loads(packed)))
    for owner, name, value in changes:  # only now, so that a replacement finds what it wraps
        setattr(owner, name, value)
    if Path(folder).is_relative_to(study_folder() or folder):
        os.makedirs(folder, exist_ok=True)
    with suppress(FileNotFoundError):  # a folder of the script's machine alone
        os.chdir(folder)
    return functools.partial(_set_options, _loads(options))


def _environment() -> dict[str, str | None]:
    """The variables that have changed since this process began, and no others, which may hold secrets."""
    started = psutil.Process().environ()
    if not step.given(started).folder:  # it is no step, or a library has overwritten that record
        return {}
    return {
        name: os.environ.get(name)
        for name in {*started, *os.environ}
        if started.get(name) != os.environ.get(name) and not name.endswith("_THREADS")
    }


def _options() -> dict[str, Any]:
    options = {
        "warnings": warnings.filters,
        "numpy": (np.geterr(), np.geterrcall(), np.get_printoptions()),
        "decimal": decimal.getcontext(),
        "recursion": sys.getrecursionlimit(),
    }
    if sklearn := sys.modules.get("sklearn"):
        options["sklearn"] = sklearn.get_config()
        options["sklearn is set"] = options["sklearn"] != sklearn._config._global_config
    if special := sys.modules.get("scipy.special"):
        options["scipy.special"] = special.geterr()
    if pandas := sys.modules.get("pandas"):
        with warnings.catch_warnings(action="ignore"):  # of deprecated options
            known = pandas._config.config._registered_options.items()
            options["pandas"] = {
                key: value for key, option in known if (value := pandas.get_option(key)) != option.defval
            }
    return options


def _set_options(options: dict[str, Any]) -> None:
    # Importing scikit-learn takes a second, so a worker does not do it merely to set the defaults.
    if "sklearn" in options and (options["sklearn is set"] or "sklearn" in sys.modules):
        import_module("sklearn").set_config(**options["sklearn"])
    if "scipy.special" in options:
        import_module("scipy.special").seterr(**options["scipy.special"])
    for key, value in options.get("pandas", {}).items():
        import_module("pandas").set_option(key, value)
    errors, handler, printing = options["numpy"]
    np.seterr(**errors)
    np.seterrcall(handler)
    np.set_printoptions(**printing)
    decimal.setcontext(options["decimal"])
    sys.setrecursionlimit(options["recursion"])
    warnings.resetwarnings()
    warnings.filters[:] = options["warnings"]  # type: ignore[index]


def _members(module: ModuleType) -> Iterator[tuple[Owner, str, Any]]:
    """A module's variables, and those of the classes that it defines."""
    home = variables_of(module).get("__name__", "")
    for name, value in list(variables_of(module).items()):
        if not name.startswith("__"):
            yield (home, ""), name, value
        if issubclass(type(value), type) and vars(value).get("__module__") == home:
            for inner, member in list(vars(value).items()):
                if not inner.startswith("__") or type(member) is FunctionType:
                    yield (home, name), inner, member


def _is_definition(module: ModuleType, name: str, value: Any) -> bool:
    """Whether the value is code that the import makes again under this name."""
    if type(value) is FunctionType:
        return value.__globals__ is vars(module) and value.__name__ == name
    is_code = callable(value) and hasattr(value, "__wrapped__")  # cached or compiled
    return (is_code and value.__module__ == module.__name__) or inspect.isdatadescriptor(value)


def _patches(own: list[ModuleType]) -> Iterator[tuple[Owner, str, Any, str]]:
    """What the study put into libraries, and which of its modules did: its functions, and what it assigns by name."""
    names = {module.__name__ for module in own}
    for key, module in list(sys.modules.items()):
        if names and issubclass(type(module), ModuleType) and module not in own and key != "__main__":
            for owner, name, value in _members(module):
                if type(value) is FunctionType and (author := value.__globals__.get("__name__")) in names:
                    yield owner, name, value, author
    for module in own:
        for path in _assigned(module):
            holder = vars(module).get(path[0])
            for part in path[1:-1]:
                holder = getattr(holder, part, None)
            if isinstance(holder, ModuleType | type) and path[-1] in vars(holder):
                is_class = isinstance(holder, type)
                owner = (holder.__module__, holder.__qualname__) if is_class else (holder.__name__, "")
                if owner[0] not in ("__main__", "sys", "os") and "<locals>" not in owner[1]:
                    yield owner, path[-1], vars(holder)[path[-1]], module.__name__


def parsed(module: ModuleType) -> ast.Module:
    """A module's source; empty if it is compiled."""
    file = str(module.__file__)
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(access_times.read(file) if file.endswith(".py") else "")


def _assigned(module: ModuleType) -> Iterator[list[str]]:
    """Each ``a.b.c`` of ``a.b.c = ...`` or ``a.b.c[key] = ...`` in a module's source."""
    for node in ast.walk(parsed(module)):
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            path = ast.unparse(node).partition("[")[0].split(".")
            if len(path) > 1 and all(map(str.isidentifier, path)):
                yield path


class _Pickler(packing.Pickler):
    @functools.cached_property
    def _folder(self) -> str | None:
        return study_folder()

    def persistent_id(self, item: Any) -> tuple[bool, str] | None:
        """A path into the study is sent as relative, since the worker's copy lies elsewhere."""
        if (folder := self._folder) and (type(item) is str or isinstance(item, PurePath)):
            text = str(item)
            if text == folder or text.startswith(folder + os.sep):
                return isinstance(item, PurePath), text.removeprefix(folder)
        return None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, saved: tuple[bool, str]) -> str | Path:
        is_path, rest = saved
        text = f"{study_folder()}{rest}"
        return Path(text) if is_path else text


def _dumps(value: Any) -> bytes:
    out = io.BytesIO()
    _Pickler(out).dump(value)
    return out.getvalue()


def _loads(packed: bytes) -> Any:
    return _Unpickler(io.BytesIO(packed)).load()


def _is_packed_as(value: Any, packed: bytes) -> bool:
    """Whether the value pickles to these bytes.

    What the script left alone stays the very object that the import made.
    """
    with suppress(Exception):
        return value is not _ABSENT and _dumps(value) == packed
    return False
