"""Which single replications an audit replays, in what order, and what they prove.

In each campaign the order is: one from every condition; the suspects; and then a random order of all of them.
The bound rests on the first, if it is complete, and on the unbroken start of the last. With F forged replications,
a bound below F is stated only if the first n(F) draws miss them all, and n(F) is such that this happens at most
one time in twenty. So it holds however the replay comes to stop: by the clock, under unequal costs, or because the
code stalls. The bound of the whole study is the weakest campaign's, and needs no allowance for their number:
it is wrong only if it is wrong of the campaign that is most forged.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest

import numpy as np

from prereg.evidence.records.audits import Sample
from prereg.run.replay import sampling
from prereg.run.replay.raw_rows import Ints, Suspect, Suspects

Pick = tuple[str, int]  # a campaign, and a replication's place in it
Ask = Callable[[list[Pick], float], None]  # replays these, with so many seconds of the budget left

_FIRST_SUSPECTS = 20  # of each kind, in each call of the engine, that a sufficient sample holds
_MOST_AT_RANDOM = 1_000_000  # in a campaign
_RUN = 100  # consecutive replications, which cost less together than apart
_LARGEST_BATCH = 50_000
_FOR_LATER = 0.2  # of the budget: the least that is left to later calls of the engine


class Draws:
    """One campaign's replications: the order in which they are drawn, and which have been replayed."""

    def __init__(self, name: str, conditions: int, replications: int, rng: np.random.Generator) -> None:
        self.name, self.conditions, self.replications = name, conditions, replications
        self.size = conditions * replications
        self.is_done = np.zeros(self.size, bool)
        self.one_of_each: Ints = np.arange(conditions) * replications + rng.integers(
            replications, size=conditions
        )
        self.order: Ints = rng.choice(self.size, min(self.size, _MOST_AT_RANDOM), replace=False)
        self.enough = sampling.enough(self.size, conditions)

    @property
    def touched(self) -> int:
        return int(self.is_done.reshape(self.conditions, -1).any(axis=1).sum())

    @property
    def sample(self) -> Sample:
        replayed, in_order = int(self.is_done.sum()), self.is_done[self.order]
        at_random = len(in_order) if in_order.all() else int(in_order.argmin())
        strata = self.conditions if self.is_done[self.one_of_each].all() else 0
        return Sample(
            replications=self.size,
            replayed=replayed,
            at_random=len(np.union1d(self.one_of_each[:strata], self.order[:at_random])),
            could_hide=min(self.size - replayed, sampling.could_hide(at_random, self.size, strata)),
        )


@dataclass
class Call:
    """What one call of the engine was asked for."""

    campaigns: int
    required: int = 0  # replications that a sufficient sample holds, after the first few
    done: int = 0  # of those
    seconds: float = 0  # that they took
    first: int = 1
    warm_up: float = 0  # the seconds of the first few, which include start-up and compilation


