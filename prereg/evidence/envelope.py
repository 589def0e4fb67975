"""DSSE envelopes with one Ed25519 signature."""

import base64
import hashlib
import json
from dataclasses import dataclass

from prereg.evidence import primitives
from prereg.evidence.keys import SigningKey

PAYLOAD_TYPE = "application/vnd.in-toto+json"


@dataclass(frozen=True)
class Envelope:
    payload: bytes
    signature: bytes

    @property
    def digest(self) -> str:
        """The record's name. Envelopes are malleable (spacing, key ids), so it is the payload's hash."""
        return hashlib.sha256(self.payload).hexdigest()

    def encode(self, key_id: str) -> bytes:
        """One line of JSON. The key id is a hint for other tools, and is not signed."""
        document = {
            "payloadType": PAYLOAD_TYPE,
            "payload": base64.b64encode(self.payload).decode(),
            "signatures": [{"keyid": key_id, "sig": base64.b64encode(self.signature).decode()}],
        }
        return json.dumps(document, separators=(",", ":")).encode() + b"\n"

    def signed_by(self, key: bytes) -> bool:
        return primitives.ed25519_holds(key, self.signature, _pre_authentication_encoding(self.payload))


def _pre_authentication_encoding(payload: bytes) -> bytes:
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def seal(payload: bytes, key: SigningKey) -> Envelope:
    return Envelope(payload, key.sign(_pre_authentication_encoding(payload)))


def _from_base64(text: str) -> bytes:
    """DSSE lets a writer use the standard alphabet or the URL-safe one, which often goes without padding."""
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)


def decode(content: bytes) -> Envelope:
    """Unwrap an envelope without checking its signature. Raises ValueError."""
    try:
        document = json.loads(content)
    except RecursionError:
        document = None
    match document:
        case {"payloadType": kind, "payload": str(payload), "signatures": [{"sig": str(signature)}]} if (
            kind == PAYLOAD_TYPE
        ):
            return Envelope(_from_base64(payload), _from_base64(signature))
    raise ValueError("not an in-toto envelope with one signature")
