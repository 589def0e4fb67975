"""Long tables, as lines of fixed-width type.

Laying out a table costs time by the cell. A listing is laid out by the line, which is some twenty times faster.
"""

import html
import re
from collections.abc import Sequence
from itertools import groupby

from markupsafe import Markup, escape

from report.citing.ledger import COLUMN
from report.drawing import fonts
from report.typesetting import widths
from report.typesetting.typeset import Part, Strip

SHORT = 72  # lines: a longer table of the standard report is a listing
_SIZE, _FACE = 6.0, "DejaVuSansMono"  # as in style.css
_LETTER = 0.6021 * _SIZE  # points
_LARGER, _MOST_LARGER = 7.0, 400  # a narrow table of up to so many lines has larger type
_ROOM = int(widths.PAGE / _LETTER) - 1  # letters
_WIDEST = 44  # letters, of a column; a longer text wraps
_BLOCK = 12  # lines that stay on one page, where the keys do not group them
_NOTE = re.compile(r'<span class="note">(.*?)</span>')
_ERROR = re.compile(r'<span class="error">(.*?)</span>')
_AFTER = re.compile(r'<span class="mark">.*|\[\d+\]$')
_TAG = re.compile(r"<[^>]*>|\u2060|&#8288;")


def parts(
    leading: Sequence[Strip], strips: Sequence[Strip], labels: Sequence[str] | None = None
) -> list[Part]:
    """As ``typeset.parts``. A caveat is a number in brackets, which the foot of its part explains."""
    keys, columns = [_Column(strip) for strip in leading], [_Column(strip) for strip in strips]
    needs = [widths.Need(column.width + 2, column.width + 2) for column in columns]
    room = _ROOM + 2 - sum(key.width + 2 for key in keys)
    return [
        Part(_part([*keys, *(columns[n] for n in part)], labels), [*leading, *(strips[n] for n in part)])
        for part in widths.divide(needs, range(len(needs)), room)
    ]


def share_of_page(strips: Sequence[Strip]) -> float:
    return sum(_Column(strip).width + 2 for strip in strips) / _ROOM


class _Column:
    """A strip's heading and cells, each as lines of markup that are padded to one width."""

    def __init__(self, strip: Strip) -> None:
        self.notes: dict[str, str] = {}  # each with its sign
        self.sources = "".join(dict.fromkeys(m[0] for cell in strip.cells[:1] for m in COLUMN.finditer(cell)))
        self._is_figures = strip.kind == "figures"
        texts = {cell: _NOTE.sub(self._sign, _ERROR.sub(r"\1", COLUMN.sub("", cell))) for cell in strip.cells}
        if self._is_figures:  # digits stand under digits, whatever follows them
            after = {cell: _letters(_plain("".join(_AFTER.findall(text)))) for cell, text in texts.items()}
            most = max(after.values())
            texts = {cell: text + " " * (most - after[cell]) for cell, text in texts.items()}
        self.heading = _plain(strip.heading)
        longest_word = max(map(_letters, self.heading.split()), default=1)
        self.width = min(_WIDEST, max(min(longest_word, 16), *(_letters(_plain(t)) for t in texts.values())))
        lines = {cell: self.padded(text) for cell, text in texts.items()}
        self.cells = [lines[cell] for cell in strip.cells]

    def padded(self, text: str) -> list[str]:
        lines = [text] if _letters(_plain(text)) <= self.width else _wrapped(text, self.width)
        gaps = (" " * (self.width - _letters(_plain(line))) for line in lines)
        return [gap + line if self._is_figures else line + gap for gap, line in zip(gaps, lines, strict=True)]

    def _sign(self, note: re.Match[str]) -> str:
        return self.notes.setdefault(note[1], f"[{len(self.notes) + 1}]")


def _part(columns: list[_Column], labels: Sequence[str] | None) -> Markup:
    def line(cells: list[list[str]]) -> str:
        return "\n".join(
            "  ".join(
                cell[n] if n < len(cell) else " " * column.width
                for cell, column in zip(cells, columns, strict=True)
            ).rstrip(" ")
            for n in range(max(map(len, cells)))
        )

    lines = [line([column.cells[place] for column in columns]) for place in range(len(columns[0].cells))]
    blocks: list[list[str]] = [[]]
    for _, group in groupby(range(len(lines)), lambda place: labels[place] if labels else place):
        if len(blocks[-1]) >= _BLOCK:
            blocks.append([])
        blocks[-1] += [lines[place] for place in group]
    is_narrow = sum(column.width + 2 for column in columns) - 2 <= _ROOM * _SIZE / _LARGER
    style = ' class="larger"' if is_narrow and len(lines) <= _MOST_LARGER else ""
    head = _kept(line([column.padded(str(escape(column.heading))) for column in columns]))
    body = "".join(f'<tr class="lines"><td{style}>{_kept(chr(10).join(block))}</td></tr>' for block in blocks)
    notes = " ".join(
        f"{escape(column.heading)} {sign}: {note}."
        for column in columns
        for note, sign in column.notes.items()
    )
    foot = f'<tr class="foot"><td>{notes}</td></tr>' if notes else ""
    sources = "".join(column.sources for column in columns)
    return Markup(
        f'{sources}<thead><tr class="lines"><th{style}>{head}</th></tr></thead><tbody>{body}{foot}</tbody>'
    )


def _kept(lines: str) -> str:
    """With its spaces as entities, since a run of plain ones is printed as one."""
    return lines.replace("  ", "&#32;&#32;").replace("\n", "&#10;")


def _plain(markup: str) -> str:
    return html.unescape(_TAG.sub("", markup))


def _letters(text: str) -> int:
    """Its width, in letters of the fixed-width font."""
    return len(text) if text.isascii() else round(fonts.width(text, _SIZE, _FACE) / _LETTER)


def _wrapped(markup: str, width: int) -> list[str]:
    """The text alone, in lines that break at a space if they can."""
    lines = [""]
    for word in _plain(markup).split(" "):
        for piece in [word + " "] if _letters(word) <= width else word + " ":
            if _letters((lines[-1] + piece).rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return [str(escape(line.strip())) for line in lines]
