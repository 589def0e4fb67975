"""The only fonts that a report may use. They come with matplotlib, and so are the same on every machine."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager, ft2font

from prereg.errors import PreregError
from prereg.protocol.legibility import legible

FOLDER = Path(matplotlib.get_data_path(), "fonts", "ttf")
REGULAR, BOLD, ITALIC = "STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic"
_FILES = (
    *(REGULAR, BOLD, ITALIC, "STIXGeneralBolIta"),
    *("DejaVuSerif", "DejaVuSerif-Bold", "DejaVuSerif-Italic", "DejaVuSerif-BoldItalic"),
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSans-BoldOblique"),
    *("DejaVuSansMono", "DejaVuSansMono-Bold"),
)
# The families that stylesheets name. A character comes from the first font that has it.
_FAMILIES = {
    "Text": ("STIXGeneral", "DejaVu Serif", "DejaVu Sans", "DejaVu Sans Mono"),
    "Fixed": ("DejaVu Sans Mono", "DejaVu Sans", "STIXGeneral", "DejaVu Serif"),
}
# Matplotlib takes one face from each family. These upright faces have letters that their italics lack,
# so each is also a family of its own.
_UPRIGHT = {REGULAR: "Upright serif", "DejaVuSans": "Upright sans"}
FIGURE_FAMILIES = ["STIXGeneral", "DejaVu Serif", *_UPRIGHT.values()]
# The language is dropped, with its own forms of letters, since part of it comes from the machine's locale.
_RULES = """
<match target="pattern"><edit name="lang" mode="delete_all"/></match>
<match target="font">
  <edit name="hinting" mode="assign"><bool>false</bool></edit>
  <edit name="fontfeatures" mode="append"><string>locl off</string></edit>
</match>
"""


def lacking(character: str) -> str:
    """The complaint about a character that no font has."""
    name = unicodedata.name(character, "")
    shown = f"“{character}” " if character.isprintable() else ""
    return f"no font of the report has the character {shown}({f'U+{ord(character):04X} {name}'.strip()})"


def lacking_in(text: str) -> list[str]:
    """A complaint for each character that would have to be printed, and that no font has."""
    wanted = (c for c in dict.fromkeys(legible(text)) if not c.isascii() and not c.isspace())
    return [lacking(c) for c in wanted if not any(_opened(name).get_char_index(ord(c)) for name in _FILES)]


def width(text: str, size: float, face: str = REGULAR) -> float:
    """The width of one line, in points, without kerning."""
    return size * sum(_advance(character, face) for character in text)


def for_pages() -> Any:
    """WeasyPrint's configuration of fonts, with none of the machine's fonts or rules.

    The files are read where they are. With ``@font-face``, WeasyPrint would copy them to a temporary folder.
    """
    from weasyprint.text.ffi import ffi, fontconfig, pangoft2
    from weasyprint.text.fonts import FontConfiguration

    if not hasattr(fontconfig, "FcConfigCreate"):
        ffi.cdef("FcConfig * FcConfigCreate (void); FcBool FcConfigSetCurrent (FcConfig *config);")
    own = ffi.gc(fontconfig.FcConfigCreate(), fontconfig.FcConfigDestroy)
    aliases = "".join(
        f'<alias binding="same"><family>{alias}</family><prefer>'
        + "".join(f"<family>{family}</family>" for family in families)
        + "</prefer></alias>"
        for alias, families in _FAMILIES.items()
    )
    fontconfig.FcConfigParseAndLoadFromMemory(own, f"<fontconfig>{aliases}{_RULES}</fontconfig>".encode(), 1)
    for name in _FILES:
        if not fontconfig.FcConfigAppFontAddFile(own, bytes(FOLDER / f"{name}.ttf")):
            raise PreregError(f"The font {FOLDER / name}.ttf cannot be read. Install matplotlib again.")
    configuration = FontConfiguration()
    configuration._config = own
    fontconfig.FcConfigSetCurrent(own)  # Pango takes its rules from the process's configuration
    pangoft2.pango_fc_font_map_set_config(ffi.cast("PangoFcFontMap *", configuration.font_map), own)
    return configuration


@contextmanager
def for_figures() -> Iterator[None]:
    """Hide the machine's fonts from matplotlib, even one that has the name of ours."""
    manager: Any = font_manager.fontManager
    installed, manager.ttflist = manager.ttflist, _entries()
    manager._findfont_cached.cache_clear()
    try:
        yield
    finally:
        manager.ttflist = installed
        manager._findfont_cached.cache_clear()


@cache
def _entries() -> list[font_manager.FontEntry]:
    """matplotlib's own fonts, as entries for its font manager. Formulas need more of them than text does."""
    names = sorted(path.stem for path in FOLDER.glob("*.ttf") if not path.name.startswith("LastResort"))
    entries = {name: font_manager.ttfFontProperty(_opened(name)) for name in names}
    return [*entries.values(), *(replace(entries[name], name=family) for name, family in _UPRIGHT.items())]


@cache
def _opened(name: str) -> ft2font.FT2Font:
    return ft2font.FT2Font(str(FOLDER / f"{name}.ttf"))


@cache
def _advance(character: str, face: str) -> float:
    """A character's width, in ems. Any face may stand in for one that lacks the character, so the widest counts."""
    if unicodedata.category(character) == "Cf":  # invisible
        return 0
    having = [name for name in (face, *_FILES) if _opened(name).get_char_index(ord(character))]
    fonts = map(_opened, [face] if face in having else having)
    return max(
        (
            font.load_char(ord(character), ft2font.LoadFlags.NO_SCALE).horiAdvance / font.units_per_EM
            for font in fonts
        ),
        default=1,
    )
