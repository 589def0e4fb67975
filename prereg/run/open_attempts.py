"""An attempt that is open to shards: its start is signed, and no ``prereg run`` has begun to finish it.

``.prereg/shards/DIGEST/``, named after the start record, holds the shards' logs and the file ``open``. That file
names the checkpoint folder, for shards that have no key. Whoever finishes the attempt works the name out again
from the key, so nothing here decides what is signed as a result.
"""

import itertools
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from prereg import atomic
from prereg.evidence.chain import Chain
from prereg.evidence.records import Record, RunStart
from prereg.folder.selection import STATE
from prereg.run import checkpoint_folders
from prereg.run.checkpoint_folders import Machine
from prereg.step import Shard

_OPEN, _LOGS = "open", "logs"


@dataclass(frozen=True)
class OpenAttempt:
    start: Record[RunStart]
    machine: Machine  # the one that signed the start
    folder: Path
    checkpoints: Path

    @property
    def number(self) -> int:
        return self.start.predicate.number

    def new_log_folder(self, shard: Shard) -> Path:
        """``3-of-100``, or ``3-of-100.2`` for that shard's second try."""
        name = f"{shard.number}-of-{shard.of}"
        tries = itertools.count(2)
        folder = self.folder / _LOGS / name
        while True:
            try:
                folder.mkdir(parents=True)
            except FileExistsError:
                folder = folder.with_name(f"{name}.{next(tries)}")
            else:
                return folder

    def close(self, logs: Path) -> None:
        """Admit no more shards, and copy their logs. A shard that no lock stopped cannot write to a copy."""
        (self.folder / _OPEN).unlink()
        for log in (self.folder / _LOGS).glob("*/*.log"):
            atomic.copy(log, logs / log.parent.name / log.name)


def announce(root: Path, start: Record[RunStart], checkpoints: Path) -> None:
    atomic.write(_home(root) / start.digest / _OPEN, checkpoints.name.encode())


def find(root: Path, chain: Chain) -> OpenAttempt | None:
    if not chain.attempts or chain.attempts[-1].start.digest != chain.records[-1].digest:
        return None
    start = chain.attempts[-1].start
    folder, circumstances = _home(root) / start.digest, start.predicate.circumstances
    if not (circumstances and circumstances.on_a_cluster and (folder / _OPEN).is_file()):
        return None
    name = (folder / _OPEN).read_text(errors="replace")
    if not re.fullmatch(r"[0-9a-f]+", name):
        return None
    machine = Machine(start.predicate.environment, circumstances.locale)
    return OpenAttempt(start, machine, folder, checkpoint_folders.home(root) / name)


def clear(root: Path) -> None:
    shutil.rmtree(_home(root), ignore_errors=True)


def _home(root: Path) -> Path:
    return root.resolve() / STATE / "shards"
