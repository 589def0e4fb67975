"""Lists in the file PREREG_VISITS where a step's Python goes and writes, outside the step's own folder.

It also lists the files that it has "read" there, but for Python's own and installed packages. And it lists the
step's own folders that Python looks into: as "listed" if the step's code does, and as "searched" if it is only for
an import, or for this tool. The line "appended" says that it has added to a file in its own folder.

Any Python that a step starts imports this, so it uses the standard library alone, and old syntax.
"""

import os
import sys

_WRITING = os.O_WRONLY | os.O_RDWR
_EVENTS = frozenset(("open", "os.chdir", "os.rename", "os.listdir", "os.scandir"))
_GO_BETWEENS = frozenset((__name__, "os", "glob", "pathlib", "shutil"))
_SEARCHERS = (
    "_frozen_importlib",
    "importlib._bootstrap",
    "importlib.metadata",
    "importlib_metadata",
    "prereg.",
    "sim.",
)
_MOST_IN_A_FOLDER = 20
_PYTHONS_OWN = os.path.dirname(os.__file__) + os.sep


def _listen(visits: str, own: str) -> None:
    counts: "dict[str, int]" = {}  # noqa: UP037

    def note(verb: str, path: object, appends: bool = False) -> None:
        if not isinstance(path, (str, bytes, os.PathLike)):
            return
        place = os.path.abspath(os.fsdecode(path))
        if appends and place.startswith(os.environ.get("PREREG_FOLDER", own) + os.sep) and place != visits:
            note_once("appended\n")
        if place == visits or (place + os.sep).startswith(own + os.sep):
            return
        folder = place if verb == "entered" else os.path.dirname(place) + os.sep
        counts[folder] = counts.get(folder, 0) + 1
        if counts[folder] <= _MOST_IN_A_FOLDER:
            with open(visits, "ab") as file:
                file.write(os.fsencode(f"{verb} {place}\n"))

    def note_listing(path: object) -> None:
        if isinstance(path, int):
            return
        place = os.path.abspath(os.fsdecode(path or "."))  # type: ignore[arg-type]
        if not place.startswith(own + os.sep):
            return
        frame = sys._getframe()
        while frame.f_back and str(frame.f_globals.get("__name__")).split(".")[0] in _GO_BETWEENS:
            frame = frame.f_back
        verb = "searched" if str(frame.f_globals.get("__name__")).startswith(_SEARCHERS) else "listed"
        note_once(f"{verb} {os.path.realpath(place)}\n")

    def note_reading(path: object) -> None:
        if isinstance(path, (str, bytes, os.PathLike)):
            place = os.path.abspath(os.fsdecode(path))
            if not place.startswith((own + os.sep, _PYTHONS_OWN)) and "-packages" + os.sep not in place:
                note_once(f"read {place}\n")

    def note_once(line: str) -> None:
        if line not in counts:
            counts[line] = 1
            with open(visits, "ab") as file:
                file.write(os.fsencode(line))

    def hook(event: str, arguments: "tuple[object, ...]") -> None:
        if event not in _EVENTS:
            return
        try:
            if event == "os.chdir":
                note("entered", arguments[0])
            elif event == "os.rename":
                note("wrote", arguments[1])
            elif event != "open":
                note_listing(arguments[0])
            elif isinstance(arguments[2], int) and arguments[2] & _WRITING:
                note("wrote", arguments[0], bool(arguments[2] & os.O_APPEND))
            else:
                note_reading(arguments[0])
        except (OSError, ValueError):
            pass  # the step's own call must not fail for it

    sys.addaudithook(hook)


def _make_way() -> None:
    """Leave the search path, and run the sitecustomize that this one hides, if there is one."""
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    if "PREREG_VISITS" in os.environ and hasattr(sys, "addaudithook"):
        _listen(os.environ["PREREG_VISITS"], os.path.dirname(os.environ["PREREG_VISITS"]))
    _make_way()
