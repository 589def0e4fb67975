"""What ``prereg run`` says when it ends."""

from collections.abc import Iterator

from prereg.evidence.records import RunEnd
from prereg.run.open_attempts import OpenAttempt
from prereg.run.runner import FinishedRun
from prereg.run.shards import FinishedShard

Done = FinishedRun | FinishedShard | OpenAttempt


def lines(done: Done) -> Iterator[str]:
    if isinstance(done, FinishedRun):
        if not done.was_complete:
            yield from reuse(done.record.predicate)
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


def reuse(run: RunEnd) -> Iterator[str]:
    """A line for each step that did not compute everything itself."""
    for step in run.steps:
        earlier = [origin for origin in step.origins if origin.run != run.number]
        if step.kept_from:
            yield f"The step {step.name} was kept from run {step.kept_from}."
        elif step.resumed:
            yield f"The step {step.name} went on from its own temporary files."
        elif earlier:
            reused, every = (sum(origin.replications for origin in some) for some in (earlier, step.origins))
            runs = sorted({origin.run for origin in earlier})
            yield (
                f"The step {step.name} took {reused:,} of its methods' {every:,} replications from "
                f"run{'s' if runs[1:] else ''} {', '.join(map(str, runs))}."
            )
