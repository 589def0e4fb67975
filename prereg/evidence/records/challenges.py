"""A challenger's records."""

from pydantic import Field

from prereg.evidence.records.common import Digest, Predicate


class Commitment(Predicate):
    """A challenger's. Its subject is the challenge, behind a salt."""

    kind = "challenge-commitment"
    file_name = "commitment"


class Reveal(Predicate):
    """A challenger's word that this registration was frozen before they showed anyone the challenge.

    Its subject is the challenge, and it follows their commitment.
    """

    kind = "challenge-reveal"
    file_name = "reveal"

    registration: Digest
    commitment: str  # the whole envelope
    salt: Digest
    content: str = Field(pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$")  # base64
