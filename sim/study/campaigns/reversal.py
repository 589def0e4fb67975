"""The registered rule that finds reversals among the random mechanisms, from the per-condition tables alone."""

from dataclasses import dataclass

import numpy as np

from sim.arrays import Floats
from sim.engine import Results
from sim.study.campaigns.outcome import Run
from sim.study.model.study_settings import CONTENDERS, PAIRS


@dataclass(frozen=True)
class Reversal:
    """A pair of contenders, by their places, and the mechanism that most clearly turns their order round.

    Attributes:
        leader: has the smaller mean absolute bias over the replication's worlds.
        place: of the mechanism with the largest lower bound on the gap.
        bound: that bound, which is negative if no mechanism is clearly reversed.
    """

    leader: int
    trailer: int
    place: int
    bound: float


def gaps(table: Results, leader: int, trailer: int) -> tuple[Floats, Floats]:
    """By condition: the leader's absolute bias less the trailer's, and its error from resampling."""
    a, b = CONTENDERS[leader], CONTENDERS[trailer]
    aa, ab, bb = (table.column(f"covariance.{i}.{j}") for i, j in ((a, a), (a, b), (b, b)))
    size = np.abs(table.by_method("bias"))
    return size[:, leader] - size[:, trailer], np.sqrt(np.maximum(aa - 2 * ab + bb, 0))


def strongest(run: Run) -> list[Reversal]:
    """One for each pair."""
    usual, reversals = np.nanmean(np.abs(run.results["worlds"].by_method("bias")), axis=0), []
    for pair in PAIRS:
        leader, trailer = sorted(pair, key=lambda place: usual[place])
        gap, error = gaps(run.results["structures"], leader, trailer)
        bounds = np.nan_to_num(gap - run.settings.analysis.resolved_errors * error, nan=-np.inf)
        reversals.append(Reversal(leader, trailer, int(bounds.argmax()), bounds.max()))
    return reversals
