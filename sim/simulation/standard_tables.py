"""The tables that the standard report draws on. ``simulate`` and ``prereg summarise`` both write them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np

from prereg import atomic, step
from prereg.errors import BadInput
from prereg.tables import BY_CONDITION, simulations
from sim.engine import table_limits
from sim.engine.results import Row, as_csv, as_text
from sim.measures.comparison import ALPHA, LACKING, SHARES, TESTS, rejections
from sim.measures.performance import critical_value, wilson
from sim.simulation import further_tables

MOST_CELLS = 10_000  # conditions × methods, whose measures a report can still read
_ZIPPED = 6  # conditions
_CERTAINTY = 0.95  # of the Monte Carlo intervals


@dataclass(frozen=True)
class MethodResult:
    """One method in one condition, for one estimand. ``numbers`` come from ``comparison.numbers`` and ``zipped``."""

    factors: Mapping[str, str]
    method: str
    numbers: Mapping[str, float]
    attempted: int
    causes: str
    caveats: Mapping[str, str]  # by measure
    estimand: str = ""  # if any result has one, the tables have a column for it
    reference: str | None = None  # where it is not the study's
    differences: Mapping[str, float] = field(default_factory=dict)  # from the reference
    again: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by basis: common, fallback
    warned: int = 0  # replications
    warnings: str = ""  # by kind, as ``causes``


def condition_name(factors: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={level}" for name, level in factors.items()) or "all"


def zipped_among(conditions: int) -> set[int]:
    """The conditions that get a zip plot: evenly spaced, whatever their results."""
    return set(np.linspace(0, conditions - 1, _ZIPPED).round().astype(int).tolist())


def measures(cell: MethodResult) -> Iterator[Row]:
    """Each measure with its error, a Monte Carlo interval (Wilson's for a share) and any caveat."""
    numbers = cell.numbers
    for name in further_tables.measured(numbers):
        value, error = numbers[name], numbers[f"{name}_mcse"]
        reach = critical_value(_CERTAINTY) * error
        lower, upper, notes = value - reach, value + reach, [cell.caveats.get(name)]
        if name in SHARES or _is_rejection(name, numbers):
            count = int(numbers["intervals" if name in SHARES else TESTS])
            lacking = int(numbers["nsim"]) - count
            if not math.isnan(value):
                lower, upper = wilson(value * count, count, _CERTAINTY)
            if value in (0, 1):
                ends = math.floor(1000 * lower + 1e-9) / 1000, math.ceil(1000 * upper - 1e-9) / 1000
                notes.append("Wilson {:g} to {:g}".format(*ends))
            if lacking and count:
                notes.append(simulations.leaves_out(lacking, "interval" if name in SHARES else "p-value"))
        elif numbers.get(name + LACKING, 0) > 0:
            absent = "result from the reference" if name == "relprec" else "value"
            notes.append(simulations.leaves_out(int(numbers[name + LACKING]), absent))
        note = "; ".join(filter(None, notes))
        yield {"measure": name, "value": value, "mcse": error, "lower": lower, "upper": upper, "note": note}


def _notes(numbers: Mapping[str, float]) -> Row:
    return {str(row["measure"]): row["note"] for row in measures(MethodResult({}, "", numbers, 0, "", {}))}


def _is_rejection(name: str, numbers: Mapping[str, float]) -> bool:
    return TESTS in numbers and simulations.is_rejection(name)


def write(
    folder: Path,
    cells: Sequence[MethodResult],
    level: float,
    reference: str | None,
    alpha: Sequence[float] = ALPHA,
) -> None:
    """Write each table that has a row. The results of one condition and estimand must stand together."""
    targets = {"bias": 0, "rbias": 0, "relprec": 0, "relerror": 0, "cover": level, "becover": level}
    tables: dict[str, list[Row]] = {name: [] for name in simulations.NAMES}
    has_estimands = any(cell.estimand for cell in cells)
    reserved = simulations.RESERVED | ({simulations.ESTIMAND} if has_estimands else set())

    def short_keys(cell: MethodResult) -> Row:
        estimand: Row = {simulations.ESTIMAND: cell.estimand} if has_estimands else {}
        return {"condition": condition_name(cell.factors), **estimand, "method": cell.method}

    for cell in cells:
        short, against = short_keys(cell), cell.reference or reference or ""
        keys = (
            {"condition": short["condition"]}
            | {(f"{name}_" if name in reserved else name): text for name, text in cell.factors.items()}
            | short
        )
        nominal = targets | (rejections(alpha) if TESTS in cell.numbers else {})
        for row in measures(cell):
            name, note = str(row["measure"]), row.pop("note")
            row |= {"value_note": note, "target": nominal.get(name, "")}
            tables[simulations.PERFORMANCE].append(
                keys | row | {"reference": against if name == "relprec" else ""}
            )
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
        if cell.warned:
            tables[simulations.WARNINGS].append(
                short | {"attempted": cell.attempted, "warned": cell.warned, "kinds": cell.warnings}
            )
        gaps = cell.differences
        tables[simulations.DIFFERENCES] += (
            keys | {"reference": against, "measure": name, "value": gaps[name], "mcse": gaps[f"{name}_mcse"]}
            for name in further_tables.measured(gaps)
        )
    for _, rivals in groupby(cells, lambda cell: (cell.factors, cell.estimand)):
        methods = [(short_keys(cell), cell.numbers, cell.again) for cell in rivals]
        tables[simulations.SENSITIVITY] += further_tables.sensitivity(methods, targets, _notes)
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
        earlier = (
            path
            for name in simulations.NAMES
            for path in top.rglob(f"{name}.csv")
            if path.parent.name != BY_CONDITION
        )
        table_limits.require(planned, table_limits.cells_in(earlier))


def require_room(folder: Path, cells: int, advice: str) -> None:
    """Refuse, before the work, too many cells or a folder that already holds the tables."""
    if cells > MOST_CELLS:
        raise BadInput(
            f"{cells:,} conditions × methods are over the limit of {MOST_CELLS:,}. Split the study."
        )
    for name in simulations.NAMES:
        if (folder / f"{name}.csv").exists():
            raise BadInput(f"{folder / name}.csv exists, and would be lost. {advice}")
