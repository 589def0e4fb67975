"""From a file with a row for each replication and method, to each method's measures in each condition."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prereg import rules
from prereg.errors import BadInput
from sim import reading
from sim.arrays import Floats, Ints
from sim.measures import comparison
from sim.measures.comparison import Estimates
from sim.reading import Labels, Sheet
from sim.simulation import standard_tables, summarise_rows, summarise_truth
from sim.simulation.summarise_rows import Columns, refuse

_SUMMARISED = 100_000  # conditions × methods
_ENOUGH = 20  # replications, to tell variances from standard errors


@dataclass(frozen=True)
class FileSummary:
    cells: list[standard_tables.MethodResult]
    method_column: str | None
    reference: str | None
    remarks: list[str]


def summarise(
    path: Path,
    columns: Columns,
    reference: str | None,
    level: float,
    planned: int = 0,
    truth_varies: bool = False,
) -> FileSummary:
    """Each method's measures in each condition, from a file of estimates.

    ``planned`` is the number of replications that each method should have, if that is known.
    """
    sheet = reading.read(
        path, [name for name in (*vars(columns).values(), *columns.by) if isinstance(name, str)]
    )
    by, method_column = (
        [*dict.fromkeys(map(sheet.find, columns.by))],
        columns.method and sheet.find(columns.method),
    )
    if method_column in by:
        raise BadInput(f"{method_column!r} is given to both --method and --by. Leave it out of --by.")
    factors = {name: _ordered(sheet, name) for name in by}
    one = Labels(np.zeros(len(sheet), np.int64), (sheet.find(columns.estimate),))
    methods = _ordered(sheet, method_column) if method_column else one
    read = summarise_rows.read(sheet, columns, methods, level)
    base = _reference(reference, methods.levels if method_column else ())
    ids = _replications(sheet, columns.replication) if columns.replication else None
    groups = _groups(len(sheet), list(factors.values()))
    remarks = read.remarks
    truth = read.estimates.truth
    if not truth_varies and np.nanmin(truth) < np.nanmax(truth):
        name, by_method = sheet.find(columns.truth), _groups(len(sheet), [*factors.values(), methods])
        if summarise_truth.is_factor(name, truth, by_method, planned):
            factors[name] = _ordered(sheet, name)
            groups = _groups(len(sheet), list(factors.values()))
            if max(map(len, by_method)) <= planned:  # the levels share the planned replications
                planned = 0
            remarks.append(f"Each level of the truth is a condition of its own, as with --by {name}.")
    if len(groups) * len(methods.levels) > _SUMMARISED:
        raise BadInput(f"There are over {_SUMMARISED:,} conditions × methods. Check --by and --method.")

    cells, zipped, repeats = [], standard_tables.zipped_among(len(groups)), 0
    for place, rows in enumerate(groups):
        labels = {name: factor.levels[factor.codes[rows[0]]] for name, factor in factors.items()}
        table = _aligned(sheet, rows, methods, ids)
        picked = [_picked(read.estimates, *each) for each in zip(table, read.gives_se, strict=True)]
        against = picked[methods.levels.index(base)] if base else None
        for method, own_rows, own in zip(methods.levels, table, picked, strict=True):
            numbers = comparison.numbers(own, against, level, paired=ids is not None)
            numbers |= comparison.zipped(own, level) if place in zipped else {}
            attempted, present = max(planned, len(own_rows)), own_rows[own_rows >= 0]
            lost = {cause: int(failed[present].sum()) for cause, failed in read.failed.items()}
            lost["NoRow"] = attempted - len(present)
            causes = " ".join(f"{cause}={count}" for cause, count in lost.items() if count)
            caveats = {"nsim": f"of {attempted}: {causes}"} if causes else {}
            if ids is None:
                repeats += _repeats(own)
                caveats |= {"relprec": "its error needs --replication"} if method != base else {}
            cells.append(standard_tables.MethodResult(labels, method, numbers, attempted, causes, caveats))
    if columns.se:
        spreads = [
            (cell.numbers["empse"], cell.numbers.get("modelse", 0))
            for cell in cells
            if cell.numbers["nsim"] >= _ENOUGH
        ]
        summarise_rows.refuse_variances(sheet, columns.se, np.reshape(spreads, (-1, 2)))
    remarks = [*sheet.notes, *remarks, *_remarks(cells, repeats)]
    if (crossed := math.prod(len(factor.levels) for factor in factors.values())) > len(groups):
        remarks.append(f"Only {len(groups):,} of the {crossed:,} combinations of --by have any row.")
    if base and not reference:
        remarks.append(f"Relative precision is against {base}; --reference names another.")
    if base and ids is None:
        remarks.append("Without --replication the methods' rows cannot be paired, so relprec has no error.")
    return FileSummary(cells, method_column, base, remarks)


def _ordered(sheet: Sheet, name: str) -> Labels:
    """A column's labels, with the levels sorted, numbers by value, so that the order of the rows changes nothing."""
    labels = sheet.labels(name)
    refuse(sheet, labels.codes < 0, f"{name!r} is empty, so the row belongs nowhere. Fill it in.")

    def key(place: int) -> tuple[float, str]:
        number = rules.as_number(labels.levels[place])
        return math.inf if number is None else number, labels.levels[place].casefold()

    order = sorted(range(len(labels.levels)), key=key)
    return Labels(np.argsort(order)[labels.codes], tuple(labels.levels[place] for place in order))


