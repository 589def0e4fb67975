"""A reconstructed trial, in words and a table."""

import math
from collections.abc import Iterator

import numpy as np

from sim.curves.reconstruct import ReconstructedTrial
from sim.survival.reconstruction import Reconstruction

_USUAL_GAP = 0.1  # in the log hazard ratio; stratification and digitising explain less


def lines(trial: ReconstructedTrial, published_hr: float | None = None) -> Iterator[str]:
    head = ("Arm", "Patients", "Events", "Median", f"RMST to {_number(trial.horizon)}")
    rows = [head, *((name, *_summary(arm, trial.horizon)) for name, arm in trial.arms.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])

    if trial.hazard_ratios:
        yield ""
    for name, hazard in trial.hazard_ratios.items():
        title = f"Cox hazard ratio, {name} against {next(iter(trial.arms))}"
        if math.isnan(hazard.log):
            yield f"{title}: not estimable, since one has no event while the other is at risk."
            continue
        yield "{}: {:#.3g} (95% interval {:#.3g} to {:#.3g}).".format(title, hazard.ratio, *hazard.interval)
        if published_hr is not None:
            yield _beside(hazard.log, published_hr)

    yield ""
    yield f"Fit to the input as repaired (method: {trial.method}):"
    for name, arm in trial.arms.items():
        yield f"  {name}: {'; '.join(_fit(arm))}."
    notes = [*trial.notes, *(f"{name}: {note}" for name, arm in trial.arms.items() for note in arm.notes)]
    if notes:
        yield from ("", "Repairs and assumptions:", *(f"  {note}" for note in notes))


def _number(value: float) -> str:
    return np.format_float_positional(value, precision=5 if value >= 1000 else 4, fractional=False, trim="-")


def _summary(arm: Reconstruction, horizon: float) -> tuple[str, ...]:
    event, curve = arm.patients.event, arm.patients.curve
    median = "not reached" if math.isnan(curve.median) else _number(curve.median)
    return str(len(event)), str(event.sum()), median, _number(curve.rmst(horizon))


def _beside(log: float, published: float) -> str:
    gap = log - math.log(published)
    said = f"Published: {published:g}. The log hazard ratios differ by {gap:+.3f}"
    if abs(gap) <= _USUAL_GAP:
        return f"{said}; a published ratio is often stratified or adjusted, and this one is not."
    if abs(log + math.log(published)) <= _USUAL_GAP:
        return f"{said}, but would agree with the arms the other way round. The first --arm is the reference."
    return f"{said}, which is a lot. Check the curves and the table, and whether the published ratio is adjusted."


def _fit(arm: Reconstruction) -> Iterator[str]:
    errors = arm.curve_errors
    yield f"curve within {np.abs(errors).max():.4f} (root mean square {np.sqrt(np.mean(errors**2)):.4f})"
    if len(missed := np.abs(arm.table_errors)) == 1:
        yield "no risk table"
    elif missed.any():
        yield f"risk table missed at {np.count_nonzero(missed)} of {len(missed)} times, by up to {missed.max():.0f}"
    else:
        yield f"risk table met exactly at all {len(missed)} times"
    if (total := arm.published.events) is not None:
        miss = arm.patients.event.sum() - total
        yield f"total of {total} events " + (f"missed by {miss:+}" if miss else "met exactly")
