"""A program that turns a PNG, SVG or PDF on its input into a plain PNG on its output.

The file is the author's, and an auditor's machine draws it. So this runs in a process of its own, which can be
stopped, and it uses none of the machine's fonts. A refusal is a sentence on the output, with the status ``REFUSED``.
"""

import contextlib
import io
import re
import sys
from functools import cache
from xml.etree import ElementTree

from PIL import Image

REFUSED = 3
MOST_PIXELS = 40_000_000  # of a PNG
_SIDE = 2400  # pixels on the longer side, which is 360 to the inch across the page
_MOST_ELEMENTS = 500_000  # of an SVG
_MEMORY = 4 << 30
_EMBEDDED = re.compile(
    r"(?P<kind>data:image/(png|jpe?g);base64,)(?P<data>(iVBORw0KGgo|/9j/)[A-Za-z0-9+/]*={0,2})"
)


class Refusal(Exception):
    """Why a file cannot be placed, in words for its author."""


def from_png(content: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(content), formats=["PNG"])
    if image.width * image.height > MOST_PIXELS:
        raise Refusal(f"it has over {MOST_PIXELS:,} pixels; save it at a lower resolution")
    if image.mode.startswith("I"):  # 16 bits of grey, which a conversion would clip
        return image.point(lambda level: level / 257).convert("L")
    return image


def from_pdf(content: bytes) -> Image.Image:
    import pypdfium2

    # With a source of fonts that has none, PDFium falls back on those that are built into it.
    pypdfium2.raw.FPDF_SetSystemFontInfo(_no_fonts())
    document = pypdfium2.PdfDocument(content)
    if len(document) != 1:
        raise Refusal(f"it has {len(document)} pages; save each figure in a file of its own")
    page = document[0]
    image: Image.Image = page.render(scale=(_SIDE - 1) / max(page.get_size())).to_pil()
    return image


def from_svg(content: bytes, fonts: str) -> Image.Image:
    import resvg_py

    if b"<!ENTITY" in content.replace(b"\0", b""):
        raise Refusal("it defines XML entities; save it as plain SVG")
    root = ElementTree.fromstring(content)
    for count, element in enumerate(root.iter()):
        if count > _MOST_ELEMENTS:
            raise Refusal(f"it has over {_MOST_ELEMENTS:,} elements; save it as PNG")
        tag = element.tag.rpartition("}")[2]
        if tag == "foreignObject":
            raise Refusal("it holds HTML, which would be left out; save it as PNG or PDF")
        for name, address in element.attrib.items():
            if name.rpartition("}")[2] == "href" and not _is_inside(tag, address):
                raise Refusal(f"it refers to “{address[:60]}”, outside itself; embed that as PNG or JPEG")
    drawn = resvg_py.svg_to_bytes(
        svg_string=ElementTree.tostring(root, encoding="unicode"),
        width=_SIDE,
        height=_SIDE,
        dpi=96,
        skip_system_fonts=True,
        font_dirs=[fonts],
        font_family="DejaVu Sans",
        serif_family="DejaVu Sans",  # also for any family that is not here
        sans_serif_family="DejaVu Sans",
        monospace_family="DejaVu Sans Mono",
    )
    return from_png(drawn)


def _is_inside(tag: str, address: str) -> bool:
    """The renderer takes an image's address for a file's name, unless it is sound data. It follows no link."""
    if tag in ("image", "feImage") and (embedded := _EMBEDDED.fullmatch("".join(address.split()))):
        return address.startswith(embedded["kind"]) and len(embedded["data"]) % 4 == 0
    if tag == "feImage":
        return bool(re.fullmatch(r"#[\w-]+", address))
    return tag == "a" or (tag != "image" and address.startswith("#"))


@cache  # PDFium keeps the address
def _no_fonts() -> object:
    import pypdfium2

    return pypdfium2.raw.FPDF_SYSFONTINFO(version=1)


def main(kind: str, fonts: str) -> int:
    import resource

    with contextlib.suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    content = sys.stdin.buffer.read()
    try:
        image = (
            from_svg(content, fonts)
            if kind == "svg"
            else from_pdf(content)
            if kind == "pdf"
            else from_png(content)
        )
        image = image.convert("RGBA")
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # a malformed file can surface as any kind of error
        print(
            error
            if isinstance(error, Refusal)
            else f"it cannot be read as {kind.upper()}; have the step save it again"
        )
        return REFUSED
    page = Image.new("RGB", image.size, "white")
    page.paste(image, mask=image)
    page.thumbnail((_SIDE, _SIDE), Image.Resampling.LANCZOS)
    page.save(sys.stdout.buffer, "PNG", compress_level=3)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
