"""HTML to PDF/A with WeasyPrint, which may fetch nothing but the report's own figures."""

import contextlib
import gc
import io
import logging
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from prereg.errors import PreregError
from prereg.folder.attachment import ATTACHMENT
from report.pango import typesetter
from report.typesetting import overflow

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
def _rarely_collecting() -> Iterator[None]:
    """Layout makes millions of objects that last until it ends, and Python would search them all again and again."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _without_cid_sets(document: Any, pdf: Any) -> None:
    """Remove the fonts' CIDSet entries.

    WeasyPrint adds these lists of glyphs for version 1.4. PDF/A-3 does not need them, and finds them incomplete.
    """
    for item in pdf.objects:
        if isinstance(item, dict):
            item.pop("CIDSet", None)


def write(document: Document, study: bytes | None = None) -> bytes:
    weasyprint = typesetter()
    from weasyprint.urls import URLFetcher, URLFetcherResponse

    from report.drawing import fonts

    class Assets(URLFetcher):  # type: ignore[misc]
        def fetch(self, url: str, headers: Any = None) -> Any:
            kind = "image/png" if url.endswith(".png") else "image/svg+xml"
            return URLFetcherResponse(url, document.assets[url], {"Content-Type": kind})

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
    # A listing's spaces are entities, which the parser reads far more slowly than the characters themselves.
    html = document.html.replace("&#32;", " ").replace("&#10;", "\n")
    with _strictly(), _rarely_collecting():
        source = weasyprint.HTML(string=html, url_fetcher=Assets())
        overflow.let_long_words_break(source.etree_element)
        laid_out = source.render(font_config=fonts.for_pages(), **options)
        overflow.refuse(laid_out.pages)
        content: bytes = laid_out.write_pdf(finisher=_without_cid_sets, **options)
    return content
