"""From a study's folder to its PDF."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from prereg import atomic
from prereg.errors import BadInput
from prereg.evidence import keys, seal, trust_rules
from prereg.evidence.keys import SigningKey
from prereg.evidence.records import Seal
from prereg.evidence.seal import REPORT
from prereg.folder import environment, keyring, store
from prereg.folder.selection import RESULTS
from prereg.run import piloting
from prereg.step import Watcher
from prereg.verify import carrying, verification
from report import document, pango
from report.citing import subject
from report.typesetting import pdf, toolchain


def report(root: Path, trusted: trust_rules.Signers, key_file: Path | None) -> list[str]:
    """Write results/report.pdf, and return the names of the study's files that it carries."""
    with store.locked(root), pdf.rarely_collecting():
        study = verification.verify_all_but_the_report(root, verification.Expectations(trusted))
        study.require_trust()
        carrying.withheld(study, ())  # refuses a private table of a check, before it is missed in a rule
        key = keyring.signing_key(key_file, root)
        composed = document.compose(subject.of_run(study, keys.fingerprint(keys.public_line(key))))
        content, rows = _with_rows_that_fit(study, composed, key)
        atomic.write(root / RESULTS / REPORT, content)
    return list(carrying.carried(study, carrying.withheld(study, composed.cited), rows))


def _with_rows_that_fit(
    study: verification.Verified, composed: pdf.Document, key: SigningKey
) -> tuple[bytes, list[str]]:
    """The PDF, and the raw files in it: all that may travel, or none, since an audit needs them all."""
    rows = carrying.raw_rows(study)
    if rows and sum(os.path.getsize(study.results.paths[name]) for name in rows) < carrying.LARGEST_WITH_ROWS:
        with suppress(BadInput):  # with them, the attachment is over its own limits
            if len(content := sealed(study, composed, key, rows)) < carrying.LARGEST_WITH_ROWS:
                return content, rows
    return sealed(study, composed, key), []


def sealed(
    study: verification.Verified, composed: pdf.Document, key: SigningKey, rows: Collection[str] = ()
) -> bytes:
    """The PDF, with the study inside it and a seal over all its bytes."""
    predicate = Seal(
        number=study.run.predicate.number,
        previous=study.run.digest,
        signer=keys.public_line(key),
        signed_at=study.run.predicate.signed_at,
        withheld=carrying.withheld(study, composed.cited),
        introductions=study.chain.introductions(keys.fingerprint(keys.public_line(key))),
        product=environment.product_digest(),
        typesetting=toolchain.versions(),
    )
    return seal.apply(pdf.write(composed, carrying.archive(study, predicate.withheld, rows)), predicate, key)


def pilot(root: Path, options: piloting.PilotOptions, watch: Watcher) -> piloting.Pilot:
    with store.locked(root):
        pango.typesetter()  # before the run, not after it
        done = piloting.pilot(root, options, watch)
        atomic.write(done.folder / REPORT, pdf.write(document.compose(subject.of_pilot(done))))
    return done
