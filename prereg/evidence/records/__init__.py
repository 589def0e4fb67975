"""Every kind of signed record. docs/formats.md describes them."""

from prereg.evidence.records.audits import Certificate, Doubt, Verdict
from prereg.evidence.records.challenges import Commitment, Reveal
from prereg.evidence.records.common import Digest, Environment, Predicate
from prereg.evidence.records.registrations import Amendment, PilotPermit, Registration, Selection
from prereg.evidence.records.runs import Circumstances, Origin, Outcome, RunEnd, RunStart, StepOutcome
from prereg.evidence.records.seals import Endorsement, PackageSeal, PlanSeal, Seal
from prereg.evidence.records.statements import Record, is_plain_path, read, read_as, sign

__all__ = [
    "Amendment",
    "Certificate",
    "Circumstances",
    "Commitment",
    "Digest",
    "Doubt",
    "Endorsement",
    "Environment",
    "Origin",
    "Outcome",
    "PackageSeal",
    "PilotPermit",
    "PlanSeal",
    "Predicate",
    "Record",
    "Registration",
    "Reveal",
    "RunEnd",
    "RunStart",
    "Seal",
    "Selection",
    "StepOutcome",
    "Verdict",
    "is_plain_path",
    "read",
    "read_as",
    "sign",
]
