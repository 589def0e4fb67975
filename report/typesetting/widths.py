"""How wide the columns of a table must be, and which of them fit on a page together. Lengths are in points.

The sizes here are those of ``style.css``.
"""

import html
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from report.drawing import fonts

PAGE = 476.0  # the text block
_PADDING = 9.0  # of a cell, with a point to spare
_SIZE = 8.8
_STYLES = {"error": (7.6, fonts.REGULAR), "mark": (6.6, fonts.BOLD), "note": (7.2, fonts.ITALIC)}
_LONGEST_WORD = 110.0  # a longer one is broken; this holds any number that is written in full
_LINES, _PARAGRAPH = 3, 120.0  # a column widens to hold a text in so many lines, up to this width
_PIECE = re.compile(
    r'<span class="(\w+)">(.*?)</span>|<img [^>]*?width: ([\d.]+)pt[^>]*>|<[^>]*>|([^<]+)', re.S
)


class Need(NamedTuple):
    least: float
    most: float  # past which more room is of no use


def of_cell(content: str, is_heading: bool = False, is_figure: bool = False) -> Need:
    """The width that a cell needs.

    A figure stays on one line with its error and its marks. Words, and a figure's note, may wrap.
    """
    content = str(content)
    plain = (_SIZE, fonts.BOLD if is_heading else fonts.REGULAR)
    line = note = word = whole = 0.0
    for style, styled, image, bare in _PIECE.findall(content.replace("<wbr>", " ")):
        text = html.unescape(re.sub("<[^>]*>", "", styled or bare))
        size, face = _STYLES.get(style, plain)
        longest = max(fonts.width(each, size, face) for each in text.split(" "))
        if style == "note":
            note += fonts.width(text, size, face)
        else:
            line += fonts.width(text, size, face) + float(image or 0) + (1 if style else 0)
        # An error or a mark clings to the word before it.
        word = word + longest + 1 if style in ("error", "mark") else max(word, longest)
        whole = max(whole, float(image or 0))
    most = max(line, note)
    least = max(line if is_figure else whole, min(word, _LONGEST_WORD), min(most / _LINES, _PARAGRAPH))
    if is_heading:  # a second line costs less here than in every row
        most *= 0.6
    return Need(least + _PADDING, max(least, most) + _PADDING)


def of_marks(content: str) -> float:
    """The width of the marks that follow a number."""
    marks = (
        (text for style, text, *_ in _PIECE.findall(content) if style == "mark") if "mark" in content else ()
    )
    return sum(
        fonts.width(html.unescape(re.sub("<[^>]*>", "", text)), *_STYLES["mark"]) + 0.8 for text in marks
    )


def widest(needs: Iterable[Need]) -> Need:
    return Need(*map(max, zip(*needs, strict=True)))


def least(needs: Iterable[Need]) -> float:
    return sum(need.least for need in needs)


def divide(needs: Sequence[Need], groups: Sequence[object], room: float) -> list[list[int]]:
    """The places of the columns, in the fewest parts that fit, and as even as can be.

    Neighbours of one group stay together if a part can hold them.
    """
    runs: list[list[int]] = []
    for _, members in groupby(range(len(needs)), groups.__getitem__):
        run = list(members)
        runs += [run] if least(needs[place] for place in run) <= room else [[place] for place in run]

    def filled(limit: float) -> list[list[int]]:
        parts: list[list[int]] = [[]]
        for run in runs:
            if parts[-1] and least(needs[place] for place in parts[-1] + run) > limit:
                parts.append([])
            parts[-1] += run
        return parts

    fewest = len(filled(room))
    trials = (filled(room * tenths / 10) for tenths in range(5, 10))
    return next((parts for parts in trials if len(parts) == fewest), filled(room))


def shares(needs: Sequence[Need], usual: Sequence[float]) -> list[float]:
    """Each column's share of the page.

    Spare room goes first to the column whose ``usual`` cell takes most lines, since that sets the height of the rows.
    What is left unwraps the columns that need little of it.
    """
    given = [need.least for need in needs]
    for _ in range(int(PAGE - sum(given))):  # a point at a time
        place = max(range(len(needs)), key=lambda place: usual[place] / given[place])
        if given[place] >= usual[place]:
            break
        given[place] += 1
    by_want = sorted(range(len(needs)), key=lambda place: needs[place].most - given[place])
    for served, place in enumerate(by_want):
        spare = max(0, PAGE - sum(given)) / (len(needs) - served)
        given[place] = max(given[place], min(needs[place].most, given[place] + spare))
    return [each / sum(given) for each in given]
