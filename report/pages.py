"""Comparing a report with a fresh rendering of it: its words, its ink, and all else that a viewer could act on.

The pages are the same only if all three are. Bytes alone may differ, since compression and the cutting down of
fonts depend on the machine.
"""

import io
import re
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import pypdfium2
from fontTools.ttLib import TTFont
from PIL import Image, ImageChops, ImageFilter
from pypdf import PdfReader

_SCALE = 1.5  # pixels to the point
_CONTRAST = 72  # of 255: what counts as ink that the other page lacks
_FOOTER = 50  # points at the foot of a page, whose count of pages would be the first difference
_STORAGE = {"/Length", "/Length1", "/Filter", "/Producer"}
# A font's tables that say nothing of how a glyph is drawn, or whose effect is the same in every viewer.
_PLAIN_TABLES = {
    *("glyf", "loca", "head", "hhea", "hmtx", "maxp", "name", "post", "cmap", "OS/2", "gasp", "kern"),
    *("GDEF", "GPOS", "GSUB", "MATH", "FFTM"),
}


@dataclass(frozen=True)
class PageDifference:
    description: str
    is_visible: bool


def compare(published: bytes, fresh: bytes) -> PageDifference | None:
    if published == fresh:
        return None
    try:
        with pypdfium2.PdfDocument(published) as theirs, pypdfium2.PdfDocument(fresh) as ours:
            difference = _in_sight(theirs, ours)
    except pypdfium2.PdfiumError:
        return PageDifference("its pages cannot be read", is_visible=True)
    return difference or _in_objects(published, fresh)


def _in_sight(theirs: Any, ours: Any) -> PageDifference | None:
    faint = None
    for number, pages in enumerate(zip(theirs, ours, strict=False), 1):
        signed, made = (
            " ".join(page.get_textpage().get_text_bounded(bottom=_FOOTER).split()) for page in pages
        )
        if signed != made:
            at = next(place for place, (a, b) in enumerate(zip_longest(signed, made)) if a != b)
            near = slice(max(0, at - 30), at + 40)
            return PageDifference(
                f"page {number} reads “{signed[near]}” where a fresh rendering reads “{made[near]}”", True
            )
        if pages[0].get_size() != pages[1].get_size():
            return PageDifference(f"page {number} has another size than in a fresh rendering", True)
        first, second = (page.render(scale=_SCALE).to_pil().convert("RGB") for page in pages)
        if ImageChops.difference(first, second).getbbox():
            told = f"page {number} has the right words, but does not look like a fresh rendering"
            if _has_other_ink(first, second):
                return PageDifference(told, is_visible=True)
            faint = faint or PageDifference(told, is_visible=False)
    if len(theirs) != len(ours):
        return PageDifference(f"it has {len(theirs)} pages, and a fresh rendering has {len(ours)}", True)
    return faint


def _has_other_ink(first: Image.Image, second: Image.Image) -> bool:
    """Whether either has ink that the other lacks, even a pixel away."""
    for one, other in ((first, second), (second, first)):
        darker = ImageChops.subtract(other.filter(ImageFilter.MinFilter(3)), one)
        if darker.point(lambda level: 255 * (level > _CONTRAST)).getbbox():
            return True
    return False


def _in_objects(published: bytes, fresh: bytes) -> PageDifference | None:
    """A script, a layer or a note can show one viewer what it does not show another."""
    try:
        trailers = (PdfReader(io.BytesIO(content), strict=True).trailer for content in (published, fresh))
        place = _first_unlike(
            *({key: t.get(key) for key in ("/Root", "/Info", "/Encrypt")} for t in trailers)
        )
    except Exception:  # a malformed file or font can surface as any kind of error
        place = "an object that cannot be read"
    if place is None:
        return None
    return PageDifference(
        f"it looks like a fresh rendering here, but is built otherwise ({place})", is_visible=False
    )


def _first_unlike(theirs: Any, ours: Any) -> str | None:
    """The key under which two graphs of PDF objects first differ."""
    waiting, seen = [("/", theirs, ours)], set()
    while waiting:
        key, *pair = waiting.pop()
        a, b = (item.get_object() if hasattr(item, "get_object") else item for item in pair)
        if (id(a), id(b)) in seen:
            continue
        seen.add((id(a), id(b)))
        if isinstance(a, dict) and isinstance(b, dict):
            if unshared := sorted((a.keys() ^ b.keys()) - _STORAGE):
                return str(unshared[0])
            if not _same_stream(key, a, b):
                return key
            waiting += [(name, a.get(name), b.get(name)) for name in a.keys() - _STORAGE]
        elif isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
            waiting += [(key, *items) for items in zip(a, b, strict=True)]
        elif isinstance(a, dict | list) or a != b:
            return key
    return None


def _same_stream(key: str, *pair: Any) -> bool:
    theirs, ours = (item.get_data() if hasattr(item, "get_data") else b"" for item in pair)
    if key == "/Metadata":
        theirs, ours = (re.sub(rb"WeasyPrint [\d.]+", b"", content) for content in (theirs, ours))
    return theirs == ours or (key == "/FontFile2" and _programs(theirs) <= _programs(ours))


def _programs(content: bytes) -> set[bytes]:
    """What in a font could draw a glyph otherwise at some size: its hints, bitmaps and colours."""
    font = TTFont(io.BytesIO(content))
    glyphs = (font["glyf"][name] for name in font.getGlyphOrder())
    hints = {glyph.program.getBytecode() for glyph in glyphs if hasattr(glyph, "program")} - {b""}
    return hints | {font.reader[tag] for tag in font.reader.tables if tag not in _PLAIN_TABLES}
