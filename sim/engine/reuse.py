"""Taking replications from earlier runs, where that gives the bytes of a fresh one.

A cell is one method in one condition. It is proposed for reuse if its key is the same as when it was computed.
No key can cover everything, so a few replications of each such condition are then computed afresh, with all
methods. Any difference from what reuse gives, and the whole campaign is computed again.
"""

import logging
import random
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, islice, tee
from statistics import fmean

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prereg import step
from sim.engine import cell_keys, executors
from sim.engine.campaign import Campaign, Chunk, Computed
from sim.engine.cells import Index, Stored, Writer
from sim.engine.checkpoints import Checkpoints
from sim.engine.ordering import in_order

_PROBED = 3  # replications of each condition

_log = logging.getLogger("sim.engine")


@dataclass
class _Condition:
    stored: Stored
    keys: dict[str, str]
    index: Index | None
    reused: tuple[str, ...] = ()  # methods
    replications: int = 0  # of each of those

    def forget(self) -> None:
        self.reused, self.replications = (), 0

    def by_run(self, method: str) -> Counter[int]:
        return (
            self.index.by_run(method, self.replications)
            if self.index and method in self.reused
            else Counter()
        )


class Plan:
    """What a run takes from earlier ones, and what is left for it to compute."""

    def __init__(self, campaigns: Sequence[Campaign], seed: str, *, is_checked: bool = False) -> None:
        self._campaigns, self._seed, self._given = campaigns, seed, step.given()
        self._conditions: dict[tuple[str, str], _Condition] = {}
        if not (self._given.cells and self._given.folder):
            return
        sizes = {campaign.name: campaign.replications for campaign in campaigns}
        for address, keys in cell_keys.of(campaigns, seed, self._given.folder).items():
            stored = Stored(self._given.cells, *address)
            condition = self._conditions[address] = _Condition(
                stored, keys, stored.index(is_checked=is_checked)
            )
            if index := condition.index:
                condition.reused = tuple(method for method in keys if index.keys.get(method) == keys[method])
                condition.replications = min(index.replications, sizes[address[0]]) if condition.reused else 0

    def work(self) -> Iterator[Chunk]:
        """All that the run will compute, if its probes find no difference."""
        for probe in self._probes():
            yield from (probe, *self._pieces(probe))
        for campaign in self._campaigns:
            for chunk in campaign.chunks(self._seed):
                yield from self._pieces(chunk)

    def confirm(self, kept: Checkpoints, place: executors.Place) -> None:
        """Compute the probes, and give up reuse in each campaign where one differs."""
        probes = list(self._probes())
        refuted: dict[str, str] = {}
        asked = (chunk for probe in probes for chunk in (probe, *self._pieces(probe)))
        with closing(in_order(asked, kept, place)) as finished:
            for probe in probes:
                _, fresh = next(finished)
                if not _are_equal(probe, fresh, self._assembled(probe, finished)):
                    refuted.setdefault(probe.campaign.name, probe.condition)
        for campaign, example in refuted.items():
            _log.warning(
                "A replay in %s differs from the earlier run, so all of %s is computed again.",
                example,
                campaign,
            )
        for (campaign, _), condition in self._conditions.items():
            if campaign in refuted:
                condition.forget()

    def supply(
        self, chunks: Iterable[Chunk], kept: Checkpoints, place: executors.Place
    ) -> Iterator[tuple[Chunk, Computed]]:
        """Each chunk's rows. They are stored as they pass, for the next run."""
        ahead, behind = tee(chunks)
        writer = None
        seconds: list[float] = []
        with closing(in_order((p for chunk in ahead for p in self._pieces(chunk)), kept, place)) as finished:
            try:
                for chunk in behind:
                    computed = self._assembled(chunk, finished)
                    if chunk.replications.start == 0 and self._is_worth_storing(chunk):
                        writer, seconds = Writer(self._of(chunk).stored), []
                    if writer:
                        writer.add(chunk.replications, computed.rows)
                        seconds += [computed.seconds / len(chunk.methods)] if computed.seconds else []
                    if writer and chunk.replications.stop == chunk.campaign.replications:
                        writer.finish(self._index(chunk, writer, seconds))
                        writer = None
                    yield chunk, computed
            finally:
                if writer:
                    writer.abandon()

    def declare(self) -> None:
        """Tell the runner which run computed what."""
        for campaign in self._campaigns if self._given.origins and self._conditions else ():
            conditions = [self._conditions[campaign.name, name] for name in campaign.conditions]
            paces = [one.index.seconds if one.index else 0 for one in conditions]
            usual = fmean(filter(None, paces)) if any(paces) else None
            for method in campaign.methods:
                reused = [one.by_run(method) for one in conditions]
                left = [campaign.replications - counts.total() for counts in reused]
                seconds = usual and sum(n * (pace or usual) for n, pace in zip(left, paces, strict=True))
                earlier = dict(sorted(sum(reused, Counter()).items()))
                assert self._given.origins
                step.Origins(campaign.name, method, earlier, sum(left), seconds).append(self._given.origins)

    def _of(self, chunk: Chunk) -> _Condition:
        return self._conditions[chunk.campaign.name, chunk.condition]

    def _probes(self) -> Iterator[Chunk]:
        """A few replications of each condition that has something to reuse. Each run tries others."""
        for campaign in self._campaigns if self._conditions else ():
            for name in campaign.conditions:
                if count := self._conditions[campaign.name, name].replications:
                    start = random.Random(f"{self._given.run} {name}").randrange(max(1, count - _PROBED + 1))
                    yield campaign.part(self._seed, name, range(start, min(start + _PROBED, count)))

    def _pieces(self, chunk: Chunk) -> list[Chunk]:
        """What must be computed of a chunk: the other methods where some are reused, and all methods beyond."""
        split = self._of(chunk).replications - chunk.replications.start if self._conditions else 0
        if split <= 0:
            return [chunk]
        others = tuple(method for method in chunk.methods if method not in self._of(chunk).reused)
        early, late = chunk.replications[:split], chunk.replications[split:]
        pieces = [replace(chunk, replications=early, only=others)] if others else []
        return [*pieces, replace(chunk, replications=late)] if late else pieces

    def _assembled(self, chunk: Chunk, finished: Iterator[tuple[Chunk, Computed]]) -> Computed:
        """A chunk's rows, from the store and from its pieces, which are the next in ``finished``."""
        condition, campaign = self._of(chunk), chunk.campaign
        pieces = list(islice(finished, len(self._pieces(chunk))))
        if not condition.index or chunk.replications.start >= condition.replications:
            return pieces[0][1]
        wanted = chunk.replications[: condition.replications - chunk.replications.start]
        old = pa.Table.from_batches(condition.stored.batches(condition.index, wanted, campaign.schema))
        numbers = old["replication"].to_numpy()
        is_reused = pc.is_in(campaign.owners(old), pa.array(condition.reused)).to_numpy()
        old = old.filter(is_reused & (wanted.start <= numbers) & (numbers < wanted.stop))
        new = (piece.read(computed) for piece, computed in pieces)
        rows = pa.Table.from_batches([*old.to_batches(), *new], campaign.schema)
        positions = pc.index_in(campaign.owners(rows), pa.array(chunk.methods)).to_numpy()
        (batch,) = (
            rows.take(np.lexsort((positions, rows["replication"].to_numpy()))).combine_chunks().to_batches()
        )
        return Computed(bytes(batch.serialize()), 0)

    def _is_worth_storing(self, chunk: Chunk) -> bool:
        """A shard stores nothing, since the others would then make another plan."""
        condition = self._of(chunk)
        is_stored = (
            condition.reused == chunk.methods and condition.replications == chunk.campaign.replications
        )
        return not (is_stored or self._given.shard)

    def _index(self, chunk: Chunk, writer: Writer, seconds: list[float]) -> Index:
        condition = self._of(chunk)
        runs = {}
        for method in chunk.methods:
            earlier = condition.index.runs[method] if condition.index and method in condition.reused else []
            runs[method] = [*earlier, (self._given.run or 0, chunk.campaign.replications)]
        pace = fmean(seconds) if seconds else condition.index.seconds if condition.index else 0
        return Index(condition.keys, runs, writer.chunks, pace)


def supplied(
    campaigns: Sequence[Campaign], chunks: Iterable[Chunk], kept: Checkpoints, place: executors.Place
) -> Generator[tuple[Chunk, Computed], None, None]:
    """Each chunk's rows, in the order given."""
    given, chunks = step.given(), iter(chunks)
    if not (given.cells and given.folder):
        yield from in_order(chunks, kept, place)
        return
    if (first := next(chunks, None)) is None:
        return
    plan = Plan(campaigns, first.seed, is_checked=True)
    plan.confirm(kept, place)
    plan.declare()
    yield from plan.supply(chain([first], chunks), kept, place)


def _are_equal(chunk: Chunk, *computed: Computed) -> bool:
    """Bit for bit, in all that is written to the raw rows."""

    def content(column: pa.Array) -> object:
        return column.to_numpy().tobytes() if pa.types.is_floating(column.type) else column.to_pylist()

    first, second = map(chunk.read, computed)
    return all(content(first[name]) == content(second[name]) for name in chunk.campaign.raw_columns)
