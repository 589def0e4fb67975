"""Comparing a report's pages with a fresh rendering. Bytes differ between machines, so words and ink are compared."""

import re
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import pypdfium2
from PIL import Image, ImageChops, ImageFilter

_SCALE = 1.5  # pixels to the point
_CONTRAST = 72  # of 255: what counts as ink that the other page lacks
_FOOTER = 50  # points at the foot of a page


@dataclass(frozen=True)
class Comparison:
    difference: str | None
    ink_compared: bool


def compare(published: bytes, fresh: bytes) -> Comparison:
    try:
        with pypdfium2.PdfDocument(published) as theirs, pypdfium2.PdfDocument(fresh) as ours:
            return _compare(theirs, ours)
    except pypdfium2.PdfiumError:
        return Comparison("its pages cannot be read", ink_compared=False)


def _compare(theirs: Any, ours: Any) -> Comparison:
    if len(theirs) > 2 * len(ours) + 2:
        return Comparison(
            f"it has {len(theirs)} pages, and a fresh rendering has {len(ours)}", ink_compared=False
        )
    their_words, our_words = ([_words(page) for page in document] for document in (theirs, ours))
    if their_words != our_words:
        signed, made = "".join(their_words), "".join(our_words)
        if signed == made:  # the same text, broken into pages differently by another version of Pango
            return Comparison(None, ink_compared=False)
        at = next(n for n, (a, b) in enumerate(zip_longest(signed, made)) if a != b)
        page = next(
            (n for n in range(1, len(their_words)) if at < len("".join(their_words[:n]))), len(their_words)
        )
        near = slice(max(0, at - 25), at + 25)
        return Comparison(
            f"page {page} reads “{signed[near]}” where a fresh rendering reads “{made[near]}”", False
        )
    for number, (their_page, our_page) in enumerate(zip(theirs, ours, strict=True), 1):
        sized = all(abs(a - b) < 0.1 for a, b in zip(their_page.get_size(), our_page.get_size(), strict=True))
        if not sized or _other_ink(_picture(their_page), _picture(our_page)):
            return Comparison(
                f"page {number} has the right words, but does not look like a fresh rendering", True
            )
    return Comparison(None, ink_compared=True)


def _words(page: Any) -> str:
    """Less the footer, spaces and the hyphens that end lines, which depend on where lines and pages break."""
    return re.sub(r"[\s\x02\xad\u2010\ufffe-]", "", page.get_textpage().get_text_bounded(bottom=_FOOTER))


def _picture(page: Any) -> Image.Image:
    picture: Image.Image = page.render(scale=_SCALE).to_pil().convert("RGB")
    return picture


def _other_ink(first: Image.Image, second: Image.Image) -> bool:
    """Whether either has ink that the other lacks, even a pixel away."""
    if first.size != second.size:
        return True
    if not ImageChops.difference(first, second).getbbox():
        return False
    for one, other in ((first, second), (second, first)):
        darker = ImageChops.subtract(other.filter(ImageFilter.MinFilter(3)), one)
        if darker.point(lambda level: 255 * (level > _CONTRAST)).getbbox():
            return True
    return False
