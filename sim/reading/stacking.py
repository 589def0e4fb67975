"""Several tables with the same columns, such as those of a cluster's jobs, as one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from prereg.errors import BadInput
from sim.reading.cells import listed, name_key, to_indices
from sim.reading.table import Labels, Sheet

FILE = "file"
"""The column that is added, to say which table each row came from."""
_MOST_NOTES = 5


def stacked(sheets: Sequence[Sheet]) -> Sheet:
    first = sheets[0]
    # Row names are no data, and R keeps them in some tables only.
    same = all(sheet.columns == first.columns for sheet in sheets)
    columns = first.columns if same else _shared_columns(sheets)
    parts = [sheet._cells if same else [sheet._column(name) for name in columns] for sheet in sheets]
    cells = [_joined(name, pieces) for name, pieces in zip(columns, zip(*parts, strict=True), strict=True)]

    marks = {sheet._decimal: sheet.source for sheet in sheets if sheet._decimal}
    if len(marks) > 1:
        raise BadInput(
            f"{marks['.']} has decimal points, and {marks[',']} has decimal commas. Save them all one way."
        )
    sources = Labels(
        np.repeat(np.arange(len(sheets)), list(map(len, sheets))), tuple(sheet.source for sheet in sheets)
    )
    notes = [note for sheet in sheets for note in sheet.notes]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"There are {len(notes) - _MOST_NOTES:,} more such notes on the other files."]
    notes.append(f"Read {len(sheets):,} tables as one, of {len(sources.codes):,} rows.")
    if FILE not in map(name_key, columns):
        columns = (*columns, FILE)
        cells.append(pa.array(sources.levels, pa.string()).take(to_indices(sources.codes)))
        notes[-1] += f" The column {FILE!r} says where each row came from."
    return Sheet(
        f"{first.source} (with {len(sheets) - 1:,} more)",
        columns,
        cells,
        first.has_header,
        notes,
        np.concatenate([sheet.lines for sheet in sheets]),
        next(iter(marks), None),
        _unit="line" if all(sheet._unit == "line" for sheet in sheets) else "row",
        sources=sources,
    )


def _shared_columns(sheets: Sequence[Sheet]) -> tuple[str, ...]:
    """The named columns, which every table must have, in any order."""
    names = [{name_key(c): c for c in sheet.columns if c not in sheet.unnamed} for sheet in sheets]
    for sheet, own in zip(sheets, names, strict=True):
        for has, lacks, extra in (
            (sheets[0], sheet, [name for key, name in names[0].items() if key not in own]),
            (sheet, sheets[0], [name for key, name in own.items() if key not in names[0]]),
        ):
            if extra:
                raise BadInput(
                    f"{lacks.source} lacks {listed(extra)}, which {has.source} has. Give only files that have the same columns."
                )
    return tuple(c for c in sheets[0].columns if c not in sheets[0].unnamed)


def _joined(name: str, pieces: Sequence[Any]) -> Any:
    if len({piece.type for piece in pieces}) == 1:
        return pa.concat_arrays(pieces)
    try:
        return pa.concat_arrays([piece.cast(pa.string()) for piece in pieces])
    except pa.ArrowException:
        raise BadInput(
            f"Column {name!r} holds lists in some files and not in others. Give numbers or text."
        ) from None
