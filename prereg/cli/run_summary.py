"""What ``prereg run`` says when it ends."""

from collections.abc import Iterator

from prereg.run.open_attempts import OpenAttempt
from prereg.run.runner import FinishedRun
from prereg.run.shards import FinishedShard

Done = FinishedRun | FinishedShard | OpenAttempt


def lines(done: Done) -> Iterator[str]:
    if isinstance(done, FinishedRun):
        state = "was already complete" if done.was_complete else "is complete"
        yield f"Run {done.record.predicate.number} {state}: {len(done.record.files)} files, signed in signatures/{done.record.name}."
        if done.is_unblinded:
            yield "The challenge was revealed to another registration, so these results do not count as blind."
    elif isinstance(done, OpenAttempt):
        yield f"Run {done.number} is open to shards, which need no key. Its start is signed in signatures/{done.start.name}."
        yield "Start each with `prereg run --shard K/N`. When they have ended, `prereg run` finishes it."
    else:
        if share := done.share:
            yield (
                f"Shard {done.shard} has done its share of {share.label}: {share.computed} chunks computed, "
                f"and {share.chunks - share.computed} found finished."
            )
        else:
            yield f"Shard {done.shard} found no replications left to compute."
        yield f"Run {done.attempt} is not complete yet. When the shards have ended, `prereg run` finishes it."
