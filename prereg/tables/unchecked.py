"""What a study's checks leave unexamined, which a reader of "no check failed" needs to know."""

from collections.abc import Callable, Iterator, Sequence

from prereg.protocol import Check, legibility
from prereg.rules import RuleError, as_number
from prereg.tables.reading import Tables
from prereg.tables.simulations import FAILURES, NAMES, PERFORMANCE


def sentences(checks: Sequence[Check], tables: Tables, is_shown: Callable[[str], bool]) -> Iterator[str]:
    """One for each simulation that no check reads, and for each whose failed replications none reads.

    Simulations are told by their tables' names, so that withholding a table cannot silence a sentence.
    """
    names = tables.names
    for name in names:
        folder, _, last = name.rpartition("/")
        prefix = name.removesuffix(PERFORMANCE)
        failures = prefix + FAILURES
        if last != PERFORMANCE or failures not in names:
            continue
        if checks and {check.table for check in checks}.isdisjoint(prefix + own for own in NAMES):
            which = legibility.quoted(folder, 60) if folder else "that has no name"
            yield f"No check reads the results of the simulation {which}."
        if any(check.table == failures and "failed" in check.columns for check in checks):
            continue
        file = f"{legibility.bounded(failures, 70)}.csv"
        if not is_shown(failures):
            yield f"No check reads the count of failed replications in {file}, and the report does not show it."
        elif _has_failures(tables, failures):
            yield f"Some replications failed, and no check reads their count in {file}."


def _has_failures(tables: Tables, name: str) -> bool:
    try:
        return any(as_number(row.get("failed", "0")) != 0 for row in tables[name].rows)
    except RuleError:
        return False  # the author's own table, of the same name
