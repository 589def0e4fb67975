"""Taking out of a workspace, while a step runs, the files that are not among its ``inputs``."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prereg.folder import access_times, step_inputs
from prereg.protocol import Step


def entries(folder: Path) -> Iterator[tuple[str, str]]:
    """The name and the path of all that is in a folder. A folder's name ends in a slash; its own is empty."""
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        yield prefix, f"{folder}/{prefix}"
        for name, is_a_folder in access_times.listing(folder / prefix):
            if is_a_folder:
                waiting.append(f"{prefix}{name}/")
            else:
                yield prefix + name, f"{folder}/{prefix}{name}"


def is_folder(name: str) -> bool:
    return not name or name.endswith("/")


def forget_compiled_python(folder: Path) -> None:
    """With these gone, Python has to read each script that it imports."""
    for place, folders, _ in os.walk(folder):
        if "__pycache__" in folders:
            shutil.rmtree(f"{place}/__pycache__", ignore_errors=True)


@contextmanager
def only_inputs(folder: Path, step: Step) -> Iterator[list[str]]:
    """Yields the names of the hidden files. Each comes back, unless the step has put another in its place."""
    if step.inputs is None:
        yield []
        return
    forget_compiled_python(folder)
    is_seen = step_inputs.sees(step)
    hidden = [name for name, _ in entries(folder) if not is_folder(name) and not is_seen(name)]
    aside = Path(tempfile.mkdtemp(prefix="hidden-", dir=folder.parent))
    try:
        for number, name in enumerate(hidden):
            (folder / name).rename(aside / str(number))
        yield hidden
    finally:
        for number, name in enumerate(hidden):
            source, place = aside / str(number), folder / name
            # The step may have turned either folder into a link that leads elsewhere.
            is_direct = all(path.resolve() == path for path in (aside, place.parent))
            if is_direct and os.path.lexists(source) and not os.path.lexists(place):
                place.parent.mkdir(parents=True, exist_ok=True)
                source.rename(place)
        shutil.rmtree(aside, ignore_errors=True)
