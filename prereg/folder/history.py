"""Keeping what each registration and run signed, so that a later report can show what has changed."""

from pathlib import Path

from prereg.evidence.records import Record, Registration, RunEnd
from prereg.folder.manifest import Manifest


def keep_registration(root: Path, study: Manifest, record: Record[Registration]) -> None:
    """Called just before the record is stored."""


def keep_run(root: Path, end: Record[RunEnd]) -> None:
    """Called once a complete run's outputs are under results/."""
