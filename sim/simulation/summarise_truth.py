"""Whether a column of truths is a factor of the design, or is drawn anew in each replication."""

import numpy as np

from prereg.errors import BadInput
from sim.arrays import Floats, Ints

_OFTEN = 5  # rows of one value
_FEW = 5  # values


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
