"""What ``status`` and ``amend`` say of the next run."""

from collections.abc import Iterator
from pathlib import Path


def after_amending(root: Path, key_file: Path | None) -> Iterator[str]:
    yield "Next: `prereg run`."
