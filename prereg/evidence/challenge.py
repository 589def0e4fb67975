"""A blind challenge: a third party commits to a file, and opens it only to a registration that is frozen."""

import base64
import contextlib
import hashlib
import json
import tomllib
from dataclasses import dataclass

from prereg.errors import BadInput, BrokenEvidence
from prereg.evidence import keys, records
from prereg.evidence.keys import SigningKey
from prereg.evidence.records import Commitment, Record, Reveal

LARGEST = 256 << 10
PREFIX = "challenge-"  # of a late input's name


@dataclass(frozen=True)
class Opened:
    """A challenger's reveal."""

    record: Record[Reveal]

    @property
    def content(self) -> bytes:
        return base64.b64decode(self.record.predicate.content)

    @property
    def commitment(self) -> str | None:
        return self.record.predicate.previous

    @property
    def input_name(self) -> str:
        return f"{PREFIX}{self.record.digest[:16]}.json"


def parts(content: bytes) -> set[str]:
    """Hashes by which a challenge is known again: of its bytes and, if it is TOML, of its tables.

    Those are the whole document and each second-level table, such as ``[case.one]`` or an entry of
    ``[[case]]``. A table is hashed by its values, so its name, comments and layout make no difference.
    """
    pieces = [content]
    with contextlib.suppress(ValueError, RecursionError):
        document = tomllib.loads(content.decode("utf-8-sig"))
        tables = [document]
        for group in document.values():
            if isinstance(group, dict):
                tables += group.values()
            elif isinstance(group, list):
                tables += group
        pieces += [
            json.dumps(table, sort_keys=True, default=str).encode()
            for table in tables
            if isinstance(table, dict) and table
        ]
    return {hashlib.sha256(piece).hexdigest() for piece in pieces}


def seal(content: bytes, key: SigningKey) -> Record[Commitment]:
    predicate = Commitment(number=1, previous=None, signer=keys.public_line(key))
    return records.sign(predicate, sealed_subject(_salt(content, key), content), key)


def reveal(content: bytes, sealed: Record[Commitment], registration: str, key: SigningKey) -> Opened:
    if sealed.predicate.signer != keys.public_line(key):
        raise BadInput(
            f"The challenge was sealed with the key {sealed.fingerprint}. Give that one with --key."
        )
    salt = _salt(content, key)
    if sealed.files != sealed_subject(salt, content):
        raise BrokenEvidence("The challenge has changed since it was sealed. Restore it, byte for byte.")
    predicate = Reveal(
        number=1,
        previous=sealed.digest,
        signer=sealed.predicate.signer,
        registration=registration,
        commitment=sealed.content.decode(),
        salt=salt.hex(),
        content=base64.b64encode(content).decode(),
    )
    return Opened(records.sign(predicate, opened_subject(content), key))


def sealed_subject(salt: bytes, content: bytes) -> dict[str, str]:
    return {"salted-challenge": hashlib.sha256(salt + content).hexdigest()}


def opened_subject(content: bytes) -> dict[str, str]:
    return {"challenge": hashlib.sha256(content).hexdigest()}


def _salt(content: bytes, key: SigningKey) -> bytes:
    """Only the key's holder can work it out, and they can do so again: there is no further secret to lose."""
    return hashlib.sha256(key.sign(b"prereg challenge salt " + hashlib.sha256(content).digest())).digest()
