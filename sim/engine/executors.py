"""Where chunks are computed: in this process, in workers of our own, on Dask, or on the caller's executor."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from prereg import step
from sim.engine import forking, packing
from sim.engine.campaign import Campaign, Chunk, Computed
from sim.engine.spot_checks import SpotChecks
from sim.engine.workers import Launch, Launcher, Task, Workers

_CLUSTER_QUEUE = 1024  # its workers may join at any time


@dataclass(frozen=True)
class Place:
    start: Callable[[Chunk], "Future[Computed] | None"]  # None: compute it here, when its turn comes
    ahead: int  # chunks to keep in flight
    check: Callable[[Chunk, Computed], None] = lambda chunk, computed: None  # raises if the rows are unsound

    @property
    def unchecked(self) -> "Place":
        return Place(self.start, self.ahead)


@contextmanager
def chosen(executor: Executor | None, jobs: int, campaigns: Sequence[Campaign]) -> Iterator[Place]:
    timeout, address = step.given().timeout, step.given().scheduler
    if executor:
        yield Place(lambda chunk: executor.submit(_on_one_thread, chunk), 8 * jobs)
    elif address or jobs > 1 or timeout or any(campaign.timeout for campaign in campaigns):
        with ExitStack() as stack:
            yield _watched(stack, campaigns, address, jobs, timeout)
    else:
        yield Place(lambda chunk: None, 0)


def _watched(
    stack: ExitStack, campaigns: Sequence[Campaign], address: str | None, jobs: int, timeout: float | None
) -> Place:
    """Set up workers that are watched for a hang or a crash.

    Workers are copies of this process where they can be, and otherwise new ones that are sent its settings.
    """
    copies = stack.enter_context(closing(forking.Template(campaigns))) if forking.is_safe() else None
    launcher: Launcher
    if copies and not address and not forking.holds_fresh_code():
        launcher = copies
    else:
        launcher = launch = Launch.like_this_process()
    checks = SpotChecks(
        campaigns, copies or launcher, timeout, is_copy=copies is not None, carried=launcher is not copies
    )
    stack.callback(checks.close)
    if address:
        from sim.engine import cluster

        submit = stack.enter_context(cluster.connected(address, launch))
        return Place(
            lambda chunk: submit(Task.of(chunk, packing.pack(chunk), timeout)), _CLUSTER_QUEUE, checks.check
        )
    threads = stack.enter_context(ThreadPoolExecutor(jobs))
    workers = stack.enter_context(closing(Workers(launcher)))
    return Place(
        lambda chunk: threads.submit(workers.compute, Task.of(chunk, launcher.pack(chunk), timeout)),
        8 * jobs,
        checks.check,
    )


_limited = False


def _on_one_thread(chunk: Chunk) -> Computed:
    """Compute a chunk on one thread. The limit is set here, once the chunk's own libraries have been imported."""
    global _limited
    if not _limited:
        threadpool_limits(1)
        _limited = True
    return chunk.compute()
