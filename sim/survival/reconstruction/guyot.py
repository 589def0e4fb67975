"""The algorithm of Guyot, Ades, Ouwens and Welton (2012), BMC Medical Research Methodology 12:9.

In each interval of the risk table, guess the number censored, spread them evenly, round each drop to whole
events, and correct the guess by what the next number at risk is missed by. The last interval is censored at
the earlier rate, corrected in the same way by the total of events. Neither target is always met.
"""

from dataclasses import dataclass

import numpy as np

from sim.arrays import Floats, Ints
from sim.survival.patients import Curve, Patients


@dataclass(frozen=True)
class _Interval:
    event_times: list[float]
    censored_times: list[float]
    left: int
    survival: float


def guyot(curve: Curve, risk_times: Floats, at_risk: Ints, events: int | None) -> Patients:
    times = np.union1d(curve.time, risk_times)  # the paper asks for a point at each time of the table
    levels = curve.at(times)
    starts = np.searchsorted(times, risk_times)
    edges = np.append(times, times[-1])
    done = _Interval([], [], int(at_risk[0]), 1.0)

    for i, (start, stop) in enumerate(zip(starts, [*starts[1:], len(times)], strict=True)):
        is_last = stop == len(times)
        if is_last and i and events is not None and len(done.event_times) >= events:
            break
        if is_last:
            rate = len(done.censored_times) / times[start] if i else 0.0
            guess = round(rate * (times[-1] - times[start]))
        else:
            surviving = done.left * levels[stop] / levels[start] if levels[start] else 0.0
            guess = round(surviving - at_risk[i + 1])
        tried: dict[int, tuple[int, _Interval]] = {}
        while (
            guess := min(max(guess, 0), done.left)
        ) not in tried:  # the corrections can go round in a circle
            trial = _follow(done, edges[start : stop + 1], levels[start:stop], guess)
            if is_last:
                miss = 0 if events is None else len(trial.event_times) - events
            else:
                miss = trial.left - int(at_risk[i + 1])
            tried[guess] = abs(miss), trial
            guess += miss
        done = min(tried.values(), key=lambda pair: pair[0])[1]

    time = np.array([*done.event_times, *done.censored_times, *[times[-1]] * done.left])
    return Patients(time, np.arange(len(time)) < len(done.event_times))


def _follow(before: _Interval, edges: Floats, levels: Floats, censored: int) -> _Interval:
    spread = np.linspace(edges[0], edges[-1], censored + 2)[1:-1]
    cuts = [*np.searchsorted(spread, edges[:-1]).tolist(), censored]
    events, gone, left, survival = (
        [*before.event_times],
        [*before.censored_times],
        before.left,
        before.survival,
    )
    for k, (time, level) in enumerate(zip(edges.tolist(), levels.tolist(), strict=False)):
        if left and (count := round(left * (1 - level / survival))) > 0:
            survival *= 1 - count / left
            left -= count
            events += [time] * count
        count = min(cuts[k + 1] - cuts[k], left)
        gone += spread[cuts[k] : cuts[k] + count].tolist()
        left -= count
    return _Interval(events, gone, left, survival)
