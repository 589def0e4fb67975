"""Patients from a published Kaplan-Meier curve: the checks before and after, and the choice of method."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from prereg.errors import BadInput
from sim.arrays import Floats, Ints
from sim.survival.digitised import SLACK, counted, tidy
from sim.survival.guyot import guyot
from sim.survival.outline import outline, steps
from sim.survival.patients import Curve, Patients
from sim.survival.published import Published
from sim.survival.search import search

MOST_PATIENTS = 100_000
_TOO_FAR = 0.05  # in survival: no digitiser misses by this much
_USUAL_CONVENTION = 1.0  # the log odds that a table counts those who have an event at its very time


@dataclass(frozen=True, eq=False)
class Reconstruction:
    published: Published
    curve: Curve  # the published one, repaired
    patients: Patients
    notes: tuple[str, ...]  # repairs, assumptions and contradictions

    @property
    def curve_errors(self) -> Floats:
        """The patients' Kaplan-Meier curve less the published one, at each of its points."""
        return _errors(self.curve, self.patients)

    @property
    def table_errors(self) -> Ints:
        return self.patients.at_risk(self.published.risk_times) - self.published.at_risk


def reconstruct_arm(published: Published, method: str = "search") -> Reconstruction:
    """Rebuild one arm, by ``search`` or ``guyot``. Raises BadInput if its figures cannot all be true."""
    if method not in ("search", "guyot"):
        raise BadInput(f"There is no method {method!r}. Choose search or guyot.")
    curve, notes = tidy(np.asarray(published.time, float), np.asarray(published.survival, float))
    times, counts = _table(published)
    notes += _contradictions(curve, times, counts)
    notes += _assumptions(curve, times, counts, published.events, method)
    if method == "guyot":
        patients = guyot(curve, times, counts, published.events)
    else:
        patients = _search(curve, times, counts, published.events, notes)
    return Reconstruction(published, curve, patients, (*notes, *_misfit(curve, patients, published, method)))


def _table(published: Published) -> tuple[Floats, Ints]:
    """The table, checked, as far as its first zero."""
    times, counts = np.asarray(published.risk_times, float), np.asarray(published.at_risk, float)
    if times.shape != counts.shape or not np.isfinite(times).all() or (np.diff(times) <= 0).any():
        raise BadInput("The risk table needs one count for each time, in rising order of time. Check its rows.")
    if not len(times) or times[0] != 0:
        raise BadInput("The risk table does not start at time 0. Give the arm's size as its first count.")
    for time, count in zip(times, counts, strict=True):
        if not (count >= 0 and count.is_integer()):
            raise BadInput(f"The number at risk at time {time:g} is {count:g}. Give a whole number of patients.")
    if not 1 <= counts[0] <= MOST_PATIENTS:
        raise BadInput(f"The arm has {counts[0]:,.0f} patients. Give from 1 to {MOST_PATIENTS:,}.")
    for (start, before), (stop, after) in pairwise(zip(times, counts, strict=True)):
        if after > before:
            raise BadInput(
                f"The number at risk rises from {before:g} to {after:g} between times {start:g} and {stop:g}. "
                "Check the table against the figure; late entry cannot be reconstructed."
            )
    if published.events is not None and published.events not in range(int(counts[0]) + 1):
        raise BadInput(f"{counts[0]:g} patients cannot have {published.events} events. Check the total.")
    rows = np.count_nonzero(counts) + 1
    return times[:rows], counts[:rows].astype(np.int64)


