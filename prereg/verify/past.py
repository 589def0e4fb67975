"""What a study was before its amendments, as far as that is proved."""

from dataclasses import dataclass, field
from pathlib import Path

from prereg.evidence.chain import Chain
from prereg.protocol import Protocol


@dataclass(frozen=True)
class Past:
    files: dict[str, bytes] = field(default_factory=dict)  # those that travel, by name under signatures/


def gather(root: Path, chain: Chain, plan: Protocol) -> Past:
    return Past()
