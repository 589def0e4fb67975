"""Taking replications from earlier runs, where that gives the bytes of a fresh one."""

from collections.abc import Generator, Iterable, Sequence

from sim.engine import executors
from sim.engine.campaign import Campaign, Chunk, Computed
from sim.engine.checkpoints import Checkpoints
from sim.engine.ordering import in_order


def supplied(
    campaigns: Sequence[Campaign], chunks: Iterable[Chunk], kept: Checkpoints, place: executors.Place
) -> Generator[tuple[Chunk, Computed], None, None]:
    """Each chunk's rows, in the order given."""
    return in_order(chunks, kept, place)
