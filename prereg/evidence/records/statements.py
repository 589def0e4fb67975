"""Signing a record as an in-toto statement, and reading one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from pydantic import ValidationError

from prereg.errors import BadInput, BrokenEvidence
from prereg.evidence import envelope, keys
from prereg.evidence.keys import SigningKey
from prereg.evidence.records.audits import Certificate, FirstCertificate
from prereg.evidence.records.challenges import Commitment, Reveal
from prereg.evidence.records.common import Predicate
from prereg.evidence.records.registrations import PilotPermit, Registration
from prereg.evidence.records.runs import RunEnd, RunStart
from prereg.evidence.records.seals import Endorsement, PackageSeal, PlanSeal, Seal

_STATEMENT = "https://in-toto.io/Statement/v1"
_FAMILY = "urn:prereg-verifier:"
_VERSION = "v2"

# Version 2 only added fields, but for the certificate.
_MODELS: dict[str, type[Predicate]] = {
    f"{_FAMILY}{model.kind}:{version}": model
    for model in (Registration, PilotPermit, RunStart, RunEnd, Seal, Certificate, Commitment, Reveal)
    for version in ("v1", _VERSION)
}
_MODELS |= {f"{_FAMILY}{model.kind}:{_VERSION}": model for model in (PlanSeal, PackageSeal, Endorsement)}
_MODELS[f"{_FAMILY}audit:v1"] = FirstCertificate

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
    def text(self) -> str:
        """The envelope, in the one form in which another record carries it."""
        return envelope.decode(self.content).encode(self.fingerprint).decode()

    @property
    def fingerprint(self) -> str:
        return keys.fingerprint(self.predicate.signer)


def sign(predicate: S, files: Mapping[str, str], key: SigningKey) -> Record[S]:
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
    """A record of this kind. A plan's seal is a seal too."""
    record = read(name, content)
    if record.predicate.kind != kind.kind and (kind, type(record.predicate)) != (Seal, PlanSeal):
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
