"""Every kind of signed record, as in-toto statements. docs/formats.md describes them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar, cast

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, model_validator

from prereg.errors import BadInput, BrokenEvidence
from prereg.evidence import envelope, keys

_STATEMENT = "https://in-toto.io/Statement/v1"
_FAMILY = "urn:prereg-verifier:"
_VERSION = "v2"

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
    """On the signer's word. A field that is None was not recorded, as in format v1."""

    system: str
    cpu: str
    interpreters: dict[str, str]
    packages: dict[str, str]  # Python's
    product: Digest
    r_packages: dict[str, str] | None = None
    arithmetic: dict[str, str] | None = None  # what decides last digits, such as the BLAS kernel


class Circumstances(_Value):
    """How a run was started. None of it should change a result, but in a careless study it does."""

    jobs: int = Field(ge=1)
    threads: int = Field(ge=1)
    locale: str
    time_zone: str
    # Other machines may compute replications, or did so for an attempt that this one resumes.
    on_a_cluster: bool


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

    kind = "registration"
    file_name = "registration-{:03}.json"

    title: str
    seed: str | None  # None if a round of the beacon is promised instead
    beacon_round: int | None = Field(default=None, ge=1, le=2**33)
    selection: Selection
    folders: tuple[str, ...] = ()  # those that hold no signed file; a step finds them there, empty
    environment: Environment
    amendment: Amendment | None = None


class PilotPermit(Registration):
    """Admits a pilot to its scratch folder, under a key that is thrown away. It is never evidence."""

    kind = "pilot"
    file_name = "pilot-{:03}.json"


class RunStart(Predicate):
    """Its subject is the protocol."""

    kind = "run-start"
    file_name = "run-{:03}.start.json"

    registration: Digest
    environment: Environment
    circumstances: Circumstances | None = None
    stamp: Digest | None = None  # the SHA-256 of the registration's time stamp, if it had one by then
    inputs: dict[Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]*$")], Digest] = Field(
        default_factory=dict
    )


Outcome = Literal["complete", "failed", "interrupted"]


class RunEnd(Predicate):
    """Its subjects are the outputs, by their path in the study."""

    kind = "run"
    file_name = "run-{:03}.json"

    registration: Digest
    outcome: Outcome
    steps: tuple[StepOutcome, ...]


class Seal(Predicate):
    """Its subject is a report, up to the seal. It follows the run's end record, and bears that one's date."""

    kind = "report"
    file_name = "report.pdf"

    withheld: tuple[str, ...]  # tables of the run that the report does not carry
    product: Digest
    typesetting: dict[str, str] | None = None  # the versions of all else that shapes a page


Verdict = Literal["confirmed", "contradicted", "inconclusive"]


class Doubt(_Value):
    """Parts that an audit could neither confirm nor contradict, all for one reason."""

    parts: tuple[str, ...]
    why: str
    could_hide: str
    remedy: str


class Certificate(Predicate):
    """What an auditor found. Its subject is the whole report or, if there is none, the protocol.

    It names files and columns, and quotes no value, since that may be private.
    """

    kind = "audit"
    file_name = "audit"

    verdict: Verdict
    tolerance: float
    conditions: dict[str, tuple[int, int]]  # campaign -> replayed, of all
    outputs_equal: int
    results_confirmed: bool
    pages_confirmed: bool
    contradictions: tuple[str, ...]
    doubts: tuple[Doubt, ...]
    varying: tuple[str, ...]  # what the protocol leaves out of every comparison
    environments: tuple[tuple[str, str, str], ...]  # what differs: its name, the author's, the auditor's

    @property
    def replayed(self) -> tuple[int, int]:
        counts = self.conditions.values()
        return sum(done for done, _ in counts), sum(of for _, of in counts)


