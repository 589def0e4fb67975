"""A shard's part in a run: computing every Nth chunk into the checkpoints that all shards have in common."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NoReturn

from threadpoolctl import threadpool_limits

from prereg import step
from prereg.errors import BadInput
from sim.engine import executors, reuse
from sim.engine.campaign import Campaign, Chunk, Computed
from sim.engine.checkpoints import Checkpoints
from sim.engine.early_failure import require_a_success
from sim.engine.spot_checks import Unrepeatable

_PATIENCE = 60  # seconds to wait for the runner to stop the step
_WATCHED = 2  # with so many jobs, workers are spot-checked, which a shard needs even on one core
_PROBES = "probes"  # a folder among the chunks


def take_part(
    campaigns: Sequence[Campaign], seed: str, checkpoints: Path | None, jobs: int, executor: Executor | None
) -> Path | None:
    """Do what a run in shards asks of this process, and return the folder of checkpoints with which to go on.

    A shard that finds any chunk missing computes its share, and the step ends here, so that no later code meets
    a part of the results. The run that finishes the shards' work must get the same results as they did.
    """
    given = step.given()
    if given.shard and given.shard_chunks and given.shard_done:
        if checkpoints and Path(checkpoints) != given.checkpoint:
            raise BadInput("Shards keep their chunks in the study's checkpoints. Leave out `checkpoints`.")
        if given.shard_done.exists():
            _await_the_end()
        kept, plan = Checkpoints(given.shard_chunks), reuse.Plan(campaigns, seed)
        if all(kept.has(chunk.address) for chunk in plan.work()):
            return given.shard_chunks
        _require_agreement(campaigns, seed, Checkpoints(given.shard_chunks / _PROBES), executor)
        _compute_share(campaigns, seed, plan, given.shard, kept, jobs, executor).write(given.shard_done)
        _await_the_end()
    if given.checkpoint and (given.checkpoint / _PROBES).is_dir():
        left_by_shards = Checkpoints(given.checkpoint / _PROBES)
        if any(left_by_shards.has(probe.address) for probe in _probes(campaigns, seed)):
            _require_agreement(campaigns, seed, left_by_shards, executor)
    return checkpoints or given.checkpoint


def _probes(campaigns: Sequence[Campaign], seed: str) -> Iterator[Chunk]:
    """Two replications of each campaign, both among those that a spot check repeats."""
    for campaign in campaigns:
        first = next(campaign.chunks(seed))
        last = next(campaign.chunks(seed, skip=set(list(campaign.conditions)[:-1])))
        yield replace(first, replications=first.replications[-1:])
        yield replace(last, replications=range(campaign.replications)[-1:])


def _require_agreement(
    campaigns: Sequence[Campaign], seed: str, kept: Checkpoints, executor: Executor | None
) -> None:
    """Refuse unless this process gets the same results for a few replications as the first shard did.

    Each shard runs the script, and the steps before it, for itself. Chunks of two studies must never be mixed.
    """
    with threadpool_limits(1), executors.chosen(executor, _WATCHED, campaigns) as place:
        for probe in _probes(campaigns, seed):
            if (first := kept.load(probe.address)) is None:
                _, ours = next(_as_finished([probe], place, 1))
                if (first := kept.save_first(probe.address, ours.rows)) == ours.rows:
                    continue
            try:
                place.check(probe, Computed(first, 0))
            except Unrepeatable as error:
                raise Unrepeatable(
                    f"Replication {probe.replications[0]} of {probe.condition} has another result here than the "
                    "first shard got, and one run cannot mix the two.",
                    [
                        "The script, or a step before it, may do something else each time, such as draw without "
                        "the seed. `prereg pilot` tests that. Correct it, and amend the study.",
                        "Or the result depends on the processor. Use one kind for the shards and the finishing "
                        "run, or remove .prereg/checkpoints to compute everything again.",
                        *error.details,
                    ],
                ) from None


def _compute_share(
    campaigns: Sequence[Campaign],
    seed: str,
    plan: reuse.Plan,
    shard: step.Shard,
    kept: Checkpoints,
    jobs: int,
    executor: Executor | None,
) -> step.Share:
    def own() -> Iterator[Chunk]:
        return islice(plan.work(), shard.number - 1, None, shard.of)

    count, progress = sum(1 for _ in own()), step.given().progress
    missing = {chunk.address for chunk in own() if kept.load(chunk.address) is None}
    label = ", ".join(campaign.name for campaign in campaigns)
    with threadpool_limits(1), executors.chosen(executor, max(jobs, _WATCHED), campaigns) as place:
        to_do = (chunk for chunk in own() if chunk.address in missing)
        try:
            for done, (chunk, computed) in enumerate(_as_finished(to_do, place, jobs), 1):
                place.check(chunk, computed)
                kept.save(chunk.address, computed.rows)
                if done == 1:
                    require_a_success(chunk.read(computed), campaigns, seed, place)
                if progress:
                    step.Progress(done, len(missing), label).write(progress)
        except Unrepeatable:
            for address in missing:  # the same workers computed them, so no resume may use them
                kept.discard(address)
            raise
    return step.Share(len(missing), count, label)


def _as_finished(
    chunks: Iterable[Chunk], place: executors.Place, jobs: int
) -> Iterator[tuple[Chunk, Computed]]:
    """Yield chunks as they finish. At most ``jobs`` are started and not yet taken, so a kill loses no more."""
    running: dict[Future[Computed], Chunk] = {}

    def drain(down_to: int) -> Iterator[tuple[Chunk, Computed]]:
        while len(running) > down_to:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()

    for chunk in chunks:
        if future := place.start(chunk):
            running[future] = chunk
        else:
            yield chunk, chunk.compute()
        yield from drain(jobs - 1)
    yield from drain(0)


def _await_the_end() -> NoReturn:
    """The runner stops every process of the step. An exit would let a calling script, or a handler, carry on."""
    time.sleep(_PATIENCE)
    sys.exit("This shard's share is done, and the results are not complete.")
