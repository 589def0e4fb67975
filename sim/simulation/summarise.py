"""From files with a row for each replication and method, to each method's measures in each condition."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from prereg.errors import BadInput
from sim import reading
from sim.arrays import Flags, Floats, Ints
from sim.measures import comparison, paired
from sim.measures.comparison import Estimates
from sim.reading import Labels, Sheet
from sim.simulation import further_tables, standard_tables, summarise_rows, summarise_truth
from sim.simulation import summarise_keys as keys
from sim.simulation.standard_tables import MethodResult
from sim.simulation.summarise_columns import Columns, lengthened

_SUMMARISED = 100_000  # conditions × estimands × methods
_ENOUGH = 20  # replications, to tell variances from standard errors


@dataclass(frozen=True)
class Settings:
    reference: str | None = None
    level: float = 0.95
    alpha: Sequence[float] = comparison.ALPHA
    planned: int = 0  # the replications that each method should have, if that is known
    truth_varies: bool = False
    compares: bool = False  # also paired differences, and the measures where all methods succeeded


@dataclass(frozen=True)
class FileSummary:
    cells: list[MethodResult]
    method_column: str | None
    reference: str | None
    remarks: list[str]


@dataclass(frozen=True)
class _Design:
    """What each row is."""

    factors: dict[str, Labels]
    estimands: Labels  # one level, "", if the file names none
    methods: Labels
    method_column: str | None
    ids: Floats | Ints | None


def summarise(paths: Sequence[Path], columns: Columns, settings: Settings) -> FileSummary:
    """Each method's measures in each condition, from files of results."""
    sheet, in_columns = lengthened(reading.read(paths, [*columns.values, *columns.keys]), columns)
    design = _design(sheet, columns, in_columns)
    read = summarise_rows.read(sheet, columns, design.methods, design.estimands, settings.level)
    base = _reference(settings.reference, design.methods.levels if design.method_column else ())
    remarks, factors, truth = read.remarks, design.factors, read.estimates.truth
    if read.truth_column and not settings.truth_varies and np.nanmin(truth) < np.nanmax(truth):
        name = read.truth_column
        by_method = keys.groups(len(sheet), [*factors.values(), design.estimands, design.methods])
        if summarise_truth.is_factor(name, truth, by_method, settings.planned):
            factors[name] = keys.filled(sheet, name)
            if max(map(len, by_method)) <= settings.planned:  # the levels share the planned replications
                settings = replace(settings, planned=0)
            remarks.append(f"Each level of the truth is a condition of its own, as with --by {name}.")
    conditions = keys.groups(len(sheet), list(factors.values()))
    if len(conditions) * len(design.estimands.levels) * len(design.methods.levels) > _SUMMARISED:
        raise BadInput(f"There are over {_SUMMARISED:,} conditions × methods. Check --by and --method.")

    cells, repeats = [], 0
    for cell, own in _results(sheet, design, read, conditions, replace(settings, reference=base)):
        cells.append(cell)
        repeats += _repeats(own) if design.ids is None and own.gives_estimate else 0
    if columns.se:
        spreads = [
            (cell.numbers.get("empse", 0), cell.numbers.get("modelse", 0))
            for cell in cells
            if cell.numbers["nsim"] >= _ENOUGH
        ]
        summarise_rows.refuse_variances(sheet, columns.se, np.reshape(spreads, (-1, 2)))
    remarks = [*sheet.notes, *remarks, *_remarks(cells, repeats)]
    crossed = math.prod(len(factor.levels) for factor in factors.values())
    if crossed > len(conditions) and not any("" in factor.levels for factor in factors.values()):
        remarks.append(f"Only {len(conditions):,} of the {crossed:,} combinations of --by have any row.")
    if base and not settings.reference and columns.estimate:
        remarks.append(f"Relative precision is against {base}; --reference names another.")
    if base and design.ids is None and (columns.estimate or settings.compares):
        loss = "relprec has no error" if columns.estimate else "their differences are left out"
        remarks.append(f"Without --replication the methods' rows cannot be paired, so {loss}.")
    return FileSummary(cells, design.method_column, base, remarks)


