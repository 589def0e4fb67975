"""A campaign, and the chunks of it that workers compute."""

import math
import time
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from prereg.errors import BadInput
from sim.arrays import Floats
from sim.engine.reach import Reaches, Walker
from sim.engine.seeds import generator, generators

Method = Callable[[Any], Mapping[str, float]]
Watch: TypeAlias = "list[int] | memoryview[int]"  # the numbers of the replication and the method under way


class Misuse(BadInput):
    """A mistake in how the study is put together, which is no method's failure."""


# The others say something about the machine, not the method. Recording them would make results depend on it.
NOT_DATA = (Misuse, MemoryError, OSError, ImportError)
DRAWING = -1  # in place of a method's number
IDLE = -1  # in place of a replication's number
_KEYS = ("condition", "replication", "method", "failure")


@dataclass(frozen=True)
class Replications:
    """One condition's outputs, each as replications by methods, with NaN where the method failed."""

    seed: str
    campaign: str
    condition: str
    methods: tuple[str, ...]
    outputs: Mapping[str, Floats]
    failures: Counter[tuple[str, str]] = field(default_factory=Counter)  # by method and cause

    def __getitem__(self, output: str) -> Floats:
        return self.outputs[output]

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for summarising this condition, apart from those of its replications."""
        return generator(self.seed, self.campaign, self.condition, purpose)


def means(condition: Any, replications: Replications) -> dict[str, float]:
    """The mean of each output, as ``METHOD.OUTPUT``, over the replications that succeeded."""
    return {
        f"{method}.{name}": float(kept.mean()) if (kept := column[~np.isnan(column)]).size else math.nan
        for name, values in replications.outputs.items()
        for method, column in zip(replications.methods, values.T, strict=True)
    }


@dataclass(frozen=True)
class Campaign:
    """Conditions × replications × methods. Every method sees the same data set.

    Attributes:
        name: names the raw rows, and the seed stream unless ``stream`` is given.
        conditions: by a stable name, which is part of each seed's address.
        replications: for each condition.
        generate: draws one data set from a condition and a random generator.
        methods: each returns a number for every name in ``outputs``. One that raises, or returns a
            number that is not finite, has failed on that data set, which is never redrawn.
        outputs: the names of those numbers.
        summarise: turns a condition and its replications into its row of the campaign's table.
        stream: the name of another campaign, to meet the data sets that it drew.
        chunk: replications to a checkpoint. It has no effect on any number.
        cost: the relative work in one replication, for the estimate of time left.
        optional: outputs that need not be finite.
        timeout: the seconds after which a replication counts as hung, and stops the run.
        summarise_rows: for a subclass that computes rows of its own form, and needs no functions under
            ``generate`` and ``methods``: turns a condition's name and its raw rows into its row of the table.
    """

    name: str
    conditions: Mapping[str, Any]
    replications: int
    generate: Callable[[Any, np.random.Generator], Any] | None
    methods: Mapping[str, Method | None]
    outputs: tuple[str, ...]
    summarise: Callable[[Any, Replications], Mapping[str, float]] = means
    stream: str | None = None
    chunk: int = 250
    cost: float = 1.0
    optional: tuple[str, ...] = ()
    timeout: float | None = None
    summarise_rows: Callable[[str, Iterable[pa.Table]], Mapping[str, str | float]] | None = None

    def __post_init__(self) -> None:
        if min(len(self.conditions), self.replications, len(self.methods), len(self.outputs), self.chunk) < 1:
            raise ValueError(
                f"the campaign {self.name} needs a condition, a replication, a method and an output"
            )
        if len({*self.outputs, *_KEYS}) < len(self.outputs) + len(_KEYS):
            raise ValueError(f"outputs must differ from each other and from {', '.join(_KEYS)}")

    @property
    def schema(self) -> pa.Schema:
        types = (pa.string(), pa.int64(), pa.string(), pa.string(), *[pa.float64()] * len(self.outputs))
        return pa.schema(list(zip((*_KEYS, *self.outputs), types, strict=True)))

    @property
    def raw_columns(self) -> list[str]:
        """Those of the schema that are written to the raw rows."""
        return list(self.schema.names)

    def compute(self, chunk: "Chunk", place: Watch) -> "Computed":
        condition, methods = self.conditions[chunk.condition], list(self.methods.values())
        generate: Any = self.generate
        blank, stream = [math.nan] * len(self.outputs), self.stream or self.name
        required = [n for n, name in enumerate(self.outputs) if name not in self.optional]
        values: list[float] = []
        failures: list[str | None] = []
        times = [time.perf_counter()]
        for replication, rng in generators(chunk.seed, (stream, chunk.condition), chunk.replications):
            place[0], place[1] = replication, DRAWING
            data, undrawn = _attempt(generate, condition, rng)
            for number, method in enumerate(methods):
                place[1] = number
                row, failure = (
                    (None, undrawn) if undrawn else _attempt(_answer, method, data, self.outputs, required)
                )
                values += row or blank
                failures.append(failure)
            times.append(time.perf_counter())
        columns = [
            [chunk.condition] * len(failures),
            np.repeat(chunk.replications, len(methods)),
            list(self.methods) * len(chunk.replications),
            failures,
            *np.array(values).reshape(len(failures), -1).T,
        ]
        return Computed.of(pa.record_batch(columns, schema=self.schema), times)

    def owners(self, rows: pa.Table) -> pa.ChunkedArray:
        """For each row, the name under ``methods`` that made it."""
        return rows["method"]

    def reaches(self, walker: Walker) -> Reaches:
        """What the results depend on. These methods share one copy of the data, so each depends on all."""
        apart = ("conditions", "replications", "summarise", "summarise_rows", "chunk", "cost", "timeout")
        shared = walker.of(
            type(self), {name: value for name, value in vars(self).items() if name not in apart}
        )
        conditions = {name: walker.of(condition) for name, condition in self.conditions.items()}
        return Reaches(shared, conditions, dict.fromkeys(self.methods, shared))

    def part(self, seed: str, condition: str, replications: range) -> "Chunk":
        """A chunk, with only as much of the campaign as its worker needs."""
        alone = {condition: self.conditions[condition]}
        return Chunk(
            replace(self, conditions=alone, summarise=means, summarise_rows=None),
            seed,
            condition,
            replications,
        )

    def chunks(self, seed: str, skip: Container[str] = ()) -> Iterator["Chunk"]:
        for name in (name for name in self.conditions if name not in skip):
            whole = self.part(seed, name, range(self.replications))
            for start in range(0, self.replications, self.chunk):
                yield replace(whole, replications=whole.replications[start : start + self.chunk])


class Computed(NamedTuple):
    rows: bytes  # by replication and then method, as an Arrow record batch
    seconds: float  # that a replication takes

    @classmethod
    def of(cls, rows: pa.RecordBatch, times: Sequence[float]) -> "Computed":
        """``times`` has the clock at the start, and after each replication."""
        spans = np.diff(times)
        if len(spans) > 1:
            spans = spans[1:]  # the first may have paid for imports and compilation
        return cls(bytes(rows.serialize()), float(spans.mean()))


@dataclass(frozen=True)
class Chunk:
    campaign: Campaign
    seed: str
    condition: str
    replications: range
    only: tuple[str, ...] = ()  # some of the methods, where the campaign keeps them apart

    @property
    def methods(self) -> tuple[str, ...]:
        return self.only or tuple(self.campaign.methods)

    @property
    def address(self) -> str:
        c = self.campaign
        return repr(
            (self.seed, c.name, c.stream, self.condition, self.replications, [*self.methods], c.outputs)
        )

    def compute(self, place: "Watch | None" = None) -> Computed:
        """Run the methods on each of this chunk's replications.

        ``place`` is kept at the numbers of the replication and the method, for whoever watches.
        """
        return self.campaign.compute(self, place or [0, 0])

    def read(self, computed: Computed) -> pa.RecordBatch:
        return pa.ipc.read_record_batch(computed.rows, self.campaign.schema)


class NotFinite(ValueError):
    """A method returned NaN or infinity."""


def _answer(method: Method, data: Any, outputs: tuple[str, ...], required: list[int]) -> list[float]:
    answer = method(data)
    row = [float(answer[name]) for name in outputs]
    if unsound := [outputs[n] for n in required if not math.isfinite(row[n])]:
        raise NotFinite(", ".join(unsound))
    return row


def _attempt(function: Callable[..., Any], *arguments: Any) -> tuple[Any, str | None]:
    try:
        return function(*arguments), None
    except NOT_DATA:
        raise
    except Exception as error:
        return None, described(error)


def described(error: Exception) -> str:
    return shortened(f"{type(error).__name__}: {error}")


def shortened(failure: str) -> str:
    return failure[:500].encode(errors="replace").decode()
