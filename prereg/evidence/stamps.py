"""Judging an RFC 3161 time stamp.

Trust comes from the roots that ship with the tool or from the auditor's own, at the stamp's own date.
Certificates inside a token may complete a chain, but never anchor one.

Only ``decode`` refuses a stamp, and it is plain Python. So a browser, which has another library for
certificates, refuses just the stamps that the command refuses.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from asn1crypto import tsp

from prereg.evidence import primitives
from prereg.evidence.trust_rules import Stamp

UNSTATED_ACCURACY = timedelta(minutes=1)
_HASHES = ("sha256", "sha384", "sha512")

Anchors = Mapping[str, Sequence[bytes]]  # certificates in DER, by the name of their authority


@dataclass(frozen=True)
class Token:
    """What a stamp says, before anything is known of who says it."""

    reply: bytes
    statement: bytes  # the signed part of the reply, which says the rest
    algorithm: str
    imprint: bytes
    time: datetime
    accuracy: timedelta
    nonce: int | None


def judge(content: bytes, message: bytes, trusted: Anchors) -> Stamp:
    """Raises ValueError unless this is a stamp for the message. An unknown root leaves ``authority`` empty."""
    token = decode(content, message)
    authority = next((name for name, roots in trusted.items() if holds(token, message, roots)), None)
    return Stamp(token.time, token.accuracy, authority)


def decode(content: bytes, message: bytes) -> Token:
    try:
        status = tsp.PKIStatusInfo.load(tsp.TimeStampResp.load(content).contents)["status"].native
        token = _token(content) if status in ("granted", "granted_with_mods") else None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        raise ValueError("is not an RFC 3161 time stamp") from None
    if token is None:
        raise ValueError("is a refusal, not a time stamp")
    if token.algorithm not in _HASHES or hashlib.new(token.algorithm, message).digest() != token.imprint:
        raise ValueError("is a time stamp for other bytes")
    return token


def _token(content: bytes) -> Token:
    reply = _as_the_verifier_wants(content)
    signed = tsp.TimeStampResp.load(reply)["time_stamp_token"]["content"]["encap_content_info"]
    if signed["content_type"].native != "tst_info":
        raise ValueError("something else is signed")
    info = tsp.TSTInfo.load(bytes(signed["content"]), strict=True)
    stated, time = info["accuracy"].native or {}, info["gen_time"].native
    accuracy = timedelta(
        seconds=stated.get("seconds") or 0,
        milliseconds=stated.get("millis") or 0,
        microseconds=stated.get("micros") or 0,
    )
    accuracy = accuracy or UNSTATED_ACCURACY
    if time.utcoffset() != timedelta() or time + accuracy < time:
        raise ValueError("the time is not in UTC, or its accuracy is negative")
    imprint = info["message_imprint"]
    return Token(
        reply,
        bytes(signed["content"]),
        imprint["hash_algorithm"]["algorithm"].native,
        imprint["hashed_message"].native,
        datetime.astimezone(time, UTC),
        accuracy,
        info["nonce"].native,
    )


def _as_the_verifier_wants(content: bytes) -> bytes:
    """The reply with a plain "granted", and its certificates in order. Neither part is signed.

    RFC 3161 also gives a token with "grantedWithMods". DigiCert and openssl do not sort the set as DER asks.
    """
    token = tsp.TimeStampResp.load(content, strict=True)["time_stamp_token"]
    encoded = token.dump()
    if certificates := token["content"]["certificates"]:
        encoded = encoded.replace(
            certificates.contents, b"".join(sorted(each.dump() for each in certificates)), 1
        )
    granted = tsp.PKIStatusInfo({"status": "granted"}).dump()
    return bytes(tsp.TimeStampResp(contents=granted + encoded).dump())


def holds(token: Token, message: bytes, certificates: Sequence[bytes]) -> bool:
    """Whether an authority under one of these certificates signed the token."""
    return primitives.stamp_holds(token.reply, token.statement, message, certificates)
