"""Taking the steps' outputs from the verified copy to a folder of results."""

import os
import urllib.parse
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from prereg import atomic
from prereg.evidence.records import is_plain_path
from prereg.evidence.seal import PLAN, REPORT
from prereg.folder import selection
from prereg.folder.selection import EARLIER, PILOT, RESULTS


@dataclass(frozen=True)
class Made:
    places: dict[str, str]  # name among the results -> where the file is now, in the order to move them
    refused: list[str]  # folders that cannot be kept, each with the reason


def survey(folder: Path, given: Collection[str], destination: Path, reserves_plan: bool) -> Made:
    """Every file but those ``given``. One whose place is taken or reserved goes under ``other/``."""
    listing = selection.outputs(folder)
    made = [(name, path) for name, path in listing.paths.items() if name not in given]
    refused = []
    # An odd name is escaped, and a link to a file elsewhere is copied. What is left cannot be kept.
    for name, fault in listing.refused.items():
        if (folder / name).is_file():
            plain = name if is_plain_path(name) else urllib.parse.quote(os.fsencode(name))
            made.append((plain, str(folder / name)))
        elif (folder / name).is_dir():
            refused.append(f"{name}: {fault}")
    # Files reached through a link are copied, before their targets move. Then results/ has first choice.
    made.sort(key=lambda item: (not _is_linked(item[1]), not item[0].startswith(f"{RESULTS}/")))

    places: dict[str, str] = {}
    folders: set[str] = set()
    reserved = (REPORT, PILOT, EARLIER, "other", *([PLAN] if reserves_plan else []))
    for name, path in made:
        short = name.removeprefix(f"{RESULTS}/")
        is_reserved = short.partition("/")[0] in reserved
        is_taken = short in places or short in folders or (destination / short).exists()
        is_blocked = any(above in places or (destination / above).is_file() for above in _above(short))
        if is_reserved or is_taken or is_blocked:
            short = f"other/{name}"
        places[short] = path
        folders.update(_above(short))
    return Made(places, refused)


def deliver(places: Mapping[str, str], destination: Path) -> None:
    """Move the files. If this fails, each is whole in its old place or in its new one."""
    for name, path in places.items():
        if _is_linked(path):
            atomic.copy(Path(path), destination / name)
        else:
            atomic.move(Path(path), destination / name)


def _is_linked(path: str) -> bool:
    return os.path.realpath(path) != path


def _above(name: str) -> list[str]:
    return [str(parent) for parent in PurePosixPath(name).parents[:-1]]