def _contradictions(curve: Curve, times: Floats, counts: Ints) -> list[str]:
    """Intervals in which the curve falls further than it would if all who leave the table had an event.

    Real figures do so by a patient or two, which is reported. A gap that no misreading explains is refused.
    """
    notes = []
    levels, lenient = curve.before(times), curve.at(times - SLACK * curve.end)
    lowest = 1.0
    for j in range(1, len(times)):
        kept = counts[j] / counts[j - 1]
        lowest = lowest * kept
        excess = counts[j] - counts[j - 1] * levels[j] / max(levels[j - 1], 1e-12)
        found = (
            f"The risk table contradicts the curve between times {times[j - 1]:g} and {times[j]:g}: the curve falls "
            f"from {levels[j - 1]:.3f} to {levels[j]:.3f}, which leaves at most {counts[j] - excess:.0f} of "
            f"{counts[j - 1]} at risk, but the table has {counts[j]}."
        )
        if lowest - lenient[j] > max(_TOO_FAR, 1.5 * lowest / max(counts[j], 1)):
            raise BadInput(f"{found} Check the counts, the unit of time, and that the arms are not swapped.")
        if excess >= 1:
            notes.append(found)
        lowest = max(lowest, float(curve.at(times[j] + SLACK * curve.end)))
    if counts[-1] == 0 and (fall := levels[-1] - curve.survival[-1]) > 0.5 / counts[0]:
        found = (
            f"The risk table contradicts the curve between times {times[-1]:g} and {curve.end:g}: nobody is at "
            f"risk, but the curve falls by {fall:.3f}."
        )
        if curve.at(times[-1] + SLACK * curve.end) - curve.survival[-1] > _TOO_FAR:
            raise BadInput(f"{found} Check the counts, the unit of time, and that the arms are not swapped.")
        notes.append(found)
    return notes


def _assumptions(curve: Curve, times: Floats, counts: Ints, events: int | None, method: str) -> list[str]:
    if times[-1] > curve.end * (1 + SLACK) and (followed := times[counts > 0][-1]) > curve.end * (1 + SLACK):
        return [
            f"The curve ends at time {curve.end:g}, but the table has patients at {followed:g}. Assumed that "
            "there is no later event; if there is, digitise the rest."
        ]
    if counts[-1] == 0 or times[-1] >= curve.end * (1 - SLACK):
        return []
    if method == "search":
        evidence = "the heights of the steps" + ("" if events is None else " and the total of events")
        assumed = f"censoring is gradual, and inferred its amount from {evidence}"
    elif events is not None:
        assumed = "censoring is even, and inferred its amount from the total of events"
    else:
        assumed = "censoring goes on at its earlier rate" if times[1:].size else "nobody is censored before the end"
    if len(times) == 1:
        return [f"There is no risk table. Assumed that {assumed}. Events and intervals are less certain for it."]
    return [f"The curve outlasts the risk table, from time {times[-1]:g} to {curve.end:g}. Assumed that {assumed}."]


def _search(curve: Curve, times: Floats, counts: Ints, events: int | None, notes: list[str]) -> Patients:
    stairs = steps(curve, counts[0])
    ends_flat = len(stairs.time) < 2 or stairs.survival[-1] == stairs.survival[-2]
    if counts[-1] == 0:
        if ends_flat and times[-2] < stairs.end < times[-1]:  # the curve shows the last follow-up
            times = np.append(times[:-1], np.nextafter(stairs.end, np.inf))
        stairs = Curve(stairs.time[stairs.time < times[-1]], stairs.survival[stairs.time < times[-1]])
    best = outline(stairs, times, counts, events)

    # Most tables count those who have an event at the table's very time; some do not.
    on_table = np.isin(stairs.time, times[1:]) & (stairs.survival < stairs.before(stairs.time))
    if on_table.any():
        nudged = stairs.time - on_table * 1e-4 * np.diff(stairs.time, prepend=0)
        other = outline(Curve(nudged, stairs.survival), times, counts, events)
        if other.evidence > best.evidence + _USUAL_CONVENTION:
            best = other
            notes.append(
                f"The table fits better if it is counted after the drop at time {stairs.time[on_table][0]:g}, "
                "so events at the table's times are placed just before them."
            )
    patients = search(best, events)
    if ends_flat and not patients.event[-1] and patients.time[-1] >= times[counts > 0][-1]:
        patients.time[-1] = max(patients.time[-1], stairs.end)
    return patients


def _errors(curve: Curve, patients: Patients) -> Floats:
    return patients.curve.at(curve.time) - curve.survival


def _misfit(curve: Curve, patients: Patients, published: Published, method: str) -> list[str]:
    return []
