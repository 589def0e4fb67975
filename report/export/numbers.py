"""Every number of the tables that a report cites, with the digits that the report prints."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from markupsafe import Markup

from prereg.protocol import legibility
from prereg.tables import BY_CONDITION, Cell, decimals, simulations, spreadsheet
from prereg.tables.checks import Assessment
from prereg.verify.verification import Verified
from report.citing.ledger import Ledger
from report.export import keys

_HEADER = (
    *("key", "id", "value", "mcse", "printed", "note", "declared_failures", "table_sha256"),
    *("printed_mcse", "deviations", "former_key"),
)


class Number(NamedTuple):
    key: str
    former_key: str
    cell: Cell
    value: str
    error: str
    failures: str  # as F1,F2
    deviations: str
    note: str

    @property
    def marks(self) -> str:
        return ",".join(filter(None, (self.failures, self.deviations)))


class NotingLedger(Ledger):
    """Remembers the format of each cell in the last table that printed it. None stands for the cell as written."""

    def __init__(self, assessment: Assessment, study: Verified | None) -> None:
        super().__init__(assessment, study)
        self.formats: dict[Cell, str | None] = {}

    def in_table(self, cell: Cell, spec: str = "", verbatim: bool = False) -> Markup:
        self.formats[cell] = None if verbatim and cell.error is None else spec
        return super().in_table(cell, spec, verbatim)


def of(ledger: NotingLedger, tables: Iterable[str]) -> list[Number]:
    """The numbers of these tables, once the report has been composed with this ledger."""
    assessed = ledger.assessment
    keyed = keys.of(
        [
            assessed.tables[name]
            for name in sorted(tables)
            if name.rpartition("/")[2] != simulations.ZIP and not name.startswith(f"{BY_CONDITION}/")
        ]
    )
    formats = _by_column([each.cell for each in keyed], assessed) | ledger.formats
    return [
        Number(
            key,
            former,
            cell,
            cell.raw.replace("-", "−") if (spec := formats[cell]) is None else cell.text(spec),
            cell.error_text(spec or "") or "",
            ",".join(f"F{number}" for number in assessed.marks(cell)),
            ",".join(assessed.deviations.of_cell(cell)),
            assessed.note(cell) if cell.note else "",
        )
        for key, former, cell in keyed
    ]


def as_csv(numbers: Iterable[Number]) -> str:
    rows = (
        (
            number.key,
            legibility.legible(number.cell.id),
            number.cell.raw,
            "" if number.cell.error is None else str(number.cell.error),
            number.value,
            number.note,
            number.failures,
            number.cell.table.digest,
            number.error,
            number.deviations,
            number.former_key,
        )
        for number in numbers
    )
    return spreadsheet.as_csv([_HEADER, *rows])


def _by_column(cells: Sequence[Cell], assessed: Assessment) -> dict[Cell, str | None]:
    """The format that each cell would have in a table of its whole column, or of its measure."""
    columns: dict[tuple[str, ...], list[Cell]] = defaultdict(list)
    for cell in cells:
        row = cell.table.rows[cell.row]
        whose = (row.get("measure", ""), row.get(simulations.ESTIMAND, ""))
        columns[cell.table.name, cell.column, *whose].append(cell)
    return {
        cell: spec
        for column in columns.values()
        for cell, spec in zip(column, decimals.formats(column, assessed.decimals), strict=True)
    }
