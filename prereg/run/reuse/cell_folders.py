"""Which folder holds the engine's *cells*: finished replications, which outlast runs and amendments.

The engine decides what it may reuse of them, from the study's code and data. The folder stands for all the rest:
the machine's software, and its processor unless a cluster had a part in it. A package may have been added since, as
for a new method, but none may have changed or gone.

A folder holds those facts, signed by a key that started a run of this study. The caller trusts the chain's keys.
"""

import contextlib
import secrets
import shutil
from collections.abc import Collection
from pathlib import Path

from prereg import atomic, files
from prereg.errors import PreregError
from prereg.evidence import keys, primitives
from prereg.evidence.chain import Chain
from prereg.evidence.keys import SigningKey
from prereg.evidence.records.common import Environment, Value
from prereg.folder.selection import STATE
from prereg.run.checkpoint_folders import Machine

_PROOF = ".signature"
_PURPOSE = b"prereg cells\n"
_LARGEST = 16 << 20


class _Facts(Value):
    on_a_cluster: bool
    locale: str
    environment: Environment

    @classmethod
    def of(cls, machine: Machine, on_a_cluster: bool) -> "_Facts":
        environment = machine.software if on_a_cluster else machine.environment
        return cls(on_a_cluster=on_a_cluster, locale=machine.locale, environment=environment)

    def hold_in(self, now: "_Facts") -> bool:
        """Whether ``now`` is the same, but for packages that were added."""
        old, new = self.environment, now.environment
        only_old = {
            "packages": {name: new.packages.get(name, "") for name in old.packages},
            "r_packages": old.r_packages
            and {name: (new.r_packages or {}).get(name, "") for name in old.r_packages},
        }
        return self == now.model_copy(update={"environment": new.model_copy(update=only_old)})


def find(root: Path, chain: Chain, machine: Machine, *, on_a_cluster: bool) -> Path | None:
    signers = {keys.public_key(attempt.start.predicate.signer) for attempt in chain.attempts}
    for folder in sorted(_home(root).glob("*")):
        with contextlib.suppress(OSError, ValueError, PreregError):
            proof = files.read(folder / _PROOF, _LARGEST)
            signature, facts = proof[:64], proof[64:]
            is_signed = any(primitives.ed25519_holds(key, signature, _PURPOSE + facts) for key in signers)
            if is_signed and _Facts.model_validate_json(facts).hold_in(_Facts.of(machine, on_a_cluster)):
                return folder
    return None


def are_of_a_cluster(root: Path, chain: Chain, machine: Machine) -> bool:
    """Whether there are cells of a cluster to reuse, which the start record then has to say."""
    folder = find(root, chain, machine, on_a_cluster=True)
    return bool(folder and holds_any(folder))


def holds_any(folder: Path) -> bool:
    return any(path.is_file() and path.name != _PROOF for path in folder.rglob("*"))


def make(root: Path, chain: Chain, key: SigningKey, machine: Machine, *, on_a_cluster: bool) -> Path:
    """The folder for a new attempt. A cluster that has no cells carries on from this machine's."""
    folder = find(root, chain, machine, on_a_cluster=on_a_cluster)
    if on_a_cluster and not (folder and holds_any(folder)):
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
        folder = find(root, chain, machine, on_a_cluster=False)
    folder = folder or _home(root) / secrets.token_hex(16)
    facts = _Facts.of(machine, on_a_cluster).model_dump_json().encode()
    atomic.write(folder / _PROOF, key.sign(_PURPOSE + facts) + facts)
    return folder


def remove_superseded(folder: Path, steps: Collection[str]) -> None:
    """After a complete run: leave only its own folder, and there only these steps' cells."""
    others = [path for path in folder.parent.iterdir() if path != folder]
    for path in (*others, *(path for path in folder.iterdir() if path.is_dir() and path.name not in steps)):
        shutil.rmtree(path, ignore_errors=True)


def clear(root: Path) -> None:
    shutil.rmtree(_home(root), ignore_errors=True)


def _home(root: Path) -> Path:
    return root.resolve() / STATE / "cells"
