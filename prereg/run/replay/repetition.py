"""A pilot's second pass: does the same seed give the same outputs, and if not, what might be registered as varying?"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from prereg import tables
from prereg.errors import PreregError
from prereg.folder import patterns
from prereg.folder.selection import RESULTS
from prereg.run.replay.comparison import Difference, number, text
from prereg.run.replay.replayer import Replayer
from prereg.tables import is_by_condition

_REPLAYED = 12  # conditions
_FRAGILE = re.compile(r"(?i)\.(pdf|png|svg|jpe?g|tiff?|eps|xlsx|docx|zip|html)$|session_?info")


@dataclass(frozen=True)
class Repetition:
    sampled: dict[str, tuple[int, int]]
    differences: dict[str, Difference]
    fragile: list[str]  # outputs that repeat, but whose bytes depend on the machine or the day
    failure: PreregError | None

    @property
    def holds(self) -> bool:
        return not self.differences and not self.failure


def repeat(replayer: Replayer, sample: int | None = _REPLAYED) -> Repetition:
    done = replayer.sample(sample)
    if done.failure:
        return Repetition({}, {}, [], done.failure)
    compared = replayer.compare(done)
    has_other_bytes = [n for n in compared.equal if replayer.first.digests[n] != done.outputs.digests[n]]
    if done.is_partial and (compared.differences or any(map(is_by_condition, has_other_bytes))):
        return repeat(replayer, None)  # a step may have read the raw rows, and they may vary too
    published = patterns.within(replayer.plan.files.publish_results)
    fragile = [
        name
        for name in compared.equal
        if not tables.name_of(name)
        and (name in has_other_bytes or _FRAGILE.search(name))
        and not published(name.removeprefix(f"{RESULTS}/"))
    ]
    return Repetition(done.sampled, compared.differences, fragile, None)


def proposals(repetition: Repetition) -> Iterator[str]:
    """Lines for the protocol that would register what differed."""
    for name, difference in repetition.differences.items():
        yield "[[varying]]"
        if (table := tables.name_of(name)) is None:
            yield f"file = {_quoted('/' + name.removeprefix(f'{RESULTS}/'))}"
            continue
        yield f"table = {_quoted(table)}"
        if difference.cells:
            errors = {tables.error_column(column, difference.after) for column in difference.cells}
            yield f"columns = {_quoted([column for column in difference.cells if column not in errors])}"
            if where := _where(difference):
                yield f"where = {_quoted(where)}"


def _where(difference: Difference) -> str | None:
    """A rule for the rows that differ, where a column of words sets them apart, as a measure's name does."""
    rows = {row for own in difference.cells.values() for row in own}
    fitting = []
    for column, values in difference.after.items():
        words = sorted({text(values[row]) for row in rows})
        is_label = (
            column.isidentifier() and column not in difference.cells and all(number(w) is None for w in words)
        )
        selected = sum(value in words for value in values)
        if (
            is_label
            and len(words) <= 5
            and selected < len(values)
            and (column == "measure" or selected == len(rows))
        ):
            fitting.append((column != "measure", f"{column} in {words!r}"))
    return min(fitting)[1] if fitting else None


def _quoted(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
