"""Which folder holds an attempt's unfinished work, and so which later attempts may resume it.

Work is resumed only under the same registration, key and software. Work of one machine also needs the same
processor. Work of a cluster does not, and any attempt that resumes it is recorded as on a cluster too.

A folder is named through the key, so that checkpoints which came with someone else's copy are never used.
"""

import hashlib
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prereg.evidence.keys import SigningKey
from prereg.evidence.records import Environment
from prereg.folder import arithmetic
from prereg.folder.environment import Change, differences
from prereg.folder.selection import STATE

_OF_THE_PROCESSOR = (arithmetic.KERNEL, arithmetic.INSTRUCTIONS)


@dataclass(frozen=True)
class Machine:
    environment: Environment
    locale: str  # it orders a factor's levels, so it counts as software

    @property
    def software(self) -> Environment:
        """The environment, with the locale, and without what the processor decides."""
        facts = self.environment.arithmetic or {}
        kept = {name: fact for name, fact in facts.items() if name not in _OF_THE_PROCESSOR}
        return self.environment.model_copy(update={"cpu": "", "arithmetic": kept | {"locale": self.locale}})

    def other_software(self, other: "Machine") -> list[Change]:
        return differences(self.software, other.software)


def choose(
    root: Path, key: SigningKey, registration: str, machine: Machine, *, on_a_cluster: bool
) -> tuple[Path, bool]:
    """A new attempt's folder, and whether other machines have a part in what it holds or will hold."""
    own = _named(root, key, f"{registration} {machine.locale} {machine.environment.model_dump_json()}")
    common = for_a_cluster(root, key, registration, machine)
    if any(path.is_file() for path in common.rglob("*")):
        return common, True
    if not on_a_cluster:
        return own, False
    with suppress(OSError):  # the cluster carries on from this machine's work, if there is any
        own.rename(common)
    return common, True


def for_a_cluster(root: Path, key: SigningKey, registration: str, machine: Machine) -> Path:
    return _named(root, key, f"of a cluster {registration} {machine.software.model_dump_json()}")


def home(root: Path) -> Path:
    return root.resolve() / STATE / "checkpoints"


def clear(root: Path) -> None:
    shutil.rmtree(home(root), ignore_errors=True)


def _named(root: Path, key: SigningKey, purpose: str) -> Path:
    secret = key.sign(f"prereg checkpoints {purpose}".encode())
    return home(root) / hashlib.sha256(secret).hexdigest()[:32]
