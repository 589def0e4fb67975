"""Ed25519 public keys, as OpenSSH writes and names them."""

import base64
import hashlib

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from prereg.evidence.key_lists import WIRE_PREFIX

PUBLIC_KEY = r"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-P][A-Za-z0-9+/]{42}"


def public_line(key: Ed25519PrivateKey) -> str:
    """The public key as OpenSSH writes it, with no comment."""
    return line_of(key.public_key().public_bytes_raw())


def line_of(raw: bytes) -> str:
    return "ssh-ed25519 " + base64.b64encode(WIRE_PREFIX + raw).decode()


def public_key(line: str) -> Ed25519PublicKey:
    return Ed25519PublicKey.from_public_bytes(base64.b64decode(line.split()[1])[-32:])


def fingerprint(line: str) -> str:
    """What ``ssh-keygen -l`` prints."""
    digest = hashlib.sha256(base64.b64decode(line.split()[1])).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")
