"""Time-stamping authorities: the roots that are pinned for them, and asking one for a stamp."""

from collections.abc import Sequence
from pathlib import Path

from asn1crypto import pem, x509

from prereg import files
from prereg.errors import BadInput, PreregError
from prereg.evidence.stamps import Anchors, decode, holds

AUTHORITIES = {
    "digicert": "http://timestamp.digicert.com",
    "identrust": "http://timestamp.identrust.com",
    "sigstore": "https://timestamp.sigstore.dev/api/v1/timestamp",
}
LARGEST = 1 << 20


def anchors(given: Sequence[Path] = ()) -> Anchors:
    """The pinned roots and the auditor's files, each of which may also hold the authority's own certificate."""
    named = {f"the root in {path.name}": path for path in given}
    roots = {}
    for name, path in (
        named | {name: Path(__file__).with_name("roots") / f"{name}.pem" for name in AUTHORITIES}
    ).items():
        try:
            roots[name] = _certificates(files.read(path, LARGEST))
        except (ValueError, TypeError, LookupError):
            raise BadInput(
                f"{path} holds no PEM certificate. Convert it with `openssl x509 -outform PEM`."
            ) from None
    return roots


def _certificates(content: bytes) -> list[bytes]:
    found = [der for kind, _, der in pem.unarmor(content, multiple=True) if kind.endswith("CERTIFICATE")]
    if not found or not all(x509.Certificate.load(der, strict=True).public_key.dump() for der in found):
        raise ValueError("no certificate")
    return found


def request(message: bytes, authority: str) -> bytes:
    """Ask a named authority, or the one at an address, to stamp the message's SHA-256."""
    from rfc3161_client import HashAlgorithm, TimestampRequestBuilder

    from prereg.verify import network

    url = AUTHORITIES.get(authority.lower(), authority)
    if "://" not in url:
        raise BadInput(
            f"There is no authority {authority!r}. Give an address, or one of {', '.join(AUTHORITIES)}."
        )
    query = (
        TimestampRequestBuilder()
        .data(message)
        .hash_algorithm(HashAlgorithm.SHA256)
        .cert_request(cert_request=True)
        .build()
    )
    content = network.fetch(url, query.as_bytes(), "application/timestamp-query")
    try:
        token = decode(content, message)
        if token.nonce != query.nonce:
            raise ValueError("answers another request")
        name = authority.lower()
        if name in AUTHORITIES and not holds(token, message, anchors()[name]):
            raise ValueError(f"is not signed under the root that is pinned for {name}")
    except ValueError as error:
        raise PreregError(
            f"The reply from {url} {error}. Nothing was changed; try another authority."
        ) from None
    return content
