"""From a file with a row for each replication and method, to each method's measures in each condition."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from prereg import rules
from prereg.errors import BadInput
from sim import standard
from sim.arrays import Flags, Floats, Ints
from sim.commands import reading
from sim.commands.reading import Labels, Sheet
from sim.measures import comparison
from sim.measures.comparison import Estimates

_SUMMARISED = 100_000  # conditions × methods


@dataclass(frozen=True)
class Columns:
    estimate: str
    truth: str
    se: str | None = None
    method: str | None = None
    replication: str | None = None
    by: tuple[str, ...] = ()
    lower: str | None = None
    upper: str | None = None
    df: str | None = None


@dataclass(frozen=True)
class Summary:
    cells: list[standard.Cell]
    method_column: str | None
    reference: str | None
    remarks: list[str]


def summarise(path: Path, columns: Columns, reference: str | None, level: float, planned: int = 0) -> Summary:
    """``planned`` is the number of replications that each method should have, if that is known."""
    sheet = reading.read(
        path, [name for name in (*vars(columns).values(), *columns.by) if isinstance(name, str)]
    )
    by, method_column = (
        [*dict.fromkeys(map(sheet.find, columns.by))],
        columns.method and sheet.find(columns.method),
    )
    if method_column in by:
        raise BadInput(f"{method_column!r} is given to both --method and --by. Leave it out of --by.")
    every, infinite = _estimates(sheet, columns, level)
    factors = {name: _ordered(sheet, name) for name in by}
    one = Labels(np.zeros(len(sheet), np.int64), (sheet.find(columns.estimate),))
    methods = _ordered(sheet, method_column) if method_column else one
    base = _reference(reference, methods.levels if method_column else ())
    ids = _replications(sheet, columns.replication) if columns.replication else None
    groups = _groups(len(sheet), list(factors.values()))
    if len(groups) * len(methods.levels) > _SUMMARISED:
        raise BadInput(f"There are over {_SUMMARISED:,} conditions × methods. Check --by and --method.")

    # A method that never has a standard error is one that gives none, not one that always fails.
    gives_se = (
        np.bincount(methods.codes, ~np.isnan(sheet.numbers(columns.se)) if columns.se else 0 * methods.codes)
        > 0
    )
    if columns.se and not gives_se.any():
        raise BadInput(f"{sheet.source} has no value in {columns.se!r}. Check the column, or leave out --se.")
    cells, zipped, repeats = [], standard.zipped_among(len(groups)), 0
    for place, rows in enumerate(groups):
        labels = {name: factor.levels[factor.codes[rows[0]]] for name, factor in factors.items()}
        table = _aligned(sheet, rows, methods, ids)
        picked = [_picked(every, *each) for each in zip(table, gives_se, strict=True)]
        against = picked[methods.levels.index(base)] if base else None
        for method, own_rows, own in zip(methods.levels, table, picked, strict=True):
            found = comparison.numbers(own, against, level, paired=ids is not None)
            found |= comparison.zipped(own, level) if place in zipped else {}
            attempted, present = max(planned, len(own_rows)), own_rows[own_rows >= 0]
            unbounded = int(infinite[present].sum())
            lost = {
                "Infinite": unbounded,
                "Missing": len(present) - unbounded - int(found["nsim"]),
                "NoRow": attempted - len(present),
            }
            causes = " ".join(f"{cause}={count}" for cause, count in lost.items() if count)
            caveats = {"nsim": f"of {attempted}: {causes}"} if causes else {}
            if ids is None:
                repeats += _repeats(own)
                caveats |= {"relprec": "its error needs --replication"} if method != base else {}
            cells.append(standard.Cell(labels, method, found, attempted, causes, caveats))
    if every.se is not None:
        every = replace(every, se=np.where(gives_se[methods.codes], every.se, 0))
    remarks = [*sheet.notes, *_remarks(sheet, every, infinite, cells, repeats)]
    if columns.se and (
        without := [m for m, gives in zip(methods.levels, gives_se, strict=True) if not gives]
    ):
        remarks.append(
            f"These methods have no standard error, and so no measure of one: {reading.listed(without)}."
        )
    if (crossed := math.prod(len(factor.levels) for factor in factors.values())) > len(groups):
        remarks.append(f"Only {len(groups):,} of the {crossed:,} combinations of --by have any row.")
    if base and not reference:
        remarks.append(f"Relative precision is against {base}; --reference names another.")
    if base and ids is None:
        remarks.append("Without --replication the methods' rows cannot be paired, so relprec has no error.")
    return Summary(cells, method_column, base, remarks)


def _refuse(sheet: Sheet, rows: Flags, problem: str) -> None:
    if count := int(rows.sum()):
        raise BadInput(
            f"{sheet.where(int(rows.argmax()))}{f' and {count - 1:,} more' if count > 1 else ''}: {problem}"
        )


def _estimates(sheet: Sheet, columns: Columns, level: float) -> tuple[Estimates, Flags]:
    """Every row. An infinite estimate or error is a failed replication; what no method could give is refused."""
    if bool(columns.lower) != bool(columns.upper) or (columns.df and (columns.lower or not columns.se)):
        raise BadInput("Give --lower with --upper, or else --df with --se.")
    estimate, se = sheet.numbers(columns.estimate), sheet.numbers(columns.se) if columns.se else None
    infinite = np.isinf(estimate)
    if se is not None:
        _refuse(
            sheet, se < 0, f"the standard error in {columns.se!r} is negative. Correct it, or leave it empty."
        )
        infinite |= np.isinf(se)
        se = np.where(infinite, np.nan, se)
    estimate = np.where(infinite, np.nan, estimate)
    if np.isnan(estimate).all():
        raise BadInput(f"{sheet.source} has no finite estimate in {columns.estimate!r}. Check the column.")

    constant = None if columns.truth.isalpha() else rules.as_number(columns.truth.replace("−", "-"))
    if constant is None:
        truth = sheet.numbers(columns.truth)
        _refuse(
            sheet, ~np.isfinite(truth) & ~np.isnan(estimate), "the truth is missing or infinite. Fill it in."
        )
    else:
        truth = np.broadcast_to(constant, len(sheet))

    limits = None
    if columns.lower and columns.upper:
        limits = sheet.numbers(columns.lower), sheet.numbers(columns.upper)
        _refuse(
            sheet, limits[0] > limits[1], "the lower limit is above the upper. Check --lower and --upper."
        )
    elif columns.df:
        from scipy.special import stdtrit

        df = sheet.numbers(columns.df)
        _refuse(sheet, df <= 0, "the degrees of freedom are not above zero. Correct them.")
        distinct, which = np.unique(df, return_inverse=True)
        half = stdtrit(distinct, 0.5 + level / 2)[which] * se
        limits = estimate - half, estimate + half
    return Estimates(estimate, truth, se, limits), infinite


def _ordered(sheet: Sheet, name: str) -> Labels:
    """With the levels sorted, numbers by value, so that the order of the rows changes nothing."""
    found = sheet.labels(name)
    _refuse(sheet, found.codes < 0, f"{name!r} is empty, so the row belongs nowhere. Fill it in.")

    def key(place: int) -> tuple[float, str]:
        number = rules.as_number(found.levels[place])
        return math.inf if number is None else number, found.levels[place].casefold()

    order = sorted(range(len(found.levels)), key=key)
    return Labels(np.argsort(order)[found.codes], tuple(found.levels[place] for place in order))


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
            f"{sheet.where(rows[first])} and line {sheet.line(table[whose[first], position[first]])} are duplicates: "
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


def _remarks(
    sheet: Sheet, every: Estimates, infinite: Flags, cells: list[standard.Cell], repeats: int
) -> Iterator[str]:
    for rows, what in (
        (infinite, "an infinite estimate or standard error, counted as failed and left out"),
        (~every.usable & ~infinite, "a missing estimate or standard error, counted as failed and left out"),
        (
            every.usable & ~every.has_interval & bool(every.limits),
            "a missing limit, left out of coverage and power",
        ),
    ):
        if rows.any():
            yield f"Rows with {what}: {rows.sum():,}, first at line {sheet.line(int(rows.argmax()))}."
    if absent := sum("NoRow" in cell.causes for cell in cells):
        yield f"In {absent:,} of {len(cells):,} conditions × methods, some replications have no row; see nsim."
    if repeats:
        yield f"{repeats:,} rows repeat another's results, and may be duplicates. --replication would tell."
    if any(cell.numbers.get(name) in (0, 1) for cell in cells for name in comparison.SHARES):
        yield "A share of 0 or 1 has a Monte Carlo error of 0 by formula, but is not certain: see its Wilson interval."
