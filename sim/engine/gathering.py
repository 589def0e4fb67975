"""One condition's rows as they arrive, kept on disk."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from sim.arrays import Floats
from sim.engine.campaign import Campaign

ROW_GROUP = 50_000  # rows held at a time


def row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    count = 0
    for batch in batches:
        if count >= ROW_GROUP:
            yield pa.Table.from_batches(held).combine_chunks()
            held, count = [], 0
        held.append(batch)
        count += len(batch)
    yield pa.Table.from_batches(held).combine_chunks()


class NumberFile:
    """Numbers in a temporary file, by their position."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def write(self, position: int, values: Floats) -> None:
        self._file.seek(8 * position)
        self._file.write(values.tobytes())

    def read(self, position: int, count: int, *, is_mapped: bool) -> Floats:
        """Numbers that are mapped take memory only while they are in use."""
        if is_mapped:
            self._file.flush()
            return np.asarray(np.memmap(self._file, np.float64, "c", 8 * position, count))
        self._file.seek(8 * position)
        return np.frombuffer(self._file.read(8 * count)).copy()

    def close(self) -> None:
        self._file.close()


class Gathered(Mapping[str, Floats]):
    """Each output as replications by methods, and the failures by method and cause."""

    def __init__(self, campaign: Campaign) -> None:
        self.failures: Counter[tuple[str, str]] = Counter()
        self.examples: dict[tuple[str, str], str] = {}  # the first of each, in full
        self._outputs, self._shape = campaign.outputs, (len(campaign.methods), campaign.replications)
        self._file, self._done = NumberFile(), 0
        self._size = len(campaign.methods) * campaign.replications  # of one output

    def add(self, rows: pa.Table) -> None:
        failed = rows.column("failure")
        if failed.null_count < len(rows):
            listed = (rows.column(name).to_pylist() for name in ("replication", "method", "failure"))
            for replication, method, failure in zip(*listed, strict=True):
                if failure:
                    key = method, failure.partition(":")[0]
                    self.failures[key] += 1
                    self.examples.setdefault(key, f"replication {replication}: {failure}")
        methods, replications = self._shape
        for place, name in enumerate(self._outputs):
            for method, column in enumerate(rows.column(name).to_numpy().reshape(-1, methods).T):
                self._file.write(place * self._size + method * replications + self._done, column)
        self._done += len(rows) // methods

    def __getitem__(self, name: str) -> Floats:
        """One output, as replications by methods."""
        if name not in self._outputs:
            raise KeyError(name)
        is_mapped = self._size > ROW_GROUP
        values = self._file.read(self._outputs.index(name) * self._size, self._size, is_mapped=is_mapped)
        by_replication = values.reshape(self._shape).T
        return by_replication if is_mapped else by_replication.copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)

    def close(self) -> None:
        self._file.close()
