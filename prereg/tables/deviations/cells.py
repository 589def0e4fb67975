"""The results of each method in each condition, in a form in which two runs can be compared."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from prereg import rules
from prereg.protocol import Varying
from prereg.tables import simulations
from prereg.tables.reading import Table

Key = tuple[str, str]  # a condition and a method
Results = dict[str, str]  # each as its table has it, by a name for readers
Values = dict[Key, Results]

_TOLERANCE = 1e-6  # another processor changes last digits
_NUMBERS = ("value", "mcse", "lower", "upper", "target", "attempted", "failed")  # of the standard tables
# With rejection rates, the measures whose Monte Carlo error is dependable.
_MEANS = ("bias", "cover", "power")
_FEWEST, _ERRORS = 100, 6  # replications, and standard errors: see ``beyond_chance``


def words(table: Table, column: str) -> dict[str, None]:
    return dict.fromkeys(row[column] for row in table.rows) if column in table.columns else {}


def values(
    tables: tuple[Table, Table],
    varying: Sequence[Varying],
    is_standard: bool,
    references: Collection[Key] | None = None,
) -> tuple[Values, Values]:
    """The results of an earlier and a later table, as far as both can have them. What may vary is left out.

    A standard row that compares its method with a reference changes with either. So it is taken only for these
    ``references``; and if none are given, only the other rows are.
    """
    old, new = tables
    shared = {c: words(old, c).keys() & words(new, c).keys() for c in (simulations.ESTIMAND, "measure")}
    varying = [entry for entry in varying if entry.is_of(old.name)]
    both: tuple[Values, Values] = {}, {}
    for table, found in zip(tables, both, strict=True):
        columns = [column for column in table.columns if column in _NUMBERS or not is_standard]
        counts: Counter[tuple[Key, str]] = Counter()
        for row in table.rows:
            key = row.get("condition", ""), row.get("method", "")
            own = found.setdefault(key, {})
            if any(column in row and some and row[column] not in some for column, some in shared.items()):
                continue
            reference = row.get("reference", "") if is_standard else ""
            if reference if references is None else (key[0], reference) not in references:
                continue
            name = " ".join(filter(None, map(row.get, shared))) if is_standard else ""
            counts[key, name] += 1
            if counts[key, name] > 1 or not is_standard:
                name = f"{name} row {counts[key, name]}"
            for column in columns:
                if not any(entry.covers(column, row) for entry in varying):
                    own[(name if is_standard and column == "value" else f"{name} {column}").strip()] = row[
                        column
                    ]
    return both


def first_difference(old: Results, new: Results) -> str | None:
    """The name of the first result that differs."""
    return next((n for n in old | new if n not in old or n not in new or not _is_same(old[n], new[n])), None)


def beyond_chance(old: Results, new: Results, is_same_seed: bool) -> str | None:
    """The name of the first standard result that another seed or size cannot have changed so much.

    By chance, about one in 500 million is six standard errors out. With one seed, the smaller run is a part of the
    larger, and their difference has less error than the smaller alone.
    """
    for name in filter(new.__contains__, old):
        estimand, _, measure = name.rpartition(" ")
        if not (measure in _MEANS or simulations.is_rejection(measure)):
            continue
        target = f"{name} target"
        if not _is_same(old.get(target, ""), new.get(target, "")):
            return target
        (a, a_error, m), (b, b_error, n) = (
            [_number(side, key) for key in (name, f"{name} mcse", f"{estimand} nsim".strip())]
            for side in (old, new)
        )
        if not (m >= _FEWEST and n >= _FEWEST and math.isfinite(a_error + b_error + m + n)):
            continue
        # A small run may have missed a rare event.
        spread = max(a_error * math.sqrt(m), b_error * math.sqrt(n))
        error = spread * math.sqrt(1 / min(m, n) if is_same_seed else 1 / m + 1 / n)
        if abs(a - b) > _ERRORS * error and not _is_same(old[name], new[name]):
            return name
    return None


def _number(results: Mapping[str, str], name: str) -> float:
    number = rules.as_number(results.get(name, ""))
    return math.nan if number is None else number


def _is_same(old: str, new: str) -> bool:
    if old == new:
        return True
    a, b = rules.as_number(old), rules.as_number(new)
    return a is not None and b is not None and math.isclose(a, b, rel_tol=_TOLERANCE, abs_tol=1e-12)
