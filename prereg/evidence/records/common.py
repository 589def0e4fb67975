"""What every kind of record has."""

from datetime import UTC, datetime
from typing import Annotated, ClassVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from prereg.protocol.authors import PUBLIC_KEY

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
PublicKey = Annotated[str, Field(pattern=f"^{PUBLIC_KEY}$")]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Environment(Value):
    """On the signer's word. A field that is None was not recorded, as in format v1."""

    system: str
    cpu: str
    interpreters: dict[str, str]
    packages: dict[str, str]  # Python's
    product: Digest
    r_packages: dict[str, str] | None = None
    arithmetic: dict[str, str] | None = None  # what decides last digits, such as the BLAS kernel


class Predicate(Value):
    kind: ClassVar[str]
    file_name: ClassVar[str]

    number: int = Field(ge=1)
    previous: Digest | None
    signer: PublicKey
    signed_at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    hash_only: tuple[str, ...] = ()
