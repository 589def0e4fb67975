"""The drand quicknet beacon: a seed that nobody could know before its round."""

import hashlib
import json
from datetime import UTC, datetime

from prereg.evidence import primitives

# Published by the League of Entropy; scheme bls-unchained-g1-rfc9380.
CHAIN = "52db9ba70e0cc0f6eaf7803dd07447a1f5477735fd3f661792ba94600c84e971"
PUBLIC_KEY = (
    "83cf0f2896adee7eb8b5f01fcad3912212c437e0073e911fb90022d3e760183c8c4b450b6a0a6c3ac6a5776a2d106451"
    "0d1fec758c921cc22b0e17e63aaf4bcb5ed66304de9cf809bd274ca73bab4af5a6e9c76a4bc09e76eae8991ef5ece45a"
)
GENESIS, PERIOD = 1692803367, 3
DOMAIN = b"BLS_SIG_BLS12381G1_XMD:SHA-256_SSWU_RO_NUL_"
RELAY = "https://api.drand.sh"


def time_of(number: int) -> datetime:
    return datetime.fromtimestamp(GENESIS + (number - 1) * PERIOD, UTC)


def file_name(number: int) -> str:
    return f"quicknet-{number}.json"


def address(relay: str, number: int) -> str:
    return f"{relay.rstrip('/')}/{CHAIN}/public/{number}"


def signature(content: bytes, number: int) -> bytes:
    """The round's BLS signature, checked. Raises ValueError with what is wrong with the file."""
    try:
        document = json.loads(content)
        stated, signed = document["round"], bytes.fromhex(document["signature"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ValueError("is not a round of the quicknet beacon") from None
    if stated != number:
        raise ValueError(f"holds round {stated}, and the protocol promised round {number}")
    message = hashlib.sha256(number.to_bytes(8)).digest()
    # A second encoding of the same point would give the author a second seed, so only one is accepted.
    if not primitives.bls_holds(bytes.fromhex(PUBLIC_KEY), signed, message, DOMAIN):
        raise ValueError(f"does not bear the beacon's signature for round {number}")
    return signed


def stored(number: int, signed: bytes) -> bytes:
    return json.dumps({"round": number, "signature": signed.hex()}).encode() + b"\n"


def seed(signed: bytes) -> str:
    """What drand calls the round's randomness, as a decimal number."""
    return str(int.from_bytes(hashlib.sha256(signed).digest()))
