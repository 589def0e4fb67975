"""Where the user's own Python and R find packages, so that a step finds the same ones."""

import hashlib
import os
import re
import shlex
import shutil
import site
import subprocess
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

from prereg.errors import BadInput
from prereg.folder import source, startup
from prereg.step import Given

_SEARCH_PATHS = ("R_LIBS", "R_LIBS_USER", "R_LIBS_SITE")
_RENV_LIBRARY = "RENV_PATHS_LIBRARY"
_RENV_PLACES = ("RENV_PATHS_LIBRARY_ROOT", "RENV_PATHS_LIBRARY_ROOT_ASIS", "R_USER_CACHE_DIR")
_RENV_LAYOUT = ("RENV_PATHS_PREFIX", "RENV_PATHS_PREFIX_AUTO")
_WANTED = (*_SEARCH_PATHS, _RENV_LIBRARY, *_RENV_PLACES, *_RENV_LAYOUT)
_PATIENCE = 120  # seconds, for R to read the user's start-up files


def python_path(root: Path, copy: Path) -> list[str]:
    """The folders for a step's PYTHONPATH."""
    # An editable install points into the live study, so the verified copies are put ahead of it.
    live = [Path(entry) for entry in sys.path if Path(entry).is_relative_to(root)]
    copies = [copy / entry.relative_to(root) for entry in live]
    folders = [folder for folder in copies if folder.is_dir()]
    # After `pip install --target`, or under a cluster's modules, the tool itself is found by PYTHONPATH.
    named = [Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    installed = [folder for folder in named if any(folder.glob("*.dist-info"))]
    if Path(__file__).resolve().parents[2] in installed:
        folders += installed
    return list(map(str, folders))


def python_user_site() -> dict[str, str]:
    """Steps see what `pip install --user` installed if this process does, and so records it."""
    if site.ENABLE_USER_SITE and site.getusersitepackages() in sys.path:
        return {"PYTHONUSERBASE": site.getuserbase()}
    return {"PYTHONNOUSERSITE": "1"}


@dataclass(frozen=True)
class RLibraries:
    variables: dict[str, str]
    # Folders that the live study offers, and that no variable of the user's own asked for.
    unsigned: list[Path]

    def behind(self, restored: Mapping[str, str]) -> "RLibraries":
        """After the library that these variables name, if any. It takes the place of renv's."""
        if not restored:
            return self
        libraries = ":".join(filter(None, (restored["R_LIBS"], self.variables.get("R_LIBS"))))
        unsigned = [folder for folder in self.unsigned if str(folder) != self.variables.get(_RENV_LIBRARY)]
        return RLibraries({**self.variables, **restored, "R_LIBS": libraries}, unsigned)


def rscript(programs: Iterable[str], root: Path) -> str | None:
    """The Rscript of the R that a step names by its path, unless that came with the study; or the usual one."""
    named = (Path(program) for program in programs if Path(program).name in ("R", "Rscript"))
    outside = [path for path in named if path.is_absolute() and not path.resolve().is_relative_to(root)]
    return shutil.which(str(outside[0].with_name("Rscript")) if outside else "Rscript")


def of_r(
    root: Path, copy: Path, signed: Collection[str], rscript: str | None, start: Path | None = None
) -> RLibraries:
    """The libraries of an R that is started by hand in ``root``, for one that starts in ``copy``.

    The user's start-up files run to find that out. An audit gives another ``start``, far from the author's files.
    """
    start = start or root
    environ, profile = _start_up_file(start, ".Renviron"), _start_up_file(start, ".Rprofile")
    if ".Renviron" in signed:
        environ = None  # the step's R reads the verified copy instead
    if ".Rprofile" in signed or profile == root / ".Rprofile":
        profile = None  # the study's own code runs only as a step, and only if it is signed
    from_files = _ask(rscript, environ, profile, start) if rscript and (environ or profile) else {}
    settings = {name: os.environ[name] for name in _WANTED if os.environ.get(name)} | from_files
    from_study = set(from_files) if environ == root / ".Renviron" else set()

    variables = {name: settings[name] for name in _RENV_LAYOUT if name in settings}
    unasked: list[Path] = []
    for name in _SEARCH_PATHS:
        entries = settings.get(name, "").split(":")
        folders = [_locate(entry, root, copy, signed) for entry in entries if entry and entry != "NULL"]
        if name in from_study:
            unasked += folders
        if name == "R_LIBS":
            folders[:0] = [_locate(e, root, copy, signed) for e in settings.get("added", "").split(":") if e]
        if folders:
            variables[name] = ":".join(map(str, folders))
    if "renv/activate.R" in signed:  # its library is an environment, and so is not copied
        library = _renv_library(root, copy, settings)
        variables[_RENV_LIBRARY] = str(library)
        if from_study.intersection((_RENV_LIBRARY, *_RENV_PLACES)) or (
            library == root / "renv" / "library" and _RENV_LIBRARY not in settings
        ):
            unasked.append(library)
    return RLibraries(
        variables, [folder for folder in unasked if _is_library(folder) and not folder.is_relative_to(copy)]
    )


def own_r_package(programs: Iterable[str], signed: Iterable[str]) -> dict[str, str]:
    """For a study with R in it: where startup/session.R finds preregsim, and the shell's words for our Python."""
    has_r = any(Path(program).name in ("R", "Rscript") for program in programs)
    if not has_r and not any(name.lower().endswith(source.R_CODE) for name in signed):
        return {}
    (package,) = distribution("prereg-verifier").entry_points.select(group="prereg.r_packages")
    # R puts the system's libraries first on this path, and another build of Python may be among them.
    python = ["env", f"LD_LIBRARY_PATH={os.environ.get('LD_LIBRARY_PATH', '')}", sys.executable]
    return Given(r_package=Path(package.load()), r_python=shlex.join(python)).as_variables()


def as_renviron(variables: Mapping[str, str]) -> bytes:
    """The variables as a file for R_ENVIRON_USER, which, unlike the environment, overrides the site's file."""
    quoted = {name: value.replace("'", "'\"'\"'") for name, value in variables.items()}
    return os.fsencode("".join(f"{name}='{value}'\n" for name, value in quoted.items()))


def _start_up_file(root: Path, name: str) -> Path | None:
    """The one that R would read: see ?Startup."""
    named = os.environ.get(f"R_{name.removeprefix('.R').upper()}_USER")
    places = (
        [root / os.path.expanduser(named)] if named else [root / name, Path(os.path.expanduser("~"), name)]
    )
    return next((place for place in places if os.path.isfile(place)), None)


def _ask(rscript: str, environ: Path | None, profile: Path | None, root: Path) -> dict[str, str]:
    """R reads the files itself, since a value may use its own variables, such as ${R_PLATFORM}."""
    files = [str(environ or os.devnull), str(profile or os.devnull)]
    script = str(startup.FOLDER / "libraries.R")
    try:
        answer = subprocess.run(
            [rscript, "--no-init-file", script, *files, str(root), *_WANTED],
            env={**os.environ, "R_ENVIRON_USER": os.devnull},
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE,
        )
    except subprocess.TimeoutExpired:
        raise BadInput(
            f"R did not get through {profile or environ} in {_PATIENCE} seconds. Mend it."
        ) from None
    return dict(re.findall(r"^prereg:(\w+)=(.+)$", os.fsdecode(answer.stdout), re.MULTILINE))


def _locate(entry: str, root: Path, copy: Path, signed: Collection[str]) -> Path:
    """A library's folder: the verified copy if its files are signed, and else the live one."""
    if entry.startswith(("%U", "%S")):  # R's own defaults, which it expands
        return Path(entry)
    folder = Path(os.path.normpath(root / os.path.expanduser(entry)))
    if folder.is_relative_to(root):
        inside = folder.relative_to(root)
        if any(name.startswith(f"{inside}/") for name in signed):
            return copy / inside
    return folder


def _renv_library(root: Path, copy: Path, settings: Mapping[str, str]) -> Path:
    """By renv's own rule, in which a library outside the project is named after the project's path."""
    if named := settings.get(_RENV_LIBRARY):
        return root / os.path.expanduser(named)
    home = settings.get("RENV_PATHS_LIBRARY_ROOT")
    if not home and _is_r_package(copy / "DESCRIPTION"):
        default = "~/Library/Caches/org.R-project.R" if sys.platform == "darwin" else "~/.cache"
        cache = settings.get("R_USER_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or default
        home = f"{cache}/R/renv/library"
    if not home:
        return root / "renv" / "library"
    name = root.name
    if settings.get("RENV_PATHS_LIBRARY_ROOT_ASIS", "").upper() not in ("TRUE", "T"):
        name += "-" + hashlib.md5(os.fsencode(f"{root}\n"), usedforsecurity=False).hexdigest()[:8]
    return root / os.path.expanduser(home) / name


def _is_r_package(description: Path) -> bool:
    text = description.read_text(errors="replace") if description.is_file() else ""
    fields = dict(re.findall(r"^(Type|Package):\s*(\S+)", text, re.MULTILINE))
    return fields["Type"].lower() == "package" if "Type" in fields else "Package" in fields


def _is_library(folder: Path) -> bool:
    """A name with a part that R fills in, such as %v, counts whether or not that folder exists."""
    return folder.is_absolute() and (folder.is_dir() or "%" in str(folder))
