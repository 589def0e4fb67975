"""The default reconstruction: average over the whole-number histories that could have drawn the curve.

A history says how many were censored before each step; the step's height then gives its events. It must meet
the risk table exactly. It weighs more, the nearer its own Kaplan-Meier curve comes to each step, and the
nearer its censoring is to the outline's. A forward pass follows the histories, merging those that reach the
same counts and thinning the rest; a backward pass gives the mean numbers censored and dead by each node.
Patients leave where those means cross a half. Nothing is random.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sim.arrays import Floats, Ints
from sim.survival.patients import Patients
from sim.survival.reconstruction.outline import UNCOUNTED, Outline, wholeness

_WIDTH = 48  # histories kept, at most
_CLUMPING = 1.4, 2.5  # within the risk table, and beyond it
_SLOTS = 8  # histories with as many at risk stay apart unless their events differ by a multiple of this
_NEGLIGIBLE = 1e-9  # of the heaviest history
_FEW = 40  # at risk: among so few, the mean of two histories may draw neither's curve
_GOLDEN = (5**0.5 - 1) / 2  # its multiples stand in for random offsets


@dataclass(frozen=True, eq=False)
class _Ahead:
    """What the outline expects at each node, and from there on."""

    censored: Floats  # in the gap before the node
    clumping: Floats  # the variance of that number, over its mean
    floor: Ints  # the fewest that may remain after it
    # After a node, a history's N exceeds the outline's by some amount. It pays for that at the next count...
    size_variance: Floats
    # ...and in the total of events.
    events: Floats
    events_per_size: Floats
    events_variance: Floats


class _Branches(NamedTuple):
    """The ways through one node. Each leaves a history, and joins the merged history of its key."""

    parent: Ints
    at_risk: Floats
    events: Floats
    key: Ints
    share: Floats  # of the weight of its key
    kept: Ints  # the keys that go on
    keys: int


def _look_ahead(outline: Outline) -> _Ahead:
    time, level, count, size = outline.time, outline.level, outline.count, outline.size
    entering, nodes = outline.entering, np.arange(len(time))
    counted = np.flatnonzero(count != UNCOUNTED)
    following = np.searchsorted(counted, nodes, side="right")
    stop = np.append(counted, nodes[-1])[following]
    target = np.append(count[counted], UNCOUNTED)[following]
    closed = (target != UNCOUNTED) & (level[np.maximum(stop - 1, 0)] > 0)

    def onward(values: Floats, stop: Ints = stop) -> Floats:
        total = values.cumsum()
        return np.asarray(total[stop] - total)

    # Even where the outline has nobody censored, somebody may be.
    gap = np.diff(time, prepend=0) * len(counted) / time[-1]
    censored = -np.diff(size, prepend=size[0]) * entering + 0.1 * gap + 1e-9
    clumping = np.where(np.append(True, closed[:-1]), *_CLUMPING)
    loss = clumping * censored / np.maximum(entering, 1e-3) ** 2
    events = size * (entering - level)
    # One patient's worth of N, censored in a gap, would have had these events by the interval's end.
    forgone = entering - entering[np.append(0, stop[:-1])]
    mean = onward(loss * forgone) / (onward(loss) + 1e-12)
    spread = onward(loss * forgone**2) - closed * mean**2 * onward(loss)
    last = np.full_like(stop, nodes[-1])
    return _Ahead(
        censored,
        clumping,
        np.maximum(target, (level > 0) & (count != 0)),
        np.where(
            closed, onward(loss) + 0.5 / np.maximum(level, 1e-3) ** 2 + (outline.error * size) ** 2, np.inf
        ),
        onward(events, last),
        level - level[stop] - closed * mean,
        spread + onward(np.where(count != UNCOUNTED, spread + 0.2, 0), last) + 0.5,
    )


def _censoring_odds(mean: Floats, clumping: Floats, most: Ints) -> list[Floats]:
    """For each gap, the negative binomial probabilities that 0 to ``most`` are censored."""
    gap = np.repeat(np.arange(len(most)), most + 1)
    starts = (most + 1).cumsum() - most - 1
    count = np.arange(len(gap)) - starts[gap]
    ratio = np.abs(mean[gap] + (clumping[gap] - 1) * (count - 1)) / (clumping[gap] * np.maximum(count, 1))
    logs = np.log(np.where(count, ratio, 1)).cumsum()
    odds = np.exp(np.maximum(logs - np.maximum.reduceat(logs, starts)[gap], -200))
    return [odds[start : start + top + 1] for start, top in zip(starts.tolist(), most.tolist(), strict=True)]


def _mean_history(outline: Outline, total: int | None) -> tuple[Floats, Floats]:
    """The mean numbers censored before each node, and of events at it."""
    ahead = _look_ahead(outline)
    most = ahead.censored + 4 * np.sqrt(ahead.clumping * ahead.censored) + 2 * ahead.clumping
    counted = np.flatnonzero(outline.count != UNCOUNTED)
    most[counted] = -np.diff(outline.count[counted], prepend=outline.count[0])
    all_odds = _censoring_odds(ahead.censored, ahead.clumping, most.astype(np.int64))
    is_step = outline.level < outline.entering

    # The arrays are so short that calls are the whole cost, and x[x.argmax()] is a far cheaper one than x.max().
    left, survival, dead, weight = np.array([[outline.count[0]], [1.0], [0.0], [1.0]])
    numbers, trail = np.arange(most.max() + 1), []
    columns = outline.level.tolist(), outline.count.tolist(), ahead.floor.tolist(), all_odds
    for k, (level, count, floor, odds) in enumerate(zip(*columns, strict=True)):
        # Branch on the number censored.
        if count == UNCOUNTED:
            parent, censored = (numbers[: len(odds)] <= (left - floor)[:, None]).nonzero()
        else:
            parent, censored = np.arange(len(left)), (left - count).astype(np.int64)
        at_risk, height = left[parent] - censored, survival[parent] + 1e-12
        size = (at_risk + 1e-12) / height
        flow = weight[parent] * odds[censored]

        # The step gives the events, and the weight.
        wanted = (height - level) * size
        events = np.minimum(np.rint(np.maximum(wanted, 0)), at_risk - floor)
        if is_step[k]:
            miss, error = np.abs(wanted - events), outline.error * size
            likelihood = wholeness(miss, error, outline.odds[k].take(events.astype(np.int64), mode="clip"))
            if not events[events.argmin()]:  # a step with no event proves nothing
                likelihood = np.minimum(likelihood, np.where(events, np.inf, 1))
            flow *= likelihood
            if miss[miss.argmax()] > 0.5:  # the table is in the way
                flow /= (1 + np.maximum(miss - 0.5, 0) / (error + 0.5)) ** 6

        # Merge.
        remaining, so_far = at_risk - events, dead[parent] + events
        fewest = remaining[remaining.argmin()]
        key = (remaining - fewest).astype(np.int64) * _SLOTS + ((so_far + 0.5).astype(np.int64) & _SLOTS - 1)
        flow += 1e-200
        merged = np.bincount(key, flow)
        kept = (merged > _NEGLIGIBLE * merged[merged.argmax()]).nonzero()[0]
        share = flow / merged[key]
        weight, left = merged[kept], kept // _SLOTS + fewest
        survival = np.bincount(key, share * (height - events / size))[kept]
        dead = np.bincount(key, share * so_far)[kept]

        # Thin without bias, sparing the histories that have good prospects.
        if len(kept) > _WIDTH:
            excess = left / np.maximum(survival, 1e-9) - outline.size[k]
            surprise = excess**2 / ahead.size_variance[k]
            if total is not None:
                coming = excess * ahead.events_per_size[k] + (survival - level) * outline.size[k]
                surprise += (dead + coming + (ahead.events[k] - total)) ** 2 / ahead.events_variance[k]
            merit = np.sqrt(weight) * np.exp((surprise[surprise.argmin()] - surprise) / 4)
            chance = np.minimum(merit * (_WIDTH / merit.sum()), 1)
            spared = ((chance.cumsum() + k * _GOLDEN) % 1 < chance).nonzero()[0]
            kept, left, survival, dead = kept[spared], left[spared], survival[spared], dead[spared]
            weight = weight[spared] / chance[spared]
        weight /= weight[weight.argmax()]
        trail.append(_Branches(parent, at_risk, events, key, share, kept, len(merged)))

    if not is_step[-1]:
        weight *= np.where(left == 1, 1, 1.001 - outline.runs_out)
    if total is not None:
        miss = np.abs(dead - total)
        weight *= np.exp(20 * (miss.min() - miss))
    weight /= weight.sum()
    at_risk, events = _walk_back(trail, weight)
    return np.maximum(-np.diff(at_risk, prepend=at_risk[0]) - np.append(0, events[:-1]), 0), events


def _walk_back(trail: list[_Branches], weight: Floats) -> Floats:
    """The mean numbers at risk and of events at each node; in the tail, those of the median history."""
    means = []
    in_tail = True
    for parent, at_risk, events, key, share, kept, keys in reversed(trail):
        flow = np.bincount(kept[: len(weight)], weight, keys)[key] * share
        if in_tail := in_tail and flow.dot(at_risk) <= _FEW:
            order = np.lexsort((events, at_risk))
            median = order[flow[order].cumsum().searchsorted(0.5)]
            flow *= (at_risk == at_risk[median]) & (events == events[median])
            flow /= flow.sum()
        means.append((flow.dot(at_risk), flow.dot(events)))
        weight = np.asarray(np.bincount(parent, flow), float)
    return np.array(means[::-1]).T


def _meet_total(outline: Outline, censored: Ints, events: Ints, total: int) -> None:
    """Turn censored patients into events, or back, where the curve suffers least. The table is undisturbed."""
    nodes = np.arange(len(events))
    interval = np.cumsum(outline.count != UNCOUNTED)
    while change := int(np.sign(total - events.sum())):
        at_risk = outline.count[0] - (censored[:-1] + events).cumsum() + events
        survival = np.cumprod(1 - events / np.maximum(at_risk, 1))
        if change > 0:  # from the next gap of the interval in which anyone is censored
            gaps = np.append(censored.nonzero()[0], len(nodes) + 1)
            source = gaps[np.searchsorted(gaps, nodes, side="right")]
            possible = np.append(interval, 0)[source - 1] == interval
        else:
            source, possible = nodes + 1, events > 0
        shift = -change / np.maximum(at_risk - events, 0.5)
        cross, square = np.cumsum((survival * [survival - outline.level, survival])[:, ::-1], axis=1)[:, ::-1]
        cost = 2 * shift * cross + shift**2 * square + (outline.level == outline.entering)
        k = np.where(possible, cost, np.inf).argmin()
        events[k] += change
        censored[source[k]] -= change


def search(outline: Outline, total: int | None) -> Patients:
    time, patients = outline.time, int(outline.count[0])
    censored, events = (means.cumsum() for means in _mean_history(outline, total))
    # Halves round opposite ways, so the two still add up to what the table says has left.
    whole_events = np.diff(np.floor(events + 0.500001), prepend=0).astype(np.int64)
    gone = np.floor(censored + 0.499999)
    whole_censored = np.diff(gone, prepend=0, append=patients - whole_events.sum()).astype(np.int64)
    if total is not None:
        _meet_total(outline, whole_censored, whole_events, total)

    # The censored leave where the mean crosses a half; evenly, if the total has overruled the mean.
    gap = np.repeat(np.arange(len(whole_censored)), whole_censored)
    edges = np.concatenate([[0], time, time[-1:]])
    rank = np.arange(len(gap)) - (whole_censored.cumsum() - whole_censored)[gap]
    place = (rank + 1) / (whole_censored[gap] + 1)
    if np.array_equal(whole_censored.cumsum()[:-1], gone):
        bounds = np.concatenate([[0], censored, [np.inf]])
        place = np.clip((np.arange(len(gap)) + 0.5 - bounds[gap]) / np.diff(bounds)[gap], 0.01, 0.99)
    latest = np.append(np.nextafter(time, 0), np.inf)  # rounding must not carry anyone into the next count
    leaving = np.minimum(edges[gap] + place * np.diff(edges)[gap], latest[gap])
    dying = np.repeat(time, whole_events)
    return Patients(np.append(dying, leaving), np.arange(patients) < len(dying))