class _FirstCertificate(Certificate):
    """Format v1, read as inconclusive: its audit could both miss a forgery and blame a machine's doing."""

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, old: dict[str, Any]) -> dict[str, Any]:
        listed = ", ".join(old["mismatches"]) or "nothing"
        doubt = Doubt(
            parts=("the whole audit",),
            why=f"an earlier release made it, which could miss a forgery or blame an honest author (it lists {listed} as differing)",
            could_hide="anything",
            remedy="audit again",
        )
        kept = {name: old[name] for name in (*Predicate.model_fields, "tolerance", "conditions")}
        return kept | {
            "verdict": "inconclusive",
            "outputs_equal": old["outputs_rebuilt"],
            "results_confirmed": False,
            "pages_confirmed": False,
            "contradictions": (),
            "doubts": (doubt,),
            "varying": (),
            "environments": (),
        }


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


# Version 2 only added fields, but for the certificate.
_MODELS: dict[str, type[Predicate]] = {
    f"{_FAMILY}{model.kind}:{version}": model
    for model in (Registration, PilotPermit, RunStart, RunEnd, Seal, Certificate, Commitment, Reveal)
    for version in ("v1", _VERSION)
} | {f"{_FAMILY}audit:v1": _FirstCertificate}

P = TypeVar("P", bound=Predicate, covariant=True)
S = TypeVar("S", bound=Predicate)


@dataclass(frozen=True)
class Record(Generic[P]):
    """A record whose signature holds under the key that it names. Whether to trust that key is open."""

    digest: str
    files: Mapping[str, str]
    predicate: P
    content: bytes

    @property
    def name(self) -> str:
        return self.predicate.file_name.format(self.predicate.number)

    @property
    def fingerprint(self) -> str:
        return keys.fingerprint(self.predicate.signer)


def sign(predicate: S, files: Mapping[str, str], key: Ed25519PrivateKey) -> Record[S]:
    statement = {
        "_type": _STATEMENT,
        "subject": [{"name": name, "digest": {"sha256": files[name]}} for name in sorted(files)],
        "predicateType": f"{_FAMILY}{predicate.kind}:{_VERSION}",
        "predicate": predicate.model_dump(mode="json"),
    }
    payload = json.dumps(statement, separators=(",", ":")).encode()
    sealed = envelope.seal(payload, key)
    return Record(sealed.digest, files, predicate, sealed.encode(keys.fingerprint(predicate.signer)))


def read_as(kind: type[S], name: str, content: bytes) -> Record[S]:
    record = read(name, content)
    if record.predicate.kind != kind.kind:
        raise BrokenEvidence(
            f"{name} is a record of the wrong kind ({record.predicate.kind}). Get the right one."
        )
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
    if kind not in _MODELS and kind.startswith(_FAMILY):
        raise BadInput(f"{name} has the format {kind}, which is unknown here. Upgrade the verifier.")
    try:
        predicate = _MODELS[kind].model_validate(statement["predicate"])
        files = {subject["name"]: subject["digest"]["sha256"] for subject in statement["subject"]}
        sound = statement["_type"] == _STATEMENT and len(files) == len(statement["subject"])
        sound = (
            sound and "signed_at" in predicate.model_fields_set and set(predicate.hash_only) <= files.keys()
        )
        sound = sound and all(len(digest) == 64 and digest.isalnum() for digest in files.values())
        unsafe = [path for path in (*files, *getattr(predicate, "folders", ())) if not is_plain_path(path)]
    except (ValidationError, LookupError, TypeError, AttributeError):
        sound, unsafe = False, []
    if not sound:
        raise broken("is signed, but is not a well-formed record")
    if unsafe:
        raise broken(f"names the path {unsafe[0]!r}, which is not a plain path inside the study")
    return Record(sealed.digest, files, predicate, content)


_FORBIDDEN = frozenset(map(chr, (*range(32), 127, ord("\\"), *range(0xD800, 0xE000))))


def is_plain_path(path: str) -> bool:
    """Relative, with no way out of its folder, and free of characters that would mislead a listing."""
    walled = f"/{path}/"
    return _FORBIDDEN.isdisjoint(path) and "//" not in walled and "/./" not in walled and "/../" not in walled
