"""The versions of all that shapes a page, apart from this tool. Where they are the same, so are the pages."""

import platform
from importlib import metadata

from report import pango as library

_PACKAGES = (
    *("weasyprint", "pydyf", "pyphen", "tinycss2", "tinyhtml5", "cssselect2", "fonttools", "pillow"),
    *("matplotlib", "kiwisolver", "numpy", "jinja2", "markupsafe"),
    *(
        "markdown-it-py",
        "latex2mathml",
        "ziamath",
        "ziafont",
        "pybtex",
        "pylatexenc",
        "pypdfium2",
        "resvg-py",
    ),
)


def versions() -> dict[str, str]:
    library.typesetter()
    from weasyprint.text.ffi import ffi, fontconfig, harfbuzz, pango

    ffi.cdef("const char *hb_version_string(void); int FcGetVersion(void);", override=True)
    return {name: metadata.version(name) for name in _PACKAGES} | {
        "system": f"{platform.system()} {platform.machine()}",
        "python": ".".join(platform.python_version_tuple()[:2]),
        "Pango": str(pango.pango_version()),
        "HarfBuzz": ffi.string(harfbuzz.hb_version_string()).decode(),
        "Fontconfig": str(fontconfig.FcGetVersion()),
    }
