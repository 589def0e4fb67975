"""Starting a study, for ``prereg init``."""

from importlib.metadata import EntryPoints, distribution


def offered_examples() -> EntryPoints:
    """Whole studies that can be copied. Each loads as a function that returns its files' contents, by path."""
    return distribution("prereg-verifier").entry_points.select(group="prereg.examples")
