"""A report's numbers, tables and figures as files, so that a manuscript need not retype any."""

from pathlib import Path

from prereg.verify import published
from prereg.verify.verification import Expectations, Verified
from report.citing import subject
from report.export import contents, folder


def files(study: Verified) -> dict[str, bytes]:
    """Every exported file of a verified study, by name."""
    return contents.of(subject.of_run(study, study.run.fingerprint)).files


def export(target: Path, expected: Expectations, out: Path) -> contents.Contents:
    """Verify a study or its PDF, and write its files into ``out``."""
    with published.opened(target, expected) as study:
        study.require_trust()
        folder.require_apart(study, out)
        exported = contents.of(subject.of_run(study, study.run.fingerprint))
    folder.write(out, exported.files)
    return exported
