"""One arm's patients in continuous time, and what is read from their Kaplan-Meier curve.

statsmodels gives the same numbers, and the tests hold that; importing it takes longer than a whole command.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sim.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Curve:
    """A falling step function: 1 before the first time, then ``survival[k]`` from ``time[k]`` on."""

    time: Floats
    survival: Floats

    def at(self, times: Floats) -> Floats:
        return np.append(1.0, self.survival)[np.searchsorted(self.time, times, side="right")]

    def before(self, times: Floats) -> Floats:
        return np.append(1.0, self.survival)[np.searchsorted(self.time, times, side="left")]

    @property
    def end(self) -> float:
        return float(self.time[-1])

    @property
    def median(self) -> float:
        """The first time at or under one half, or NaN; the middle of a step that lies at exactly one half."""
        reached, passed = self.time[self.survival < 0.5 + 1e-9], self.time[self.survival < 0.5 - 1e-9]
        if not len(reached):
            return np.nan
        return float(reached[0] + (passed[0] if len(passed) else self.end)) / 2

    def rmst(self, horizon: float) -> float:
        """The restricted mean survival time: the area under the curve up to the horizon."""
        edges = np.concatenate([[0], np.minimum(self.time, horizon), [horizon]])
        return float(np.diff(edges) @ np.append(1.0, self.survival))


@dataclass(frozen=True, eq=False)
class Patients:
    time: Floats
    event: Flags

    def at_risk(self, times: Floats) -> Ints:
        """How many are followed to each time or beyond."""
        return len(self.time) - np.searchsorted(np.sort(self.time), times)

    def events_at(self, times: Floats) -> Ints:
        events = np.sort(self.time[self.event])
        return np.searchsorted(events, times, side="right") - np.searchsorted(events, times)

    @cached_property
    def curve(self) -> Curve:
        """The Kaplan-Meier estimate, with a point at each event and at the last follow-up."""
        times = np.union1d(self.time[self.event], self.time.max())
        return Curve(times, np.cumprod(1 - self.events_at(times) / self.at_risk(times), dtype=np.float64))


def period_hazards(patients: Patients, width: float, periods: int) -> Floats:
    """The chance of an event in each period (k·width, (k+1)·width], for one who enters it.

    It is 1 - S(end) / S(start), so the hazards multiply back to the Kaplan-Meier curve, however censoring
    falls within periods. A period that outlasts the follow-up, or that nobody enters, is NaN.
    """
    ends = width * np.arange(1.0, periods + 1)
    survival = patients.curve.at(ends * (1 + 1e-12))  # 3 × 0.7 falls short of 2.1
    entering = np.append(1.0, survival[:-1])
    known = (entering > 0) & ((ends * (1 - 1e-12) <= patients.curve.end) | (survival == 0))
    return np.asarray(1 - survival / np.where(known, entering, np.nan))
