"""Which folder holds the engine's *cells*: finished replications, which outlast runs and amendments.

The engine decides what it may reuse of them, from the study's code and data. The folder stands for all the rest:
there is another for each key and each machine's software, and for each processor unless a cluster had a part in it.

A folder is named after the key's signature on those facts, and holds that signature. So one that came with someone
else's copy of the study is never used, and ``status`` and shards find the right one with the public key alone.
"""

import contextlib
import hashlib
import shutil
from collections.abc import Collection
from pathlib import Path

from prereg import atomic, files
from prereg.errors import PreregError
from prereg.evidence import keys, primitives
from prereg.evidence.keys import SigningKey
from prereg.folder.selection import STATE
from prereg.run.checkpoint_folders import Machine

_PROOF = ".signature"


def find(root: Path, signer: str, machine: Machine, *, on_a_cluster: bool) -> Path | None:
    for folder in _home(root).glob("*"):
        with contextlib.suppress(OSError, PreregError):
            proof = files.read(folder / _PROOF, 1 << 10)
            holds = primitives.ed25519_holds(keys.public_key(signer), proof, _purpose(machine, on_a_cluster))
            if holds and folder.name == _name(proof):
                return folder
    return None


def are_of_a_cluster(root: Path, signer: str, machine: Machine) -> bool:
    """Whether there are cells of a cluster to reuse, which the start record then has to say."""
    folder = find(root, signer, machine, on_a_cluster=True)
    return bool(folder and holds_any(folder))


def holds_any(folder: Path) -> bool:
    return any(path.is_file() and path.name != _PROOF for path in folder.rglob("*"))


def make(root: Path, key: SigningKey, machine: Machine, *, on_a_cluster: bool) -> Path:
    proof = key.sign(_purpose(machine, on_a_cluster))
    folder = _home(root) / _name(proof)
    own = find(root, keys.public_line(key), machine, on_a_cluster=False)
    if on_a_cluster and own and not holds_any(folder):  # the cluster carries on from this machine's work
        with contextlib.suppress(OSError):  # as another shard may be doing
            (folder / _PROOF).unlink(missing_ok=True)
            for step in folder.glob("*"):
                shutil.rmtree(step)
            own.rename(folder)
    atomic.write(folder / _PROOF, proof)
    return folder


def remove_superseded(folder: Path, steps: Collection[str]) -> None:
    """After a complete run: leave only its own folder, and there only these steps' cells."""
    others = [path for path in folder.parent.iterdir() if path != folder]
    for path in (*others, *(path for path in folder.iterdir() if path.is_dir() and path.name not in steps)):
        shutil.rmtree(path, ignore_errors=True)


def clear(root: Path) -> None:
    shutil.rmtree(_home(root), ignore_errors=True)


def _purpose(machine: Machine, on_a_cluster: bool) -> bytes:
    environment = machine.software if on_a_cluster else machine.environment
    return f"prereg cells {on_a_cluster} {machine.locale} {environment.model_dump_json()}".encode()


def _name(proof: bytes) -> str:
    return hashlib.sha256(proof).hexdigest()[:32]


def _home(root: Path) -> Path:
    return root.resolve() / STATE / "cells"
