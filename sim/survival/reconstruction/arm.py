"""Patients from a published Kaplan-Meier curve: the checks before and after, and the choice of method."""

from dataclasses import dataclass

import numpy as np

from prereg.errors import BadInput
from sim.arrays import Floats, Ints
from sim.survival.patients import Curve, Patients
from sim.survival.published import Published
from sim.survival.reconstruction import first_count, risk_table
from sim.survival.reconstruction.digitised import (
    SLACK,
    counted,
    from_top_corners,
    looks_like_top_corners,
    tidy,
)
from sim.survival.reconstruction.guyot import guyot
from sim.survival.reconstruction.outline import Outline, outline, steps
from sim.survival.reconstruction.search import search

_SHOWS = 0.01  # in survival
_DOUBT = 0.05  # in the number of events, as a share of it
_FEW_PATIENTS = 2.5
_SEVERAL = 1.25  # events a step
_USUAL_CONVENTION = 1.0  # the log odds that a table counts those who have an event at its very time
_LEGIBLE = 0.1  # a digitiser's error, in patients, that cannot hide the first step
_SETTLES = 3.0  # the log Bayes factor by which the counts tell the tops of steps from their feet


@dataclass(frozen=True, eq=False)
class Reconstruction:
    published: Published
    curve: Curve  # the published one, repaired
    patients: Patients
    notes: tuple[str, ...]  # repairs, assumptions and contradictions
    corners: str  # of each step, the one that the points were taken for: foot or top

    @property
    def curve_errors(self) -> Floats:
        """The patients' Kaplan-Meier curve less the published one, at each of its points."""
        return _errors(self.curve, self.patients)

    @property
    def table_errors(self) -> Ints:
        published: Ints = np.asarray(self.published.at_risk, np.int64)
        return self.patients.at_risk(self.published.risk_times) - published


def reconstruct_arm(published: Published, method: str = "search") -> Reconstruction:
    """Rebuild one arm, by ``search`` or ``guyot``. Raises BadInput if its figures cannot all be true."""
    if method not in ("search", "guyot"):
        raise BadInput(f"There is no method {method!r}. Choose search or guyot.")
    curve, notes = tidy(np.asarray(published.time, float), np.asarray(published.survival, float))
    times, counts = risk_table.checked(
        np.asarray(published.risk_times, float), np.asarray(published.at_risk, float)
    )
    if published.events is not None and published.events not in range(counts[0] + 1):
        raise BadInput(
            f"{counted(counts[0], 'patient')} cannot have {published.events} events. Check the total."
        )
    corners = _corners(published, curve, times, counts)
    if corners == "top":
        curve = from_top_corners(curve)
        notes.append(
            "Read each point as the top corner of a step, which falls to the height of the next point."
        )
    curve, moves = risk_table.aligned(curve, times, counts)
    notes += moves + risk_table.contradictions(curve, times, counts)
    if not published.size_confirmed:
        first_count.check(curve, times, counts, published.events)
    if published.events is None:
        risk_table.require_whole_curve(curve, times, counts)
    notes += risk_table.heavy_censoring(steps(curve, counts[0]), times, counts)
    notes += _assumptions(curve, times, counts, published.events, method)
    if method == "guyot":
        patients = guyot(curve, times, counts, published.events)
    else:
        patients = _search(curve, times, counts, published.events, notes)
        notes += _strain(curve, times, counts, published.events, patients)
    if at_once := patients.event[patients.time == 0].sum():
        notes.append(f"The curve starts below 1, which puts {counted(at_once, 'event')} at time 0.")
    notes += _misfit(curve, patients, method)
    return Reconstruction(published, curve, patients, tuple(notes), corners)


