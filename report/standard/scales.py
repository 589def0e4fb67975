"""The two axes of a chart's panel: the scale of its values, and the places and labels of a factor's levels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from report.drawing import fonts, labels
from report.standard.points import Point

TICK = 8  # points: the size of a tick's label
_DWARFS = 1000  # a value so many times the usual one has diverged
_BLURRED = 50  # and so has one whose interval is so many times as wide as usual
_WIDE = 30  # a measure of spread that varies so many times over has a logarithmic scale
_NOISE, _PLAINLY, _LARGEST = 1e-12, 1e8, 1e300
_CROWDED = 0.07  # of an axis: levels that lie closer cannot be told apart
_LONGEST_SLANTED = 55  # points
_FEW = 8  # levels


@dataclass(frozen=True)
class Scale:
    """The range of a value axis. What lies beyond it is drawn at its edge."""

    low: float
    high: float
    is_log: bool = False

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    def clipped(self, value: float) -> float:
        return min(max(value, self.low), self.high)


def scale(single: Sequence[Point], drawn: Sequence[Point], target: float | None, kind: str) -> Scale:
    """The scale for these conditions' points and those drawn from them, on which a diverging one flattens no other.

    ``kind`` is "share" for a measure between 0 and 1, "spread" for a positive one, or "".
    """
    ordinary = list(single) if kind == "share" else _ordinary(single, kind)
    values = [point.value for point in ordinary] or [target or 0.0]
    is_log = kind == "spread" and 0 < min(values) < max(values) / _WIDE
    ends = values + ([] if target is None else [target])
    least, most, widest = min(values), max(values), max((p.upper - p.lower for p in ordinary), default=0)
    barred = (p for p in drawn if least <= p.value <= most and p.upper - p.lower <= 1.001 * widest)
    ends += [end for point in barred for end in (point.lower, point.upper) if end > 0 or not is_log]
    low, high = max(min(ends), -_LARGEST), min(max(ends), _LARGEST)
    if is_log:
        low = max(low, min(values) / 2)
        margin = (high / low) ** 0.07
        return Scale(low / margin, high * margin, is_log=True)
    margin = 0.07 * (high - low) if high - low > 1e-9 * abs(high) else 0.1 * abs(high) or 1
    if any(not low <= point.least <= point.most <= high for point in drawn):  # room for the arrowheads
        margin *= 2
    return Scale(low - margin, high + margin)


def _ordinary(points: Sequence[Point], kind: str) -> list[Point]:
    def blur(point: Point) -> float:
        return point.upper - point.lower

    def size(point: Point) -> float:
        return abs(point.value) + blur(point)

    def usual(measure: Callable[[Point], float]) -> float:
        """The median, less what is zero but for rounding, and less what has plainly diverged even if most has."""
        amounts = sorted(amount for amount in map(measure, points) if amount > _NOISE) or [math.inf]
        return median_low([amount for amount in amounts if amount <= _PLAINLY * amounts[len(amounts) // 10]])

    largest, widest = min(_DWARFS * usual(size), _LARGEST), _BLURRED * usual(blur)
    return [
        point for point in points if size(point) <= largest and (kind == "spread" or blur(point) <= widest)
    ]


def spacing(values: Sequence[float]) -> tuple[list[float], str]:
    """The places of rising numbers from 0 to 1, and the scale: "linear", "logarithmic" or "even"."""

    def spread(numbers: Sequence[float]) -> list[float]:
        return [(number / 2 - numbers[0] / 2) / (numbers[-1] / 2 - numbers[0] / 2) for number in numbers]

    def closest(places: list[float]) -> float:
        return min(b - a for a, b in pairwise(places))

    places, kind = spread(values), "linear"
    if values[0] > 0 and values[-1] > 3 * values[0]:
        logs = spread([math.log(value) for value in values])
        if closest(logs) > 1.5 * closest(places):
            places, kind = logs, "logarithmic"
    if len(values) <= _FEW and closest(places) < _CROWDED:
        return spread(range(len(values))), "even"
    return places, kind


def thinned(texts: Sequence[str], places: Sequence[float], width: float) -> list[str]:
    """The labels of an axis so many points wide, with any left blank that would touch the one before."""
    kept, edge = [], -math.inf
    for text, place in zip(texts, places, strict=True):
        half = max(fonts.width(line, TICK) for line in text.split("\n")) / 2
        has_room = place * width - half > edge + 2.5
        kept.append(text if has_room else "")
        edge = place * width + half if has_room else edge
    return kept


def as_words(texts: Sequence[str], width: float) -> list[str] | None:
    """The labels wrapped to share this width, or None if a word would break or a label take over three lines."""
    room = width / len(texts) - 2
    wrapped = [labels.wrap(text, room, TICK) for text in texts]
    words = (word for text in texts for word in text.replace("_", "_ ").split())
    fit = labels.lines(*wrapped) <= 3 and all(fonts.width(word, TICK) <= room for word in words)
    return wrapped if fit else None


def fit_slanted(texts: Sequence[str], width: float) -> bool:
    return width / len(texts) > 1.5 * TICK and all(
        fonts.width(text, TICK) <= _LONGEST_SLANTED for text in texts
    )
