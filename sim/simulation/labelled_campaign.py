"""A study as the engine runs it: a campaign whose methods may each give several labelled rows.

No label is known in advance. Each row carries its own, and a condition is summarised from its own rows alone. So
the labels cannot depend on the cores, on a resume, or on which conditions an audit replays.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sim.engine.campaign import Campaign, Chunk, Computed, Misuse, Watch, shortened
from sim.simulation.answers import Reader

_TEXTS = ("method", "estimand", "function", "failure", "warnings", "first_warning")


@dataclass(frozen=True, kw_only=True)
class LabelledCampaign(Campaign):
    """Each condition's value is its source of replications. Of ``methods``, only the functions' names are used.

    A row with no ``function`` records that the function named under ``method`` failed as a whole.
    """

    extras: tuple[str, ...]  # the author's outputs
    is_timed: bool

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

    def compute(self, chunk: Chunk, place: Watch) -> Computed:
        numbers: list[float] = []
        heads, times = [], [time.perf_counter()]
        for rows in self._replications(chunk, place, numbers):
            heads += rows
            times.append(time.perf_counter())
        replications, *texts, seconds = zip(*heads, strict=True)
        columns = [
            [chunk.condition] * len(heads),
            replications,
            *texts,
            *np.array(numbers).reshape(len(heads), -1).T,
            np.array(seconds) if self.is_timed else np.zeros(len(heads)),
        ]
        return Computed.of(pa.record_batch(columns, schema=self.schema), times)

    def _replications(
        self, chunk: Chunk, place: Watch, numbers: list[float]
    ) -> Iterator[list[tuple[object, ...]]]:
        """Each replication's rows, less their numbers, which are added to ``numbers``."""
        readers = [(function, Reader(function, self.extras)) for function in self.methods]
        source = self.conditions[chunk.condition]
        drawn = source(chunk.seed, self.name, chunk.condition, chunk.replications, place)
        for number, (truth, answers, undrawn) in zip(chunk.replications, drawn, strict=True):
            if undrawn is not None:
                answers = [(None, f"GenerateFailed: {undrawn}", (), np.nan)] * len(readers)
            if len(answers) != len(readers):
                raise Misuse(f"The source gave {len(answers)} answers for {len(readers)} methods.")
            rows: list[tuple[object, ...]] = []
            for (function, read), (value, failure, warned, seconds) in zip(readers, answers, strict=False):
                kinds = first = None
                if warned:
                    kinds, first = (
                        " ".join(sorted({w.partition(":")[0] for w in warned})),
                        shortened(warned[0]),
                    )
                parts = read(value, truth) if failure is None else read.failed(shortened(failure))
                for method, estimand, cause, values in parts:
                    rows.append(
                        (
                            number,
                            method or function,
                            estimand,
                            method and function,
                            cause,
                            kinds,
                            first,
                            seconds,
                        )
                    )
                    numbers += values
            yield rows
