"""The whole contract between the runner and a step.

A step may be written in any language, so it is told everything by environment variables, and answers through
small files. Both sides of that stand here. Only the start-up files in ``folder/startup``, which run inside any R
or Python and cannot import this, also name a variable.
"""

import json
import math
import os
import select
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

PREFIX = "PREREG_"
SEED, REPLICATIONS, JOBS = f"{PREFIX}SEED", f"{PREFIX}REPLICATIONS", f"{PREFIX}JOBS"  # as code spells them
CHECKPOINT = f"{PREFIX}CHECKPOINT"
_LONGEST_LINE = 1000  # characters that are read of a step's progress


@dataclass(frozen=True)
class Shard:
    """One of several processes that divide a run's chunks among them. It is written ``3/100``, counting from 1."""

    number: int
    of: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        number, _, of = text.partition("/")
        if not (number.isdecimal() and of.isdecimal() and 1 <= int(number) <= int(of)):
            raise ValueError("give the shard's number, from 1, and the number of shards, such as 3/100")
        return cls(int(number), int(of))

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


@dataclass(frozen=True)
class Given:
    """What a step is told. Each field is the variable of its name in capitals, after the prefix."""

    seed: str | None = None  # in decimal digits
    replications: int | None = None  # the protocol's, or a pilot's smaller number
    pilot: bool = False
    folder: Path | None = None  # the verified copy, in which the step starts; None outside a step
    challenge: Path | None = None  # the file that a challenger revealed
    signers: tuple[str, ...] = ()  # the fingerprints under which that copy verifies

    jobs: int | None = None
    timeout: float | None = None  # seconds, after which a replication counts as hung
    scheduler: str | None = None  # the address of a Dask cluster
    checkpoint: Path | None = None  # a folder that survives until the run completes

    run: int | None = None  # the number of the run; None in a pilot or an audit
    cells: Path | None = None  # a folder that outlasts the run, where the engine keeps what it has computed
    origins: Path | None = None  # see Origins
    survey: bool = False  # the engine computes nothing, and only writes its origins

    shard: Shard | None = None
    shard_chunks: Path | None = None  # the folder of finished chunks, which all shards have in common
    shard_done: Path | None = None  # see Share

    progress: Path | None = None  # see Progress
    forecast: Path | None = None  # see Forecast
    replay: Path | None = None  # see SignedRows and Line

    # For the start-up files.
    visits: Path | None = None  # lists where the step went and wrote, outside its copy
    r_seed: int | None = None
    r_claims: Path | None = None  # a folder with an entry for each seed that an R process has taken
    r_profile: Path | None = None
    r_package: Path | None = None  # the source of preregsim
    r_python: str | None = None  # the shell's words with which that package starts the engine

    def as_variables(self) -> dict[str, str]:
        flags = {"pilot": 1 if self.pilot else None, "survey": 1 if self.survey else None}
        spelt = vars(self) | flags | {"signers": " ".join(self.signers) or None}
        return {PREFIX + name.upper(): str(value) for name, value in spelt.items() if value is not None}


_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("seed", "scheduler", "r_python"), str),
    **dict.fromkeys(("replications", "jobs", "r_seed", "run"), int),
    **dict.fromkeys(("folder", "challenge", "checkpoint", "progress", "forecast", "replay"), Path),
    **dict.fromkeys(("visits", "r_claims", "r_profile", "r_package"), Path),
    **dict.fromkeys(("shard_chunks", "shard_done", "cells", "origins"), Path),
    "shard": Shard.parse,
    "timeout": float,
    "pilot": bool,
    "survey": bool,
    "signers": lambda text: tuple(text.split()),
}


def given(variables: Mapping[str, str] = os.environ) -> Given:
    """What this process was told."""
    texts = {name: variables.get(PREFIX + name.upper()) for name in _READERS}
    return Given(**{name: _READERS[name](text) for name, text in texts.items() if text})


class Progress(NamedTuple):
    """How far a step has come: the one line ``DONE TOTAL LABEL`` in its progress file."""

    done: int
    total: int
    label: str

    def write(self, path: Path) -> None:
        path.write_text(f"{self.done} {self.total} {self.label}")

    @classmethod
    def read(cls, path: Path) -> "Progress | None":
        with path.open(errors="replace") as file:
            line = file.read(_LONGEST_LINE)
        match line.split(maxsplit=2):
            case [done, total, *label] if all(n.isdecimal() and len(n) <= 18 for n in (done, total)):
                return cls(int(done), int(total), " ".join(label))
        return None


# Told the name of the step that is running, and its progress if it reports any.
Watcher = Callable[[str, Progress | None], None]


