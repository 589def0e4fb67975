"""A first, smooth account of an arm: where its steps are, how it was censored, how well it was digitised.

Everything turns on the *effective size*, N = at risk / survival. An event leaves N as it was, and lowers the
curve by exactly 1/N; censoring lowers N. The risk table gives N at its own times, and a drop times N must be
a whole number of events, give or take the digitiser's error.
"""

from dataclasses import dataclass

import numpy as np

from sim.arrays import Floats, Ints
from sim.survival.patients import Curve
from sim.survival.reconstruction.digitised import rounding

UNCOUNTED = -1
_JITTER = 0.4  # a smaller drop, in patients, is no step
_MOST_STEPS = 6000  # bounds time and memory
_STRAY = 0.02  # the share of points that lie anywhere
_BLUR = 0.2  # from this error on, in patients, neighbouring counts of events overlap
# Beyond the table, N loses a share of itself by the curve's end, along some power of time.
_SHARES, _POWERS = np.array(
    [(share, power) for share in np.arange(14) / 14 for power in (0.8, 2)]
    + [(1, power) for power in np.geomspace(0.4, 12, 14)]
).T
_RUNS_OUT = 0.7
_COUNTS = np.arange(64)  # of events in a step; the last stands for any more
_CROWDINGS = 9  # grades of how closely steps follow each other
_TIED_COUNTS = 3  # about how many counts a step of any height is spread over
_ENOUGH = 150  # drops to judge by
_ROOT_2PI = np.sqrt(2 * np.pi)


def _habits() -> tuple[Floats, Floats, Floats]:
    """How many events make a step: times tie, and people who click a curve pass over steps.

    For each habit: its log prior, its share of steps of any height, and otherwise the chance of each count, by
    how crowded the steps are. A count is the fewest and a geometric number more.
    """
    habits = [(1.0, loose, 1, 0.0, 0) for loose in (1, 0.3, 0.04)]
    habits += [(0.1, 0.04, 1, more, 0) for more in (0.12, 0.25, 0.4, 0.55)]  # skipped anywhere
    habits += [(0.3, 0.04, 1, more, 1) for more in (0.3, 0.55, 0.8)]  # merged where they crowd
    habits += [(0.1, 0.1, every, 0.15, 1) for every in (2, 3, 4, 5)]  # every so many clicked
    prior, loose, fewest, more, by_crowding = np.array(habits).T[..., None, None]
    more = more * np.linspace(0, 1, _CROWDINGS)[:, None] ** by_crowding
    chances = (1 - loose) * (1 - more) * more ** np.abs(_COUNTS - fewest) * (fewest <= _COUNTS)
    return np.log(prior), loose / _TIED_COUNTS, chances


_HABIT_PRIOR, _LOOSE, _CHANCES = _habits()


@dataclass(frozen=True, eq=False)
class Outline:
    """Nodes in time: each step of the curve, each time of the table, and the end. The first is time 0."""

    time: Floats
    level: Floats  # the curve, from the node on
    count: Ints  # at risk by the table, or UNCOUNTED
    size: Floats  # the effective size to be expected
    error: float  # the standard deviation of a level
    odds: Floats  # at each node, of a step of 0, 1, 2... events, over a drop of any height; at most 1
    runs_out: float  # the chance that the curve ends with its last patient
    doubt: float  # the standard deviation of the number of events, over the paths
    evidence: float  # the logarithm of a rough marginal likelihood

    @property
    def entering(self) -> Floats:
        return np.append(1.0, self.level[:-1])


def wholeness(miss: Floats, error: Floats, odds: Floats | float = 1.0) -> Floats:
    """The likelihood of missing a whole number of events by so much, over that of a drop of any height.

    A wrapped normal density, nearly. It tends to 1 as the error grows, so a blurred curve says nothing.
    """
    if error.flat[error.argmax()] <= _BLUR:  # the same, in half the time
        return _STRAY + (1 - _STRAY) * odds * _normal(miss, error)
    sharp = np.minimum(error, _BLUR)
    share = (1 - _STRAY) * np.exp(2 * np.pi**2 * (sharp**2 - error**2))
    return np.asarray(1 - share + share * odds * _normal(miss, sharp))


