"""Refusing, before the work, tables that a report or an audit would refuse to read after it."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from prereg import step, tables
from prereg.errors import BadInput
from sim.engine.campaign import Campaign, means
from sim.engine.results import TextRow


@dataclass(frozen=True)
class Size:
    """The size of a table, counted as ``prereg.tables`` does: a line end, or a comma within quotes, counts
    wherever it is.
    """

    rows: int = 0
    cells: int = 0
    length: int = 0  # in bytes

    @classmethod
    def of(cls, content: bytes) -> "Size":
        rows = content.count(b"\n")
        return cls(rows, rows + content.count(b","), len(content))

    @classmethod
    def line(cls, texts: Iterable[str], numbers: int = 0) -> "Size":
        """A row of these texts, and of so many numbers at their widest."""
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerow(texts)
        return cls.of(text.getvalue().encode()) + cls(0, numbers, numbers * len("-1.234567891e-05,"))

    def __add__(self, other: "Size") -> "Size":
        return Size(self.rows + other.rows, self.cells + other.cells, self.length + other.length)

    def __mul__(self, times: int) -> "Size":
        return Size(self.rows * times, self.cells * times, self.length * times)


def applies() -> bool:
    """Whether the limits apply: only in a step, and not in an audit, which replays whatever was signed."""
    given = step.given()
    return given.folder is not None and given.replay is None


def cells_in(paths: Iterable[Path]) -> int:
    return sum(Size.of(path.read_bytes()).cells for path in paths)


def require(planned: Mapping[str, Size], written: int) -> None:
    """Refuse tables that would pass the limits.

    ``planned`` is by table. ``written`` counts the cells of earlier tables that are read together with them.
    """
    advice = "Use fewer conditions, methods or measures, or split the study in two."
    for name, size in planned.items():
        for count, limit, unit in (
            (size.rows, tables.MOST_ROWS, "rows"),
            (size.length, tables.LARGEST, "bytes"),
        ):
            if count > limit:
                raise BadInput(
                    f"The table {name} would have about {count:,} {unit}, over the limit of {limit:,}. {advice}"
                )
    if (total := written + sum(size.cells for size in planned.values())) > tables.MOST_CELLS:
        earlier = f" with the {written:,} of earlier tables" if written else ""
        raise BadInput(
            f"The tables {', '.join(planned)} would have about {total:,} cells{earlier}, over the limit of "
            f"{tables.MOST_CELLS:,}. {advice}"
        )


class ConditionTables:
    """The least size of the campaigns' tables. A ``summarise`` of the author's shows its width with its first row."""

    def __init__(self, campaigns: Sequence[Campaign], folder: Path) -> None:
        self._applies = applies()
        own = {f"{campaign.name}.csv" for campaign in campaigns}
        self._written = cells_in(p for p in folder.glob("*.csv") if self._applies and p.name not in own)
        self._columns: dict[str, set[str]] = {campaign.name: set() for campaign in campaigns}
        self._lengths: dict[str, list[int]] = {campaign.name: [] for campaign in campaigns}
        self._names = {c.name: sum((Size.line([name]) for name in c.conditions), Size()) for c in campaigns}
        self._planned: dict[str, Size] = {}
        for campaign in campaigns:
            for_each = 2 + (len(campaign.outputs) if campaign.summarise is means else 0)
            self._plan(campaign, 2 + len(campaign.methods) * for_each, 0)

    def add(self, campaign: Campaign, row: TextRow) -> None:
        columns, lengths = self._columns[campaign.name], self._lengths[campaign.name]
        columns.update(row)
        lengths.append(sum(len(text.encode()) for name, text in row.items() if name != "condition"))
        count = len(lengths)
        if count & (count - 1) == 0 or count == len(campaign.conditions):  # at 1, 2, 4, 8 and so on
            to_come = (len(campaign.conditions) - count) * min(lengths) if count > 1 else 0
            self._plan(campaign, len(columns), sum(lengths) + to_come + sum(map(len, columns)))

    def _plan(self, campaign: Campaign, columns: int, text: int) -> None:
        commas = (columns - 1) * (len(campaign.conditions) + 1)
        size = self._names[campaign.name] + Size(1, 1 + commas, 1 + commas + text)
        self._planned[f"{tables.BY_CONDITION}/{campaign.name}"] = size
        if self._applies:
            require(self._planned, self._written)
