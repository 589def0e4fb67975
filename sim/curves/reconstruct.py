"""Patient data from the digitised Kaplan-Meier curves of a trial's arms."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from prereg.errors import BadInput
from prereg.tables import spreadsheet
from sim import reading
from sim.curves import curve_files, printed_table
from sim.survival.cox import HazardRatio, hazard_ratios
from sim.survival.published import Published
from sim.survival.reconstruction import Reconstruction, reconstruct_arm


@dataclass(frozen=True, eq=False)
class ReconstructedTrial:
    method: str
    arms: dict[str, Reconstruction]  # the first is the reference
    hazard_ratios: dict[str, HazardRatio]  # of each later arm
    notes: tuple[str, ...]  # on the files; each arm has its own too

    @property
    def horizon(self) -> float:
        """The last time at which every arm's curve is known: a curve that has reached zero stays there."""
        ends = [
            (min(arm.curve.end, arm.patients.curve.end), arm.patients.curve.survival[-1])
            for arm in self.arms.values()
        ]
        return min((end for end, level in ends if level > 0), default=max(ends)[0])

    def rows(self) -> list[tuple[float, int, str]]:
        """Time, event and arm: by arm, then by time."""
        return [
            (float(arm.patients.time[i]), int(arm.patients.event[i]), name)
            for name, arm in self.arms.items()
            for i in np.argsort(arm.patients.time, kind="stable")
        ]

    def to_frame(self) -> Any:
        import pandas

        return pandas.DataFrame(self.rows(), columns=["time", "event", "arm"])

    def to_csv(self) -> str:
        """The patients as CSV.

        An arm's name that a spreadsheet would run as a formula gets an apostrophe before it.
        """
        return spreadsheet.as_csv([("time", "event", "arm"), *([*map(str, row)] for row in self.rows())])


def reconstruct(
    arms: Mapping[str, Any],
    at_risk: Any = None,
    *,
    sizes: Mapping[str, int] | None = None,
    events: Mapping[str, int] | None = None,
    corners: Mapping[str, str] | None = None,
    method: str = "search",
) -> ReconstructedTrial:
    """Rebuild each arm from its curve. Curves and the risk table are paths or pandas DataFrames.

    The first arm is the reference. An arm that has no count at time 0 in the table needs its size; a size
    that the table has too confirms that count. ``corners`` says where an arm's steps were clicked: foot or top.
    """
    sizes, events, corners = sizes or {}, events or {}, corners or {}
    if not arms:
        raise BadInput("There is no arm. Give at least one curve.")
    for name in (*sizes, *events, *corners):
        if name not in arms:
            raise BadInput(f"There is no arm {name!r}. Choose from {reading.listed(list(arms))}.")
    notes: list[str] = []
    tables = {}
    if at_risk is not None:
        sheet = _risk_sheet(at_risk, list(arms), list(sizes))
        tables = curve_files.risk_tables(sheet, list(arms), list(sizes), notes)
        notes += sheet.notes

    rebuilt = {}
    for name, source in arms.items():
        sheet = _sheet(source, f"the curve of {name!r}", curve_files.CURVE_HEADERS)
        points = curve_files.curve_points(curve_files.curve_of(sheet, name, notes), notes)
        notes += [note for note in sheet.notes if note not in notes]
        times, counts = tables.get(name, (np.zeros(0), np.zeros(0)))
        confirmed = name in sizes and 0 in times
        if not len(times) or times[0] > 0:
            if name not in sizes:
                raise BadInput(
                    f"Arm {name!r} has no number at risk at time 0. Give it in a table with --at-risk, or the "
                    f"arm's size with --size {name}=N."
                )
            times, counts = np.append(0.0, times), np.append(float(sizes[name]), counts)
        elif sizes.get(name, counts[0]) != counts[0]:
            raise BadInput(
                f"Arm {name!r} has {counts[0]:g} patients by the risk table, and a size of {sizes[name]}. "
                "Correct one, or leave the size out."
            )
        published = Published(*points, times, counts, events.get(name), corners.get(name), confirmed)
        try:
            rebuilt[name] = reconstruct_arm(published, method)
        except BadInput as error:
            raise BadInput(f"Arm {name!r} ({sheet.source}): {error.message}") from None
    tops = [name for name, arm in rebuilt.items() if arm.corners == "top"]
    unsaid = [name for name in arms if name not in tops and name not in corners]
    if tops and unsaid:
        raise BadInput(
            f"The points of {tops[0]!r} are the top corners of its steps, and those of {unsaid[0]!r} may be too. "
            f"Say which were clicked, with --corners {unsaid[0]}=top or --corners {unsaid[0]}=foot."
        )
    ratios = hazard_ratios([arm.patients for arm in rebuilt.values()])
    return ReconstructedTrial(method, rebuilt, dict(zip(list(arms)[1:], ratios, strict=True)), tuple(notes))


def _risk_sheet(source: Any, arms: list[str], sized: list[str]) -> reading.Sheet:
    """The risk table with its times in a column, however it was typed."""
    printed = None
    if isinstance(source, str | os.PathLike):
        printed = printed_table.as_columns(str(source), reading.typed_text(Path(source)), arms, sized)
    if printed is not None:
        return printed
    return _sheet(source, "the risk table", (*curve_files.TABLE_HEADERS, *arms))


def _sheet(source: Any, title: str, wanted: tuple[str, ...]) -> reading.Sheet:
    if isinstance(source, str | os.PathLike):
        return reading.read(Path(source), wanted)
    if not hasattr(source, "columns"):
        raise BadInput(f"Give {title} as a path or a DataFrame. For arrays, use reconstruct_arm.")
    return reading.from_frame(source, title)
