"""A study as the engine runs it: a campaign whose methods may each give several labelled rows.

No label is known in advance. Each row carries its own, and a condition is summarised from its own rows alone. So
the labels cannot depend on the cores, on a resume, or on which conditions an audit replays.
"""

import time
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim.engine.campaign import Campaign, Chunk, Computed, Watch, shortened
from sim.engine.reach import Reaches, Walker
from sim.simulation.answers import Reader
from sim.simulation.sources import Asked, Source

_TEXTS = ("method", "estimand", "function", "failure", "warnings", "first_warning")


@dataclass(frozen=True, kw_only=True)
class LabelledCampaign(Campaign):
    """Each condition's value is its source of replications. Of ``methods``, only the functions' names are used.

    A row with no ``function`` records that the function named under ``method`` failed as a whole.
    """

    extras: tuple[str, ...]  # the author's outputs
    is_timed: bool
    source: Source | None = None  # of all conditions, which no worker needs

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(
            [
                ("condition", pa.string()),
                ("replication", pa.int64()),
                *((name, pa.string()) for name in _TEXTS),
                *((name, pa.float64()) for name in (*self.outputs, "run time")),
            ]
        )

    @property
    def raw_columns(self) -> list[str]:
        """A warning's text may hold a path or a time, so only its kind is kept."""
        return [name for name in self.schema.names if name not in ("first_warning", "run time")]

    def part(self, seed: str, condition: str, replications: range) -> Chunk:
        chunk = super().part(seed, condition, replications)
        assert isinstance(chunk.campaign, LabelledCampaign)
        return replace(chunk, campaign=replace(chunk.campaign, source=None))

    def owners(self, rows: pa.Table) -> pa.ChunkedArray:
        return pc.coalesce(rows["function"], rows["method"])

    def reaches(self, walker: Walker) -> Reaches:
        assert self.source
        shared, conditions, methods = self.source.reaches(walker, list(self.methods))
        digest = f"{shared.digest} {self.extras} {self.is_timed}"
        return Reaches(shared._replace(digest=digest), conditions, methods)

    def compute(self, chunk: Chunk, place: Watch) -> Computed:
        readers = [(function, Reader(function, self.extras).parts) for function in chunk.methods]
        positions = tuple(map(list(self.methods).index, chunk.methods))
        asked = Asked(chunk.seed, self.name, chunk.condition, chunk.replications, positions, self.is_timed)
        drawn = self.conditions[chunk.condition](asked, place)
        heads: list[tuple[object, ...]] = []
        numbers: list[float] = []
        times = [time.perf_counter()]
        for number, (truth, answers, undrawn) in zip(chunk.replications, drawn, strict=True):
            if undrawn is not None:
                answers = [(None, f"GenerateFailed: {undrawn}", (), np.nan)] * len(readers)
            for (function, read), (value, failure, warned, seconds) in zip(readers, answers, strict=True):
                kinds = first = None
                if warned:
                    kinds = " ".join(sorted({warning.partition(":")[0] for warning in warned}))
                    first = shortened(warned[0])
                for method, estimand, cause, values in read(value, failure, truth):
                    whose = method and function
                    heads.append((number, method or function, estimand, whose, cause, kinds, first, seconds))
                    numbers += values
            times.append(time.perf_counter())
        replications, *texts, spent = zip(*heads, strict=True)
        columns = [
            pa.repeat(chunk.condition, len(heads)),
            replications,
            *texts,
            *np.fromiter(numbers, float, len(numbers)).reshape(len(heads), -1).T,
            np.array(spent) if self.is_timed else np.zeros(len(heads)),
        ]
        return Computed.of(pa.record_batch(columns, schema=self.schema), times)
