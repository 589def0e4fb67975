"""Having a third party date a registration."""

from dataclasses import dataclass
from pathlib import Path

from prereg import atomic, files
from prereg.errors import BrokenEvidence
from prereg.evidence import envelope, trust_rules
from prereg.evidence.records import Record, Registration
from prereg.evidence.trust_rules import stamp_name
from prereg.folder import store
from prereg.folder.selection import SIGNATURES
from prereg.verify.witnesses import LARGEST


@dataclass(frozen=True)
class Stamping:
    path: Path
    stamp: trust_rules.Stamp
    is_new: bool
    missed_by_the_run: bool


def _payload(registration: Record[Registration]) -> bytes:
    return envelope.decode(registration.content).payload


def stamp(root: Path, authority: str) -> Stamping:
    """Stamp the newest registration, unless it has a stamp."""
    from prereg.evidence import stamps
    from prereg.verify import authorities

    with store.locked(root):
        chain = store.load(root)
        path, message = root / SIGNATURES / stamp_name(chain.newest), _payload(chain.newest)
        if is_new := not path.exists():
            atomic.write(path, authorities.request(message, authority))
        try:
            judged = stamps.judge(files.read(path, LARGEST), message, authorities.anchors())
        except ValueError as error:
            raise BrokenEvidence(f"{path} {error}. Remove it, and stamp again.") from None
        missed = any(
            a.registration is chain.newest and not a.start.predicate.stamp for a in chain.attempts[-1:]
        )
        return Stamping(path, judged, is_new, missed)
