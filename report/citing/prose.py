"""Holding a template's own output to plain prose.

What a template's functions produce is swapped for a token while the template runs. All that is left
came from the template itself, and may hold only the numerals that ``Design`` accepts, and no markup that could
hide or fake one.
It is made legible, and a cited number that it crowds is set apart.
"""

import re
from xml.etree.ElementTree import Element

import tinyhtml5
from markupsafe import Markup, escape

from prereg.protocol.legibility import legible
from report.citing.apart import set_apart
from report.citing.numerals import HELD, Design

_TAGS = {"h2", "h3", "p", "ul", "ol", "li", "em", "strong", "i", "b", "sub", "sup", "code", "br"}
INLINE_TAGS = {"em", "strong", "i", "b", "sub", "sup", "code"}
_CLASSES = {"display", "new-page"}
_OPEN, _CLOSE = "\ue000", "\ue001"
_TOKEN = re.compile(f"{_OPEN}([a-j]+){_CLOSE}")
_TO_LETTERS, _TO_DIGITS = str.maketrans("0123456789", "abcdefghij"), str.maketrans("abcdefghij", "0123456789")


def as_typed(words: str) -> str:
    """The template's own words, with ``HELD`` for each token."""
    return _TOKEN.sub(HELD, words)


class Prose:
    def __init__(self, design: Design | None = None) -> None:
        self.design = design or Design()
        self._held: list[Markup] = []

    def hold(self, content: Markup) -> str:
        """A token for trusted content. A template can place it, but cannot read it or take it apart."""
        self._held.append(content)
        return _OPEN + str(len(self._held) - 1).translate(_TO_LETTERS) + _CLOSE

    def text(self, words: str) -> Markup:
        """The template's own words, checked and escaped, with the tokens among them filled in."""
        self._check_numerals(str(words))
        return set_apart(self.filled(words))

    def html(self, rendered: str) -> Markup:
        """The template's output as checked markup.

        It is parsed and written anew, so that an open tag or comment cannot swallow what follows.
        """
        root = tinyhtml5.parse(f"<body>{rendered}", namespace_html_elements=False)
        self._check_numerals(_text_of(root.find("body")))
        return set_apart(self._inside(root.find("body")))

    def filled(self, words: str) -> Markup:
        """Words escaped, with their tokens filled in. The caller checks the numerals of the whole paragraph."""
        pieces = _TOKEN.split(str(words))
        out = []
        for place, piece in enumerate(pieces):
            if place % 2:
                out.append(self._held[int(piece.translate(_TO_DIGITS))])
            elif _OPEN in piece or _CLOSE in piece:
                raise ValueError("a cited value cannot be altered by a filter; remove the filter")
            else:
                out.append(escape(legible(piece)))
        return Markup().join(out)

    def _check_numerals(self, words: str) -> None:
        for _, complaint in self.design.faults(as_typed(words)):
            raise complaint

    def _inside(self, element: Element) -> Markup:
        out = [self.filled(element.text or "")]
        for child in element:
            if isinstance(child.tag, str):  # a comment's tag is a function
                out.append(self._element(child))
            out.append(self.filled(child.tail or ""))
        return Markup().join(out)

    def _element(self, element: Element) -> Markup:
        tag, style = element.tag, element.get("class")
        if tag not in _TAGS:
            raise ValueError(f"<{tag}> is not allowed; a template may use {', '.join(sorted(_TAGS))}")
        if set(element.attrib) - {"class"} or (style and style not in _CLASSES):
            raise ValueError(f"<{tag}> may have no attribute but the class {' or '.join(sorted(_CLASSES))}")
        opening = Markup('<{} class="{}">').format(tag, style) if style else Markup("<{}>").format(tag)
        return opening if tag == "br" else opening + self._inside(element) + Markup("</{}>").format(tag)


def _text_of(element: Element) -> str:
    """As it is read: no inline tag or comment parts two digits."""
    if not isinstance(element.tag, str):
        return ""
    edge = "" if element.tag in INLINE_TAGS else "\n"
    inside = "".join(_text_of(child) + (child.tail or "") for child in element)
    return edge + (element.text or "") + inside + edge
