"""A throwaway Python environment with the packages that a run recorded.

It holds those that differ from the auditor's, and finds the others, and the tool, in the auditor's environment.
Only wheels are installed, so no package's code runs until it is confined.
"""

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
from collections.abc import Mapping
from pathlib import Path

from prereg.errors import BadInput
from prereg.folder import environment

_NAME = re.compile(r"[a-z0-9]([a-z0-9._-]{0,98}[a-z0-9])?", re.ASCII | re.IGNORECASE)
_VERSION = re.compile(
    r"(\d+!)?\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z0-9]+(\.\d+)*)?", re.ASCII
)
_TOOL = "prereg_verifier"  # the auditor's own always stands in, whatever an index has under this name
_MOST, _PATIENCE = 2000, 3600  # packages, and seconds for all of them


class Throwaway:
    def __init__(self, folder: Path) -> None:
        self.folder, self.python = folder, str(folder / "bin" / "python")
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
        self.installed: list[str] = []
        self.unavailable: list[str] = []

    def build(self, recorded: Mapping[str, str], path: str) -> None:
        """``path`` is where to look for pip and uv."""
        if len(recorded) > _MOST:
            raise BadInput(f"The run records over {_MOST:,} packages. Audit without --same-versions.")
        here = environment.python_packages()
        wanted: list[str] = []
        for name, version in recorded.items():
            if re.sub(r"[-_.]+", "_", name.lower()) == _TOOL or here.get(name) == version:
                continue
            if _NAME.fullmatch(name) and _VERSION.fullmatch(version):
                wanted.append(f"{name}=={version}")
            else:  # the record is the author's text, and an installer would take an option, a URL or a path
                self.unavailable.append(ascii(f"{name} {version}"[:60]))
        if not wanted:
            return
        installer, until = _installer(path), time.monotonic() + _PATIENCE
        venv.create(self.folder, symlinks=True)
        self._install(installer, wanted, until)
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


def _installer(path: str) -> list[str]:
    """The one that the auditor uses, and so has set up: this Python's pip, or else uv, or else another pip."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-Pm", "pip", "install"]
    if uv := shutil.which("uv", path=path):
        return [uv, "pip", "install", "--python", sys.executable, "--compile-bytecode"]
    if pip := shutil.which("pip", path=path) or shutil.which("pip3", path=path):
        return [pip, "--python", sys.executable, "install"]
    raise BadInput("--same-versions needs pip or uv, and neither was found. Install one.")
