"""The standard tables of a simulation study, as far as a pilot and a report need to know them."""

from dataclasses import dataclass

from prereg.rules import RuleError
from prereg.tables.reading import Table, Tables

PERFORMANCE, FAILURES, ZIP = "performance", "failures", "zip"
NAMES = (PERFORMANCE, FAILURES, ZIP)
_MEASURED = ("method", "measure", "value", "mcse", "lower", "upper", "value_note", "target", "reference")
RESERVED = frozenset({"condition", *_MEASURED, "attempted", "failed", "causes"})


@dataclass(frozen=True)
class Standard:
    """One set of the tables. A study with several estimands keeps each set in a folder under ``tables/``."""

    prefix: str
    performance: Table
    failures: Table

    @property
    def factors(self) -> tuple[str, ...]:
        return self.performance.columns[1 : -len(_MEASURED)]

    def levels(self, column: str) -> list[str]:
        return list(dict.fromkeys(row[column] for row in self.performance.rows))

    def rows(self, *measures: str) -> list[int]:
        return [place for place, row in enumerate(self.performance.rows) if row["measure"] in measures]


def is_performance(table: Table) -> bool:
    return table.columns[0] == "condition" and table.columns[-len(_MEASURED) :] == _MEASURED


def names(tables: Tables) -> set[str]:
    """Those of a run's tables that are standard ones."""
    return {own.prefix + name for own in sets(tables).values() for name in NAMES}.intersection(tables.names)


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