def _replications(sheet: Sheet, name: str) -> Floats | Ints:
    try:
        ids = sheet.numbers(name)
    except BadInput:
        return _ordered(sheet, name).codes
    # Long seeds would lose digits as numbers, and labels say where one is missing.
    return ids if (np.abs(ids) < 2**53).all() else _ordered(sheet, name).codes


def _reference(wanted: str | None, methods: tuple[str, ...]) -> str | None:
    if wanted is None:
        return methods[0] if methods[1:] else None
    for method in methods:
        if method.casefold() == wanted.strip().casefold():
            return method
    advice = f"Choose from {reading.listed(methods)}." if methods else "It needs --method."
    raise BadInput(f"The reference {wanted!r} is not among the methods. {advice}")


def _groups(size: int, factors: list[Labels]) -> list[Ints]:
    """The rows of each condition."""
    if not factors:
        return [np.arange(size)]
    # Narrow integers sort by radix.
    order = np.lexsort([f.codes.astype(np.min_scalar_type(len(f.levels))) for f in reversed(factors)])
    changes = np.any([np.diff(factor.codes[order]) != 0 for factor in factors], axis=0)
    return np.split(order, np.flatnonzero(changes) + 1)


def _aligned(sheet: Sheet, rows: Ints, methods: Labels, ids: Floats | Ints | None) -> Ints:
    """A condition's rows as methods by replications, with -1 where one is absent."""
    whose = methods.codes[rows]
    if ids is None:
        counts, position = np.bincount(whose), np.empty_like(rows)
        position[whose.argsort(kind="stable")] = np.arange(len(rows)) - np.repeat(
            counts.cumsum() - counts, counts
        )
    else:
        position = np.unique(ids[rows], return_inverse=True)[1]
    if len(methods.levels) * int(position.max()) > 100 * len(rows) + 10**6:
        raise BadInput("The methods have hardly any replication in common. Check --method and --replication.")
    table = np.full((len(methods.levels), position.max() + 1), -1)
    table[whose, position] = rows
    if (lost := table[whose, position] != rows).any():
        first = int(lost.argmax())
        raise BadInput(
            f"{sheet.where(rows[first])} and {sheet.place(table[whose[first], position[first]])} are duplicates: "
            f"the same replication, method and condition ({lost.sum():,} such rows in that condition). "
            "Remove repeated rows, or name what tells them apart with --by or --method."
        )
    return table


def _picked(every: Estimates, rows: Ints, gives_se: bool) -> Estimates:
    estimate = every.estimate[rows]
    estimate[rows < 0] = np.nan
    limits = every.limits and (every.limits[0][rows], every.limits[1][rows])
    return Estimates(
        estimate, every.truth[rows], every.se[rows] if gives_se and every.se is not None else None, limits
    )


def _repeats(own: Estimates) -> int:
    results = (own.estimate + 1j * (0 if own.se is None else own.se))[own.usable]
    return len(results) - len(np.unique(results)) if (np.diff(np.sort(results.real)) == 0).any() else 0


def _remarks(cells: list[standard_tables.MethodResult], repeats: int) -> Iterator[str]:
    if absent := sum("NoRow" in cell.causes for cell in cells):
        yield f"In {absent:,} of {len(cells):,} conditions × methods, some replications have no row; see nsim."
    if repeats:
        yield f"{repeats:,} rows repeat another's results, and may be duplicates. --replication would tell."
    if any(cell.numbers.get(name) in (0, 1) for cell in cells for name in comparison.SHARES):
        yield "A share of 0 or 1 has a Monte Carlo error of 0 by formula, but is not certain: see its Wilson interval."
