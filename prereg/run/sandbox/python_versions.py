"""A throwaway Python environment with the packages that a run recorded.

It holds those that differ from the auditor's, and finds the others, and the tool, in the auditor's environment.
Only wheels are installed, so no package's code runs until it is confined.
"""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import time
import venv
from collections.abc import Iterable, Mapping
from pathlib import Path

from prereg.errors import BadInput
from prereg.folder import environment, source

_NAME = re.compile(r"[a-z0-9]([a-z0-9._-]{0,98}[a-z0-9])?", re.ASCII | re.IGNORECASE)
_VERSION = re.compile(
    r"(\d+!)?\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z0-9]+(\.\d+)*)?", re.ASCII
)
_LIST = re.compile(r"(requirements[^/]*\.(txt|in)|pyproject\.toml|(uv|poetry)\.lock|environment\.ya?ml)$")
_MODULES = {
    "scikit_learn": "sklearn",
    "scikit_survival": "sksurv",
    "scikit_image": "skimage",
    "pillow": "pil",
}
_TOOL = "prereg_verifier"  # the auditor's own always stands in, whatever an index has under this name
_MOST, _PATIENCE = 2000, 3600  # packages, and seconds for all of them


class Throwaway:
    def __init__(self, folder: Path) -> None:
        self.folder, self.python = folder, str(folder / "bin" / "python")
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        self.installed: list[str] = []
        self.unavailable: list[str] = []

    def build(self, recorded: Mapping[str, str], sources: Mapping[str, str], path: str) -> None:
        """``sources`` are the signed files, and ``path`` is where to look for pip and uv.

        The record is made after the seed is known, so it cannot bring in a package by itself. The auditor must
        have that package, or the signed files must ask for it, or another package must require it.
        """
        if len(recorded) > _MOST:
            raise BadInput(f"The run records over {_MOST:,} packages. Audit without --same-versions.")
        here = {_normal(name): version for name, version in environment.python_packages().items()}
        # The record is the author's text, and an installer would take an option, a URL or a path.
        waiting = {
            _normal(name): version
            for name, version in recorded.items()
            if _NAME.fullmatch(name) and _normal(name) != _TOOL and here.get(_normal(name)) != version
        }
        wanted, until = here.keys() | _asked_for(waiting, sources), time.monotonic() + _PATIENCE
        while names := sorted(waiting.keys() & wanted):
            versions = {name: waiting.pop(name) for name in names}
            self.unavailable += (name for name in names if not _VERSION.fullmatch(versions[name]))
            if pins := [f"{name}=={one}" for name, one in versions.items() if _VERSION.fullmatch(one)]:
                if not self.folder.exists():
                    venv.create(self.folder, symlinks=True)
                self._install(_installer(path), pins, until)
                wanted |= self._required()
        if self.installed:
            self._reach_ours()

    def _required(self) -> set[str]:
        """By the packages that are installed here, other than for their extras."""
        packages = importlib.metadata.distributions(path=[str(self.packages)])
        lines = (line for package in packages for line in package.requires or () if "extra ==" not in line)
        return {_normal(name[0]) for line in lines if (name := _NAME.match(line))}

    def _reach_ours(self) -> None:
        sites = [one for one in (site.getusersitepackages(), *site.getsitepackages()) if one in sys.path]
        lines = [f"import site; site.addsitedir({one!a})\n" for one in sites]
        (self.packages / "auditors-packages.pth").write_text("".join(lines))

    def _install(self, installer: list[str], pins: list[str], until: float) -> None:
        """All at once or, if that fails, in halves.

        The installer works on the auditor's Python. The new one would run the start-up files of its packages.
        """
        options = ["--no-deps", "--only-binary", ":all:", "--no-cache-dir", "--target", str(self.packages)]
        try:
            code = subprocess.run(
                [*installer, *options, "--", *pins],
                cwd=os.sep,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=max(0, until - time.monotonic()),
            ).returncode
        except subprocess.TimeoutExpired:
            self.unavailable += pins
            return
        if code == 0:
            self.installed += pins
        elif len(pins) == 1:
            self.unavailable += pins
        else:
            self._install(installer, pins[: len(pins) // 2], until)
            self._install(installer, pins[len(pins) // 2 :], until)


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name.lower())


def _asked_for(names: Iterable[str], sources: Mapping[str, str]) -> set[str]:
    """Those packages that the code imports, or that a signed list of requirements names."""
    modules = {module.lower() for module in source.python_imports(source.text_of(sources))}
    lists = {name: path for name, path in sources.items() if _LIST.search(name)}
    listed = {_normal(word[0]) for word in _NAME.finditer(source.text_of(lists, ("",)))}
    return {
        name
        for name in names
        if name in listed
        or not modules.isdisjoint((name, _MODULES.get(name), re.sub("^py(thon_)?", "", name)))
    }


def _installer(path: str) -> list[str]:
    """The one that the auditor uses, and so has set up: this Python's pip, or else uv, or else another pip."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-Pm", "pip", "install"]
    if uv := shutil.which("uv", path=path):
        return [uv, "pip", "install", "--python", sys.executable, "--compile-bytecode"]
    if pip := shutil.which("pip", path=path) or shutil.which("pip3", path=path):
        return [pip, "--python", sys.executable, "install"]
    raise BadInput("--same-versions needs pip or uv, and neither was found. Install one.")
