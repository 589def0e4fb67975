"""All that the standard tables say of one condition, as one row; and the methods' results, read back from such rows.

The tables come from these rows alone, so that an audit rebuilds them from the signed ones. A column is named
``SERIES.NAME``. A series' comparisons are under ``SERIES (paired)``, ``SERIES (common)`` and ``SERIES (fallback)``.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sim.engine.results import TextRow, read_counts
from sim.measures import comparison
from sim.simulation.series import Series
from sim.simulation.standard_tables import MethodResult

SERIES = "series"  # the column that lists them; empty where each function gives one answer with no label
_COLUMN = re.compile(r"(?s)(.*?)\.((?:zip\d+\.)?\w+|reject_[\d.e-]+(?:_mcse)?)")
_OF_ANY_ESTIMATE = ("thetamean", "thetamedian", "bias", "rbias", "empse", "mse", "relprec")
_TEXTS = ("failed", "causes", "reference", "warned", "warnings")
_COUNTS = ("nsim", "intervals", comparison.TESTS)


def spelt(counts: Mapping[str, int]) -> str:
    """Counts by cause, as ``ValueError=2 NoStandardError=1``."""
    order = sorted(counts, key=lambda cause: (cause == "NoStandardError", cause))
    return " ".join(f"{cause}={counts[cause]}" for cause in order if counts[cause])


def whole(function: str) -> str:
    """The prefix of the columns that describe a function, whatever its labels."""
    return f"{function} (function)"


def listed(row: TextRow, functions: Sequence[str]) -> list[Series]:
    if row.get(SERIES):
        return [Series(*one) for one in json.loads(row[SERIES])]
    return [Series(function, function) for function in functions]


def by_prefix(row: TextRow) -> dict[str, dict[str, str]]:
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for column, text in row.items():
        if match := _COLUMN.fullmatch(column):
            groups[match[1]][match[2]] = text
    return groups


def results(
    rows: Sequence[TextRow],
    factors: Sequence[Mapping[str, str]],
    functions: Sequence[str],
    own_measures: Sequence[str],
    fallback: str | None,
) -> list[MethodResult]:
    """Each method's result for each estimand in each condition. Every row has every column."""
    answered = [listed(row, functions) for row in rows]
    every = list(dict.fromkeys(one for own in answered for one in own))
    estimands = list(dict.fromkeys(one.estimand for one in every))
    for function in set(functions) - {one.function for one in every}:  # it never gave a label
        every += [Series(function, function, estimand) for estimand in estimands]
    every.sort(key=lambda one: (estimands.index(one.estimand), functions.index(one.function)))

    known = {name for texts in by_prefix(rows[0]).values() for name in texts}
    usual = [*(name for name in _OF_ANY_ESTIMATE if name in known), *own_measures]
    blank = {column: math.nan for name in ("nsim", *usual) for column in (name, f"{name}_mcse")}
    cells = []
    for row, labels, present in zip(rows, factors, answered, strict=True):
        own = list(_in_condition(row, labels, every, present, blank))
        backups = {cell.estimand: cell for cell in own if cell.method == fallback}
        for cell in own:
            if not cell.numbers["nsim"] and cell.method != fallback and cell.estimand in backups:
                cells.append(replace(cell, again={"fallback": backups[cell.estimand].numbers}))
            else:
                cells.append(cell)
    return cells


def _numbers(texts: Mapping[str, str]) -> dict[str, float]:
    """A count that a condition lacks is zero, and any other number NaN."""
    return {"intervals": 0.0} | {
        name: float(text or (0 if name in _COUNTS else "nan"))
        for name, text in texts.items()
        if name not in _TEXTS
    }


def _in_condition(
    row: TextRow,
    labels: Mapping[str, str],
    every: Sequence[Series],
    present: Sequence[Series],
    blank: Mapping[str, float],
) -> Iterator[MethodResult]:
    groups, attempted = by_prefix(row), int(row["replications"])
    known = {"power", *(("cover", "becover") if "bias" in blank else ())}
    estimands, functions = {one.estimand for one in present}, {one.function for one in present}
    for series in every:
        if series.estimand not in estimands and functions >= {one.function for one in every}:
            continue  # the condition has no such estimand
        texts, of_function = groups[series.name], groups[whole(series.function)]
        numbers = _numbers(texts)
        if not any(name.endswith("_mcse") and name != "nsim_mcse" for name in numbers):
            numbers = {**blank, **numbers}
        meant_intervals = "NoInterval=" in of_function.get("causes", "")
        if meant_intervals and "empse" in numbers:
            numbers = {
                c: math.nan for n in comparison.SHARES if n in known for c in (n, f"{n}_mcse")
            } | numbers
        causes = texts.get("causes", "")
        if series not in present:
            counts = read_counts(of_function.get("causes", ""))
            causes, numbers["nsim"] = spelt(counts | Counter(NoAnswer=attempted - counts.total())), 0
        compared = {
            kind: _numbers(of_kind)
            for kind in ("paired", "common", "fallback")
            if (of_kind := groups[f"{series.name} ({kind})"]).get("nsim")
        }
        yield MethodResult(
            labels,
            series.method,
            numbers,
            attempted,
            causes,
            {},
            series.estimand,
            reference=texts.get("reference") or None,
            differences=compared.pop("paired", {}),
            again=compared,
            warned=int(of_function.get("warned") or 0),
            warnings=of_function.get("warnings", ""),
        )
