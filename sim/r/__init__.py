"""Studies in R, on the engine: the R package ``preregsim``, and the Python that starts its workers."""

from pathlib import Path

PACKAGE = Path(__file__).parent / "preregsim"
