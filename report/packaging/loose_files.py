"""The files of a package that are made for people: its README, and each table and figure.

They depend only on what the report carries, so that an audit can make them again.
"""

from collections.abc import Collection

from prereg.evidence.trust_rules.packages import DISPLAYS, README
from prereg.verify.verification import Verified
from report import export
from report.packaging import readme


def made(study: Verified, names: Collection[str]) -> dict[str, bytes]:
    """By their names in a package, whose other files have these ``names``."""
    exported = export.files(study)
    loose = {DISPLAYS + name: content for name, content in exported.items()}
    return loose | {README: readme.text(study, names, exported).encode()}
