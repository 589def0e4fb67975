"""Values far from the rest of their column: those that look like errors, and honest heavy tails."""

import re

import numpy as np

from sim.arrays import Flags, Floats

_CODE = re.compile(r"-?(9+(\.9+)?|9+[78]|888+|777+)")
_TAIL = 20  # values below a gap, which tell how heavy the tail is


def gross(values: Floats, *, codes_only: bool = False) -> Flags:
    """The few values beyond a gap that the tail below it does not explain. Less will do for 999 and the like.

    A gap is the log ratio of successive distances from the median. At the end of a Pareto tail it is
    exponential, with a mean that Hill's estimator gives, so the heavier the tail, the wider the gap allowed.
    """
    negative = np.unique(values[values < 0])
    if len(negative) == 1 and negative[0] <= -9 and _is_code(negative[0]) and len(np.unique(values)) > 2:
        return values < 0
    distance = np.abs(values / 2 - np.quantile(values, 0.5, method="lower") / 2)
    ranked = np.sort(distance[distance > 0])
    logs = np.log(ranked)
    for last in np.flatnonzero(np.diff(logs) > np.log(3)):
        if last < _TAIL / 2 or len(np.unique(ranked[last + 1 :])) > 5:
            continue
        beyond, tail = distance > ranked[last], logs[max(last - _TAIL, 0) : last + 1]
        gap, heaviness = logs[last + 1] - logs[last], np.mean(tail[1:] - tail[0])
        if all(map(_is_code, np.unique(values[beyond]))):
            if gap > 3 * heaviness:
                return np.asarray(beyond)
        elif (
            not codes_only
            and gap > max(np.log(8), 12 * heaviness)
            and beyond.sum() <= max(3, len(values) / 100)
        ):
            return np.asarray(beyond)
    return np.zeros(len(values), dtype=bool)


def _is_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.15g}"))


def drawn_in(values: Floats) -> Floats:
    """The values with their tails drawn in.

    They are unchanged within three interquartile ranges of the quartiles; beyond, logarithmic, and level for
    the last 0.5%.
    """
    low, high = np.quantile(values, (0.25, 0.75))
    if low == high:  # mostly one value, so the others set the scale
        reach = np.median(np.abs(values[values != low] - low))
        low, high = low - reach, high + reach
    spread = high - low
    fences = low - 3 * spread, high + 3 * spread
    least, most = np.quantile(values, 0.005, method="higher"), np.quantile(values, 0.995, method="lower")
    near = values[values == np.clip(values, *fences)]
    values = np.clip(values, min(least, near.min()), max(most, near.max()))
    inside = np.clip(values, *fences)
    return np.asarray(inside + np.sign(values - inside) * spread * np.log1p(np.abs(values - inside) / spread))
