"""Which of a run's outputs must come out the same again."""

from prereg import tables
from prereg.folder import patterns
from prereg.folder.selection import RESULTS
from prereg.protocol import Protocol


def steady(plan: Protocol, names: set[str]) -> list[str]:
    """The outputs that must come out the same again, in whole or in part."""
    varies = patterns.within(tuple(entry.file for entry in plan.varying if entry.file))

    def is_steady(name: str) -> bool:
        if table := tables.name_of(name):
            return not any(entry.is_whole and entry.is_of(table) for entry in plan.varying)
        is_log = name.startswith(f"{RESULTS}/logs/") or name.endswith((".log", ".Rout"))
        return not is_log and not varies(name.removeprefix(f"{RESULTS}/"))

    return sorted(filter(is_steady, names))
