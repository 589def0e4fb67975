"""The installed software that confined code may read: the system's, the interpreters and their libraries."""

import glob
import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from prereg.run.sandbox.order import is_within

# Patterns. Of /etc, only what programs need in order to start, since root could read its secrets.
_SYSTEM = """
/usr /bin /sbin /lib /lib32 /lib64 /nix/store /gnu/store /opt/R /opt/intel /home/linuxbrew/.linuxbrew/Cellar
/home/linuxbrew/.linuxbrew/lib /home/linuxbrew/.linuxbrew/opt
/etc/alternatives /etc/ld.so.* /etc/localtime /etc/timezone /etc/locale.alias /etc/passwd /etc/group /etc/hosts
/etc/nsswitch.conf /etc/services /etc/protocols /etc/os-release /etc/debian_version /etc/mime.types /etc/papersize
/etc/R /etc/python3* /etc/perl /etc/julia /etc/octave* /etc/java* /etc/fonts /etc/matplotlibrc /etc/texmf
/etc/flexiblasrc* /etc/ssl/openssl.cnf /etc/crypto-policies /etc/ImageMagick* /var/cache/fontconfig /var/lib/texmf
/sys/devices/system/cpu /sys/devices/system/node /sys/fs/cgroup/cpu.max /sys/kernel/mm/transparent_hugepage
/System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Frameworks /Library/Developer
/Library/Fonts /Applications/Xcode.app /private/var/db/timezone /private/var/select /opt/X11 /opt/gfortran
/opt/homebrew/Cellar /opt/homebrew/lib /opt/homebrew/opt
"""
_OWN_PACKAGES = ("prereg", "sim", "report")
_INTERPRETER = r"(python[\d.]*|Rscript|R|julia)"
_HELPERS = ("Rscript", "R", "python", "python3", "gcc", "g++", "gfortran", "cc", "make")
_CODE, _DATA = ("bin", "lib", "lib64", "libexec", "include"), ("share", "library", "modules")
_OF_A_VERSION_MANAGER = ("shims", "versions", "version", "bin", "libexec", "plugins", "pyenv.d")
_R_USER_LIBRARIES = ("~/R/*-library/*", "~/Library/R/*/*/library", "~/Library/R/*/library")
_R_VARIABLES = ("R_LIBS", "R_LIBS_USER", "R_LIBS_SITE")
_BESIDE_PACKAGES = ("00LOCK", ".renv", ".DS_Store", "_cache")
_RENV_DEPTH = 3  # its folders for the system, R's version and the platform
_MOST_LINKS = 40


def system() -> list[str]:
    return [path for pattern in _SYSTEM.split() for path in glob.glob(pattern)]


def of_python() -> list[str]:
    """This Python and its packages. Of a checkout from which the tool runs, only the tool's packages."""
    paths = [*_of_program(sys.executable), *_of_prefix(sys.prefix), *_of_prefix(sys.base_prefix)]
    paths += [entry for entry in sys.path if os.path.isabs(entry) and _holds_packages(Path(entry))]
    for name in _OWN_PACKAGES:
        spec = importlib.util.find_spec(name)
        paths += (spec and spec.submodule_search_locations) or ()
    return paths


def _holds_packages(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))


def of_programs(programs: Iterable[str], variables: Mapping[str, str]) -> list[str]:
    """Their installations. A step's program is the author's word, so a path counts only if it names an interpreter."""
    paths = []
    for program in {*programs, *_HELPERS}:
        if "/" not in program or re.fullmatch(f"/(.*/)?bin/{_INTERPRETER}", program):
            located = shutil.which(program, path=variables.get("PATH"))
            paths += _of_program(located) if located else []
    for name in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "LOCPATH", "TZDIR"):
        paths += filter(os.path.isabs, variables.get(name, "").split(os.pathsep))
    return paths


def _of_program(program: str) -> list[str]:
    paths = [program]
    for path in {Path(program), Path(program).resolve()}:
        environment = next((folder for folder in path.parents if _is_environment(folder)), None)
        if environment:
            paths.append(str(environment))
        elif path.parent.name == "shims":
            paths += (str(path.parents[1] / name) for name in _OF_A_VERSION_MANAGER)
        elif path.parent.name == "bin" and path == path.resolve():
            paths += _of_prefix(str(path.parents[1]))
    return paths


