"""Which whole conditions an audit replays, and what a random sample of conditions or replications can miss."""

import math
import secrets
from collections.abc import Mapping

from prereg.evidence.records.audits import BAR, CONFIDENCE


def draw(sizes: Mapping[str, int], count: int | None, by_share: bool = False) -> dict[str, set[int]]:
    """Rows of each campaign, from the system's randomness; all of them if there is no count.

    They are spread evenly, and every campaign gets at least one, so that no number of others can shield it.
    ``by_share`` takes the same share of each campaign instead. The sample then costs that share of the whole,
    however much the campaigns' conditions differ in cost.
    """
    if count is None:
        return {name: set(range(size)) for name, size in sizes.items()}
    rng = secrets.SystemRandom()
    orders = {name: rng.sample(range(size), min(size, count)) for name, size in sizes.items()}
    turns = sorted(
        (turn / sizes[name] if by_share else turn, rng.random(), name, row)
        for name, rows in orders.items()
        for turn, row in enumerate(rows)
    )
    chosen: dict[str, set[int]] = {name: set() for name in sizes}
    for place, (turn, _, name, row) in enumerate(turns):
        if place < count or turn == 0:
            chosen[name].add(row)
    return chosen


def chance_of_missing(forged: int, replayed: int, size: int) -> float:
    """That a random sample from so many holds none of the forged ones."""
    few, many = sorted((forged, replayed))  # the two can be exchanged
    chance = 1.0
    for drawn in range(few):
        chance *= max(0, size - many - drawn) / (size - drawn)
        if chance < 1e-12:
            return 0.0
    return chance


def could_hide(replayed: int, size: int, strata: int = 0) -> int:
    """The most forged ones that a random sample would miss more than one time in twenty.

    A second sample may hold one from each of so many equal ``strata``. Its chance of missing is the product of their
    sound shares, which is greatest where the forged ones are spread evenly.
    """
    low, high = 0, size - replayed
    while low < high:
        middle = (low + high + 1) // 2
        if chance_of_missing(middle, replayed, size) * (1 - middle / size) ** strata > 1 - CONFIDENCE:
            low = middle
        else:
            high = middle - 1
    return low


def enough(size: int, strata: int) -> int:
    """The smallest random sample in which, with one from each stratum, what could hide is under the bar."""
    forged, drawn = math.ceil(BAR * size), 0
    while chance_of_missing(forged, drawn, size) * (1 - forged / size) ** strata > 1 - CONFIDENCE:
        drawn += 1
    return drawn
