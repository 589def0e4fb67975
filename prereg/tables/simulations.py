"""The standard tables of a simulation study, as far as a pilot and a report need to know them."""

import re
from dataclasses import dataclass, replace

from prereg.rules import RuleError
from prereg.tables.reading import Table, Tables

PERFORMANCE, FAILURES, ZIP = "performance", "failures", "zip"
DIFFERENCES, SENSITIVITY, WARNINGS, TIMING = "differences", "sensitivity", "warnings", "timing"
ESTIMAND = "estimand"
WHOSE = ("condition", ESTIMAND, "method", "basis")  # the columns that say whose measure a row holds
# The tables that only some studies have, each with its columns after the condition, any estimand, and the method.
_FURTHER = {
    DIFFERENCES: ("reference", "measure", "value", "mcse"),
    SENSITIVITY: ("basis", "measure", "value", "mcse", "value_note", "ranking"),
    WARNINGS: ("attempted", "warned", "kinds"),
    TIMING: ("seconds", "seconds_mcse"),
}
NAMES = (PERFORMANCE, FAILURES, ZIP, *_FURTHER)
_MEASURED = ("method", "measure", "value", "mcse", "lower", "upper", "value_note", "target", "reference")
RESERVED = frozenset({"condition", *_MEASURED, "attempted", "failed", "causes"})


@dataclass(frozen=True)
class Standard:
    """One set of the tables. A study with several simulations keeps each set in a folder under ``tables/``."""

    prefix: str
    performance: Table
    failures: Table
    estimand: str | None = None  # the one to which ``levels`` and ``rows`` are narrowed

    @property
    def factors(self) -> tuple[str, ...]:
        return self.performance.columns[1 : -len(_MEASURED) - has_estimands(self.performance)]

    def by_estimand(self) -> "list[Standard]":
        """The set narrowed to each of its estimands; or itself, if it names none."""
        if self.estimand is not None or not has_estimands(self.performance):
            return [self]
        return [replace(self, estimand=estimand) for estimand in self.levels(ESTIMAND)]

    def places(self, table: Table) -> list[int]:
        """The rows of any of the set's tables that belong to this estimand."""
        if self.estimand is None or ESTIMAND not in table.columns:
            return list(range(len(table.rows)))
        return [place for place, row in enumerate(table.rows) if row[ESTIMAND] == self.estimand]

    def levels(self, column: str) -> list[str]:
        rows = self.performance.rows
        return list(dict.fromkeys(rows[place][column] for place in self.places(self.performance)))

    def rows(self, *measures: str) -> list[int]:
        rows = self.performance.rows
        return [place for place in self.places(self.performance) if rows[place]["measure"] in measures]

    def rejections(self) -> dict[str, str]:
        """The measures that are rejection rates of a p-value, each with its level."""
        rows = (self.performance.rows[place] for place in self.places(self.performance))
        targets = {row["measure"]: row["target"] for row in rows if row["target"]}
        return {measure: target for measure, target in targets.items() if is_rejection(measure)}

    def further(self, tables: Tables, kind: str) -> Table | None:
        """One of the tables that only some studies have. An author's own table of that name is not it."""
        try:
            table = tables[self.prefix + kind] if tables.has(self.prefix + kind) else None
        except RuleError:
            return None
        is_ours = table and _is_further(table, kind) and set(_factors(table)) <= set(self.factors)
        return table if is_ours else None


def _is_further(table: Table, kind: str) -> bool:
    """``differences`` may have the factors after the condition. In format v1 it has none."""
    others = (ESTIMAND, *_factors(table)) if kind == DIFFERENCES else (ESTIMAND,)
    columns = tuple(name for name in table.columns if name not in others)
    return columns == ("condition", "method", *_FURTHER[kind])


def _factors(table: Table) -> list[str]:
    """The columns between a table's first and the method, less any of estimands."""
    before = table.columns[1 : table.columns.index("method")] if "method" in table.columns else ()
    return [name for name in before if name != ESTIMAND]


def keys(table: Table) -> list[str] | None:
    """The columns that name a row of a standard table of measures; None for any other table."""
    if is_performance(table):
        return ["condition", *([ESTIMAND] if has_estimands(table) else []), "method", "measure"]
    if any(_is_further(table, kind) for kind in _FURTHER):
        return [name for name in table.columns if name in (*WHOSE, "measure")]
    return None


def has_estimands(performance: Table) -> bool:
    """Whether it has a column of estimands. A factor of that name is part of the condition's name."""
    if performance.columns[-len(_MEASURED) - 1] != ESTIMAND:
        return False
    return not all(row["condition"].endswith(f"{ESTIMAND}={row[ESTIMAND]}") for row in performance.rows)


def leaves_out(count: int, lacking: str) -> str:
    """The note beside a measure that could not use every successful replication."""
    return f"leaves out {count} with no {lacking}"


def left_out(note: str) -> int:
    """The count in such a note, or 0."""
    found = re.search(r"leaves out (\d{1,15}) with no", note)
    return int(found[1]) if found else 0


def is_rejection(measure: str) -> bool:
    return bool(re.fullmatch(r"reject(_\d[\d.e-]+)?", measure))


def is_performance(table: Table) -> bool:
    return table.columns[0] == "condition" and table.columns[-len(_MEASURED) :] == _MEASURED


def names(tables: Tables) -> set[str]:
    """Those of a run's tables that are standard ones."""
    return {
        own.prefix + name
        for own in sets(tables).values()
        for name in NAMES
        if name not in _FURTHER or own.further(tables, name)
    }.intersection(tables.names)


def sets(tables: Tables) -> dict[str, Standard]:
    """By folder, with "" for the top."""
    by_folder = {}
    for name in tables.names:
        folder, _, last = name.rpartition("/")
        prefix = name.removesuffix(PERFORMANCE)
        if last == PERFORMANCE and tables.has(name) and tables.has(prefix + FAILURES):
            try:
                if is_performance(tables[name]):
                    by_folder[folder] = Standard(prefix, tables[name], tables[prefix + FAILURES])
            except RuleError:
                continue  # the author's own table, of the same name
    return by_folder
