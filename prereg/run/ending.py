"""Ending a run so that a full disk, or a kill, costs no computing.

The end record is signed while the outputs are still in the workspace, and the workspace stays until they
are in ``results/`` and the record is stored. If that fails, the next ``prereg run`` does the rest. It signs
nothing then, and takes only files that match the record.
"""

import contextlib
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from prereg import atomic, files
from prereg.errors import PreregError, StepFailed
from prereg.evidence import records
from prereg.evidence.records import Record, RunEnd, RunStart
from prereg.folder import store
from prereg.folder.selection import EARLIER, RESULTS, STATE
from prereg.run import collecting, workspace

_PLACES = "places.json"
_POINTER = "workspace"  # in .prereg/, for a next run with another TMPDIR


def remember(root: Path, scratch: Path) -> None:
    """Note where the run's workspace is, while there is room to."""
    atomic.write(root / STATE / _POINTER, os.fsencode(scratch))


def finish(root: Path, scratch: Path, end: Record[RunEnd], places: Mapping[str, str]) -> None:
    """Move the outputs out of a held workspace, and store their record."""
    held = scratch / workspace.HELD
    with contextlib.suppress(OSError):  # if only the workspace's disk is full, the rest can still be done
        atomic.write(held / _PLACES, json.dumps(places).encode())
        atomic.write(held / end.name, end.content)
    if not store.is_next(root, end):
        archive = set_aside_unsigned(root, scratch, places, end.predicate.number)
        raise StepFailed(
            f"Another prereg command added a record while run {end.predicate.number} was under way, so that run "
            f"stays unfinished. Its outputs are in {archive}. Let the other command end, then `prereg run`."
        )
    _deliver(root, scratch, places, root / RESULTS, end)


def set_aside_unsigned(root: Path, scratch: Path, places: Mapping[str, str], number: int) -> Path:
    """Save the outputs of a run whose end cannot be recorded. Returns their folder."""
    archive = root / RESULTS / EARLIER / f"{number:03}"
    _deliver(root, scratch, places, archive, None)
    return archive


def resume(root: Path, start: Record[RunStart]) -> Record[RunEnd] | None:
    """Finish the run that has this start and no end, if its workspace was held. Returns the record stored."""
    for scratch in _held_workspaces(root):
        try:
            path = scratch / workspace.HELD / RunEnd.file_name.format(start.predicate.number)
            end = records.read_as(RunEnd, str(path), files.read(path, store.LARGEST_RECORD))
            places = json.loads(files.read(path.with_name(_PLACES), store.LARGEST_RECORD))
        except (OSError, ValueError, PreregError):
            continue
        if (end.predicate.previous, end.predicate.signer) != (start.digest, start.predicate.signer):
            continue
        waiting, is_whole = {}, True
        for name, digest in end.files.items():
            short = name.removeprefix(f"{RESULTS}/")
            if _has_digest(root / name, digest):
                continue
            if short in places and _has_digest(Path(places[short]), digest):
                waiting[short] = places[short]
            elif not short.startswith("logs/"):
                is_whole = False
        # After an amendment, or if a file is gone, the outputs are only kept. The next run sets them aside.
        stored = end if is_whole and store.is_next(root, end) else None
        in_order = {name: path for name, path in places.items() if name in waiting}
        _deliver(root, scratch, in_order, root / RESULTS, stored)
        return stored
    return None


def _deliver(
    root: Path, scratch: Path, places: Mapping[str, str], destination: Path, end: Record[RunEnd] | None
) -> None:
    try:
        collecting.deliver(places, destination)
        if end:
            store.add(root, end)
    except OSError as error:
        raise StepFailed(
            f"The steps have ended, but their outputs cannot be stored: {error.strerror} ({error.filename}). "
            f"Nothing is lost: the rest wait in {scratch}. Put that right, then `prereg run` on this machine "
            "to resume. It stores them without computing again."
        ) from None
    workspace.remove(scratch)


def _held_workspaces(root: Path) -> list[Path]:
    present = [
        held.parent
        for held in Path(tempfile.gettempdir()).glob(f"{workspace.FOLDER_PREFIX}*/{workspace.HELD}")
    ]
    with contextlib.suppress(OSError, PreregError):
        present.insert(0, Path(os.fsdecode(files.read(root / STATE / _POINTER, 1 << 20))))
    return [
        scratch
        for scratch in present
        if scratch.name.startswith(workspace.FOLDER_PREFIX)
        and os.path.isdir(scratch)
        and scratch.stat().st_uid == os.getuid()
    ]


def _has_digest(path: Path, digest: str) -> bool:
    return path.is_file() and files.digest(path) == digest
