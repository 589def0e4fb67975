"""The engine's side of an audit: compute the replications that are asked for, and then take the signed rows.

``step.Line`` describes the conversation. Nothing is compared here, since this runs in the author's process.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import groupby, pairwise, starmap
from pathlib import Path

import numpy as np
import pyarrow as pa

from prereg import step
from sim.engine import executors
from sim.engine.campaign import Campaign, Chunk
from sim.engine.checkpoints import Checkpoints
from sim.engine.ordering import in_order


@dataclass(frozen=True)
class Auditor:
    line: step.Line | None = None  # None outside an audit by replication
    gives: frozenset[str] = frozenset()  # the campaigns whose signed rows it will send

    def signed_rows(self, campaign: Campaign) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
        """Each condition's name and its rows."""
        return groupby(self._batches(campaign), lambda batch: batch["condition"][0].as_py())

    def acknowledge(self, campaign: Campaign, raw: Path) -> None:
        """Say what was written, so that the auditor can tell if a later step changes it."""
        if self.line and campaign.name in self.gives:
            with raw.open("rb") as file:
                self.line.send(hashlib.file_digest(file, "sha256").hexdigest().encode())

    def _batches(self, campaign: Campaign) -> Iterator[pa.RecordBatch]:
        """Each is of one condition. Columns that the raw rows leave out are empty."""
        assert self.line
        while message := self.line.receive():
            rows = pa.ipc.open_stream(message).read_all()
            columns = [
                rows[f.name].combine_chunks() if f.name in rows.column_names else pa.nulls(len(rows), f.type)
                for f in campaign.schema
            ]
            batch = pa.record_batch(columns, schema=campaign.schema)
            conditions = batch["condition"].dictionary_encode().indices.to_numpy()
            for start, stop in pairwise([0, *np.flatnonzero(np.diff(conditions)) + 1, len(batch)]):
                yield batch.slice(start, stop - start)


@contextmanager
def conversation(campaigns: Sequence[Campaign], seed: str, place: executors.Place) -> Iterator[Auditor]:
    """Answer the auditor's requests, if there is one. A call that finds the line in use computes everything."""
    folder = step.given().replay
    if folder is None or not (folder / step.Line.TO_ENGINE).exists() or not _claim(folder / "busy"):
        yield Auditor()
        return
    with closing(step.Line(folder / step.Line.TO_ENGINE, folder / step.Line.TO_AUDITOR)) as line:
        announced = [
            step.Announced(c.name, [*c.conditions], int(c.replications), [*c.methods], c.raw_columns)
            for c in campaigns
        ]
        line.send(json.dumps(announced).encode())
        named = {c.name: (c, list(c.conditions)) for c in campaigns}

        def chunk(name: str, condition: int, start: int, stop: int) -> Chunk:
            campaign, conditions = named[name]
            return campaign.part(seed, conditions[condition], range(start, stop))

        while "compute" in (request := json.loads(line.receive())):
            _answer(line, starmap(chunk, request["compute"]), place)
        yield Auditor(line, frozenset(request["give"]))
    (folder / "busy").rmdir()


def _claim(lock: Path) -> bool:
    try:
        lock.mkdir()
    except FileExistsError:
        return False
    return True


def _answer(line: step.Line, chunks: Iterable[Chunk], place: executors.Place) -> None:
    # The auditor checks them all.
    with closing(in_order(chunks, Checkpoints(None), place.unchecked)) as finished:
        for _, own in groupby(finished, lambda done: done[0].campaign.name):
            rows = pa.Table.from_batches(
                chunk.read(computed).select(chunk.campaign.raw_columns) for chunk, computed in own
            ).combine_chunks()
            stream = pa.BufferOutputStream()
            with pa.ipc.new_stream(stream, rows.schema) as writer:
                writer.write_table(rows)
            line.send(stream.getvalue().to_pybytes())