def steps(curve: Curve, patients: int) -> Curve:
    """One point for each plateau, at its mean height, and one for the end."""
    starts, top, least = [0], curve.survival[0], max(_JITTER / patients, 1 / _MOST_STEPS)
    for k, level in enumerate(curve.survival.tolist()):
        if top - level > least:
            starts.append(k)
            top = level
    lasting = np.diff(curve.time, append=curve.end) + 1e-9 * curve.end
    heights = np.add.reduceat(lasting * curve.survival, starts) / np.add.reduceat(lasting, starts)
    # A curve of so many patients has no such height: this is zero, misread.
    zero = (heights < 0.5 / patients) | (heights < np.minimum(0.01, 0.1 * np.append(1.0, heights[:-1])))
    heights[np.logical_or.accumulate(zero)] = 0
    time = np.union1d(curve.time[starts], curve.end)
    return Curve(time, Curve(curve.time[starts], heights).at(time))


def outline(curve: Curve, risk_times: Floats, at_risk: Ints, events: int | None) -> Outline:
    """Average over paths of N, digitiser's errors and habits of clicking, by how well each explains the drops."""
    time = np.union1d(curve.time, risk_times)
    level, entering = curve.at(time), curve.before(time)
    drop = entering - level
    known = np.searchsorted(time, risk_times)
    count = np.full(len(time), UNCOUNTED)
    count[known] = at_risk

    # Where the curve has reached zero, a count of zero says nothing about censoring.
    known = known[entering[known] > 0]
    implied = count[known] / entering[known]
    size = np.interp(time, time[known], np.minimum.accumulate(implied))
    paths, prior = _continuations(time, size, known)
    if drop.any():  # somebody is at risk for the last drop
        last = drop.nonzero()[0][-1]
        paths[:, : last + 1] = np.maximum(paths, np.minimum(size, 1 / entering[last]))[:, : last + 1]

    unit = rounding(curve.survival)
    errors = np.geomspace(unit / np.sqrt(12), 0.008, 6)
    habits = 1 if unit * at_risk[0] > 1 else len(_LOOSE)  # rounding makes steps of its own
    crowding = _crowding(time, drop)
    fit = prior + _fit(paths, _variance(paths, entering, known), drop, crowding, known[-1], errors, habits)
    expected = paths @ drop
    if events is not None:
        fit -= 0.5 * (expected - events) ** 2 / (2 + 0.02 * events + (np.ptp(expected) / 30) ** 2)
    weight = np.exp(fit - fit.max())
    evidence = fit.max() + np.log(weight.sum())
    # If a cut is the likelier end, take it. A blend of the two ends censors patients whom the cut keeps.
    running_out = paths[:, -1] == 0
    if weight[..., running_out].sum() < weight.sum() / 2:
        weight[..., running_out] = 0
    weight /= weight.sum()

    # Few censored in an interval are likelier than any one large number, and fewer than none are not.
    censored = (implied[:-1] - implied[1:]) * entering[known[1:]]
    evidence -= (np.log(np.abs(censored) + 0.3) - np.minimum(censored, 0)).sum()
    by_path = weight.sum(axis=(0, 1))
    odds = np.tensordot(weight.sum(axis=(1, 2)), (_LOOSE + _COUNTS * _CHANCES)[:habits], 1)
    return Outline(
        time,
        level,
        count,
        size=np.minimum.accumulate(by_path @ paths),
        error=float(np.exp(weight.sum(axis=(0, 2)) @ np.log(errors))),
        odds=(odds / odds.max(axis=1, keepdims=True))[crowding],
        runs_out=float(by_path @ running_out),
        doubt=float(np.sqrt(by_path @ (expected - by_path @ expected) ** 2)),
        evidence=evidence,
    )


