"""Finding Pango, the library that lays out text for WeasyPrint, and installing it where it is missing.

``python -m report.pango`` installs it from conda-forge, beside this Python's packages and with no root.
"""

import contextlib
import importlib
import io
import os
import platform
import re
import shutil
import site
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from prereg import atomic
from prereg.errors import PreregError

_INSTALLERS = {
    "apt-get": "sudo apt-get install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0",
    "dnf": "sudo dnf install pango",
    "pacman": "sudo pacman -S pango",
    "zypper": "sudo zypper install libpango-1_0-0",
    "apk": "apk add pango",
    "brew": "brew install pango",
    "conda": "conda install -c conda-forge pango",
}
# Homebrew on Apple Silicon and on Intel, and MacPorts. Python may search none of them.
_MAC_PREFIXES = ("/opt/homebrew", "/usr/local", "/opt/local")
_LIBRARIES = re.compile("gobject|pango|harfbuzz|fontconfig")
_COMPLETE = "complete"  # written last: the files name their own folder, so it cannot be renamed into place


def typesetter() -> ModuleType:
    """Import WeasyPrint, or say how to install the library that it lacks."""
    for folder in _folders():
        try:
            with _libraries_from(folder), contextlib.redirect_stdout(io.StringIO()):  # it prints advice
                return importlib.import_module("weasyprint")
        except OSError:
            for name in [name for name in sys.modules if name.partition(".")[0] == "weasyprint"]:
                del sys.modules[name]
    raise PreregError(
        f"Writing a PDF needs the Pango library. Install it with `{_usual_command()}`. Without root, run "
        "`make setup` in this tool's clone, or `pip install py-rattler` and then `python -m report.pango`."
    )


def _usual_command() -> str:
    usual = _INSTALLERS["brew" if platform.system() == "Darwin" else "conda"]
    return next((line for tool, line in _INSTALLERS.items() if shutil.which(tool)), usual)


def _own_prefix() -> Path:
    in_environment = sys.prefix != sys.base_prefix
    return Path(sys.prefix if in_environment else site.getuserbase(), "share", "prereg", "pango")


def _folders() -> Iterator[Path | None]:
    """Where to look, in order. None stands for the system's own search.

    Our copy comes first: a failed search can leave the system's GLib loaded, which may be too old for it.
    """
    if (_own_prefix() / _COMPLETE).exists():
        yield _own_prefix() / "lib"
    yield None
    prefixes = [sys.base_prefix]  # which may be a conda environment
    if platform.system() == "Darwin":
        prefixes += filter(None, (os.environ.get("HOMEBREW_PREFIX"), *_MAC_PREFIXES))
    for prefix in prefixes:
        if any(Path(prefix, "lib").glob("libpangoft2-1.0*")):
            yield Path(prefix, "lib")


@contextlib.contextmanager
def _libraries_from(folder: Path | None) -> Iterator[None]:
    """WeasyPrint asks cffi for its libraries by bare name, and has no setting for their folder."""
    import cffi

    usual = cffi.FFI.dlopen

    def dlopen(ffi: Any, name: Any, flags: int = 0) -> Any:
        if folder and _LIBRARIES.search(str(name)):
            name = folder / name
            if not name.exists():
                raise OSError(f"There is no {name}.")
            return usual(ffi, str(name), flags)
        return usual(ffi, name, flags)

    cffi.FFI.dlopen = dlopen
    try:
        yield
    finally:
        cffi.FFI.dlopen = usual


def install() -> None:
    import asyncio

    try:
        import rattler
    except ImportError:
        raise PreregError("Installing Pango needs py-rattler. Run `pip install py-rattler` first.") from None

    async def fetch(prefix: Path) -> None:
        system = rattler.VirtualPackage.detect()
        packages = await rattler.solve(["conda-forge"], ["pango", "harfbuzz"], virtual_packages=system)
        await rattler.install(packages, prefix, show_progress=False)

    prefix = _own_prefix()
    print(f"Pango is missing. Installing it from conda-forge into {prefix}.", flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        asyncio.run(fetch(prefix))
    except Exception as error:  # rattler's errors have no common base
        raise PreregError(
            f"Pango could not be installed. Try again, or install it with `{_usual_command()}`:", [str(error)]
        ) from None
    atomic.write(prefix / _COMPLETE, b"")


def main(arguments: list[str]) -> int:
    """Install Pango unless it loads. With ``--check``, only say by the exit code whether it does."""
    with contextlib.suppress(PreregError):
        typesetter()
        return 0
    if "--check" in arguments:
        return 1
    try:
        install()
    except PreregError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
