"""Whether an arm's first number at risk is mistyped.

No other count bounds it from above, so a digit too many would pass as patients who were censored early. But an
event lowers the curve by one over the number at risk, so the first steps tell the two apart.
"""

import numpy as np

from prereg.errors import BadInput
from sim.arrays import Floats, Ints
from sim.survival.patients import Curve
from sim.survival.reconstruction.digitised import rounding
from sim.survival.reconstruction.outline import outline, steps

_SLIP = 5  # a count so many times too great may have a digit too many
_SUSPECT = 1.5, 10  # too great for any reason: so many times, and by so many patients
_CLEARLY = 5.0  # a log Bayes factor


def check(curve: Curve, times: Floats, counts: Ints, events: int | None) -> None:
    """Raise BadInput if the first count looks too great."""
    stairs = steps(curve, counts[0])
    if len(times) > 1 and counts[1] and stairs.before(times[1:2])[0]:
        _against_the_next(stairs, times, counts, rounding(curve.survival))
    else:
        _against_a_tenth(stairs, int(counts[0]), events)


def _against_the_next(stairs: Curve, times: Floats, counts: Ints, unit: float) -> None:
    size = round(counts[1] / stairs.before(times[1:2])[0])  # if nobody is censored before the next count
    if counts[0] < max(_SUSPECT[0] * size, size + _SUSPECT[1]):
        return
    # Coarse rounding makes steps of its own.
    plain = unit * size < 0.6 and _single(_drops(stairs, times[1]) * size)
    odds = _odds_for(max(size, counts[0] // 10), stairs, times, counts)
    gross = counts[0] > _SLIP * size  # so much early censoring is rare, and the steps must bear it out
    if gross and not plain and odds < -_CLEARLY:
        return
    if not gross and not (plain and odds > _CLEARLY):
        return
    source = "the curve's first steps" if plain else f"the curve and the next count, {counts[1]:,},"
    raise BadInput(
        f"The first number at risk looks mistyped: {counts[0]:,}, where {source} imply about {size:,}. "
        f"Correct it. If it is right, and so many were censored before time {times[1]:g}, "
        f"confirm it with --size NAME={counts[0]}."
    )


def _against_a_tenth(stairs: Curve, size: int, events: int | None) -> None:
    drops, tenth = _drops(stairs, np.inf), round(size / 10)
    if len(drops) < 5 or np.median(drops) * size < _SLIP or rounding(stairs.survival) * tenth > 1:
        return
    if (events or 0) <= tenth and _odds_for(tenth, stairs, np.zeros(1), np.array([size])) > _CLEARLY:
        raise BadInput(
            f"The arm's size looks mistyped: {size:,}, where the curve's steps imply about {tenth:,}. "
            "Correct it. If it is right, give the total of events with --events, or a later number at risk."
        )


def _drops(stairs: Curve, before: float) -> Floats:
    drops = stairs.before(stairs.time) - stairs.survival
    return np.asarray(drops[(drops > 0) & (stairs.time < before)])


def _odds_for(size: int, stairs: Curve, times: Floats, counts: Ints) -> float:
    """The log Bayes factor for this size of the arm, against the first count."""
    times, counts = times[counts > 0], counts[counts > 0]
    other = np.append(size, counts[1:])
    return outline(stairs, times, other, None).evidence - outline(stairs, times, counts, None).evidence


def _single(events: Floats) -> bool:
    """Whether the steps are whole events, and mostly one, from the first on. Gradual censoring starts smaller."""
    return bool(
        len(events) >= 5
        and np.sort(events[:5])[1] > 0.7
        and np.mean(np.abs(events - 1) < 0.3) >= 0.5
        and np.median(np.abs(events - np.rint(events))) < 0.18
    )
