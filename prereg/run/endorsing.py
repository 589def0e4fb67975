"""Countersigning a plan or a report."""

from pathlib import Path

from prereg import atomic
from prereg.errors import BadInput
from prereg.evidence import keys, records
from prereg.evidence.records import Endorsement, Record
from prereg.folder import keyring
from prereg.protocol import legibility
from prereg.verify import endorsements, published
from prereg.verify.verification import Expectations

_LONGEST = 500


def endorse(
    pdf: Path, statement: str, expected: Expectations, key_file: Path | None
) -> tuple[Path, Record[Endorsement]]:
    """Verify the PDF, and write an endorsement of its bytes. A second by the same key replaces the first."""
    if not pdf.is_file():
        raise BadInput(f"{pdf} is not a file. Name the plan or the report, such as results/plan.pdf.")
    if len(statement) > _LONGEST or legibility.hidden_character(statement):
        raise BadInput(f"The statement must be plain text of at most {_LONGEST} characters. Type it again.")
    with published.opened(pdf, expected) as study:
        study.require_trust()
    sealed = study.plan or study.report
    assert sealed is not None  # a PDF opens as one or the other
    key = keyring.signing_key(key_file, None)
    predicate = Endorsement(
        number=1, previous=sealed.seal.digest, signer=keys.public_line(key), statement=statement.strip()
    )
    record = records.sign(predicate, {sealed.seal.name: sealed.digest}, key)
    whose = keys.public_key(predicate.signer).hex()[:8]
    path = (
        endorsements.home(pdf)
        / f"{sealed.seal.predicate.kind}-{sealed.digest[:8]}-by-{whose}{endorsements.ENDING}"
    )
    atomic.write(path, record.content)
    return path, record
