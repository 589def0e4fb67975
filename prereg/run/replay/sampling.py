"""Which conditions an audit replays, and what such a sample can miss."""

import math
import secrets
from collections.abc import Mapping

CONFIDENCE = 0.95


def draw(sizes: Mapping[str, int], count: int | None) -> dict[str, set[int]]:
    """Rows of each campaign, from the system's randomness; all of them if there is no count.

    They are spread evenly, and every campaign gets at least one, so that no number of others can shield it.
    """
    if count is None:
        return {name: set(range(size)) for name, size in sizes.items()}
    rng = secrets.SystemRandom()
    orders = {name: rng.sample(range(size), min(size, count)) for name, size in sizes.items()}
    turns = sorted(
        (turn, rng.random(), name, row) for name, rows in orders.items() for turn, row in enumerate(rows)
    )
    chosen: dict[str, set[int]] = {name: set() for name in sizes}
    for place, (turn, _, name, row) in enumerate(turns):
        if place < count or turn == 0:
            chosen[name].add(row)
    return chosen


def chance_of_missing(forged: int, replayed: int, conditions: int) -> float:
    """That a campaign's sample holds none of its forged conditions."""
    return math.prod(max(0, conditions - forged - drawn) / (conditions - drawn) for drawn in range(replayed))


def could_hide(replayed: int, conditions: int) -> int:
    """The most forged conditions that a campaign's sample would miss more than one time in twenty."""
    low, high = 0, conditions - replayed
    while low < high:
        middle = (low + high + 1) // 2
        if chance_of_missing(middle, replayed, conditions) > 1 - CONFIDENCE:
            low = middle
        else:
            high = middle - 1
    return low
