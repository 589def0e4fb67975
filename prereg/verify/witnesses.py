"""Evidence from third parties in a study's ``signatures/``: time stamps, the beacon's round, a challenge."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from prereg import files
from prereg.evidence import challenge, trust_rules
from prereg.evidence.chain import Chain
from prereg.evidence.trust_rules import stamp_name
from prereg.folder.selection import SIGNATURES
from prereg.protocol import Protocol

LARGEST = 1 << 20


@dataclass(frozen=True)
class Witnesses:
    stamps: dict[str, trust_rules.Stamp]  # by the digest of the registration
    files: dict[str, bytes]  # by name under signatures/
    seed: str | None  # of the newest registration, unless it still waits for its round
    challenges: dict[int, challenge.Opened]  # by the number of the run that was given it

    def digest(self, name: str) -> str | None:
        return hashlib.sha256(self.files[name]).hexdigest() if name in self.files else None


def gather(root: Path, chain: Chain, plan: Protocol, tsa_roots: Sequence[Path]) -> Witnesses:
    """Read them, and put them to the rules."""
    folder = root / SIGNATURES
    names = [name for attempt in chain.attempts for name in trust_rules.named_by(attempt)]
    names += map(stamp_name, chain.registrations)
    present = {name: files.read(folder / name, LARGEST) for name in names if (folder / name).is_file()}
    trust_rules.check_named_files(chain, present)

    stamped = {}
    if tsa_roots or any(name.endswith(".tsr") for name in present):
        from prereg.evidence import stamps
        from prereg.verify import authorities

        stamped = trust_rules.checked_stamps(
            chain, present, partial(stamps.judge, trusted=authorities.anchors(tsa_roots))
        )
    return Witnesses(
        stamped,
        present,
        trust_rules.checked_seed(chain, present),
        trust_rules.checked_challenges(chain, plan, present),
    )
