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


class Gathered(Mapping[str, Floats]):
    """Each output as replications by methods, and the failures by method and cause."""

    def __init__(self, campaign: Campaign) -> None:
        self.failures: Counter[tuple[str, str]] = Counter()
        self.examples: dict[tuple[str, str], str] = {}  # the first of each, in full
        self._outputs, self._shape = campaign.outputs, (len(campaign.methods), campaign.replications)
        self._file, self._done = tempfile.TemporaryFile(), 0  # noqa: SIM115
        self._size = 8 * len(campaign.methods) * campaign.replications  # of one output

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
                self._file.seek(place * self._size + 8 * (method * replications + self._done))
                self._file.write(column.tobytes())
        self._done += len(rows) // methods

    def __getitem__(self, name: str) -> Floats:
        """One output, as replications by methods.

        Many rows are mapped, not read, so that only the columns in use take memory.
        """
        if name not in self._outputs:
            raise KeyError(name)
        offset = self._outputs.index(name) * self._size
        if self._size > 8 * ROW_GROUP:
            self._file.flush()
            return np.asarray(np.memmap(self._file, np.float64, "c", offset, self._shape)).T
        self._file.seek(offset)
        return np.frombuffer(self._file.read(self._size)).reshape(self._shape).T.copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)

    def close(self) -> None:
        self._file.close()
