"""HTML to PDF/A with WeasyPrint, which may fetch nothing but our fonts and the report's own figures."""

import contextlib
import io
import logging
import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from prereg.carrier import ATTACHMENT
from prereg.errors import PreregError

if TYPE_CHECKING:
    from report.document import Document

_FONTS = (
    *("STIXGeneral.ttf", "STIXGeneralBol.ttf", "STIXGeneralItalic.ttf", "STIXGeneralBolIta.ttf"),
    *("DejaVuSans.ttf", "DejaVuSansMono.ttf"),
)
_INSTALLERS = {
    "apt-get": "sudo apt-get install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0",
    "dnf": "sudo dnf install pango",
    "pacman": "sudo pacman -S pango",
    "zypper": "sudo zypper install libpango-1_0-0",
    "apk": "apk add pango",
    "brew": "brew install pango",
    "conda": "conda install -c conda-forge pango",
}


def typesetter() -> ModuleType:
    """Import WeasyPrint, or say how to install the library that it lacks."""
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints advice of its own
            import weasyprint
    except OSError:
        usual = _INSTALLERS["brew" if platform.system() == "Darwin" else "conda"]
        command = next((line for tool, line in _INSTALLERS.items() if shutil.which(tool)), usual)
        raise PreregError(f"Writing a PDF needs the Pango library. Install it with `{command}`.") from None
    module: ModuleType = weasyprint
    return module


@contextlib.contextmanager
def _strictly() -> Iterator[None]:
    """WeasyPrint only logs a missing glyph, image or anchor. In a report, each is an error."""
    complaints: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if "HarfBuzz-Subset" not in record.getMessage():  # it then subsets fonts by a slower route
                complaints.append(record.getMessage())

    logger, handler = logging.getLogger("weasyprint"), Collector(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
    if complaints:
        raise PreregError(
            "The report cannot be typeset faithfully. For a missing glyph, install a font that has it:",
            list(dict.fromkeys(complaints))[:10],
        )


def _without_cid_sets(document: Any, pdf: Any) -> None:
    """WeasyPrint adds these lists of glyphs for version 1.4. PDF/A-3 does not need them, and finds them incomplete."""
    for item in pdf.objects:
        if isinstance(item, dict):
            item.pop("CIDSet", None)


def write(document: "Document", study: bytes | None = None) -> bytes:
    import matplotlib

    weasyprint = typesetter()
    from weasyprint.text.fonts import FontConfiguration
    from weasyprint.urls import URLFetcher, URLFetcherResponse

    fonts = Path(matplotlib.get_data_path(), "fonts", "ttf")
    allowed = document.assets | {f"asset:{name}": (fonts / name).read_bytes() for name in _FONTS}

    class Assets(URLFetcher):  # type: ignore[misc]
        def fetch(self, url: str, headers: Any = None) -> Any:
            kind = "image/svg+xml" if url.endswith(".svg") else "font/ttf"
            return URLFetcherResponse(url, allowed[url], {"Content-Type": kind})

    about = {
        "description": "The signed study",
        "relationship": "Source",
        "created": document.dated,
        "modified": document.dated,
    }
    attached = [weasyprint.Attachment(file_obj=io.BytesIO(study), name=ATTACHMENT, **about)] if study else []
    os.environ["SOURCE_DATE_EPOCH"] = str(int(document.dated.timestamp()))  # for the embedded fonts
    with _strictly():
        page = weasyprint.HTML(string=document.html, url_fetcher=Assets())
        # Version 1.4 has no object streams, which a verifier would have to parse whole to reach the attachment.
        content: bytes = page.write_pdf(
            pdf_version="1.4",
            finisher=_without_cid_sets,
            font_config=FontConfiguration(),
            pdf_variant="pdf/a-3a",
            attachments=attached,
        )
    return content
