"""The seal on a report or a plan: a closing PDF comment that signs every byte before it.

Attachments survive an edit of the pages, so they cannot protect them. The comment is followed by a
repeat of the file's own ``startxref``, which keeps the PDF valid.
"""

import hashlib
import re
from dataclasses import dataclass

from prereg.errors import BrokenEvidence
from prereg.evidence import envelope, records
from prereg.evidence.keys import SigningKey
from prereg.evidence.records import Record, Seal

REPORT = "report.pdf"
PLAN = "plan.pdf"
DRAFT = "prereg-draft-plan"  # the keyword of a plan that is not sealed
LARGEST = 128 << 20
_MARK = b"%prereg-seal "
_ENDING = re.compile(rb"startxref\n\d+\n%%EOF\n\Z")


def _closing(pages: bytes, sealed: bytes) -> bytes:
    ending = _ENDING.search(pages[-64:])
    return _MARK + sealed + (ending[0] if ending else b"")


def apply(pages: bytes, predicate: Seal, key: SigningKey) -> bytes:
    return pages + _closing(
        pages, records.sign(predicate, {predicate.file_name: hashlib.sha256(pages).hexdigest()}, key).content
    )


@dataclass(frozen=True)
class Sealed:
    """A seal whose signature holds, and the bytes that stand before it."""

    record: Record[Seal]
    pages: bytes

    @property
    def is_intact(self) -> bool:
        return self.record.files == {self.record.name: hashlib.sha256(self.pages).hexdigest()}

    @property
    def original(self) -> bytes:
        """The file as it was sealed. Its closing bytes have one form only, so that they too cannot change."""
        line = envelope.decode(self.record.content).encode(self.record.fingerprint)
        return self.pages + _closing(self.pages, line)


def find(name: str, content: bytes) -> Sealed:
    pages, mark, rest = content.rpartition(_MARK)
    if not mark:
        raise BrokenEvidence(f"{name} bears no seal.")
    return Sealed(records.read_as(Seal, f"The seal of {name}", rest[: rest.find(b"\n") + 1]), pages)


def is_draft_plan(content: bytes) -> bool:
    return DRAFT.encode() in content and _MARK not in content
