"""The seal on a report: a closing PDF comment that signs every byte before it.

Attachments survive an edit of the pages, so they cannot protect them. The comment is followed by a
repeat of the file's own ``startxref``, which keeps the PDF valid.
"""

import hashlib
import re

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from prereg import envelope, records
from prereg.errors import BrokenEvidence
from prereg.records import Record, Seal

REPORT = "report.pdf"
LARGEST = 128 << 20
_MARK = b"%prereg-seal "
_ENDING = re.compile(rb"startxref\n\d+\n%%EOF\n\Z")


def _closing(pages: bytes, sealed: bytes) -> bytes:
    ending = _ENDING.search(pages[-64:])
    return _MARK + sealed + (ending[0] if ending else b"")


def apply(pages: bytes, says: Seal, key: Ed25519PrivateKey) -> bytes:
    return pages + _closing(
        pages, records.sign(says, {REPORT: hashlib.sha256(pages).hexdigest()}, key).content
    )


def read(content: bytes, name: str) -> Record[Seal]:
    def broken(fault: str) -> BrokenEvidence:
        return BrokenEvidence(
            f"{name} {fault}. Get the file as its author published it: saving it from a viewer alters it."
        )

    pages, mark, rest = content.rpartition(_MARK)
    if not mark:
        raise broken("bears no seal")
    line = rest[: rest.find(b"\n") + 1]
    record = records.read_as(Seal, f"The seal of {name}", line)
    if record.files != {REPORT: hashlib.sha256(pages).hexdigest()}:
        raise broken("has changed since it was sealed")
    # The closing bytes have one form only, so that they too cannot change.
    if mark + rest != _closing(pages, envelope.decode(line).encode(record.fingerprint)):
        raise broken("has bytes added or changed after its seal")
    return record
