"""Finding out whether the steps need a signed file that the auditor does not have."""

import os
from collections.abc import Collection, Sequence

from prereg.run.workspace import Workspace


class StandIns:
    """A blank file in the place of each absent one. Its access time tells if a step has read it.

    ``likely`` are those to suspect on a file system that keeps no access times.
    """

    def __init__(
        self, space: Workspace, absent: Sequence[str], likely: Collection[str], uses_r: bool
    ) -> None:
        self._space, self._names, self._likely = space, absent, likely
        # Which R is given only if they are real.
        self._read_by_r = (".Rprofile", ".Renviron") if uses_r else ()
        self._control = space.scratch / "stand-in"
        for path in (self._control, *(space.folder / name for name in absent)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"\n")
            os.utime(path, (0, path.stat().st_mtime))
        space.put_there.update(absent)

    def opened(self) -> list[str]:
        self._control.read_bytes()
        keeps_times = self._control.stat().st_atime > 0

        def was_opened(name: str) -> bool:
            path = self._space.folder / name
            if name in self._read_by_r or not path.exists():
                return True
            return path.stat().st_atime > 0 if keeps_times else name in self._likely

        return list(filter(was_opened, self._names))

    def remove(self) -> None:
        for name in self._names:
            (self._space.folder / name).unlink(missing_ok=True)
        self._space.put_there.difference_update(self._names)
