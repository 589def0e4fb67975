"""What a paper shows of one arm, and how to make that from known patients."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sim.arrays import Floats, Ints
from sim.survival.patients import Patients


@dataclass(frozen=True, eq=False)
class Published:
    """The curve's points as they were digitised, the numbers at risk, and perhaps the total of events.

    The risk table starts at time 0. With no table, that one entry is the arm's size.
    ``corners`` says which corner of each step was clicked, "foot" or "top"; by default the points' shape tells.
    ``size_confirmed`` takes the first count as true, even if it looks mistyped.
    """

    time: Floats
    survival: Floats
    risk_times: Floats
    at_risk: Ints | Floats
    events: int | None = None
    corners: str | None = None
    size_confirmed: bool = False


def publish(
    patients: Patients,
    risk_times: ArrayLike,
    *,
    decimals: int = 3,
    total: bool = False,
    noise: float = 0.0,
    rng: np.random.Generator | None = None,
) -> Published:
    """A point after each drop and at the last follow-up, with survival rounded, and the risk table.

    ``noise`` is the standard deviation of a digitiser's error in each coordinate, as a share of the axis:
    0.001 is half a pixel on an axis of 500. It needs ``rng``. With ``total``, the events are published too.
    """
    time, survival = patients.curve.time, patients.curve.survival
    if noise:
        if rng is None:
            raise ValueError("noise needs a random generator; pass one as rng")
        time = time + rng.normal(0, noise * time[-1], len(time))
        survival = survival + rng.normal(0, noise, len(time))
    times = np.asarray(risk_times, dtype=float)
    return Published(
        np.append(0.0, time),
        np.append(1.0, survival.round(decimals)),
        times,
        patients.at_risk(times),
        int(patients.event.sum()) if total else None,
        corners="foot",
    )
