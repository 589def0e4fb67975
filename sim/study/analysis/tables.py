"""The tidy tables that the analyses write."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sim.engine import results
from sim.measures.performance import Measure

Row = Mapping[str, str | float | np.floating | Measure]
Tables = dict[str, list[Row]]


def as_text(row: Row) -> dict[str, str]:
    """A measure ``x`` becomes the columns ``x``, ``x_mcse`` and, if it may have a caveat, ``x_note``."""
    cells: dict[str, str | float | np.floating] = {}
    for name, value in row.items():
        if isinstance(value, Measure):
            cells |= {name: value.value, f"{name}_mcse": value.mcse}
            if value.note is not None:
                cells[f"{name}_note"] = value.note
        else:
            cells[name] = value
    return {name: results.as_text(value) for name, value in cells.items()}


def joined(*parts: Tables) -> Tables:
    """The tables of several analyses. Those of one name are stacked."""
    whole: Tables = {}
    for part in parts:
        for name, rows in part.items():
            whole.setdefault(name, []).extend(rows)
    return whole


def write(path: Path, rows: Sequence[Row]) -> None:
    results.write_table(path, [as_text(row) for row in rows])
