"""The report's markup as runs of styled text, from which LaTeX, Markdown and plain text are written."""

import html
import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from prereg.protocol import legibility

# All markup that comes here is the tool's own, so its tags are known and its text is escaped.
_PIECE = re.compile(
    r"<!--.*?-->|<(?P<closes>/?)(?P<tag>\w+)(?P<attributes>[^>]*)>|(?P<text>[^<]+)", re.DOTALL
)
_TAGS = {"em": "em", "i": "em", "strong": "strong", "b": "strong", "code": "code", "sub": "sub", "sup": "sup"}
_CLASSES = ("error", "mark", "note", "source", "columns")


class Run(NamedTuple):
    text: str
    styles: tuple[str, ...] = ()  # from the outside in: those of `_TAGS` and `_CLASSES`, or "formula" for TeX


Words = tuple[Run, ...]


def read(markup: str) -> Words:
    runs: list[Run] = []
    opened: list[str] = []
    for piece in _PIECE.finditer(markup):
        styles = tuple(dict.fromkeys(filter(None, opened)))
        if piece["text"]:
            runs.append(Run(html.unescape(piece["text"]).replace("\u2060", ""), styles))
        elif piece["closes"]:
            opened.pop()
        elif piece["tag"] == "img":
            runs.append(Run(_attribute(piece, "alt"), ("formula",)))
        elif piece["tag"] == "br":
            runs.append(Run(" ", styles))
        elif piece["tag"] and piece["tag"] != "wbr":
            kind = _attribute(piece, "class")
            opened.append(kind if kind in _CLASSES else _TAGS.get(piece["tag"], ""))
    return _with_notes_apart(joined(runs))


def joined(runs: Iterable[Run]) -> Words:
    """With neighbours of one style as one run."""
    merged = (
        Run(legibility.legible("".join(run.text for run in group)), styles)
        for styles, group in groupby(runs, lambda run: run.styles)
    )
    return tuple(run for run in merged if run.text)


def without(words: Words, *styles: str) -> Words:
    return joined(run for run in words if not set(styles).intersection(run.styles))


def only(words: Words, style: str) -> str:
    return " ".join(run.text.strip() for run in words if style in run.styles)


def plain(words: Words) -> str:
    """With a formula between dollar signs, and marks in brackets."""
    texts = (
        f"${text}$" if "formula" in styles else f" [{text}]" if "mark" in styles else text
        for text, styles in words
    )
    return " ".join("".join(texts).split())


def length(words: Words) -> int:
    return sum(len(run.text) for run in words)


def wrapped(words: Words, width: int) -> list[Words]:
    """In lines of about so many characters. A formula stays whole, and a mark stays with its word."""
    if length(words) <= width:
        return [words]
    lines: list[list[Run]] = [[]]
    for text, styles in words:
        for piece in [text] if "formula" in styles else re.findall(rf" ?[^ ]{{1,{max(width, 24)}}}| ", text):
            used = length(tuple(lines[-1]))
            may_break = piece.startswith(" ") or used >= 24 or (used and lines[-1][-1].text.endswith(" "))
            if used and may_break and used + len(piece) > width and "mark" not in styles and piece != " ":
                lines.append([])
            lines[-1].append(Run(piece if lines[-1] else piece.lstrip(), styles))
    return [joined(line) for line in lines]


def _with_notes_apart(words: Words) -> Words:
    """On the page a caveat has a line of its own. Here it follows in parentheses."""
    return tuple(Run(f" ({run.text})", run.styles) if "note" in run.styles else run for run in words)


def _attribute(tag: re.Match[str], name: str) -> str:
    value = re.search(rf' {name}="([^"]*)"', tag["attributes"])
    return html.unescape(value[1]) if value else ""
