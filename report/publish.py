"""From a study's folder to its PDF."""

from pathlib import Path

from prereg import atomic, runner, store, trust, verification, workspace
from prereg.selection import RESULTS
from prereg.verification import REPORT
from report import pdf, subject


def report(root: Path, trusted: trust.Signers) -> Path:
    with store.locked(root):
        study = verification.verify(root, trusted)
        study.require_trust()
        return _write(subject.of_run(study), root / RESULTS / REPORT)


def pilot(root: Path, jobs: int | None, watch: workspace.Watcher) -> Path:
    with store.locked(root):
        pdf.typesetter()  # before the run, not after it
        done = runner.pilot(root, jobs, watch)
        return _write(subject.of_pilot(done), done.folder / REPORT)


def _write(about: subject.Subject, path: Path) -> Path:
    from report import document

    atomic.write(path, pdf.write(document.compose(about)))
    return path
