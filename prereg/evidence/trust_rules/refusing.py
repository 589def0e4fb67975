"""How a rule refuses."""

from collections.abc import Sequence

from prereg.errors import BrokenEvidence
from prereg.evidence.records import (
    Predicate,
    Record,
)

RESTORE = "Restore it from the published copy."


def require(holds: object, fault: str, details: Sequence[str] = ()) -> None:
    if not holds:
        raise BrokenEvidence(fault, details)


def require_of(record: Record[Predicate], holds: object, fault: str) -> None:
    require(holds, f"signatures/{record.name} {fault}. Restore the published records.")
