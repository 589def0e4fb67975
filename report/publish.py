"""From a study's folder to its PDF."""

from dataclasses import replace
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from prereg import (
    atomic,
    environment,
    keyring,
    keys,
    piloting,
    published,
    seal,
    store,
    trust,
    verification,
    workspace,
)
from prereg.records import Seal
from prereg.seal import REPORT
from prereg.selection import RESULTS
from report import document, pango, pdf, subject, toolchain


def report(root: Path, trusted: trust.Signers, key_file: Path | None) -> list[str]:
    """Write results/report.pdf, and return the names of the study's files that it carries."""
    with store.locked(root):
        study = replace(verification.verify(root, verification.Expectations(trusted), "report"), report=None)
        study.require_trust()
        published.withheld(study, ())  # refuses a private table of a check, before it is missed in a rule
        key = keyring.signing_key(key_file, root)
        composed = document.compose(subject.of_run(study, keys.fingerprint(keys.public_line(key))))
        atomic.write(root / RESULTS / REPORT, sealed(study, composed, key))
    return list(published.carried(study, published.withheld(study, composed.cited)))


def sealed(study: verification.Verified, composed: document.Document, key: Ed25519PrivateKey) -> bytes:
    """The PDF, with the study inside it and a seal over all its bytes."""
    says = Seal(
        number=study.run.says.number,
        previous=study.run.digest,
        signer=keys.public_line(key),
        signed_at=study.run.says.signed_at,
        withheld=published.withheld(study, composed.cited),
        product=environment.product_digest(),
        typesetting=toolchain.versions(),
    )
    return seal.apply(pdf.write(composed, published.archive(study, says.withheld)), says, key)


def pilot(root: Path, options: piloting.Options, watch: workspace.Watcher) -> piloting.Pilot:
    with store.locked(root):
        pango.typesetter()  # before the run, not after it
        done = piloting.pilot(root, options, watch)
        atomic.write(done.folder / REPORT, pdf.write(document.compose(subject.of_pilot(done))))
    return done
