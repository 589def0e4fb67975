"""From the paths that a user gives to one table.

A path may be a pattern, as ``job_*.rds``, and may name a table inside a file, as ``results.xlsx::Scenario 1``.
"""

import glob
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from prereg.errors import BadInput
from sim.reading import formats, unpacking
from sim.reading.cells import listed, name_key
from sim.reading.stacking import stacked
from sim.reading.table import Sheet

_INSIDE = "::"


def read(paths: Path | Sequence[Path], wanted: Sequence[str] = ()) -> Sheet:
    """Read one file, or several as one table. The names in ``wanted`` help to find a header under titles."""
    keys = set(map(name_key, wanted))
    found = _tables([paths] if isinstance(paths, Path) else paths)
    sheets = [table.sheet(source, keys) for source, table in found]
    return sheets[0] if len(sheets) == 1 else stacked(sheets)


def typed_text(path: Path) -> str:
    """The lines of a text file or of a workbook's sheet, for a layout that is no table of columns."""
    return "\n".join(table.text() for _, table in _tables([path]))


def files_of(path: Path) -> list[Path]:
    """The files that a path stands for. If there is none, its file's part, so that opening it says why."""
    file = _parts(path)[0]
    if os.path.lexists(file):
        return [Path(file)]
    return [Path(name) for name in sorted(glob.glob(file)) or [file]]


def _parts(path: Path) -> tuple[str, str]:
    """A path's file, and the name of a table inside it."""
    file, _, inside = (str(path), "", "") if os.path.lexists(path) else str(path).partition(_INSIDE)
    return file, inside


def _tables(paths: Sequence[Path]) -> Iterator[tuple[str, formats.Table]]:
    allowance = unpacking.Allowance()
    seen = set()
    for path in paths:
        for file in files_of(path):
            tables = formats.tables(str(file), unpacking.load(file, allowance), allowance)
            for name in _chosen(file, list(tables), _parts(path)[1]):
                source = f"{file}{_INSIDE}{name}" if len(tables) > 1 else str(file)
                if (key := (os.path.realpath(file), name)) in seen:
                    raise BadInput(f"{source} is given twice, so its rows would count twice. Give it once.")
                seen.add(key)
                yield source, tables[name]


def _chosen(file: Path, names: list[str], asked: str) -> list[str]:
    if not asked:
        if len(names) > 1:
            raise BadInput(
                f"{file} holds {len(names):,} tables: {listed(names)}. Name one, as in '{file}{_INSIDE}{names[0]}', or read them all as one with '{file}{_INSIDE}*'."
            )
        return names
    if chosen := [asked] if asked in names else [name for name in names if fnmatchcase(name, asked)]:
        return chosen
    advice = f"Choose from {listed(names, 30)}." if any(names) else f"Leave out '{_INSIDE}{asked}'."
    raise BadInput(f"{file} has no table {asked!r}. {advice}")
