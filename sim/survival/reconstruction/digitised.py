"""From a digitiser's points to a falling step function, with each repair put in words."""

import numpy as np

from prereg.errors import BadInput
from sim.arrays import Floats
from sim.survival.patients import Curve

SLACK = 0.01  # how far a time may have been misread, as a share of the axis
_OVERSHOOT = 0.05  # how far beyond an axis a point may lie
_RISE = 0.1  # a greater rise is no slip of the hand
_FLAT = 0.4  # a smaller drop, as a share of a step, is none
_FEW_FLAT = 0.3  # the share of steps that a digitiser's error may hide


def tidy(time: Floats, survival: Floats) -> tuple[Curve, list[str]]:
    """The curve through the points, from time 0, and the repairs that it took."""
    if time.shape != survival.shape or time.ndim != 1 or not np.isfinite([time, survival]).all():
        raise BadInput("The curve needs one finite time for each finite survival. Check its points.")
    if not (time > 0).any():
        raise BadInput("The curve has no point after time 0. Digitise it to its end.")
    repairs = []
    if (shares := as_share(survival)) is not survival:
        survival = shares
        repairs.append("Read survival as a percentage.")
    span = float(time.max())
    _refuse_strays(time, survival, span)
    if count := (time < 0).sum():
        repairs.append(f"Moved {counted(count, 'negative time')} to 0.")
    if count := ((survival < 0) | (survival > 1)).sum():
        repairs.append(f"Moved {counted(count, 'survival value')} back between 0 and 1.")
    time, survival = np.maximum(time, 0), np.clip(survival, 0, 1)
    if (np.diff(time) < 0).any():
        repairs.append("Sorted the points by time.")
    order = np.lexsort((-survival, time))
    time, survival = time[order], survival[order]
    if time[0] > 0 or survival[0] < 1:
        first = f"the first was ({time[0]:g}, {survival[0]:.4g})"
        repairs.append(f"Added the starting point (0, 1); {first}.")
    if (rises := np.diff(survival)).max(initial=0) > 0:
        _refuse_rise(time, survival, span)
        worst = f"the largest was {rises.max():.2g}, at time {time[rises.argmax() + 1]:g}"
        repairs.append(f"Levelled {counted((rises > 0).sum(), 'rise')}; {worst}.")
        time, survival = _levelled(time, survival, span)
    if count := (np.diff(time) == 0).sum():
        repairs.append(f"Left out {counted(count, 'upper corner')} of steps, or repeated points.")
    return falling(np.append(0.0, time), np.append(1.0, survival)), repairs


def looks_like_top_corners(time: Floats, survival: Floats, patients: int) -> bool:
    """Whether the one flat stretch between the points is the first. Between the feet of steps, it is the last.

    It takes the points as clicked, in order of height: a misread time can hide a short first stretch.
    """
    heights = np.sort(as_share(survival))[::-1]
    if time.min() > SLACK * time.max():  # the origin was not clicked
        heights = np.append(1.0, heights)
    if len(heights) < 4:
        return False
    drops = -np.diff(heights)
    flat = drops < _FLAT / patients
    starts_flat = drops[0] < _FLAT * min(1 / patients, np.median(drops))
    ends_flat = drops[-1] < _FLAT * np.median(drops[-6:-1])
    return bool(starts_flat and not ends_flat and flat[1:].mean() <= _FEW_FLAT)


def from_top_corners(curve: Curve) -> Curve:
    """The curve whose top corners these points are.

    Each step falls to the height of the next point. The last point is the curve's end.
    """
    return Curve(curve.time, np.concatenate([curve.survival[:1], curve.survival[2:], curve.survival[-1:]]))


def falling(time: Floats, survival: Floats) -> Curve:
    """The curve through ordered points. Of those that share a time, the last counts."""
    lowest = np.append(np.diff(time) > 0, True)
    return Curve(time[lowest], survival[lowest])


def as_share(survival: Floats) -> Floats:
    return survival / 100 if survival.max() > 2 else survival


def rounding(levels: Floats) -> float:
    """The unit of the last decimal. Levels that were repaired have lost theirs."""
    decimals = (k for k in (2, 3, 4) if np.mean(np.abs(levels - levels.round(k)) < 1e-9) >= 0.8)
    return float(10.0 ** -next(decimals, 4.5))


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _refuse_strays(time: Floats, survival: Floats, span: float) -> None:
    stray = (time < -_OVERSHOOT * span) | (np.abs(survival - 0.5) > 0.5 + _OVERSHOOT)
    if stray.any():
        raise BadInput(
            f"The point at time {time[stray][0]:g}, survival {survival[stray][0]:.1%}, lies outside the axes. "
            "Check that time comes before survival, and the digitiser's calibration."
        )
    if survival.max() < 0.25:
        raise BadInput(
            f"The curve is never above {survival.max():.1%}. Give survival from its start at 1 or 100, "
            "not cumulative incidence."
        )


def _refuse_rise(time: Floats, survival: Floats, span: float) -> None:
    earlier = np.searchsorted(time, time - SLACK * span)  # the points of one vertical come in any order
    rise = survival - np.append(1.0, np.minimum.accumulate(survival))[earlier]
    if rise.max() > _RISE:
        high = rise.argmax()
        low = survival[: earlier[high]].argmin()
        raise BadInput(
            f"The curve rises from {survival[low]:.3g} at time {time[low]:g} to {survival[high]:.3g} at time "
            f"{time[high]:g}. Remove the stray point, keep one arm to a file, and give survival, not "
            "cumulative incidence."
        )


def _levelled(time: Floats, survival: Floats, span: float) -> tuple[Floats, Floats]:
    """The points with their rises removed, by isotonic regression.

    Either coordinate may be the one misread, so order the points along the staircase and mend both.
    """
    from scipy.optimize import isotonic_regression  # slow to import, and a clean curve needs none of it

    order = np.argsort(time / span - survival, kind="stable")
    return isotonic_regression(time[order]).x, isotonic_regression(survival[order], increasing=False).x
