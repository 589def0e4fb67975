"""What a step depends on outside its folder: installed programs and packages, and other files that it reads.

Versions are not enough. Authors often change a package of their own, and install it again under the same version.
"""

import contextlib
import hashlib
import importlib.util
import os
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from prereg import files
from prereg.folder.selection import STATE
from prereg.run import workspace

_TOOL = Path(__file__).parents[3]
_PACKAGES = ("prereg", "sim", "report")
_NO_INPUTS = ("/proc/", "/sys/", "/dev/", *(f"{_TOOL}/{package}/" for package in _PACKAGES))


def installation(program: str, root: Path) -> list[object]:
    """What tells one installation of a program from another, with the packages if it is a Python."""
    if program in ("python", "prereg"):
        return [_packages(map(Path, filter(os.path.isabs, sys.path)))]
    if workspace.is_of_the_study(program, root):
        return []
    path = shutil.which(root / program if "/" in program else program) or ""
    libraries = Path(path).parent.parent.glob("lib/python*/*-packages") if "python" in Path(path).name else ()
    return [str(path), _state(path), _packages(libraries)]


def files_read(
    root: Path, told: Collection[tuple[str, str]], earlier: Iterable[str], began: int
) -> dict[str, str]:
    """The state of each file that the step's R or Python said it read. ``began`` is in nanoseconds.

    ``earlier`` are those read for work that the step took up. One that changed under the step matches nothing.
    """
    read = {*earlier, *(_source(path) for verb, path in told if verb == "read")}
    states = {}
    for path in sorted(read - {path for verb, path in told if verb == "wrote"}):
        if not path.startswith((*_NO_INPUTS, f"{root / STATE}/")) and os.path.isfile(path):
            states[path] = _state(path) if os.stat(path).st_mtime_ns < began else "unknown"
    return states


def changed(states: Mapping[str, str]) -> Iterator[str]:
    return (path for path, state in states.items() if _state(path) != state)


def is_the_tools(name: str, path: str) -> bool:
    """A study may sign a copy of this tool, whose code speaks of every file of a study and depends on none."""
    own = _TOOL / name
    return name.partition("/")[0] in _PACKAGES and own.is_file() and files.digest(own) == files.digest(path)


def _source(path: str) -> str:
    with contextlib.suppress(ValueError):
        return importlib.util.source_from_cache(path) if path.endswith(".pyc") else path
    return path


def _state(path: str | Path) -> str:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return f"{status.st_size} {status.st_mtime_ns}"
    return "absent"


def _packages(libraries: Iterable[Path]) -> str:
    """A package's RECORD lists the hash of each file that was installed."""
    hashed = hashlib.sha256()
    for info in sorted({info for library in libraries for info in library.glob("*.dist-info")}):
        hashed.update(os.fsencode(info.name))
        with contextlib.suppress(OSError):
            hashed.update((info / "RECORD").read_bytes())
    return hashed.hexdigest()