def _continuations(time: Floats, size: Floats, known: Ints) -> tuple[Floats, Floats]:
    """Paths that N may take after the table's last count, and their log prior.

    Either follow-up runs out as the curve ends, or it is cut off with patients still at risk. Before a cut,
    censoring most likely goes on as it was. Follow-up runs out over as long as entry took. So either the table
    shows that it has begun to, or entry took less than the time left, which is as likely as that time is long.
    """
    start, length = time[known[-1]], time[-1] - time[known[-1]]
    if length == 0 or size[-1] == 0:
        return size[None].copy(), np.zeros(1)
    paths = size * (1 - _SHARES[:, None] * (np.maximum(time - start, 0) / length) ** _POWERS[:, None])
    share, runs_out = 0.0, _RUNS_OUT
    if len(known) > 1:
        intervals = length / (start - time[known[-2]])
        share = min(1.0, (size[known[-2]] / size[-1] - 1) * intervals)
        possible = max(share, length / time[-1])
        runs_out = _RUNS_OUT * possible / (_RUNS_OUT * possible + 1 - _RUNS_OUT)
    cut = np.exp(-np.abs(_SHARES - share) / (0.05 + 0.2 * share)) + 0.05
    kinds = ((1 - runs_out, cut * (_SHARES < 1)), (runs_out, _SHARES == 1))
    return paths, np.log(sum(chance * odds / odds.sum() for chance, odds in kinds))


def _variance(paths: Floats, entering: Floats, known: Ints) -> Floats:
    """The variance of N about each path, at each node.

    Censoring is random about a path, so N is uncertain, the more so the further from where it is pinned.
    """
    lost = np.cumsum(-np.diff(paths, prepend=paths[:, :1]) / np.maximum(entering, 1e-9), axis=1)
    interval = np.searchsorted(known, np.arange(len(entering)), side="right") - 1
    since = np.abs(lost - lost[:, known[interval]])
    until = np.abs(lost[:, np.append(known[1:], -1)[interval]] - lost)
    until += (interval == len(known) - 1) * paths[:, -1:] / np.maximum(entering, 1e-9)
    return np.asarray(2 * since * until / (since + until + 1e-12))


def _crowding(time: Floats, drop: Floats) -> Ints:
    """How closely the steps about each node follow each other, as a grade of the closest that is usual."""
    seen = drop.nonzero()[0]
    grades = np.zeros(len(time), np.int64)
    if len(seen) > 1:
        rank = np.arange(len(seen))
        first, last = np.maximum(rank - 3, 0), np.minimum(rank + 3, rank[-1])
        pace = (last - first) / (time[seen[last]] - time[seen[first]])
        grades[seen] = np.rint((_CROWDINGS - 1) * np.minimum(pace / np.sort(pace)[len(pace) * 4 // 5], 1))
    return grades


def _fit(
    paths: Floats, variance: Floats, drop: Floats, crowding: Ints, fork: int, errors: Floats, habits: int
) -> Floats:
    """The log likelihood of the drops, by habit, error and path. The paths agree before ``fork``."""
    fit = np.zeros((habits, len(errors), len(paths))) + _HABIT_PRIOR[:habits]
    seen = drop.nonzero()[0]
    for part, rows in ((seen[seen < fork], slice(1)), (seen[seen >= fork], slice(None))):
        if not len(part):
            continue
        part = part[:: -(len(part) // _ENOUGH + 1)]
        events = paths[rows, part] * drop[part]
        spread = np.sqrt(
            2 * (errors[:, None, None] * paths[rows, part]) ** 2
            + variance[rows, part] * drop[part] ** 2
            + 1e-6
        )
        some = wholeness(events - np.maximum(np.rint(events), 1), spread)
        density = _LOOSE[:habits, None] * some
        below = np.clip(events, 1, _COUNTS[-2]).astype(np.int64)
        for count in (below, below + 1):
            density += _CHANCES[:habits, crowding[part], count][:, None] * (
                events * _normal(events - count, spread)
            )
        fit += np.log(density).sum(axis=3)
    return fit


def _normal(miss: Floats, error: Floats) -> Floats:
    return np.asarray(np.exp(-0.5 * (miss / error) ** 2) / (_ROOT_2PI * error))
