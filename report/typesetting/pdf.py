"""HTML to PDF/A with WeasyPrint, which may fetch nothing but the report's own figures."""

import contextlib
import gc
import io
import logging
import os
import re
import warnings
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from prereg.errors import PreregError
from prereg.folder.attachment import ATTACHMENT
from report.pango import typesetter
from report.typesetting import overflow, vectors

if TYPE_CHECKING:
    from report.typesetting.floats import Illustration, Picture, PrintedTable

# WeasyPrint says this of a machine that has no fonts. A report uses none of the machine's.
warnings.filterwarnings("ignore", ".*Expect ugly output", module="weasyprint")


@dataclass(frozen=True)
class Document:
    html: str
    assets: dict[str, bytes]
    dated: datetime
    cited: tuple[str, ...]  # tables
    unprinted: tuple[str, ...]  # tables that were asked for whole, and left out
    illustrations: "tuple[Illustration, ...]"
    tables: "tuple[PrintedTable, ...]" = ()
    pictures: "tuple[Picture, ...]" = ()


@contextlib.contextmanager
def _strictly() -> Iterator[None]:
    """Raise an error for a missing glyph, image or anchor, which WeasyPrint only logs."""
    from report.drawing import fonts

    complaints: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            message = record.getMessage()
            if missing := re.search(r"\.notdef glyph.*\(U\+([0-9A-F]+)\)", message, re.S):
                complaints.append(f"{fonts.lacking(chr(int(missing[1], 16)))}; write it another way")
            elif "HarfBuzz-Subset" not in message:  # it then subsets fonts by a slower route
                complaints.append(message)

    logger, handler = logging.getLogger("weasyprint"), Collector(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
    if complaints:
        raise PreregError(
            "The report cannot be typeset faithfully. Correct what is named here, and try it with `prereg pilot`:",
            list(dict.fromkeys(complaints))[:10],
        )


@contextlib.contextmanager
def rarely_collecting() -> Iterator[None]:
    """Tables and layout make millions of objects that last to the end, and Python would search them all again and again."""
    usual = gc.get_threshold()
    gc.set_threshold(1_000_000, *usual[1:])
    try:
        yield
    finally:
        gc.freeze()  # these two make all objects old, or the next allocation would search them
        gc.unfreeze()
        gc.set_threshold(*usual)


def _finish(document: Any, pdf: Any) -> None:
    """Remove the fonts' CIDSet entries, and compress the streams.

    WeasyPrint adds those lists of glyphs for version 1.4. PDF/A-3 does not need them, and finds them incomplete.
    It would compress each stream twice, at the slowest level: once for the file's identifier, and once to write it.
    """
    for item in pdf.objects:
        if isinstance(item, dict):
            item.pop("CIDSet", None)
        elif getattr(item, "compress", False):
            item.compress = False
            plain = item.data.partition(b">>\nstream\n")[2].removesuffix(b"\nendstream")
            is_packed = item.extra.get("Type") == "/EmbeddedFile"
            item.stream = [zlib.compress(plain, 1 if is_packed else 6)]
            item.extra["Filter"] = "/FlateDecode"


def laid_out(html: str, assets: Mapping[str, bytes], **options: Any) -> Any:
    """WeasyPrint's document, with its pages."""
    weasyprint = typesetter()
    from report.drawing import fonts

    class Assets(weasyprint.urls.URLFetcher):  # type: ignore[misc,name-defined]
        def fetch(self, url: str, headers: Any = None) -> Any:
            kind = "image/png" if url.endswith(".png") else "image/svg+xml"
            return weasyprint.urls.URLFetcherResponse(url, assets[url], {"Content-Type": kind})

    drawn = {url: vectors.of(assets[url]) for url in assets if url.endswith(".svg") and f'"{url}"' in html}
    # A listing's spaces are entities, which the parser reads far more slowly than the characters themselves.
    source = weasyprint.HTML(string=html.replace("&#32;", " ").replace("&#10;", "\n"), url_fetcher=Assets())
    overflow.let_long_words_break(source.etree_element)
    overflow.part_trailing_spaces(source.etree_element)
    images = {url: vector for url, vector in drawn.items() if vector}
    return source.render(font_config=fonts.for_pages(), cache=images, **options)


def write(document: Document, study: bytes | None = None) -> bytes:
    weasyprint = typesetter()
    about = {
        "description": "The signed study",
        "relationship": "Source",
        "created": document.dated,
        "modified": document.dated,
    }
    attached = [weasyprint.Attachment(file_obj=io.BytesIO(study), name=ATTACHMENT, **about)] if study else []
    os.environ["SOURCE_DATE_EPOCH"] = str(int(document.dated.timestamp()))  # for the embedded fonts
    # Version 1.4 has no object streams, which a verifier would have to parse whole to reach the attachment.
    options = {"pdf_version": "1.4", "pdf_variant": "pdf/a-3a", "attachments": attached}
    with _strictly(), rarely_collecting():
        typeset = laid_out(document.html, document.assets, **options)
        overflow.refuse(typeset.pages)
        content: bytes = typeset.write_pdf(finisher=_finish, **options)
    return content
