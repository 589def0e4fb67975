"""Handing chunks to workers, and taking their rows in a fixed order."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future

from sim.engine import executors
from sim.engine.campaign import Chunk, Computed
from sim.engine.checkpoints import Checkpoints
from sim.engine.spot_checks import Unrepeatable


def in_order(
    chunks: Iterable[Chunk], kept: Checkpoints, place: executors.Place
) -> Generator[tuple[Chunk, Computed], None, None]:
    """Yield each chunk's rows in the order given, with only a few in flight, so that memory stays flat."""
    queue: deque[tuple[Chunk, Computed | Future[Computed] | None]] = deque()

    saved_now: list[str] = []

    def drain(down_to: int) -> Iterator[tuple[Chunk, Computed]]:
        while len(queue) > down_to:
            chunk, computed = queue.popleft()
            if not isinstance(computed, Computed):
                computed = computed.result() if computed else chunk.compute()
                place.check(chunk, computed)
                kept.save(chunk.address, computed.rows)
                saved_now.append(chunk.address)
            yield chunk, computed

    try:
        for chunk in chunks:
            saved = kept.load(chunk.address)
            queue.append((chunk, Computed(saved, 0) if saved else place.start(chunk)))
            yield from drain(place.ahead)
        yield from drain(0)
    except Unrepeatable:
        for address in saved_now:  # the same workers computed them, so no resume may use them
            kept.discard(address)
        raise
    finally:
        for _, waiting in queue:
            if isinstance(waiting, Future):
                waiting.cancel()
