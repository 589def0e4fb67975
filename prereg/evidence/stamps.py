"""Judging an RFC 3161 time stamp.

Trust comes from the roots that ship with the tool or from the auditor's own, at the stamp's own date.
Certificates inside a token may complete a chain, but never anchor one.
"""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import timedelta

from asn1crypto import tsp
from cryptography import x509
from rfc3161_client import (
    TimeStampResponse,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

from prereg.evidence.trust_rules import Stamp

UNSTATED_ACCURACY = timedelta(minutes=1)

Anchors = Mapping[str, Sequence[x509.Certificate]]


def judge(content: bytes, message: bytes, trusted: Anchors) -> Stamp:
    """Raises ValueError unless this is a stamp for the message. An unknown root leaves ``authority`` empty."""
    reply = decode(content, message)
    info, accuracy = reply.tst_info, reply.tst_info.accuracy
    margin = timedelta()
    if accuracy:
        margin = timedelta(
            seconds=accuracy.seconds or 0,
            milliseconds=accuracy.millis or 0,
            microseconds=accuracy.micros or 0,
        )
    authority = next((name for name, roots in trusted.items() if holds(reply, message, roots)), None)
    return Stamp(info.gen_time, margin or UNSTATED_ACCURACY, authority)


def decode(content: bytes, message: bytes) -> TimeStampResponse:
    try:
        status = tsp.PKIStatusInfo.load(tsp.TimeStampResp.load(content).contents)["status"].native
        granted = status in ("granted", "granted_with_mods")
        reply = decode_timestamp_response(_as_the_verifier_wants(content)) if granted else None
        imprint = reply.tst_info.message_imprint if reply else None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise ValueError("is not an RFC 3161 time stamp") from None
    if reply is None or imprint is None:
        raise ValueError("is a refusal, not a time stamp")
    algorithm = _HASHES.get(imprint.hash_algorithm.dotted_string)
    if algorithm is None or hashlib.new(algorithm, message).digest() != imprint.message:
        raise ValueError("is a time stamp for other bytes")
    return reply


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


_HASHES = {f"2.16.840.1.101.3.4.2.{arc}": f"sha{bits}" for arc, bits in ((1, 256), (2, 384), (3, 512))}


def holds(reply: TimeStampResponse, message: bytes, certificates: Sequence[x509.Certificate]) -> bool:
    signers = {(signer.issuer, signer.serial_number) for signer in reply.signed_data.signer_infos}
    own = next((c for c in certificates if (c.issuer, c.serial_number) in signers), None)
    try:
        return (
            VerifierBuilder(roots=list(certificates), tsa_certificate=own)
            .build()
            .verify_message(reply, message)
        )
    except (VerificationError, ValueError):
        return False
