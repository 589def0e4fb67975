"""A first, smooth account of an arm: where its steps are, how it was censored, how well it was digitised.

Everything turns on the *effective size*, N = at risk / survival. An event leaves N as it was, and lowers the
curve by exactly 1/N; censoring lowers N. The risk table gives N at its own times, and a drop times N must be
a whole number of events, give or take the digitiser's error.
"""

from dataclasses import dataclass

import numpy as np

from sim.arrays import Floats, Ints
from sim.survival.patients import Curve

UNCOUNTED = -1
_JITTER = 0.4  # a smaller drop, in patients, is no step
_STRAY = 0.02  # the share of points that lie anywhere
_BLUR = 0.2  # from this error on, in patients, neighbouring counts of events overlap
# Beyond the table, N loses a share of itself by the curve's end, along some power of time.
_SHARES, _POWERS = (grid.reshape(-1, 1) for grid in np.meshgrid(np.linspace(0, 1, 21), [0.6, 1, 2, 4]))


@dataclass(frozen=True, eq=False)
class Outline:
    """Nodes in time: each step of the curve, each time of the table, and the end. The first is time 0."""

    time: Floats
    level: Floats  # the curve, from the node on
    count: Ints  # at risk by the table, or UNCOUNTED
    size: Floats  # the effective size to be expected
    error: float  # the standard deviation of a level
    evidence: float  # the logarithm of a rough marginal likelihood

    @property
    def entering(self) -> Floats:
        return np.append(1.0, self.level[:-1])


def wholeness(miss: Floats, error: Floats) -> Floats:
    """The likelihood of missing a whole number of events by so much, over that of a drop of any height.

    A wrapped normal density, nearly. It tends to 1 as the error grows, so a blurred curve says nothing.
    """
    sharp = np.minimum(error, _BLUR)
    share = (1 - _STRAY) * np.exp(2 * np.pi**2 * (sharp**2 - error**2))
    return 1 - share + share * np.exp(-0.5 * (miss / sharp) ** 2) / (np.sqrt(2 * np.pi) * sharp)


def steps(curve: Curve, patients: int) -> Curve:
    """One point for each plateau, at its mean height, and one for the end."""
    starts, top = [0], curve.survival[0]
    for k, level in enumerate(curve.survival.tolist()):
        if top - level > _JITTER / patients:
            starts.append(k)
            top = level
    lasting = np.diff(curve.time, append=curve.end) + 1e-9 * curve.end
    heights = np.add.reduceat(lasting * curve.survival, starts) / np.add.reduceat(lasting, starts)
    time = np.union1d(curve.time[starts], curve.end)
    return Curve(time, Curve(curve.time[starts], heights).at(time))


def outline(curve: Curve, risk_times: Floats, at_risk: Ints, events: int | None) -> Outline:
    time = np.union1d(curve.time, risk_times)
    level, entering = curve.at(time), curve.before(time)
    drop = entering - level
    known = np.searchsorted(time, risk_times)
    count = np.full(len(time), UNCOUNTED)
    count[known] = at_risk

    # Where the curve has reached zero, a count of zero says nothing about censoring.
    known = known[entering[known] > 0.1 / at_risk[0]]
    implied = count[known] / entering[known]
    sizes = np.minimum.accumulate(implied)
    size = np.interp(time, time[known], sizes)
    paths, prior = _continuations(time, size, known)
    if drop.any():  # somebody is at risk for the last drop
        last = drop.nonzero()[0][-1]
        paths[:, : last + 1] = np.maximum(paths, np.minimum(size, 1 / entering[last]))[:, : last + 1]

    # Censoring is random about each path, so its N is uncertain, the more so the further from a count.
    lost = np.cumsum(-np.diff(paths, prepend=paths[:, :1]) / np.maximum(entering, 1e-9), axis=1)
    interval = np.searchsorted(known, np.arange(len(time)), side="right") - 1
    since = lost - lost[:, known[interval]]
    until = lost[:, np.append(known[1:], -1)[interval]] - lost
    variance = np.abs(since) * np.where(interval < len(known) - 1, np.abs(until) / (np.abs(since + until) + 1e-12), 1)

    errors = _errors(curve.survival)
    seen = np.flatnonzero(drop > 0)
    seen = seen[:: len(seen) // 200 + 1]
    fit = np.zeros((len(errors), len(paths)))
    for part, rows in ((seen[seen < known[-1]], slice(1)), (seen[seen >= known[-1]], slice(None))):
        n = paths[rows, part]
        whole = np.maximum(np.rint(n * drop[part]), 1)
        spread = np.sqrt(2 * (errors[:, None, None] * n) ** 2 + 2 * variance[rows, part] * drop[part] ** 2)
        fit += np.log(wholeness(n * drop[part] - whole, spread + 1e-9)).sum(axis=2)
    fit += prior
    if events is not None:
        expected = paths @ drop
        fit -= 0.5 * (expected - events) ** 2 / (2 + 0.02 * events + (np.ptp(expected) / 30) ** 2)
    weight = np.exp(fit - fit.max())
    evidence = fit.max() + np.log(weight.sum())
    weight /= weight.sum()
    size = np.minimum.accumulate(weight.sum(axis=0) @ paths)

    # Few censored in an interval are likelier than any one large number, and fewer than none are not.
    censored = (implied[:-1] - implied[1:]) * entering[known[1:]]
    evidence -= (np.log(np.abs(censored) + 0.3) - np.minimum(censored, 0)).sum()
    return Outline(time, level, count, size, float(np.exp(weight.sum(axis=1) @ np.log(errors))), evidence)


def _continuations(time: Floats, size: Floats, known: Ints) -> tuple[Floats, Floats]:
    """Paths that N may take after the table's last count, and their log prior."""
    start = time[known[-1]]
    if start == time[-1] or size[-1] == 0:
        return size[None].copy(), np.zeros(1)
    paths = size * (1 - _SHARES * (np.maximum(time - start, 0) / (time[-1] - start)) ** _POWERS)
    if len(known) == 1:  # follow-up is often complete, and often runs out altogether
        return paths, np.where(_SHARES % 1 == 0, 2.0, 0.0).ravel()
    rate = (size[known[-2]] / size[-1] - 1) / (start - time[known[-2]])
    share = min(1.0, rate * (time[-1] - start))
    return paths, -np.abs(_SHARES - share).ravel() / (0.1 + 0.2 * share)


def _errors(levels: Floats) -> Floats:
    """The errors to choose among: from that of the rounding in the last decimal, to some pixels."""
    decimals = next((k for k in (3, 4) if np.median(np.abs(levels - levels.round(k))) < 1e-9), 4.5)
    return np.geomspace(10.0**-decimals / np.sqrt(12), 0.008, 9)