class Share(NamedTuple):
    """A shard's word that its share is done: the one line ``COMPUTED CHUNKS LABEL`` in the file ``shard_done``.

    Any process of the step may write it. The runner then stops the whole step, whose later code would need the
    other shards' results.
    """

    computed: int  # the others were there already
    chunks: int
    label: str

    def write(self, path: Path) -> None:
        partial = path.with_suffix(".partial")
        partial.write_text(f"{self.computed} {self.chunks} {self.label}")
        partial.replace(path)

    @classmethod
    def read(cls, path: Path) -> "Share | None":
        line = Progress.read(path) if path.exists() else None
        return cls(*line) if line else None


class Origins(NamedTuple):
    """Which runs computed one method's replications: a line of JSON in the file ``origins``."""

    campaign: str
    method: str
    # By the number of an earlier run: replications reused from it, over all conditions.
    earlier: dict[int, int]
    computed: int  # replications that this run computed or, in a survey, would
    seconds: float | None = None  # in a survey: about how long one core needs for those, if that is known

    def append(self, path: Path) -> None:
        with path.open("a", encoding="utf-8") as file:
            print(json.dumps(self), file=file)

    @classmethod
    def read(cls, path: Path) -> "list[Origins]":
        lines = map(json.loads, path.read_bytes().splitlines()) if path.exists() else ()
        return [
            cls(campaign, method, {int(run): count for run, count in earlier.items()}, *rest)
            for campaign, method, earlier, *rest in lines
        ]


class Forecast(NamedTuple):
    """A part of a pilot's time that grows with the replications: a line ``SECONDS [FACTOR]`` in the forecast file."""

    seconds: float
    factor: float | None = None  # by which it grows, if the step knows

    def append(self, path: Path) -> None:
        with path.open("a") as file:
            print(self.seconds, self.factor or "", file=file)

    @classmethod
    def read(cls, path: Path) -> "list[Forecast]":
        lines = (
            [*map(_number, line.split()), None, None]
            for line in path.read_text(errors="replace").splitlines()
        )
        return [cls(seconds, factor) for seconds, factor, *_ in lines if seconds is not None]


def _number(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


@dataclass(frozen=True)
class SignedRows:
    """In a replay: each campaign's signed table, less the conditions that the step is asked to compute.

    Taking a table consumes it. So a step cannot use the rows and leave the auditor to believe that it computed them.
    """

    folder: Path

    def offer(self, campaign: str, table: bytes) -> None:
        self._path(campaign).parent.mkdir(parents=True, exist_ok=True)
        self._path(campaign).write_bytes(table)

    def take(self, campaign: str) -> bytes | None:
        if not self._path(campaign).is_file():
            return None
        table = self._path(campaign).read_bytes()
        self._path(campaign).unlink()
        return table

    def was_taken(self, campaign: str) -> bool:
        """Of one that was offered."""
        return not os.path.lexists(self._path(campaign))

    def _path(self, campaign: str) -> Path:
        return self.folder / f"{campaign}.csv"


class Line:
    """In an audit: one end of two named pipes in the replay's folder, between the auditor and the engine.

    Each call of the engine is one conversation. A message is its length in eight bytes, and then its content.

    1. The engine announces its campaigns: a JSON list of ``Announced``.
    2. The auditor sends ``{"compute": [[CAMPAIGN, CONDITION, START, STOP], ...]}``, with each condition by its
       place. The engine answers with the rows of each campaign in turn, as an Arrow stream. This repeats.
    3. The auditor sends ``{"give": [CAMPAIGN, ...]}``, and asks for no replication of these campaigns again.
    4. For each, it sends the signed rows as Arrow streams, and then an empty message. The engine summarises them
       in place of its own, and answers with the SHA-256 of the raw file that it wrote.
    """

    TO_ENGINE, TO_AUDITOR = "to-engine", "to-auditor"
    LARGEST = 1 << 30  # bytes in a message

    def __init__(self, incoming: Path, outgoing: Path, waiting: Callable[[], None] = lambda: None) -> None:
        """``waiting`` is called while the other end is silent, and may raise."""
        self._in, self._out = (os.open(path, os.O_RDWR | os.O_NONBLOCK) for path in (incoming, outgoing))
        self._waiting = waiting

    def send(self, content: bytes) -> None:
        rest = memoryview(len(content).to_bytes(8) + content)
        while rest:
            if select.select([], [self._out], [], 0.1)[1]:
                rest = rest[os.write(self._out, rest) :]
            else:
                self._waiting()

    def receive(self) -> bytes:
        if (size := int.from_bytes(self._read(8))) > self.LARGEST:
            raise ValueError("a message is too long")
        return self._read(size)

    def close(self) -> None:
        os.close(self._in)
        os.close(self._out)

    def _read(self, size: int) -> bytes:
        content = bytearray()
        while len(content) < size:
            if select.select([self._in], [], [], 0.1)[0]:
                with suppress(BlockingIOError):
                    content += os.read(self._in, min(size - len(content), 1 << 20))
            else:
                self._waiting()
        return bytes(content)


class Announced(NamedTuple):
    """A campaign, as the engine describes it to an auditor."""

    name: str
    conditions: list[str]
    replications: int
    methods: list[str]
    columns: list[str]  # of its raw rows
