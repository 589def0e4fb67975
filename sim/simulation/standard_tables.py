"""The tables that the standard report draws on. ``simulate`` and ``prereg summarise`` both write them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prereg import atomic, step
from prereg.errors import BadInput
from prereg.tables import BY_CONDITION, simulations
from sim.engine import table_limits
from sim.engine.results import as_csv, as_text
from sim.measures.comparison import ORDER, SHARES
from sim.measures.performance import critical_value, wilson

MOST_CELLS = 10_000  # conditions × methods, whose measures a report can still read
_ZIPPED = 6  # conditions
_CERTAINTY = 0.95  # of the Monte Carlo intervals

Row = dict[str, str | float]


@dataclass(frozen=True)
class MethodResult:
    """One method in one condition."""

    factors: Mapping[str, str]
    method: str
    numbers: Mapping[str, float]
    attempted: int
    causes: str
    caveats: Mapping[str, str]  # by measure


def condition_name(factors: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={level}" for name, level in factors.items()) or "all"


def zipped_among(conditions: int) -> set[int]:
    """The conditions that get a zip plot: evenly spaced, whatever their results."""
    return set(np.linspace(0, conditions - 1, _ZIPPED).round().astype(int).tolist())


def measures(cell: MethodResult) -> Iterator[Row]:
    """Each measure with its error, a Monte Carlo interval (Wilson's for a share) and any caveat."""
    numbers = cell.numbers
    for name in (name for name in dict.fromkeys((*ORDER, *numbers)) if f"{name}_mcse" in numbers):
        value, error = numbers[name], numbers[f"{name}_mcse"]
        reach = critical_value(_CERTAINTY) * error
        lower, upper, notes = value - reach, value + reach, [cell.caveats.get(name)]
        if name in SHARES:
            count, lacking = int(numbers["intervals"]), int(numbers["nsim"] - numbers["intervals"])
            if not math.isnan(value):
                lower, upper = wilson(value * count, count, _CERTAINTY)
            if value in (0, 1):
                ends = math.floor(1000 * lower + 1e-9) / 1000, math.ceil(1000 * upper - 1e-9) / 1000
                notes.append("Wilson {:g} to {:g}".format(*ends))
            if lacking and count:
                notes.append(f"leaves out {lacking} with no interval")
        note = "; ".join(filter(None, notes))
        yield {"measure": name, "value": value, "mcse": error, "lower": lower, "upper": upper, "note": note}


def write(folder: Path, cells: Sequence[MethodResult], level: float, reference: str | None) -> None:
    targets = {"bias": 0, "rbias": 0, "relprec": 0, "relerror": 0, "cover": level, "becover": level}
    tables: dict[str, list[Row]] = {
        simulations.PERFORMANCE: [],
        simulations.FAILURES: [],
        simulations.ZIP: [],
    }
    for cell in cells:
        short: Row = {"condition": condition_name(cell.factors), "method": cell.method}
        keys = (
            {"condition": short["condition"]}
            | {
                (f"{name}_" if name in simulations.RESERVED else name): text
                for name, text in cell.factors.items()
            }
            | short
        )
        for row in measures(cell):
            name, note = str(row["measure"]), row.pop("note")
            against = (reference or "") if name == "relprec" else ""
            row |= {"value_note": note, "target": targets.get(name, ""), "reference": against}
            tables[simulations.PERFORMANCE].append(keys | row)
        failed = cell.attempted - int(cell.numbers["nsim"])
        tables[simulations.FAILURES].append(
            keys | {"attempted": cell.attempted, "failed": failed, "causes": cell.causes}
        )
        ranks = range(int(np.nan_to_num(cell.numbers.get("zipped", 0))))
        tables[simulations.ZIP] += (
            short
            | {"centile": 100 * (rank + 0.5) / len(ranks)}
            | {side: cell.numbers[f"zip{rank}.{side}"] for side in ("lower", "upper")}
            for rank in ranks
        )
    contents = {
        name: as_csv([{key: as_text(value) for key, value in row.items()} for row in rows])
        for name, rows in tables.items()
        if rows
    }
    require_readable({name: table_limits.Size.of(content) for name, content in contents.items()})
    for name, content in contents.items():
        atomic.write(folder / f"{name}.csv", content)


def require_readable(planned: Mapping[str, table_limits.Size]) -> None:
    """In a step, refuse a set of the tables that a report could not read beside the earlier sets."""
    if table_limits.applies() and (folder := step.given().folder):
        top = folder / "results" / "tables"
        names = simulations.PERFORMANCE, simulations.FAILURES, simulations.ZIP
        earlier = (
            path for name in names for path in top.rglob(f"{name}.csv") if path.parent.name != BY_CONDITION
        )
        table_limits.require(planned, table_limits.cells_in(earlier))


def require_room(folder: Path, cells: int, advice: str) -> None:
    """Refuse, before the work, too many cells or a folder that already holds the tables."""
    if cells > MOST_CELLS:
        raise BadInput(
            f"{cells:,} conditions × methods are over the limit of {MOST_CELLS:,}. Split the study."
        )
    for name in (simulations.PERFORMANCE, simulations.FAILURES, simulations.ZIP):
        if (folder / f"{name}.csv").exists():
            raise BadInput(f"{folder / name}.csv exists, and would be lost. {advice}")