def _corners(published: Published, curve: Curve, times: Floats, counts: Ints) -> str:
    """Which corner of each step was clicked. Points that look like tops are refused unless the counts bear that out."""
    if published.corners in ("foot", "top"):
        return published.corners
    if published.corners is not None:
        raise BadInput(f"There is no corner {published.corners!r}. Choose foot or top.")
    if not looks_like_top_corners(
        np.asarray(published.time, float), np.asarray(published.survival, float), counts[0]
    ):
        return "foot"
    foot, top = (
        _outlined(reading, times, counts, published.events, [])
        for reading in (curve, from_top_corners(curve))
    )
    legible = len(times) > 1 and top.error * counts[0] < _LEGIBLE
    if not legible or top.evidence - foot.evidence < _SETTLES:
        raise BadInput(
            "The points look like the top corners of the steps: the curve starts with a flat stretch, and "
            "ends without one. Say which were clicked, with --corners NAME=top or --corners NAME=foot."
        )
    return "top"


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
        assumed = (
            "censoring goes on at its earlier rate" if times[1:].size else "nobody is censored before the end"
        )
    if len(times) == 1:
        return [
            f"There is no risk table. Assumed that {assumed}. Events and intervals are less certain for it."
        ]
    return [
        f"The curve outlasts the risk table, from time {times[-1]:g} to {curve.end:g}. Assumed that {assumed}."
    ]


def _search(curve: Curve, times: Floats, counts: Ints, events: int | None, notes: list[str]) -> Patients:
    best = _outlined(curve, times, counts, events, notes)
    patients = search(best, events)
    if events is None:
        notes += _doubts(best, int(patients.event.sum()), has_table=len(times) > 1)
    return patients


def _outlined(curve: Curve, times: Floats, counts: Ints, events: int | None, notes: list[str]) -> Outline:
    stairs = steps(curve, counts[0])
    ends_flat = len(stairs.time) < 2 or stairs.survival[-1] == stairs.survival[-2]
    if counts[-1] == 0:
        if ends_flat and times[-2] < stairs.end < times[-1]:  # the curve shows the last follow-up
            times, counts = times[:-1], counts[:-1]
        else:
            followed = stairs.time < times[-1]
            stairs = Curve(stairs.time[followed], stairs.survival[followed])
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
    return best


def _doubts(best: Outline, events: int, has_table: bool) -> list[str]:
    """Notes that ask for the total of events, where the curve leaves it in doubt.

    Several events among many patients make the same step as one among few. Only counts tell them apart.
    """
    drops, reasons = np.count_nonzero(best.level < best.entering), []
    if not has_table and events > max(_SEVERAL * drops, drops + 2):
        reasons.append(
            f"Read {counted(drops, 'step')} as {events} events, as if times were tied or steps skipped; fewer "
            "events, with more patients censored early, would draw the same curve."
        )
    if best.doubt > max(_DOUBT * events, 1.5):
        reasons.append(f"The {events} events could be out by {2 * best.doubt:.0f} or more.")
    if not reasons:
        return []
    return [
        f"The curve does not settle the number of events. {' '.join(reasons)} The hazard ratio's interval "
        "depends on it: give the total with --events."
    ]


def _strain(curve: Curve, times: Floats, counts: Ints, events: int | None, patients: Patients) -> list[str]:
    """What the total of events costs the curve's fit: reported if it shows, and refused if it is gross."""
    error = np.abs(_errors(curve, patients)).max()
    if events is None or error < _SHOWS:
        return []
    free = _search(curve, times, counts, None, [])
    cost = error - np.abs(_errors(curve, free)).max()
    if cost < _SHOWS or free.event.sum() == events:
        return []
    complaint = (
        f"The total of {counted(events, 'event')} contradicts the curve, which implies about {free.event.sum()}: "
        f"meeting it moves the curve by {error:.3f}."
    )
    if cost > risk_table.TOO_FAR and abs(free.event.sum() - events) > 2:
        raise BadInput(
            f"{complaint} Check that the total is of this endpoint and follow-up, or leave it out."
        )
    return [complaint]


def _misfit(curve: Curve, patients: Patients, method: str) -> list[str]:
    """A wide miss of the curve: reported if it is a patient or two, or Guyot's algorithm's, and otherwise refused."""
    errors = np.abs(_errors(curve, patients))
    if errors.max() <= risk_table.TOO_FAR:
        return []
    complaint = (
        f"The patients' curve misses the published one by {errors.max():.3f} at time "
        f"{curve.time[errors.argmax()]:g}. Check the curve and the numbers at risk there."
    )
    missed = errors * patients.at_risk(curve.time) / np.maximum(curve.before(curve.time), 1e-9)  # in patients
    if method == "search" and (missed[errors > risk_table.TOO_FAR] > _FEW_PATIENTS).any():
        raise BadInput(complaint)
    return [complaint]


def _errors(curve: Curve, patients: Patients) -> Floats:
    return patients.curve.at(curve.time) - curve.survival