@dataclass
class Sampler:
    """Spends a budget of seconds on replications. It asks in batches, and every one must be answered."""

    draws: Mapping[str, Draws]
    suspects: Sequence[Suspects]
    budget: float
    cores: int
    rng: np.random.Generator
    clock: Callable[[], float]
    used: float = 0
    calls: list[Call] = field(default_factory=list)
    is_short: bool = False  # the budget ended before all that is required was replayed

    def replay(self, names: Sequence[str], ask: Ask) -> None:
        """Sample the campaigns of one call."""
        own = [self.draws[name] for name in names]
        self.calls.append(call := Call(len(own)))
        cover = [(d.name, place) for d in own for place in d.one_of_each.tolist()]
        cover = [cover[place] for place in self.rng.permutation(len(cover))]
        kinds = [self._ranked(names, kind) for kind in ("irregular", "influential", "failed")]
        suspects = list(_in_turn(kind[:_FIRST_SUSPECTS] for kind in kinds))
        first_draws = list(_in_turn(_picks(d.name, d.order[: d.enough]) for d in own))

        # Each campaign's code is compiled, and each worker started, before the clock runs.
        first = list(dict.fromkeys([*dict(cover).items(), *cover[: self.cores]]))
        began = self.clock()
        self._ask(first, ask, math.inf)
        call.warm_up, call.first = self.clock() - began, len(first)

        required = {*cover, *suspects, *first_draws} - {*first}
        call.required, began = len(required), self.used
        for picks in (cover, suspects, first_draws):
            call.done += self._spend(picks, self.budget, ask)
            call.seconds = self.used - began

        limit = self.budget * self._share(len(self.calls))
        self._spend(_in_turn(kinds), self.used + (limit - self.used) / 5, ask)
        self._sweep(own, limit, ask)
        self._spend(_in_turn(_picks(d.name, d.order) for d in own), limit, ask)
        self._spend(self._runs(own), limit, ask)
        self.is_short |= not all(self.draws[name].is_done[place] for name, place in required)

    @property
    def seconds_each(self) -> float | None:
        """Of a replication, with all cores at work."""
        done = sum(call.done for call in self.calls)
        return sum(call.seconds for call in self.calls) / done if done else None

    def sufficient_seconds(self) -> float:
        """The budget with which all that is required would have been replayed."""
        costs = []
        for call in self.calls:
            otherwise = self.seconds_each or call.warm_up / call.first
            costs.append(call.required * (call.seconds / call.done if call.done else otherwise))
        return max((sum(costs[n:]) / (1 - self._share(n)) for n in range(len(costs))), default=0)

    def _share(self, calls: int) -> float:
        """Of the budget: how much may be gone once so many calls have had more than is required."""
        met = sum(call.campaigns for call in self.calls[:calls])
        return 1 if met == len(self.draws) else (1 - _FOR_LATER) * met / len(self.draws)

    def _ranked(self, names: Sequence[str], kind: str) -> list[Pick]:
        every: Iterable[Suspect] = (one for found in self.suspects for one in getattr(found, kind))
        return [(one.campaign, one.place) for one in sorted(every) if one.campaign in names]

    def _runs(self, own: Sequence[Draws]) -> Iterator[Pick]:
        """Every replication, in runs of consecutive ones, and the runs in a random order."""
        runs = [(d, start) for d in own for start in range(0, d.size, _RUN)]
        for d, start in (runs[place] for place in self.rng.permutation(len(runs))):
            yield from ((d.name, place) for place in range(start, min(start + _RUN, d.size)))

    def _sweep(self, own: Sequence[Draws], limit: float, ask: Ask) -> None:
        """Replay all that is left in runs, for as long as it seems that it will fit."""
        runs = self._runs(own)
        began, done = self.used, 0
        while left := sum(d.size - int(d.is_done.sum()) for d in own):
            if done and left * (self.used - began) / done > limit - self.used:
                return
            until = min(limit, self.used + self.budget / (5 if done else 30))
            if not (more := self._spend(runs, until, ask)):
                return
            done += more

    def _spend(self, picks: Iterable[Pick], limit: float, ask: Ask) -> int:
        """Replay these in order, until ``limit`` seconds of the budget are used. Returns how many.

        Batches start small and at most double, so that the last cannot run far over.
        """
        waiting = (pick for pick in picks if not self.draws[pick[0]].is_done[pick[1]])
        size, done, began = self.cores, 0, self.used
        while self.used < limit and (batch := list(dict.fromkeys(islice(waiting, size)))):
            start = self.clock()
            self._ask(batch, ask, self.budget - self.used)
            self.used += self.clock() - start
            done += len(batch)
            each, left = max(self.used - began, 1e-9) / done, limit - self.used
            if each * self.cores > 2 * left:
                break
            size = max(self.cores, min(2 * size, _LARGEST_BATCH, int(min(self.budget / 10, left / 2) / each)))
        return done

    def _ask(self, batch: list[Pick], ask: Ask, left: float) -> None:
        ask(batch, left)
        for name, place in batch:
            self.draws[name].is_done[place] = True


def _picks(name: str, places: Ints) -> Iterator[Pick]:
    for start in range(0, len(places), 1000):
        yield from ((name, place) for place in places[start : start + 1000].tolist())


def _in_turn(sources: Iterable[Iterable[Pick]]) -> Iterator[Pick]:
    """The first of each, then the second of each, and so on."""
    return filter(None, chain.from_iterable(zip_longest(*sources)))
