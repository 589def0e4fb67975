"""What R and Python run as they start inside a step. The tool itself imports none of it."""

from pathlib import Path

FOLDER = Path(__file__).parent
