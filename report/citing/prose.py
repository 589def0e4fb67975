"""Holding a template's own output to plain prose.

What a template's functions produce is swapped for a token while the template runs. All that is left
came from the template itself, and may hold no numeral, and no markup that could hide or fake one.
It is made legible, and a cited number that it crowds is set apart.
"""

import re
from xml.etree.ElementTree import Element

import tinyhtml5
from markupsafe import Markup, escape

from prereg.protocol.legibility import legible
from prereg.protocol.sentences import bare_figure
from report.citing.apart import set_apart

_TAGS = {"h2", "h3", "p", "ul", "ol", "li", "em", "strong", "i", "b", "sub", "sup", "code", "br"}
_CLASSES = {"display", "new-page"}
_OPEN, _CLOSE = "\ue000", "\ue001"
_TO_LETTERS, _TO_DIGITS = str.maketrans("0123456789", "abcdefghij"), str.maketrans("abcdefghij", "0123456789")


class Prose:
    def __init__(self) -> None:
        self._held: list[Markup] = []

    def hold(self, content: Markup) -> str:
        """A token for trusted content. A template can place it, but cannot read it or take it apart."""
        self._held.append(content)
        return _OPEN + str(len(self._held) - 1).translate(_TO_LETTERS) + _CLOSE

    def text(self, words: str) -> Markup:
        """The template's own words, checked and escaped, with the tokens among them filled in."""
        return set_apart(self._filled(words))

    def html(self, rendered: str) -> Markup:
        """The template's output as checked markup.

        It is parsed and written anew, so that an open tag or comment cannot swallow what follows.
        """
        root = tinyhtml5.parse(f"<body>{rendered}", namespace_html_elements=False)
        return set_apart(self._inside(root.find("body")))

    def _filled(self, words: str) -> Markup:
        pieces = re.split(f"{_OPEN}([a-j]+){_CLOSE}", str(words))
        out = []
        for place, piece in enumerate(pieces):
            if place % 2:
                out.append(self._held[int(piece.translate(_TO_DIGITS))])
            elif figure := bare_figure(piece):
                raise ValueError(
                    f"bare figure in “{figure}”; print a result with cite(), a value of the protocol with "
                    "setting(), or a name such as ZUMA-7 with label()"
                )
            elif _OPEN in piece or _CLOSE in piece:
                raise ValueError("a cited value cannot be altered by a filter; remove the filter")
            else:
                out.append(escape(legible(piece)))
        return Markup().join(out)

    def _inside(self, element: Element) -> Markup:
        out = [self._filled(element.text or "")]
        for child in element:
            if isinstance(child.tag, str):  # a comment's tag is a function
                out.append(self._element(child))
            out.append(self._filled(child.tail or ""))
        return Markup().join(out)

    def _element(self, element: Element) -> Markup:
        tag, style = element.tag, element.get("class")
        if tag not in _TAGS:
            raise ValueError(f"<{tag}> is not allowed; a template may use {', '.join(sorted(_TAGS))}")
        if set(element.attrib) - {"class"} or (style and style not in _CLASSES):
            raise ValueError(f"<{tag}> may have no attribute but the class {' or '.join(sorted(_CLASSES))}")
        opening = Markup('<{} class="{}">').format(tag, style) if style else Markup("<{}>").format(tag)
        return opening if tag == "br" else opening + self._inside(element) + Markup("</{}>").format(tag)
