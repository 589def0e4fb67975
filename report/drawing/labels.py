"""Fitting words and numbers into a figure. Lengths are in points, unless they are said to be in inches."""

import math
import re
from collections.abc import Sequence
from typing import Any

from matplotlib import ticker
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from prereg.tables import digits
from report.drawing import fonts

WIDTH = 6.6  # inches: the text block
TALLEST = 8.2  # inches
LINE = 1.25 / 72  # inches, for each point of a font's size
_HANDLE = 45  # what a legend's entry takes beside its name
_MOST_GROWTH = 1.12  # of a figure, to take in its labels


def wrap(text: str, room: float, size: float = 8.5) -> str:
    """The text in lines no wider than ``room``. They break at a space or an underscore, or else inside a word."""
    lines = [""]
    for word in re.findall(r"[^\s_]*_+|[^\s_]+ ?| ", " ".join(text.split())):
        for piece in [word] if fonts.width(word.rstrip(), size) <= room else word:
            if lines[-1] and fonts.width((lines[-1] + piece).rstrip(), size) > room:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.strip() for line in lines)


def lines(*texts: str) -> int:
    """The number of lines in the longest of these wrapped texts."""
    return max((text.count("\n") + 1 for text in texts), default=1)


def legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    """Put a legend above the figure, in as many columns as fit.

    The figure grows by all but the legend's first line.
    """
    size = 9 if len(names) <= 10 else 8
    names = [wrap(name, 72 * WIDTH / min(2, len(names)) - _HANDLE - 5, size) for name in names]
    needs = [max(fonts.width(line, size) for line in name.split("\n")) + _HANDLE for name in names]
    across = len(names) if sum(needs) <= 72 * WIDTH else max(1, int(72 * WIDTH // max(needs)))
    figure.legend(handles, names, loc="outside upper center", ncols=across, frameon=False, fontsize=size)
    down = math.ceil(len(names) / across) * (lines(*names) + 0.3) - 1.3
    figure.set_figheight(min(TALLEST, figure.get_figheight() + down * size * LINE))


def number(value: float) -> str:
    return digits.scientific(value) if _is_long(value) else f"{value:.9g}".replace("-", "−")


def _is_long(value: float) -> bool:
    return abs(value) >= 1e6 or digits.is_extreme(value)


class Ticks(ticker.ScalarFormatter):
    """Tick labels that each carry its whole number, where matplotlib would put a factor or an offset in a corner."""

    def __init__(self) -> None:
        super().__init__(useOffset=False)
        self.set_scientific(False)

    def format_ticks(self, values: list[float]) -> list[str]:
        size = max(map(abs, values), default=0)
        if _is_long(size):
            return [digits.scientific(value if abs(value) > size * 1e-12 else 0) for value in values]
        return super().format_ticks(values)


def spell_ticks(figure: Figure) -> None:
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if type(axis.get_major_formatter()) is ticker.ScalarFormatter:
            axis.set_major_formatter(Ticks())


def frame(figure: Figure) -> Bbox | None:
    """The box, in inches, that takes in the labels which stand out of a drawn figure; None if none does."""
    own = figure.bbox_inches
    whole = Bbox.union([own, figure.get_tightbbox()])
    if whole.width > own.width * _MOST_GROWTH or whole.height > own.height * _MOST_GROWTH:
        raise ValueError(too_long(figure))
    return whole.padded(0.01) if whole.width > own.width or whole.height > own.height else None


def too_long(figure: Figure) -> str:
    longest = max((text.get_text() for text in figure.findobj(Text)), key=len).replace("\n", " ")
    return f"a figure has no room for its labels, such as “{longest[:80]}”; shorten them, or narrow `where`"
