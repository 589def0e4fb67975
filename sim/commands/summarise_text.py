"""A summary for the eye, or as CSV."""

import math
from collections.abc import Iterator
from itertools import groupby

from prereg.tables import spreadsheet
from sim.engine.results import Row
from sim.simulation import standard_tables
from sim.simulation.summarise import FileSummary

_OWN = ("measure", "value", "mcse", "lower", "upper", "note")


def as_csv(summary: FileSummary) -> str:
    def text(value: str | float) -> str:
        return value if isinstance(value, str) else f"{value + 0:.13g}" if math.isfinite(value) else ""

    keys = list(summary.cells[0].factors)
    if summary.cells[0].estimand:
        keys = [*(f"{key}_" if key == "estimand" else key for key in keys), "estimand"]
    if summary.method_column:
        keys.append(summary.method_column)
    rows = [[*(f"{key}_" if key in _OWN else key for key in keys), *_OWN]]
    for cell in summary.cells:
        labels = list(cell.factors.values())
        if cell.estimand:
            labels.append(cell.estimand)
        if summary.method_column:
            labels.append(cell.method)
        rows += [[*labels, *(text(row[name]) for name in _OWN)] for row in standard_tables.measures(cell)]
    return spreadsheet.as_csv(rows)


def as_table(summary: FileSummary) -> Iterator[str]:
    for (factors, estimand), cells in groupby(summary.cells, lambda cell: (cell.factors, cell.estimand)):
        by_method = {
            cell.method: {str(row["measure"]): row for row in standard_tables.measures(cell)}
            for cell in cells
        }
        names = list(
            dict.fromkeys(n for rows in sorted(by_method.values(), key=len, reverse=True) for n in rows)
        )
        columns = [["", *names]] + [
            [method, *(_starred(rows[n]) if n in rows else "" for n in names)]
            for method, rows in by_method.items()
        ]
        notes = [
            f"* {m}, {n}: {row['note']}"
            for m, rows in by_method.items()
            for n, row in rows.items()
            if row["note"]
        ]
        widths = [max(map(len, column)) for column in columns]
        if factors:
            yield standard_tables.condition_name(factors)
        if estimand:
            yield f"Estimand: {estimand}"
        yield from ("  ".join(map(str.ljust, line, widths)).rstrip() for line in zip(*columns, strict=True))
        yield from (*notes, "")
    has_percentages = any("empse" in cell.numbers for cell in summary.cells)
    percentages = "; relprec and relerror are percentages" if has_percentages else ""
    yield f"Monte Carlo standard errors are in parentheses{percentages}."


def _starred(row: Row) -> str:
    """A measure as it is shown, with a star if it has a note."""
    return f"{_shown(row)}*" if row["note"] else _shown(row)


def _shown(row: Row) -> str:
    value, error = float(row["value"]), float(row["mcse"])
    if not math.isfinite(value):
        return "n/a"
    if 1e-8 < error < math.inf:  # down to the second digit of the error
        places = max(0, 1 - math.floor(math.log10(error)))
        return f"{value:z.{places}f} ({error:.{places}f})"
    shown = f"{value:.0f}" if row["measure"] == "nsim" else f"{value:z.4g}"
    return f"{shown} ({error:.2g})" if 0 < error < math.inf else shown
