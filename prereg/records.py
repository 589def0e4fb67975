"""Every kind of signed record, as in-toto statements. docs/formats.md describes them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Generic, Literal, TypeVar, cast

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from prereg import envelope, keys
from prereg.errors import BadInput, BrokenEvidence

_STATEMENT = "https://in-toto.io/Statement/v1"
_FAMILY = "urn:prereg-verifier:"

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Selection(_Value):
    """Which files belong to the study. It is signed, so that a later change cannot hide a file."""

    names: dict[str, tuple[str, ...]]  # reason -> file or folder names, left out wherever they stand
    gitignore: dict[str, tuple[str, ...]]  # folder -> its patterns when the study was signed
    exclude: tuple[str, ...]
    include: tuple[str, ...]


class Environment(_Value):
    system: str
    cpu: str
    interpreters: dict[str, str]
    packages: dict[str, str]
    product: Digest


class Amendment(_Value):
    reason: str = Field(pattern=r"\S")
    changed: tuple[str, ...]
    added: tuple[str, ...]
    removed: tuple[str, ...]
    after_a_run_started: bool


class StepOutcome(_Value):
    name: str
    exit_code: int
    seconds: float


class Predicate(_Value):
    kind: ClassVar[str]
    file_name: ClassVar[str]

    number: int = Field(ge=1)
    previous: Digest | None
    signer: str = Field(pattern=f"^{keys.PUBLIC_KEY}$")
    signed_at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    hash_only: tuple[str, ...] = ()


class Registration(Predicate):
    """Its subjects are the study's files."""

    kind = "registration:v1"
    file_name = "registration-{:03}.json"

    title: str
    seed: str | None  # None if a round of the beacon is promised instead
    beacon_round: int | None = Field(default=None, ge=1, le=2**33)
    selection: Selection
    environment: Environment
    amendment: Amendment | None = None


class PilotPermit(Registration):
    """Admits a pilot to its scratch folder, under a key that is thrown away. It is never evidence."""

    kind = "pilot:v1"
    file_name = "pilot-{:03}.json"


class RunStart(Predicate):
    """Its subject is the protocol."""

    kind = "run-start:v1"
    file_name = "run-{:03}.start.json"

    registration: Digest
    environment: Environment
    stamp: Digest | None = None  # the SHA-256 of the registration's time stamp, if it had one by then
    inputs: dict[Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]*$")], Digest] = Field(
        default_factory=dict
    )


Outcome = Literal["complete", "failed", "interrupted"]


class RunEnd(Predicate):
    """Its subjects are the outputs, by their path in the study."""

    kind = "run:v1"
    file_name = "run-{:03}.json"

    registration: Digest
    outcome: Outcome
    steps: tuple[StepOutcome, ...]


class Seal(Predicate):
    """Its subject is a report, up to the seal. It follows the run's end record, and bears that one's date."""

    kind = "report:v1"
    file_name = "report.pdf"

    withheld: tuple[str, ...]  # tables of the run that the report does not carry
    product: Digest


class Certificate(Predicate):
    """What an auditor found. Its subject is the whole report or, if there is none, the protocol."""

    kind = "audit:v1"
    file_name = "audit"

    tolerance: float
    re_executed: bool  # the steps ran, and no output was left unexplained
    conditions: dict[str, tuple[int, int]]  # campaign -> replayed, of all
    outputs_rebuilt: int
    pages_compared: bool
    mismatches: tuple[str, ...]
    not_covered: tuple[str, ...]

    @property
    def replayed(self) -> tuple[int, int]:
        return sum(done for done, _ in self.conditions.values()), sum(
            of for _, of in self.conditions.values()
        )


class Commitment(Predicate):
    """A challenger's. Its subject is the challenge, behind a salt."""

    kind = "challenge-commitment:v1"
    file_name = "commitment"


class Reveal(Predicate):
    """A challenger's word that this registration was frozen before they showed anyone the challenge.

    Its subject is the challenge, and it follows their commitment.
    """

    kind = "challenge-reveal:v1"
    file_name = "reveal"

    registration: Digest
    commitment: str  # the whole envelope
    salt: Digest
    content: str = Field(pattern=r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$")  # base64


P = TypeVar("P", bound=Predicate, covariant=True)
S = TypeVar("S", bound=Predicate)


@dataclass(frozen=True)
class Record(Generic[P]):
    """A record whose signature holds under the key that it names. Whether to trust that key is open."""

    digest: str
    files: Mapping[str, str]
    says: P
    content: bytes

    @property
    def name(self) -> str:
        return self.says.file_name.format(self.says.number)

    @property
    def fingerprint(self) -> str:
        return keys.fingerprint(self.says.signer)


def sign(says: S, files: Mapping[str, str], key: Ed25519PrivateKey) -> Record[S]:
    statement = {
        "_type": _STATEMENT,
        "subject": [{"name": name, "digest": {"sha256": files[name]}} for name in sorted(files)],
        "predicateType": _FAMILY + says.kind,
        "predicate": says.model_dump(mode="json"),
    }
    payload = json.dumps(statement, separators=(",", ":")).encode()
    sealed = envelope.seal(payload, key)
    return Record(sealed.digest, files, says, sealed.encode(keys.fingerprint(says.signer)))


def read_as(kind: type[S], name: str, content: bytes) -> Record[S]:
    record = read(name, content)
    if type(record.says) is not kind:
        raise BrokenEvidence(f"{name} is a record of the wrong kind ({record.says.kind}). Get the right one.")
    return cast(Record[S], record)


def read(name: str, content: bytes) -> Record[Predicate]:
    """Check a record's signature, and then its form."""

    def broken(cause: str) -> BrokenEvidence:
        return BrokenEvidence(f"{name} {cause}. Restore it from the published copy.")

    try:
        sealed = envelope.decode(content)
        statement = json.loads(sealed.payload)
        signer = keys.public_key(statement["predicate"]["signer"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise broken("is damaged: it is not a signed record") from None
    if not sealed.signed_by(signer):
        raise broken("has changed since it was signed: its signature does not hold")

    kind = str(statement.get("predicateType"))
    models = {
        _FAMILY + model.kind: model
        for model in (Registration, PilotPermit, RunStart, RunEnd, Seal, Certificate, Commitment, Reveal)
    }
    if kind not in models and kind.startswith(_FAMILY):
        raise BadInput(f"{name} has the format {kind}, which is unknown here. Upgrade the verifier.")
    try:
        says = models[kind].model_validate(statement["predicate"])
        files = {subject["name"]: subject["digest"]["sha256"] for subject in statement["subject"]}
        sound = statement["_type"] == _STATEMENT and len(files) == len(statement["subject"])
        sound = sound and "signed_at" in says.model_fields_set and set(says.hash_only) <= files.keys()
        sound = sound and all(len(digest) == 64 and digest.isalnum() for digest in files.values())
        unsafe = [path for path in files if not is_plain_path(path)]
    except (ValidationError, LookupError, TypeError, AttributeError):
        sound, unsafe = False, []
    if not sound:
        raise broken("is signed, but is not a well-formed record")
    if unsafe:
        raise broken(f"names the path {unsafe[0]!r}, which is not a plain path inside the study")
    return Record(sealed.digest, files, says, content)


_FORBIDDEN = frozenset(map(chr, (*range(32), 127, ord("\\"), *range(0xD800, 0xE000))))


def is_plain_path(path: str) -> bool:
    """Relative, with no way out of its folder, and free of characters that would mislead a listing."""
    walled = f"/{path}/"
    return _FORBIDDEN.isdisjoint(path) and "//" not in walled and "/./" not in walled and "/../" not in walled
