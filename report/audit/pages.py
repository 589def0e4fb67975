"""Comparing a report with a fresh rendering of it: its words, its ink, and all else that a viewer could act on.

The pages are the same only if all three are. Bytes alone may differ, since compression and the cutting down of
fonts depend on the machine.
"""

import contextlib
import io
import re
import zlib
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

import pypdfium2
from fontTools.ttLib import TTFont
from PIL import Image, ImageChops, ImageFilter

_SCALE = 1.5  # pixels to the point
_CONTRAST = 72  # of 255: what counts as ink that the other page lacks
_FOOTER = 50  # points at the foot of a page, whose count of pages would be the first difference
_OBJECT = re.compile(rb"(?s)\d+ 0 obj\n.*?(/Length (?P<length>\d+)>>\nstream\n|\nendobj\n)")
_STREAM_END = b"\nendstream\nendobj\n"
_PRODUCER = re.compile(rb"(?<=WeasyPrint )\d{1,3}(\.\d{1,3}){1,2}(?=[\"<])")  # in the metadata
_STORAGE = re.compile(
    rb"(?<=/Length )\d+(?=>>\nstream\n\Z)|(?<=<</Length1 )\d+|(?<=/Producer \(WeasyPrint )[\d.]+"
)
_IDENTIFIER = re.compile(rb"\([0-9a-f]{32}\)")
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
    return difference or _in_structure(published, fresh)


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


def _in_structure(published: bytes, fresh: bytes) -> PageDifference | None:
    """A script, a layer or a second index can show one viewer what it does not show another."""
    with contextlib.suppress(Exception):  # a malformed stream or font can surface as any kind of error
        if _is_built_alike(published, fresh):
            return None
    return PageDifference("it looks like a fresh rendering here, but is built otherwise", is_visible=False)


def _is_built_alike(theirs: bytes, ours: bytes) -> bool:
    """Every byte is accounted for: the same header, the same objects in the same order, and their one index."""
    (their_objects, their_end), (our_objects, our_end) = _objects(theirs), _objects(ours)
    if theirs[: their_objects[0].offset] != ours[: our_objects[0].offset] or len(their_objects) != len(
        our_objects
    ):
        return False
    offsets = iter(item.offset for item in their_objects)
    index = re.sub(rb"\d{10}(?= \d{5} n)", lambda _: b"%010d" % next(offsets), ours[our_end:])
    index = re.sub(rb"(?<=startxref\n)\d+", b"%d" % their_end, index)
    same_index = _IDENTIFIER.sub(b"", theirs[their_end:]) == _IDENTIFIER.sub(b"", index)
    return same_index and all(map(_is_same_object, their_objects, our_objects))


class _Object(NamedTuple):
    offset: int
    head: bytes
    stream: bytes  # as it is stored


def _objects(content: bytes) -> tuple[list[_Object], int]:
    """Those that follow each other with no gap, as WeasyPrint writes them, and where they end."""
    objects, at = [], content.index(b"1 0 obj\n")
    while opening := _OBJECT.match(content, at):
        end, stream = opening.end(), b""
        if opening["length"]:
            stream = content[end : end + int(opening["length"])]
            end += len(stream)
            if not content.startswith(_STREAM_END, end):
                break
            end += len(_STREAM_END)
        objects.append(_Object(at, opening[0], stream))
        at = end
    return objects, at


def _is_same_object(theirs: _Object, ours: _Object) -> bool:
    if _STORAGE.sub(b"", theirs.head) != _STORAGE.sub(b"", ours.head):
        return False
    if theirs.stream == ours.stream:
        return True
    unpacker, expected = zlib.decompressobj(), zlib.decompress(ours.stream)
    content = unpacker.decompress(theirs.stream, 2 * len(expected) + (1 << 20))
    if not unpacker.eof or unpacker.unused_data:
        return False
    if b"/Length1 " in ours.head:  # a font
        return _programs(content) <= _programs(expected)
    return _PRODUCER.sub(b"", content) == _PRODUCER.sub(b"", expected)


def _programs(content: bytes) -> set[bytes]:
    """What in a font could draw a glyph otherwise at some size: its hints, bitmaps and colours."""
    font = TTFont(io.BytesIO(content))
    glyphs = (font["glyf"][name] for name in font.getGlyphOrder())
    hints = {glyph.program.getBytecode() for glyph in glyphs if hasattr(glyph, "program")} - {b""}
    return hints | {font.reader[tag] for tag in font.reader.tables if tag not in _PLAIN_TABLES}
