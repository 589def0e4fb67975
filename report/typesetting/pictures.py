"""A figure that one of the study's steps drew.

It reaches the page as pixels, whatever its format. Pixels hold no link, script or font, and stay in their box.
"""

import subprocess
import sys
from functools import lru_cache

from prereg import files
from prereg.evidence.records import is_plain_path
from prereg.folder import patterns
from prereg.folder.selection import EARLIER, PILOT, RESULTS
from prereg.protocol import Protocol
from report.citing.subject import Output
from report.drawing import fonts
from report.typesetting import rasterising

KINDS = ("png", "svg", "pdf")
LARGEST = 20 << 20
MOST = 50  # in one report
_SECONDS = 120


def check_name(name: str, protocol: Protocol) -> None:
    """Refuse what can be told before the run: a file that no step could make, or that would not travel."""
    folder, _, within = name.partition("/")
    is_output = folder == RESULTS and is_plain_path(name) and within.partition("/")[0] not in (PILOT, EARLIER)
    if not is_output or _kind(name) not in KINDS:
        raise ValueError(
            f"“{name[:80]}” is no figure of the study; name a PNG, SVG or PDF that a step writes under results/"
        )
    if not patterns.within(protocol.files.publish_results)(within):
        raise ValueError(
            f"the report must carry {name}, for anyone to read, so that an audit can draw the page again. "
            f'If it shows nothing private, list it under [files] as publish_results = ["{within}"]'
        )


def as_png(name: str, output: Output) -> bytes:
    if output.path.stat().st_size > LARGEST:
        raise ValueError(f"{name} is over {LARGEST >> 20} MB; save it as a smaller PNG")
    return _drawn(name, files.read_signed(output.path, output.digest, LARGEST))


@lru_cache(maxsize=MOST)  # an audit composes a report more than once
def _drawn(name: str, content: bytes) -> bytes:
    # A machine that is too slow or too small says nothing against the author, so that is no ValueError.
    command = [sys.executable, "-P", rasterising.__file__, _kind(name), str(fonts.FOLDER)]
    try:
        done = subprocess.run(command, input=content, capture_output=True, timeout=_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise TimeoutError(
            f"{name} took over {_SECONDS} seconds to draw. Have its step save it as PNG"
        ) from None
    if done.returncode == rasterising.REFUSED:
        raise ValueError(f"{name} cannot be placed: {done.stdout.decode(errors='replace').strip()}")
    if done.returncode:
        raise ChildProcessError(f"{name} could not be drawn on this machine. Have its step save it as PNG")
    return done.stdout


def _kind(name: str) -> str:
    return name.rpartition(".")[2].lower()
