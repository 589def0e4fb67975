"""What the commands' plots share: their style, the shortening of labels, and the files' formats."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from prereg.errors import BadInput

# Labels are the user's text, and never mathematics. The salt fixes the ids in an SVG.
_STYLE = {"text.parse_math": False, "text.usetex": False, "svg.hashsalt": "prereg", "font.size": 9}
_UNDATED = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def file_format(path: Path) -> str:
    """The format that a file's name asks for: png, svg or pdf. Any other is refused."""
    if (kind := path.suffix[1:].lower()) not in _UNDATED:
        raise BadInput(f"A plot cannot be written as {path}. End its name in .png, .svg or .pdf.")
    return kind


def shortened(label: str, most: int) -> str:
    """A label's printable characters, cut to at most this many with an ellipsis."""
    label = "".join(filter(str.isprintable, label))
    return label if len(label) <= most else label[: most - 1] + "…"


def rendered(draw: Callable[[], Figure], path: Path) -> bytes:
    """The content for a file of this name. It holds no date, so the same figure gives the same bytes."""
    kind, buffer = file_format(path), io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box, which says as much
        draw().savefig(buffer, format=kind, dpi=150, metadata=_UNDATED[kind])
    return buffer.getvalue()
