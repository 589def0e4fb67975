"""Handing chunks to workers, and writing their rows in a fixed order."""

import math
import multiprocessing
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from prereg.tables import BY_CONDITION
from sim.engine.campaign import Campaign, Chunk
from sim.engine.checkpoints import Checkpoints
from sim.engine.results import Results, TextRow, read_table, summarise, write_table


def run(
    campaigns: Sequence[Campaign],
    seed: str,
    folder: Path,
    *,
    jobs: int | None = None,
    checkpoints: Path | None = None,
    executor: Executor | None = None,
) -> dict[str, Results]:
    """Compute campaigns into ``folder``: raw rows in ``raw/``, and a row for each condition in ``tables/``.

    Under ``prereg run``, the number of jobs and the checkpoint folder come from the runner. Under
    ``prereg audit``, signed rows are given for most conditions, and only the others are computed.
    A chunk runs on one thread, since the order of a parallel sum would change its last digits.
    """
    if len({campaign.name for campaign in campaigns}) < len(campaigns):
        raise ValueError("two campaigns have the same name")
    jobs = jobs or int(os.environ.get("PREREG_JOBS", 1))
    given = checkpoints or os.environ.get("PREREG_CHECKPOINT")
    kept = Checkpoints(Path(given) if given else None)
    rows = {campaign.name: _signed_rows(campaign) for campaign in campaigns}
    total = sum((len(c.conditions) - len(rows[c.name])) * c.replications * c.cost for c in campaigns)
    (folder / "raw").mkdir(parents=True, exist_ok=True)

    results, done = {}, 0.0
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        if executor is None and jobs > 1:
            executor = stack.enter_context(ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")))
        chunks = (chunk for c in campaigns for chunk in c.chunks(seed, skip=set(rows[c.name])))
        finished = stack.enter_context(closing(_in_order(chunks, kept, executor, 8 * jobs)))
        for campaign in campaigns:
            own, partial = rows[campaign.name], folder / "raw" / f"{campaign.name}.partial"
            with pq.ParquetWriter(partial, campaign.schema, compression="zstd") as writer:
                for condition in [name for name in campaign.conditions if name not in own]:
                    batches = []
                    for chunk, content in islice(finished, math.ceil(campaign.replications / campaign.chunk)):
                        batches.append(pa.ipc.read_record_batch(content, campaign.schema))
                        done += len(chunk.replications) * campaign.cost
                        _show_progress(done, total, campaign.name)
                    raw = pa.Table.from_batches(batches).combine_chunks()
                    writer.write_table(raw)
                    own[condition] = summarise(campaign, seed, condition, raw)
            partial.replace(folder / "raw" / f"{campaign.name}.parquet")
            results[campaign.name] = Results(campaign, [own[name] for name in campaign.conditions])
            write_table(
                folder / "tables" / BY_CONDITION / f"{campaign.name}.csv", results[campaign.name].rows
            )
    return results


def _signed_rows(campaign: Campaign) -> dict[str, TextRow]:
    """In an audit, the rows that are taken as signed. Removing the file tells the auditor that it was used."""
    if not (given := os.environ.get("PREREG_REPLAY")):
        return {}
    path = Path(given, f"{campaign.name}.csv")
    rows = {row["condition"]: row for row in read_table(path) if row["condition"] in campaign.conditions}
    path.unlink(missing_ok=True)
    return rows


_limited = False


def _compute(chunk: Chunk) -> bytes:
    """In a worker. The limit is set here, once the chunk's own libraries have been imported."""
    global _limited
    if not _limited:
        threadpool_limits(1)
        _limited = True
    return chunk.compute()


def _in_order(
    chunks: Iterable[Chunk], kept: Checkpoints, executor: Executor | None, ahead: int
) -> Generator[tuple[Chunk, bytes], None, None]:
    """Yield each chunk's rows in the order given, with only a few in flight, so that memory stays flat."""
    queue: deque[tuple[Chunk, bytes | Future[bytes] | None]] = deque()

    def drain(down_to: int) -> Iterator[tuple[Chunk, bytes]]:
        while len(queue) > down_to:
            chunk, content = queue.popleft()
            if not isinstance(content, bytes):
                content = content.result() if content else chunk.compute()
                kept.save(chunk.address, content)
            yield chunk, content

    try:
        for chunk in chunks:
            saved = kept.load(chunk.address)
            queue.append((chunk, executor.submit(_compute, chunk) if executor and not saved else saved))
            yield from drain(ahead)
        yield from drain(0)
    finally:
        for _, waiting in queue:
            if isinstance(waiting, Future):
                waiting.cancel()


def _show_progress(done: float, total: float, label: str) -> None:
    if path := os.environ.get("PREREG_PROGRESS"):
        Path(path).write_text(f"{round(done)} {round(total)} {label}")