def _design(sheet: Sheet, columns: Columns, in_columns: Labels | None) -> _Design:
    """``in_columns`` holds the methods that a wide file names in its header."""
    roles: dict[str, str] = {}
    options = {"--method": columns.method, "--estimand": filter(None, [columns.estimand]), "--by": columns.by}
    for option, names in options.items():
        for name in map(sheet.find, names):
            if roles.setdefault(name, option) != option:
                raise BadInput(
                    f"{name!r} is given to both {roles[name]} and {option}. Leave it out of {option}."
                )
    labelled = {name: keys.ordered(sheet.labels(name)) for name in roles}
    keys.refuse_stray_blanks(sheet, labelled)

    zeros = np.zeros(len(sheet), np.int64)
    parts = [("method", keys.ordered(in_columns))] if in_columns else []
    parts += [(name, labelled[name]) for name in roles if roles[name] == "--method"]
    methods = Labels(zeros, (sheet.find(columns.results[0]),))
    if parts:
        methods = keys.joined(sheet, [labels for _, labels in parts])
    ids = keys.replications(sheet, columns.replication) if columns.replication else None
    if ids is None and in_columns and not columns.method:  # a wide file's row is a replication
        ids = np.arange(len(sheet)) % (len(sheet) // len(in_columns.levels))
    return _Design(
        {name: labelled[name] for name in roles if roles[name] == "--by"},
        keys.filled(sheet, columns.estimand) if columns.estimand else Labels(zeros, ("",)),
        methods,
        "/".join(name for name, _ in parts) or None,
        ids,
    )


def _results(
    sheet: Sheet, design: _Design, read: summarise_rows.Rows, conditions: Sequence[Ints], settings: Settings
) -> Iterator[tuple[MethodResult, Estimates]]:
    zipped, methods = standard_tables.zipped_among(len(conditions)), design.methods
    kinds, applies = _kinds(design)
    for place, condition in enumerate(conditions):
        labels = {name: factor.levels[factor.codes[condition[0]]] for name, factor in design.factors.items()}
        for estimand, rows in _by_estimand(design.estimands, condition):
            table = keys.aligned(sheet, rows, methods, design.ids)
            present = np.flatnonzero(applies[kinds[rows[0]]])
            estimates = {methods.levels[m]: read.picked(table[m], int(m), estimand) for m in present}
            rivals = paired.Rivals(estimates) if settings.compares and design.ids is not None else None
            against = estimates.get(settings.reference or "")
            for (method, own), own_rows in zip(estimates.items(), table[present], strict=True):
                numbers = comparison.numbers(
                    own, against, settings.level, paired=design.ids is not None, alpha=settings.alpha
                )
                numbers |= comparison.zipped(own, settings.level) if place in zipped else {}
                attempted = max(settings.planned, len(own_rows))
                causes = read.causes(own_rows, attempted)
                caveats = {"nsim": f"of {attempted}: {causes}"} if causes else {}
                if design.ids is None and method != settings.reference:
                    caveats["relprec"] = "its error needs --replication"
                cell = MethodResult(
                    labels, method, numbers, attempted, causes, caveats, design.estimands.levels[estimand]
                )
                yield _with_comparisons(cell, rivals, settings) if rivals else cell, own


def _kinds(design: _Design) -> tuple[Ints, Flags]:
    """Each row's kind, which is its estimand and its set of blank factors; and which methods each kind has.

    A method with no row of a kind does not apply there, and has not failed.
    """
    gaps = [
        Labels(keys.blanks(factor).astype(np.int64), ("given", "blank"))
        for factor in design.factors.values()
        if "" in factor.levels
    ]
    kinds = keys.crossed(len(design.methods.codes), [design.estimands, *gaps])
    applies = np.zeros((kinds.max() + 1, len(design.methods.levels)), bool)
    applies[kinds, design.methods.codes] = True
    return kinds, applies


def _by_estimand(estimands: Labels, rows: Ints) -> list[tuple[int, Ints]]:
    if len(estimands.levels) == 1:
        return [(0, rows)]
    parts = keys.groups(len(rows), [Labels(estimands.codes[rows], estimands.levels)])
    return [(int(estimands.codes[rows[part[0]]]), rows[part]) for part in parts]


def _with_comparisons(cell: MethodResult, rivals: paired.Rivals, settings: Settings) -> MethodResult:
    """Add a method's differences from the reference, and its measures on the data sets where all succeeded."""
    level, alpha = settings.level, settings.alpha
    own, against = rivals.working.get(cell.method), rivals.working.get(settings.reference or "")
    if own and against and own is not against:
        cell = replace(cell, differences=paired.differences(own, against, level, alpha))
    again = {
        basis: further_tables.only_repeated(comparison.numbers(results, None, level, alpha=alpha))
        for basis, results in rivals.on_other_bases(cell.method, level)
    }
    return replace(cell, again=again)


def _reference(wanted: str | None, methods: tuple[str, ...]) -> str | None:
    if wanted is None:
        return methods[0] if methods[1:] else None
    for method in methods:
        if method.casefold() == wanted.strip().casefold():
            return method
    advice = f"Choose from {reading.listed(methods)}." if methods else "It needs --method."
    raise BadInput(f"The reference {wanted!r} is not among the methods. {advice}")


def _repeats(own: Estimates) -> int:
    results = (own.estimate + 1j * (0 if own.se is None else own.se))[own.usable]
    return len(results) - len(np.unique(results)) if (np.diff(np.sort(results.real)) == 0).any() else 0


def _remarks(cells: list[MethodResult], repeats: int) -> Iterator[str]:
    if absent := sum("NoRow" in cell.causes for cell in cells):
        yield f"In {absent:,} of {len(cells):,} conditions × methods, some replications have no row; see nsim."
    if repeats:
        rows = "1 row repeats" if repeats == 1 else f"{repeats:,} rows repeat"
        yield f"{rows} another's results, so there may be duplicates. --replication would tell."
    if any(cell.numbers.get(name) in (0, 1) for cell in cells for name in comparison.SHARES):
        yield "A share of 0 or 1 has a Monte Carlo error of 0 by formula, but is not certain: see its Wilson interval."
