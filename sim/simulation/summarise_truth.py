"""Each row's truth, and whether a column of truths is a factor of the design or is drawn in each replication."""

from collections.abc import Sequence

import numpy as np

from prereg import rules
from prereg.errors import BadInput
from sim.arrays import Floats, Ints
from sim.reading import Labels, Sheet, listed

_OFTEN = 5  # rows of one value
_FEW = 5  # values


def read(sheet: Sheet, given: Sequence[str], estimands: Labels) -> tuple[Floats, str | None]:
    """Each row's truth, or NaN; and the column, if it comes from one."""
    if not given:
        return np.broadcast_to(np.nan, len(sheet)), None
    if len(given) == 1 and (constant := _number(given[0])) is not None:
        return np.broadcast_to(constant, len(sheet)), None
    if len(given) == 1 and ("=" not in given[0] or given[0] in sheet.columns or not estimands.levels[0]):
        return sheet.numbers(given[0]), sheet.find(given[0])
    truths = np.full(len(estimands.levels), np.nan)
    for pair in given:
        name, _, text = (part.strip() for part in pair.rpartition("="))
        if not name or (value := _number(text)) is None or not estimands.levels[0]:
            raise BadInput(
                "--truth is given more than once, and takes one value. With --estimand, give one for each, as in --truth slope=0.5."
            )
        if name not in estimands.levels:
            raise BadInput(f"There is no estimand {name!r}. Choose from {listed(estimands.levels)}.")
        if not np.isnan(truths[place := estimands.levels.index(name)]):
            raise BadInput(f"The truth of {name!r} is given twice. Give it once.")
        truths[place] = value
    return truths[estimands.codes], None


def _number(text: str) -> float | None:
    return None if text.isalpha() else rules.as_number(text.replace("−", "-"))


def is_factor(name: str, truth: Floats, cells: list[Ints], planned: int) -> bool:
    """Whether the truth is a factor of the design.

    That is judged by how often each value comes in ``cells``, the rows of each method in each condition.

    A design repeats its levels equally often, and a draw has rare values. Between the two, more rows than
    ``planned`` replications show a design. Otherwise the column is refused.
    """
    tallies = []
    for rows in cells:
        values = truth[rows]
        values = values[~np.isnan(values)]
        if len(values) and values.min() < values.max():
            tallies.append(np.unique(values, return_counts=True)[1])
    if not tallies:
        return False
    if all(1 < tally.min() == tally.max() for tally in tallies):
        return True
    levelled = [tally for tally in tallies if _could_be_levels(tally)]
    if 2 * len(levelled) < len(tallies):
        return False
    if planned and any(tally.sum() > planned for tally in tallies):
        return True
    raise BadInput(
        f"The truth in {name!r} takes {len(levelled[0])} values within one condition, each many times. If they are "
        f"settings that you chose, add --by {name}. If it is drawn anew in each replication, add --truth-varies."
    )


def _could_be_levels(tally: Ints) -> bool:
    if len(tally) <= _FEW:
        return bool(np.median(tally) >= _OFTEN)
    return bool(tally.min() >= max(_OFTEN, tally.max() / 10))
