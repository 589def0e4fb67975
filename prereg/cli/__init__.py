"""The command line: parsing and printing only."""

from prereg.cli.commands import main

__all__ = ["main"]
