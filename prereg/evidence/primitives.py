"""The mathematics of signatures: the one part of the verifier that is not the same code in a browser.

There ``page/primitives.js`` does the curve arithmetic, and ``page/authorities.js`` checks certificates.
Whatever can be decided without them is decided here, for both.
"""

import sys
from collections.abc import Sequence

_FIELD = 2**255 - 19
_ORDER = 2**252 + 27742317777372353535851937790883648493
_EIGHTH = 0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826
_SMALL_ORDER = {0, 1, _FIELD - 1, _EIGHTH, _FIELD - _EIGHTH}  # y of the points whose order divides 8


def ed25519_holds(key: bytes, signature: bytes, message: bytes) -> bool:
    """RFC 8032's check without the cofactor, on canonical encodings only.

    A key of small order is refused, since anyone can sign for it. Libraries differ on all these points.
    """
    if len(key) != 32 or len(signature) != 64:
        return False
    y = int.from_bytes(key, "little") % 2**255
    if y >= _FIELD or y in _SMALL_ORDER or int.from_bytes(signature[32:], "little") >= _ORDER:
        return False
    return _ed25519_equation(key, signature, message)


def bls_holds(key: bytes, signature: bytes, message: bytes, domain: bytes) -> bool:
    """A BLS12-381 signature in G1, in its one compressed encoding, under a key in G2."""
    return len(signature) == 48 and _bls_equation(key, signature, message, domain)


def stamp_holds(reply: bytes, statement: bytes, message: bytes, roots: Sequence[bytes]) -> bool:
    """Whether a time-stamping authority under one of the roots signed the statement in an RFC 3161 reply.

    A browser confirms fewer kinds of stamp than the command, so there a no proves nothing.
    """
    return _stamp_chain(reply, statement, message, roots)


if sys.platform == "emscripten":
    import javascript_primitives

    def _ed25519_equation(key: bytes, signature: bytes, message: bytes) -> bool:
        return javascript_primitives.ed25519(key.hex(), signature.hex(), message.hex()) is True

    def _bls_equation(key: bytes, signature: bytes, message: bytes, domain: bytes) -> bool:
        return javascript_primitives.bls(key.hex(), signature.hex(), message.hex(), domain.hex()) is True

    def _stamp_chain(reply: bytes, statement: bytes, message: bytes, roots: Sequence[bytes]) -> bool:
        return (
            javascript_primitives.stamp(*(part.hex() for part in (reply, statement, message, *roots))) is True
        )

else:

    def _ed25519_equation(key: bytes, signature: bytes, message: bytes) -> bool:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            Ed25519PublicKey.from_public_bytes(key).verify(signature, message)
        except (InvalidSignature, ValueError):
            return False
        return True

    def _bls_equation(key: bytes, signature: bytes, message: bytes, domain: bytes) -> bool:
        from py_arkworks_bls12381 import GT, G1Point, G2Point

        try:
            point = G1Point.from_compressed_bytes(signature)
        except ValueError:
            return False
        return bytes(point.to_compressed_bytes()) == signature and GT.pairing_check(
            [point, -G1Point.hash_to_curve(message, domain)], [G2Point(), G2Point.from_compressed_bytes(key)]
        )

    def _stamp_chain(reply: bytes, statement: bytes, message: bytes, roots: Sequence[bytes]) -> bool:
        from cryptography import x509
        from rfc3161_client import VerificationError, VerifierBuilder, decode_timestamp_response

        try:
            response = decode_timestamp_response(reply)  # strict DER, so it can hold no other statement
            certificates = [x509.load_der_x509_certificate(root) for root in roots]
            signers = {(signer.issuer, signer.serial_number) for signer in response.signed_data.signer_infos}
            own = next((c for c in certificates if (c.issuer, c.serial_number) in signers), None)
            verifier = VerifierBuilder(roots=certificates, tsa_certificate=own).build()
            return verifier.verify_message(response, message)
        except (
            VerificationError,
            x509.InvalidVersion,
            x509.DuplicateExtension,
            ValueError,
            TypeError,
            LookupError,
        ):
            return False
