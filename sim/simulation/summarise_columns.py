"""Which columns of a results file hold what, and a wide file laid out with a row for each method."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prereg.errors import BadInput
from sim.reading import Labels, Sheet, listed
from sim.reading.cells import name_key

METHOD = "{method}"


@dataclass(frozen=True)
class Columns:
    """The options that name columns, under the options' names."""

    estimate: str | None = None
    truth: tuple[str, ...] = ()  # one number or column, or ESTIMAND=VALUE for each
    se: str | None = None
    variance: str | None = None
    lower: str | None = None
    upper: str | None = None
    df: str | None = None
    p: str | None = None
    output: tuple[str, ...] = ()
    method: tuple[str, ...] = ()
    estimand: str | None = None
    replication: tuple[str, ...] = ()
    by: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.results:
            raise BadInput("There is nothing to summarise. Give --estimate, --p or --output.")
        if self.se and self.variance:
            raise BadInput("Give --se or --variance, not both.")
        has_se = self.se or self.variance
        if bool(self.lower) != bool(self.upper) or (self.df and (self.lower or not has_se)):
            raise BadInput("Give --lower with --upper, or else --df with --se or --variance.")
        if not self.estimate and (has_se or self.lower or self.truth):
            raise BadInput("A truth, standard errors and intervals belong to an estimate. Give --estimate.")

    @property
    def results(self) -> list[str]:
        """The columns of which a method must have one."""
        return [name for name in (self.estimate, self.p, *self.output) if name]

    @property
    def keys(self) -> list[str]:
        """The columns that say what a row is."""
        return [name for name in (*self.method, self.estimand, *self.replication, *self.by) if name]

    @property
    def values(self) -> list[str]:
        others = self.se, self.variance, self.lower, self.upper, self.df, *self.truth
        return [*self.results, *filter(None, others)]


def lengthened(sheet: Sheet, columns: Columns) -> tuple[Sheet, Labels | None]:
    """A wide file with each row repeated for each method, and those rows' methods. Any other file is unchanged.

    A pattern such as ``est_{method}`` becomes one column of that name.
    """
    patterns = [name for name in dict.fromkeys(columns.values) if METHOD in name]
    if not patterns:
        return sheet, None
    if shared := [name for name in (columns.estimate, columns.p) if name and METHOD not in name]:
        raise BadInput(f"{shared[0]!r} would be the same for every method. Put {METHOD} in it too.")
    named = {name_key(name) for name in (*columns.keys, *columns.values)}
    free = [name for name in sheet.columns if name_key(name) not in named and name not in sheet.unnamed]
    if sheet.sources:
        free = [name for name in free if name != "file"]
    found: dict[str, dict[str, str]] = {}  # by pattern, then by the method's key
    methods: dict[str, str] = {}
    # est_a_se fits est_{method} too, so the longer pattern chooses first.
    for pattern in sorted(patterns, key=len, reverse=True):
        found[pattern] = {}
        for column, method in list(_fitting(pattern, free)):
            if (other := found[pattern].setdefault(name_key(method), column)) != column:
                raise BadInput(f"{sheet.source} has both {other!r} and {column!r}. Rename one.")
            free.remove(column)
            if pattern in columns.results:
                methods.setdefault(name_key(method), method)
        if not found[pattern]:
            raise BadInput(
                f"No column of {sheet.source} fits {pattern!r}. Its columns are {listed(sheet.columns, 30)}."
            )
    for pattern in (pattern for pattern in patterns if pattern not in columns.results):
        if strays := [column for key, column in found[pattern].items() if key not in methods]:
            raise BadInput(
                f"{strays[0]!r} in {sheet.source} belongs to none of the methods, {listed(list(methods.values()))}. Spell each method alike in all its columns."
            )

    absent = np.full(len(sheet), np.nan)
    values = {
        pattern: np.concatenate([sheet.numbers(own[key]) if key in own else absent for key in methods])
        for pattern, own in found.items()
    }
    taken = {column for own in found.values() for column in own.values()}
    kept = [place for place, name in enumerate(sheet.columns) if name not in taken and name not in free]
    for name in columns.keys:
        sheet.find(name)  # while a refusal can still list every column
    long = sheet.part(kept, np.tile(np.arange(len(sheet)), len(methods))).with_numbers(values)
    long.notes.append(
        f"The methods in the columns of {sheet.source} are {listed(list(methods.values()), 30)}."
    )
    return long, Labels(np.repeat(np.arange(len(methods)), len(sheet)), tuple(methods.values()))


def _fitting(pattern: str, names: list[str]) -> Iterator[tuple[str, str]]:
    before, _, after = pattern.partition(METHOD)
    for name in names:
        if match := re.fullmatch(f"{re.escape(before)}(.*\\S.*){re.escape(after)}", name, re.IGNORECASE):
            yield name, match[1].strip()
