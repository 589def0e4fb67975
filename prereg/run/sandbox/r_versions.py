"""A throwaway R library with the packages of a study's renv.lock.

The auditor's own R fetches the sources from the auditor's own repositories, and not from any that the lock names.
Building a package runs its code, so the audit's launcher does that.
"""

import graphlib
import json
import os
import re
import shutil
import tarfile
from collections.abc import Mapping
from pathlib import Path

from prereg import files
from prereg.folder.probing import OWN, Prober

LOCK = "renv.lock"
_NAME, _VERSION = re.compile(r"[A-Za-z][A-Za-z0-9.]{0,99}"), re.compile(r"[0-9]{1,9}([.-][0-9]{1,9}){1,5}")
_MOST, _LARGEST, _PATIENCE = 2000, 16 << 20, 3600  # packages, bytes of the lock, and seconds for one command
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


def restore(
    wanted: Mapping[str, str], work: Path, rscript: str, builder: Prober, variables: Mapping[str, str]
) -> list[str]:
    """Install what can be had into ``work/library``, and give its names. ``builder`` may write in ``work``."""
    library, sources = work / "library", work / "sources"
    library.mkdir(parents=True)
    sources.mkdir()
    archives = {name: sources / f"{name}_{version}.tar.gz" for name, version in wanted.items()}
    names = [archive.name for archive in archives.values()]
    OWN.ask([rscript, "-e", _FETCH, str(sources), *names], os.environ, _PATIENCE)

    install = [str(Path(rscript).with_name("R")), "CMD", "INSTALL", "--no-docs", f"--library={library}"]
    variables = {**variables, "R_LIBS": ":".join(filter(None, (str(library), variables.get("R_LIBS"))))}
    installed = []
    for name in _in_order({name: archive for name, archive in archives.items() if archive.is_file()}):
        if builder.ask([*install, str(archives[name])], variables, _PATIENCE) is not None:
            installed.append(name)
    shutil.rmtree(sources, ignore_errors=True)
    return installed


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
