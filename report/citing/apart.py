"""Setting a cited number apart from text that would change how it reads, across any markup between them."""

import html
import re

from markupsafe import Markup

from prereg.protocol import crowding, legibility

# Every string that comes here was written by `Ledger` or `Prose`, so its markup is known and its text escaped.
_PIECE = re.compile(
    r'(?P<number><a class="number(?P<apart> apart)?".*?</a>'
    r'(?:<span class="mark">.*?</span>)?(?:<span class="caveat">.*?</span>)?)'
    r'|<(?P<mark>span class="mark">.*?</span)>'  # the tool's own, after a sentence
    r"|<(?P<closes>/?)(?P<tag>[\w!-]+)[^>]*>|[^<]+",
    re.DOTALL,
)
_INLINE = {"a", "b", "code", "em", "i", "span", "strong"}


def set_apart(content: Markup) -> Markup:
    """The markup with each crowded number printed as ``[cited: 0.61]``. Doing so twice changes nothing."""
    if '<a class="number"' not in content:
        return content
    pieces = list(_PIECE.finditer(content))
    line, depth = [], 0  # of superscripts and subscripts
    for piece in pieces:
        tag = "span" if piece["mark"] else piece["tag"]
        if piece["number"]:
            line.append((crowding.RAISED if depth else "") + crowding.NUMBER)
        elif tag is None:
            line.append(legibility.legible(html.unescape(piece[0])))
        elif tag in ("sub", "sup"):
            depth += -1 if piece["closes"] else 1
            line.append("" if piece["closes"] else crowding.RAISED)
        elif tag not in _INLINE:
            line.append({"img": crowding.RAISED, "br": " "}.get(tag, crowding.BREAK))
    is_crowded = iter(crowding.crowded("".join(line)))
    return Markup(
        "".join(
            _bracketed(piece[0]) if piece["number"] and next(is_crowded) and not piece["apart"] else piece[0]
            for piece in pieces
        )
    )


def _bracketed(number: str) -> str:
    opening, _, rest = number.partition(">")
    inside, _, caveats = rest.partition("</a>")
    opening = opening.replace('"number"', '"number apart"')
    return f"{opening}>{crowding.OPENING}{inside}{crowding.CLOSING}</a>{caveats}"
