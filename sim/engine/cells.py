"""The rows that earlier runs computed, in a ZIP file for each condition. They outlast runs and amendments."""

import hashlib
import json
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa

from prereg import atomic

_INDEX = "index.json"


@dataclass(frozen=True)
class Index:
    keys: dict[str, str]  # by method
    runs: dict[str, list[tuple[int, int]]]  # by method: the run that computed the replications up to a number
    chunks: list[tuple[int, int, int]]  # each one's first replication, the one after its last, and its bytes
    seconds: float  # that one method takes on one data set, on average

    @property
    def replications(self) -> int:
        return self.chunks[-1][1]

    def by_run(self, method: str, replications: int) -> Counter[int]:
        """How many of a method's first replications each run computed."""
        counts: Counter[int] = Counter()
        for run, stop in self.runs[method]:
            counts[run] += min(stop, replications) - counts.total()
        return +counts


class Stored:
    """One condition's file."""

    def __init__(self, folder: Path, campaign: str, condition: str) -> None:
        self.path = folder / f"{hashlib.sha256(ascii((campaign, condition)).encode()).hexdigest()}.zip"

    def index(self, *, is_checked: bool) -> Index | None:
        """None if there is no such file, or it is damaged. Only if ``is_checked`` are the rows read, to see that."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                return None if is_checked and archive.testzip() else Index(**json.loads(archive.read(_INDEX)))
        except (OSError, zipfile.BadZipFile, ValueError, LookupError, TypeError, EOFError, RuntimeError):
            return None

    def batches(self, index: Index, replications: range, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """The stored chunks that hold any of these replications."""
        with zipfile.ZipFile(self.path) as archive:
            for start, stop, size in index.chunks:
                if start < replications.stop and replications.start < stop:
                    rows = pa.decompress(archive.read(str(start)), size, "zstd")
                    yield pa.ipc.read_record_batch(rows, schema)


class Writer:
    """Replaces a condition's file, once all its chunks have come."""

    def __init__(self, stored: Stored) -> None:
        self.chunks: list[tuple[int, int, int]] = []
        self._path, self._partial = stored.path, atomic.partial_beside(stored.path)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._archive = zipfile.ZipFile(self._partial, "w")

    def add(self, replications: range, rows: bytes) -> None:
        self._archive.writestr(str(replications.start), pa.compress(rows, "zstd", asbytes=True))
        self.chunks.append((replications.start, replications.stop, len(rows)))

    def finish(self, index: Index) -> None:
        self._archive.writestr(_INDEX, json.dumps(asdict(index)))
        self._archive.close()
        self._partial.replace(self._path)

    def abandon(self) -> None:
        self._archive.close()
        self._partial.unlink(missing_ok=True)
