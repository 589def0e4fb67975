"""Ed25519 public keys, as OpenSSH writes and names them."""

import base64
from typing import Protocol

from prereg.evidence.key_lists import WIRE_PREFIX
from prereg.protocol.authors import fingerprint as fingerprint


class _PublicHalf(Protocol):
    def public_bytes_raw(self) -> bytes: ...


class SigningKey(Protocol):
    """An Ed25519 private key, wherever it is kept."""

    def sign(self, data: bytes) -> bytes: ...

    def public_key(self) -> _PublicHalf: ...


def public_line(key: SigningKey) -> str:
    """The public key as OpenSSH writes it, with no comment."""
    return line_of(key.public_key().public_bytes_raw())


def line_of(raw: bytes) -> str:
    return "ssh-ed25519 " + base64.b64encode(WIRE_PREFIX + raw).decode()


def public_key(line: str) -> bytes:
    return base64.b64decode(line.split()[1])[-32:]
