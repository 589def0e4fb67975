"""Where chunks are computed: in this process, in workers of our own, on Dask, or on the caller's executor."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from sim.engine.campaign import Chunk, Computed
from sim.engine.workers import Launch, Task, Workers

_CLUSTER_QUEUE = 1024  # its workers may join at any time


@dataclass(frozen=True)
class Place:
    start: Callable[[Chunk], "Future[Computed] | None"]  # None: compute it here, when its turn comes
    ahead: int  # chunks to keep in flight


@contextmanager
def chosen(executor: Executor | None, jobs: int, needs_watching: bool) -> Iterator[Place]:
    timeout = float(os.environ.get("PREREG_TIMEOUT", 0)) or None
    if executor:
        yield Place(lambda chunk: executor.submit(_on_one_thread, chunk), 8 * jobs)
    elif address := os.environ.get("PREREG_SCHEDULER"):
        from sim.engine import cluster

        with cluster.connected(address) as submit:
            yield Place(lambda chunk: submit(Task.of(chunk, timeout)), _CLUSTER_QUEUE)
    elif jobs > 1 or timeout or needs_watching:
        with ThreadPoolExecutor(jobs) as threads, closing(Workers(Launch.like_this_process())) as workers:
            yield Place(lambda chunk: threads.submit(workers.compute, Task.of(chunk, timeout)), 8 * jobs)
    else:
        yield Place(lambda chunk: None, 0)


_limited = False


def _on_one_thread(chunk: Chunk) -> Computed:
    """The limit is set here, once the chunk's own libraries have been imported."""
    global _limited
    if not _limited:
        threadpool_limits(1)
        _limited = True
    return chunk.compute()
