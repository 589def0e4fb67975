"""A summary for the eye, or as CSV."""

import math
from collections.abc import Iterator
from itertools import groupby

from prereg.tables import spreadsheet
from sim.simulation import standard_tables
from sim.simulation.summarise import FileSummary

_OWN = ("measure", "value", "mcse", "lower", "upper", "note")


def as_csv(summary: FileSummary) -> str:
    def text(value: str | float) -> str:
        return value if isinstance(value, str) else f"{value + 0:.13g}" if math.isfinite(value) else ""

    with_method = bool(summary.method_column)
    keys = [*summary.cells[0].factors, *[summary.method_column or ""] * with_method]
    rows = [
        [*cell.factors.values(), *[cell.method] * with_method, *(text(row[name]) for name in _OWN)]
        for cell in summary.cells
        for row in standard_tables.measures(cell)
    ]
    return spreadsheet.as_csv([[*(key + "_" * (key in _OWN) for key in keys), *_OWN], *rows])


def as_table(summary: FileSummary) -> Iterator[str]:
    for factors, cells in groupby(summary.cells, lambda cell: cell.factors):
        found = {
            cell.method: {str(row["measure"]): row for row in standard_tables.measures(cell)}
            for cell in cells
        }
        names = max((list(rows) for rows in found.values()), key=len)
        columns = [["", *names]] + [
            [method, *(_shown(rows[n]) + "*" * bool(rows[n]["note"]) if n in rows else "" for n in names)]
            for method, rows in found.items()
        ]
        notes = [
            f"* {m}, {n}: {row['note']}"
            for m, rows in found.items()
            for n, row in rows.items()
            if row["note"]
        ]
        widths = [max(map(len, column)) for column in columns]
        yield from [standard_tables.condition_name(factors)] if factors else []
        yield from ("  ".join(map(str.ljust, line, widths)).rstrip() for line in zip(*columns, strict=True))
        yield from (*notes, "")
    yield "Monte Carlo standard errors are in parentheses; relprec and relerror are percentages."


def _shown(row: standard_tables.Row) -> str:
    value, error = float(row["value"]), float(row["mcse"])
    if not math.isfinite(value):
        return "n/a"
    if 1e-8 < error < math.inf:  # down to the second digit of the error
        places = max(0, 1 - math.floor(math.log10(error)))
        return f"{value:z.{places}f} ({error:.{places}f})"
    shown = f"{value:.0f}" if row["measure"] == "nsim" else f"{value:z.4g}"
    return f"{shown} ({error:.2g})" if 0 < error < math.inf else shown
