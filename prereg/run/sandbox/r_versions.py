"""A throwaway R library with the packages of a study's renv.lock.

The auditor's own R fetches the sources from the auditor's own repositories, and not from any that the lock names.
Building a package runs its code, so the audit's launcher does that.
"""

import graphlib
import json
import os
import re
import tarfile
from collections.abc import Collection, Mapping
from pathlib import Path

from prereg import files
from prereg.folder.probing import OWN, Prober
from prereg.run.sandbox import clearing

LOCK = "renv.lock"
_NAME, _VERSION = re.compile(r"[A-Za-z][A-Za-z0-9.]{0,99}"), re.compile(r"[0-9]{1,9}([.-][0-9]{1,9}){1,5}")
_MOST, _LARGEST, _PATIENCE = 2000, 16 << 20, 3600  # packages, bytes of the lock, and seconds for one command
_PREFIX = "locked"
# First the folders in which renv looks, and then where the auditor has each package.
_PLACES = """
say <- function(name, place) writeLines(paste("place", name, place))
say("-", file.path(paste0("R-", getRversion()[1, 1:2]), R.version$platform))
for (place in find.package(commandArgs(TRUE), quiet = TRUE)) say(basename(place), place)
"""
_FETCH = """
words <- commandArgs(TRUE)
places <- contrib.url(sub("^@CRAN@$", "https://cloud.r-project.org", getOption("repos")), "source")
for (file in words[-1]) for (url in file.path(c(places, file.path(places, "Archive", sub("_.*", "", file))), file)) {
  to <- file.path(words[1], file)
  if (isTRUE(tryCatch(download.file(url, to, quiet = TRUE, mode = "wb") == 0, error = function(e) FALSE))) break
  unlink(to)
}
"""


def locked(lock: Path) -> dict[str, str]:
    """Names and versions. The lock is the author's text, so an entry that is not plain is passed over."""
    try:
        entries = list(json.loads(files.read(lock, _LARGEST))["Packages"].items())[:_MOST]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return {}
    versions = {name: str(entry.get("Version")) for name, entry in entries if isinstance(entry, dict)}
    return {name: one for name, one in versions.items() if _NAME.fullmatch(name) and _VERSION.fullmatch(one)}


class Library:
    """In ``folder``, where ``builder`` may write. ``variables`` lead R to it, with renv or without."""

    def __init__(self, folder: Path, rscript: str, builder: Prober, variables: Mapping[str, str]) -> None:
        self._folder, self._rscript, self._builder, self._given = folder, rscript, builder, variables
        self._built, self._for_renv = folder / "built", folder.with_name(f"{folder.name}-links")
        self.variables = {
            "R_LIBS": str(self._built),
            "RENV_PATHS_LIBRARY": str(self._for_renv),
            "RENV_PATHS_PREFIX": _PREFIX,
        }

    def restore(self, wanted: Mapping[str, str], locked: Collection[str]) -> list[str]:
        """Build what can be had of ``wanted``, and give those names. The rest of ``locked`` is the auditor's."""
        places = self._builder.ask([self._rscript, "-e", _PLACES, *locked], self._given, _PATIENCE) or b""
        ours = dict(re.findall(r"(?m)^place (\S+) (.+)$", os.fsdecode(places)))
        installed = self._build(wanted)
        # renv hides every library but its own, so that one gets a link to each package.
        clearing.remove(str(self._for_renv))  # in case a build has put something there
        links = self._for_renv / _PREFIX / ours.pop("-", "unknown")
        links.mkdir(parents=True)
        for name, place in (ours | {name: str(self._built / name) for name in installed}).items():
            (links / name).symlink_to(place)
        return installed

    def _build(self, wanted: Mapping[str, str]) -> list[str]:
        self._built.mkdir(parents=True)
        archives = {name: self._folder / f"{name}_{version}.tar.gz" for name, version in wanted.items()}
        names = [archive.name for archive in archives.values()]
        OWN.ask([self._rscript, "-e", _FETCH, str(self._folder), *names], os.environ, _PATIENCE)

        r = str(Path(self._rscript).with_name("R"))
        install = [r, "CMD", "INSTALL", "--no-docs", f"--library={self._built}"]
        libraries = ":".join(filter(None, (str(self._built), self._given.get("R_LIBS"))))
        variables = {**self._given, "R_LIBS": libraries}
        return [
            name
            for name in _in_order({name: archive for name, archive in archives.items() if archive.is_file()})
            if self._builder.ask([*install, str(archives[name])], variables, _PATIENCE) is not None
        ]


def _in_order(archives: Mapping[str, Path]) -> list[str]:
    """Each package after those that it needs, since it may be compiled against them."""
    needs = {name: _needs(name, archive) & archives.keys() for name, archive in archives.items()}
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError:
        return list(archives)


def _needs(name: str, archive: Path) -> set[str]:
    try:
        with tarfile.open(archive) as package:
            file = package.extractfile(f"{name}/DESCRIPTION")
            description = file.read(1 << 20).decode(errors="replace") if file else ""
    except (tarfile.TarError, KeyError, OSError, EOFError):
        return set()
    fields = re.findall(r"(?m)^(?:Depends|Imports|LinkingTo):(.*(?:\n[ \t].*)*)", description)
    return set(_NAME.findall(" ".join(fields)))
