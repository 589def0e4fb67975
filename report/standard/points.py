"""The points of a chart. Each is one cell of a signed table, or the mean of several."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prereg import rules
from prereg.tables import Cell, Table
from report.citing.ledger import Ledger
from report.standard.choice import MOST_PLACES, Chart, Panel
from report.standard.design import METHOD

_Z = 1.959963984540054  # a 95% interval reaches so many errors to each side
RUNS = 20  # a factor with too many levels for an axis is shown in so many runs of them
_WILSON = re.compile(r"Wilson [\d.]+ to [\d.]+(; |$)")  # the bar says this already
_LATE = "they rest on a condition that was added or changed"
_PARTIAL = "the mean leaves out conditions that have no value"


class Point(NamedTuple):
    value: float
    lower: float  # of its 95% Monte Carlo interval
    upper: float
    least: float  # among the conditions that it stands for
    most: float
    conditions: int  # how many it stands for
    marks: frozenset[int]
    notes: frozenset[str]


class Points:
    """``of[n]`` holds the points of the chart's nth panel, by series and by place on the axis."""

    def __init__(self, ledger: Ledger, source: Table, chart: Chart) -> None:
        self.missing = 0  # rows with no value
        self.targets: dict[str, float] = dict.fromkeys(chart.measures, 0) if chart.is_paired else {}
        self.single: dict[str, list[tuple[Mapping[str, str], Point | None]]] = {m: [] for m in chart.measures}
        self._chart = chart
        for place in chart.design.tables.places(source):
            row = source.rows[place]
            if row["measure"] in self.single and row["condition"] in chart.design.conditions:
                point = _read(ledger, Cell(source, place, "value"))
                self.missing += point is None
                self.single[row["measure"]].append((row, point))
                if (target := rules.as_number(row.get("target", ""))) is not None:
                    self.targets[row["measure"]] = target
        self.of = [self._in_panel(panel) for panel in chart.panels]

    @property
    def every(self) -> list[Point]:
        return [point for panel in self.of for series in panel.values() for point in series.values()]

    def runs(self, factor: str) -> list[Sequence[str]]:
        """The levels at each place of a factor's axis: one, or a run of neighbours where there are very many."""
        levels = self._chart.design.levels[factor]
        count = RUNS if len(levels) > MOST_PLACES and factor != METHOD else len(levels)
        return [levels[n * len(levels) // count : (n + 1) * len(levels) // count] for n in range(count)]

    def _in_panel(self, panel: Panel) -> dict[str, dict[int, Point]]:
        conditions, series = self._chart.design.conditions, self._chart.series
        places = {level: place for place, run in enumerate(self.runs(panel.x)) for level in run}
        fixed = [(factor, set(levels)) for factor, levels in panel.fixed.items()]

        def level(row: Mapping[str, str], factor: str) -> str:
            return row[METHOD] if factor == METHOD else conditions[row["condition"]][factor]

        members = self.single[panel.measure]
        for factor, levels in fixed:
            members = [member for member in members if level(member[0], factor) in levels]
        groups: dict[str, dict[int, list[Point | None]]] = defaultdict(lambda: defaultdict(list))
        for row, point in members:
            groups[level(row, series) if series else ""][places[level(row, panel.x)]].append(point)
        return {
            name: {place: point for place, some in own.items() if (point := mean(some))}
            for name, own in groups.items()
        }


def mean(members: Sequence[Point | None]) -> Point | None:
    """The mean of the points, with the mean of their intervals, and every mark and caveat of any.

    The error of a mean is at most the mean of the errors, whether or not the conditions share their data sets.
    """
    known = [point for point in members if point]
    if not known:
        return None
    *averaged, least, most, _, marks, notes = zip(*known, strict=True)
    value, lower, upper = (math.fsum([each / len(known) for each in own]) for own in averaged)
    caveats = frozenset([] if len(known) == len(members) else [_PARTIAL]).union(*notes)
    return Point(value, lower, upper, min(least), max(most), len(members), frozenset().union(*marks), caveats)


def _read(ledger: Ledger, cell: Cell) -> Point | None:
    value, row = cell.number, cell.table.rows[cell.row]
    if value is None:
        return None
    reach = _Z * (cell.error or 0)
    lower, upper = (
        otherwise if (end := rules.as_number(row.get(side, ""))) is None else end
        for side, otherwise in (("lower", value - reach), ("upper", value + reach))
    )
    columns = ("value", "lower", "upper") if ledger.assessment.failures else ()
    drawn = (Cell(cell.table, cell.row, column) for column in columns if column in row)
    marks = frozenset(mark for each in drawn for mark in ledger.assessment.marks(each))
    note = _WILSON.sub("", ledger.note(cell)).removesuffix("; ") if cell.note else ""
    deviations = ledger.assessment.deviations
    late = deviations.rows and deviations.of_word(row["condition"], cell.table)
    notes = filter(None, [note, _LATE if late else ""])
    return Point(value, lower, upper, value, value, 1, marks, frozenset(notes))