def _is_environment(folder: Path) -> bool:
    """Not one that was made in a project's own folder, as by `python -m venv .`, beside the project's files."""
    is_venv = os.path.isfile(folder / "pyvenv.cfg") and not os.path.exists(folder / ".git")
    return is_venv or os.path.isdir(folder / "conda-meta")


def _of_prefix(prefix: str) -> list[str]:
    """The folders of an installation. In ~/.local, share/ holds the user's own data."""
    folder = Path(prefix)
    if _is_environment(folder):
        return [prefix]
    names = [*_CODE, "pyvenv.cfg"]
    if folder.resolve() not in (Path.home().resolve(), Path.home().resolve() / ".local"):
        names += _DATA
    if os.path.isfile(folder / "etc" / "Makeconf"):  # R's own folder
        names.append("etc")
    return [str(folder / name) for name in names]


def of_r(variables: Mapping[str, str]) -> list[str]:
    """R's libraries. Whatever folder is named, only installed packages in it are shown."""
    named = (entry for name in _R_VARIABLES for entry in variables.get(name, "").split(":"))
    patterns = [re.sub(r"%\w", "*", glob.escape(entry)) for entry in named if os.path.isabs(entry)]
    patterns += map(os.path.expanduser, _R_USER_LIBRARIES)
    libraries = [(path, 0) for pattern in patterns for path in glob.glob(pattern)]
    if renv := variables.get("RENV_PATHS_LIBRARY"):
        libraries.append((renv, _RENV_DEPTH))
    return [path for library, depth in libraries for path in _of_library(library, depth)]


def _of_library(folder: str, depth: int) -> list[str]:
    """Its packages, which may be links into renv's cache, and the folder itself if it holds nothing else."""
    paths, is_pure = [], True
    for entry in glob.glob(f"{glob.escape(folder)}/*", include_hidden=True):
        if os.path.isfile(f"{entry}/Meta/package.rds"):
            paths.append(entry)
        elif not os.path.basename(entry).startswith(_BESIDE_PACKAGES):
            paths += (inner := _of_library(entry, depth - 1) if depth else [])
            is_pure = is_pure and entry in inner
    return [*paths, folder] if paths and is_pure else paths


def view(paths: Iterable[str], guarded: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """The real places of these paths, and the links that lead there. No guarded folder is shown.

    A guarded folder may still hold something that is shown, as a home folder holds a library.
    """
    paths = {path for path in paths if os.path.exists(path)}
    guarded = {os.path.realpath(folder) for folder in guarded}
    places = {part for path in paths for part in _around(os.path.realpath(path), guarded)}
    readable = sorted(place for place in places if not _is_below(place, places))
    links = {link: os.readlink(link) for path in paths for link in _links(path)}
    return readable, {link: target for link, target in links.items() if not _is_below(link, places)}


def _around(place: str, guarded: Collection[str]) -> Iterator[str]:
    if not any(is_within(folder, place) for folder in guarded):
        yield place
    elif place not in guarded and is_within(place, "/usr"):  # as where a container keeps a study in /usr/src
        for entry in os.scandir(place):
            if not entry.is_symlink():
                yield from _around(entry.path, guarded)


def _is_below(path: str, places: Collection[str]) -> bool:
    while path != os.sep:
        path = os.path.dirname(path)
        if path in places:
            return True
    return False


def _links(path: str) -> list[str]:
    """Those that the system follows on its way to a path."""
    links: list[str] = []
    place, parts = os.sep, path.split(os.sep)
    while parts and len(links) < _MOST_LINKS:
        further = os.path.normpath(os.path.join(place, parts.pop(0)))
        if os.path.islink(further):
            links.append(further)
            target = os.readlink(further)
            place, parts = os.sep if os.path.isabs(target) else place, target.split(os.sep) + parts
        else:
            place = further
    return links
