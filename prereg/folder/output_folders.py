"""The folders that a step may expect to find, though no signed file lies in them."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from prereg.evidence.records import RunStart, is_plain_path
from prereg.folder import selection, source
from prereg.folder.selection import EARLIER, LEFT_OUT, PILOT, RESULTS, SIGNATURES, STATE
from prereg.folder.source import mentions

_NOT_THE_STUDYS = tuple(name for names in LEFT_OUT.values() for name in names)
_RENV = ("renv/library", "renv/staging", "renv/sandbox")
_RESERVED = (SIGNATURES, STATE, *(f"{RESULTS}/{name}" for name in (PILOT, EARLIER, "logs")))


def output_folders(root: Path, paths: Mapping[str, str], earlier: Iterable[str] = ()) -> tuple[str, ...]:
    """The folders to sign: those that are empty, or ignored, or hold only ignored files.

    ``paths`` are the files to sign, and ``earlier`` the folders of the last registration, if any.

    A folder's name may be private, as in ``data/patient-17/``. So one that lies in another unsigned folder
    is listed only if it holds no file, or the study's code names it. Once a run has started, a folder in
    ``results/`` that holds files is a step's own work, and is listed only if it was before.
    """
    holding = {name.rpartition("/")[0] for name in paths} - {""}
    implied = holding | {str(parent) for name in holding for parent in PurePosixPath(name).parents}
    code = source.text_of(paths)
    has_run = (root / SIGNATURES / RunStart.file_name.format(1)).exists()
    folders = {name for name in earlier if name.startswith(f"{RESULTS}/")}

    def visit(folder: Path, prefix: str, is_open: bool) -> None:
        for entry in _subfolders(folder):
            name = prefix + unicodedata.normalize("NFC", entry.name)
            if name in _RESERVED or not is_plain_path(name):
                continue
            if name not in implied and name != RESULTS:
                if is_tooling(root, name):
                    continue
                if has_run and name.startswith(f"{RESULTS}/"):
                    wanted = name in folders or _holds_no_file(entry)
                elif entry.name.startswith("."):
                    wanted = mentions(code, entry.name)
                else:
                    wanted = is_open or _holds_no_file(entry) or mentions(code, entry.name)
                if not wanted:
                    continue
                folders.add(name)
            if not entry.is_symlink() or name == RESULTS:
                visit(entry, f"{name}/", name in implied or name == RESULTS)

    visit(root, "", True)
    return tuple(sorted(folders - {f"{RESULTS}/tables"}))


def is_tooling(root: Path, name: str) -> bool:
    """Whether a path in the study lies in version control, an environment, a cache or the like."""
    path = PurePosixPath(name)
    return any(
        any(map(part.match, _NOT_THE_STUDYS))
        or f"/{part}".endswith(tuple(f"/{folder}" for folder in _RENV))
        or selection.is_environment(root / part)
        for part in (path, *path.parents)
        if part.name
    )


def _subfolders(folder: Path) -> Iterator[Path]:
    for _, names, _ in os.walk(folder):  # which passes over a folder that cannot be read
        yield from (folder / name for name in names)
        return


def _holds_no_file(folder: Path) -> bool:
    return not any(name != ".DS_Store" for _, _, names in os.walk(folder) for name in names)
