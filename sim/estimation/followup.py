"""Recorded times laid on periods, and the restricted mean that goes with them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from sim.arrays import Flags, Floats, Ints
from sim.survival import wald
from sim.survival.design import Design
from sim.survival.fit import HazardFit, fit_hazard
from sim.survival.gformula import g_formula
from sim.survival.patients import Patients

_MOST_CUTS = 12
_FEWEST_TO_CUT = 20  # events in a period


@dataclass(frozen=True, eq=False)
class Effect:
    """ΔRMST (treated less control) with its 95% interval, and each arm's survival at ``times``."""

    estimate: float
    se: float
    times: Floats = field(repr=False)
    treated: Floats = field(repr=False)
    control: Floats = field(repr=False)

    @property
    def lower(self) -> float:
        return wald.limits(self.estimate, self.se)[0]

    @property
    def upper(self) -> float:
        return wald.limits(self.estimate, self.se)[1]


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Period k is (edges[k - 1], edges[k]], and the first also holds time zero.

    A patient who is censored inside a period counts as at risk in it if followed for half of it or
    more. Counting all of them would lower every hazard, and counting none would raise it.
    """

    edges: Floats
    periods_at_risk: Ints  # zero for a patient censored in the first half of the first period
    event: Flags  # by the horizon
    timing: Floats  # how far into each period its mean event falls, from 0 to 1

    @classmethod
    def of(cls, time: Floats, event: Flags, horizon: float, periods: int, *, cut: bool = False) -> "FollowUp":
        """Equal periods. With ``cut``, those that are crowded with events are halved, and halved again."""
        # Rounded, so that a time on a boundary stays there in any unit.
        widths = np.round(np.minimum(time, 2 * horizon) / horizon * periods, 9)
        event = event & (widths <= periods)
        edges = np.arange(periods + 1.0)
        if cut:
            edges = _cut(edges, np.sort(widths[event]))
        within = np.searchsorted(edges[1:-1], widths[event])
        last = np.searchsorted((edges[:-1] + edges[1:]) / 2, widths, side="right")
        last[event] = within + 1
        position = (widths[event] - edges[within]) / np.diff(edges)[within]
        counts, sums = (np.bincount(within, weights, len(edges) - 1) for weights in (None, position))
        timing = np.where(counts, sums / np.maximum(counts, 1), position.mean() if event.any() else 0.5)
        return cls(edges * horizon / periods, last.astype(np.int64), event, timing)

    @property
    def periods(self) -> int:
        return len(self.timing)

    @property
    def events(self) -> Ints:
        """In each period."""
        return np.bincount(self.periods_at_risk[self.event] - 1, minlength=self.periods)

    def information(self, design: Design) -> Floats:
        """X'WX at the crude hazard: what the rows at risk can tell, whatever their outcomes."""
        everywhere = Design.from_columns(design.subject.T, design.period.T, np.ones_like(design.penalised))
        at_one_half = fit_hazard(*self.observed(everywhere), penalty=1e20, tolerance=1e-3).information
        crude = (self.event.sum() + 0.5) / (self.periods_at_risk.sum() + 1)
        return np.asarray(4 * crude * (1 - crude) * at_one_half)

    def observed(self, design: Design) -> tuple[Design, Ints, Flags]:
        """The arguments of ``fit_hazard``, for the patients at risk in some period. The design may hold only those."""
        seen = self.periods_at_risk > 0
        if len(design.subject) > seen.sum():
            design = design.among(seen)
        return design, self.periods_at_risk[seen], self.event[seen]

    def standardise(self, fit: HazardFit, arms: Iterable[Design]) -> Effect:
        """The g-formula over the treated design and then the control.

        Period k adds its width × (θ S(k-1) + (1 - θ) S(k)) to the RMST, θ being its ``timing``. That is the
        trapezoid rule if events fall mid-period, and ``g_formula``'s sum if they fall at the ends of periods.
        """
        widths = np.diff(self.edges)
        weights = np.append(widths * self.timing, 0) + np.append(0, widths * (1 - self.timing))
        treated, control = arms
        effect = g_formula(fit, treated, control, weights=weights)
        return Effect(effect.estimate, effect.se, self.edges, effect.treated, effect.control)


def _cut(edges: Floats, times: Floats) -> Floats:
    """Halve the fullest period while it has over an eighth of these sorted times, and 1.5 times an even share."""
    most = max(len(times) * max(1 / 8, 1.5 / (len(edges) - 1)), _FEWEST_TO_CUT)
    for _ in range(_MOST_CUTS):
        parts = np.split(times, np.searchsorted(times, edges[1:-1], side="right"))
        sizes = [len(part) if len(part) > most and part[0] < part[-1] else 0 for part in parts]
        if not any(sizes):
            break
        k = int(np.argmax(sizes))
        edges = np.insert(edges, k + 1, (edges[k] + edges[k + 1]) / 2)
    return edges


def independent(information: Floats) -> Flags:
    """The columns that those before them do not span."""
    left, kept = information.copy(), np.zeros(len(information), dtype=bool)
    for j in range(len(left)):
        if left[j, j] > 1e-8 * information[j, j] > 0:
            kept[j] = True
            left -= np.outer(left[j], left[j] / left[j, j])
    return kept


def kaplan_meier(time: Floats, event: Flags, treated: Flags, horizon: float) -> Effect:
    """The difference between the areas under the two curves, on the times as recorded.

    The variance is Greenwood's: the sum of A² d / (n (n - d)), with A the area that is still to come.
    """
    event = event & (time <= horizon)
    times = np.concatenate([[0.0], np.unique(time[event]), [horizon]])
    curves, areas, variance = [], [], 0.0
    for arm in (treated, ~treated):
        patients = Patients(time[arm], event[arm])
        curve, dying = patients.curve, np.unique(patients.time[patients.event])
        deaths, at_risk = patients.events_at(dying), patients.at_risk(dying)
        to_come = np.cumsum((curve.at(dying) * np.diff(dying, append=horizon))[::-1])[::-1]
        curves.append(np.append(1.0, curve.at(times[1:])))
        areas.append(curve.rmst(horizon))
        variance += float(to_come**2 @ (deaths / at_risk / np.maximum(at_risk - deaths, 1)))
    return Effect(areas[0] - areas[1], math.sqrt(variance), times, curves[0], curves[1])
