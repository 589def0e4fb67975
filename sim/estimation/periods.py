"""The headline's periods: fine enough that laying times on them leaves Kaplan-Meier as it was."""

import math
from collections.abc import Iterator

import numpy as np

from sim.arrays import Flags, Floats
from sim.estimation.followup import FollowUp

_FEWEST = 12
_MOST_UNASKED = 60  # the time to fit grows faster than the square of the number


def finer_and_finer(
    time: Floats, event: Flags, horizon: float, periods: int, most: int
) -> Iterator[FollowUp]:
    """Ways to lay out follow-up, to be tried in turn. None starts from over ``most`` periods.

    The first has the least multiple of ``periods`` that is 12 or more. If events fall on a few dates, the
    next ends a period on each. Otherwise the number doubles.
    """
    if (enough := periods * math.ceil(_FEWEST / periods)) <= most:
        periods = enough
    first = FollowUp.of(time, event, horizon, periods, cut=True)
    yield first
    most, dates = min(most, _MOST_UNASKED), np.union1d(np.minimum(time[first.event], horizon), horizon)
    if len(dates) <= min(most, first.event.sum() / 2):
        yield _on_dates(time, first.event, dates)
    while (periods := 2 * periods) <= most:
        yield FollowUp.of(time, event, horizon, periods, cut=True)


def _on_dates(time: Floats, event: Flags, dates: Floats) -> FollowUp:
    """Follow-up with one period for each date.

    A patient is at risk in a period if followed to that date, as in Kaplan-Meier.
    """
    edges, timing = np.append(0.0, dates), np.ones(len(dates))
    if dates[0] == 0:  # a period needs a width, so events at time zero fall at the start of the first
        edges[1], timing[0] = dates[1] / 2, 0
    return FollowUp(edges, np.searchsorted(dates, time, side="right").astype(np.int64), event, timing)
