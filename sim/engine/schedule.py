"""Handing chunks to workers, and writing their rows in a fixed order."""

import multiprocessing
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from sim.engine.campaign import Campaign, Chunk
from sim.engine.checkpoints import Checkpoints
from sim.engine.results import Results


def run(
    campaigns: Sequence[Campaign],
    seed: str,
    folder: Path,
    *,
    jobs: int | None = None,
    checkpoints: Path | None = None,
    executor: Executor | None = None,
) -> dict[str, Results]:
    """Compute each campaign into ``folder/NAME.parquet``.

    Under ``prereg run``, the number of jobs and the checkpoint folder come from the runner. A chunk is
    computed on one thread, since the order of a parallel sum would change its last digits.
    """
    if len({campaign.name for campaign in campaigns}) < len(campaigns):
        raise ValueError("two campaigns have the same name")
    jobs = jobs or int(os.environ.get("PREREG_JOBS", 1))
    given = checkpoints or os.environ.get("PREREG_CHECKPOINT")
    kept = Checkpoints(Path(given) if given else None)
    total = sum(len(c.conditions) * c.replications * c.cost for c in campaigns)
    folder.mkdir(parents=True, exist_ok=True)

    results, done = {}, 0.0
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        if executor is None and jobs > 1:
            executor = stack.enter_context(ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")))
        chunks = (chunk for campaign in campaigns for chunk in campaign.chunks(seed))
        finished = stack.enter_context(closing(_in_order(chunks, kept, executor, 4 * jobs)))
        by_campaign = groupby(finished, key=lambda item: item[0].campaign.name)
        for campaign, (_, pieces) in zip(campaigns, by_campaign, strict=True):
            path, partial = folder / f"{campaign.name}.parquet", folder / f"{campaign.name}.partial"
            with pq.ParquetWriter(partial, campaign.schema, compression="zstd") as writer:
                for chunk, content in pieces:
                    writer.write_batch(pa.ipc.read_record_batch(content, campaign.schema))
                    done += len(chunk.replications) * campaign.cost
                    _show_progress(done, total, campaign.name)
            results[campaign.name] = Results(campaign, partial.replace(path))
    return results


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
