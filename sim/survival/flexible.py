"""The unpenalised hazard: saturated in arm and period, and as flexible in the covariates as the events allow.

Shrinking a confounder's coefficient leaves part of its confounding in the estimate, so nothing here is
shrunk. Terms are chosen by counting events, never by how well they fit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np

from sim.arrays import Flags, Floats
from sim.survival.cohort import Cohort
from sim.survival.design import Design
from sim.survival.fit import FitError, HazardFit, fit_hazard
from sim.survival.followup import Effect, FollowUp, independent

EVENTS_PER_TERM = 5
_CURVED, _FINEST = "curves in time", "splines by time"
_EVENTS_PER_FINE_TERM = 20
_MOST_EXTRA_TERMS = 100
_MOST_CELLS = 100_000_000  # patients × columns, beyond which the finest terms are left out
_COMMON = 10  # events away from a covariate's commonest value, before it enters an interaction
_FEW_VALUES = 6
_KNOTS = ((0.1, 0.5, 0.9), (0.05, 0.35, 0.65, 0.95), (0.05, 0.275, 0.5, 0.725, 0.95))
_RUNAWAY = 1000  # a variance this many times that at the crude hazard marks an infinite coefficient
_LAST_RESORT = 1e-4  # a penalty, for when separation defeats the solver


class Term(NamedTuple):
    """The product of one or two rows of patient values, and of the arm or of a row of period values."""

    kind: str
    factors: tuple[Floats, ...]
    by_arm: bool = False
    by_time: Floats | None = None

    def values(self) -> Floats:
        return np.asarray(np.prod(self.factors, axis=0))


def terms(cohort: Cohort, cases: Flags, follow_up: FollowUp | None = None) -> list[Term]:
    """Each covariate, and then each further kind of term that leaves enough ``cases`` for every term.

    With no ``follow_up``, none involves the arm or time.
    """
    x, count = cohort.standardised, int(cases.sum())
    smooth = cohort.schema.continuous_rows
    unusual = [row[cases] != _commonest(row) for row in x]
    common = [
        row for row in range(len(x)) if _COMMON <= unusual[row].sum() <= count - _COMMON * (row not in smooth)
    ]

    def filled(a: int, b: int) -> bool:
        cells = np.bincount(2 * unusual[a] + unusual[b], minlength=4)
        return bool((cells[3] if a in smooth or b in smooth else cells.min()) >= EVENTS_PER_TERM)

    knots = _KNOTS[(count >= 200) + (count >= 1000)]
    curves = [curve for row in smooth for curve in _curves(x[row], cases, knots)]
    kinds = [
        [Term("splines", (curve,)) for curve in curves],
        [Term("pairwise products", (x[a], x[b])) for a, b in combinations(common, 2) if filled(a, b)],
    ]
    fine, room = [], 0.0
    if follow_up:
        line, *bends = shapes = _time_shapes(follow_up)
        kinds[1:1] = (
            [Term("interactions with arm", (x[row],), by_arm=True) for row in common],
            [Term("interactions with time", (x[row],), by_time=line) for row in common],
        )
        fine = [
            [Term(_CURVED, (x[row],), by_time=bend) for row in common for bend in bends],
            [Term("splines by arm", (curve,), by_arm=True) for curve in curves],
            [Term("interactions with arm and time", (x[row],), True, s) for row in common for s in shapes],
            [Term(_FINEST, (curve,), by_time=shape) for curve in curves for shape in shapes],
        ]
        room = min(count / _EVENTS_PER_FINE_TERM, _MOST_CELLS / len(cases) - 2 * follow_up.periods)
    chosen = [Term("linear terms", (row,)) for row in x]
    for group, most in ((kinds, count / EVENTS_PER_TERM), (fine, room)):
        for kind in group:
            if len(chosen) + len(kind) <= min(most, len(x) + _MOST_EXTRA_TERMS):
                chosen += kind
    return chosen


def _commonest(x: Floats) -> float:
    values, counts = np.unique(x, return_counts=True)
    return float(values[counts.argmax()])


def _time_shapes(follow_up: FollowUp) -> list[Floats]:
    """Log time, since a covariate's effect changes fastest early on, and then a spline's bends in it."""
    line = np.log(2 * follow_up.edges[1:] / follow_up.edges[-1])
    if np.count_nonzero(events := follow_up.events) < 4:
        return [line]
    knots = np.quantile(np.repeat(line, events), _KNOTS[1 + (events.sum() >= 5000)])
    return [line, *_spline(line, knots)]


def _curves(x: Floats, cases: Flags, quantiles: Sequence[float]) -> Iterator[Floats]:
    """A spline or, for a covariate with few values, indicators of those that have the cases."""
    if len(np.unique(x)) > _FEW_VALUES:
        return _spline(x, np.quantile(x, quantiles))
    values, counts = np.unique(x[cases], return_counts=True)
    return (1.0 * (x == value) for value in values[counts >= _COMMON][2:])


def _spline(x: Floats, knots: Floats) -> Iterator[Floats]:
    """What a natural cubic spline adds to a straight line."""
    knots = np.unique(knots)
    if len(knots) < 3:
        knots = np.quantile(np.unique(x), _KNOTS[0])
    cubes = np.maximum(x - knots[:, None], 0) ** 3
    bends = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
    for bend in bends[:-1] - bends[-1]:
        yield (bend - bend.mean()) / (bend.std() or 1.0)


@dataclass(frozen=True, eq=False)
class Unpenalised:
    effect: Effect
    edf: float
    kinds: tuple[str, ...]
    redundant: tuple[int, ...]
    """Covariates, by row, that the arm and the covariates before them determine. They are left out."""
    separating: tuple[int, ...]
    """Covariates, by row, whose coefficient is infinite. The hazards are taken at their limit."""
    dropped: tuple[str, ...]
    """The kind of each further term that was left out because its coefficient was infinite."""

    @property
    def bends_with_time(self) -> bool:
        return _CURVED in self.kinds and (_FINEST in self.kinds or "splines" not in self.kinds)


def unpenalised(cohort: Cohort, follow_up: FollowUp) -> Unpenalised:
    """Terms that bring separation are left out, the last kind first, since the rest may then be finite."""
    chosen, linear = terms(cohort, cohort.event, follow_up), len(cohort.covariates)
    dropped: list[str] = []
    while True:
        fit, kept, runaway = _fit(chosen, cohort, follow_up)
        if not runaway[linear:].any():
            break
        kind = chosen[np.flatnonzero(runaway)[-1]].kind
        stays = [term.kind != kind or not away for term, away in zip(chosen, runaway, strict=True)]
        dropped += [kind] * stays.count(False)
        chosen = list(compress(chosen, stays))
    used = list(compress(chosen, kept))
    arms = (np.full(len(cohort.treatment), value) for value in (True, False))
    return Unpenalised(
        follow_up.standardise(fit, (_design(used, arm, follow_up.periods) for arm in arms)),
        fit.edf,
        tuple(dict.fromkeys(term.kind for term in used)),
        tuple(np.flatnonzero(~kept[:linear]).tolist()),
        tuple(np.flatnonzero(runaway[:linear]).tolist()),
        tuple(dropped),
    )


def saturated(treated: Flags, follow_up: FollowUp) -> Effect:
    """A hazard for each arm in each period, and no covariate: the Kaplan-Meier estimate on the periods."""
    design = _design([], treated, follow_up.periods, follow_up.periods_at_risk > 0)
    fit = fit_hazard(*follow_up.observed(design), penalty=0, allow_separation=True)
    return follow_up.standardise(
        fit, (_design([], np.array([arm]), follow_up.periods) for arm in (True, False))
    )


def _design(
    chosen: Sequence[Term], treated: Flags, periods: int, rows: Flags | slice = slice(None)
) -> Design:
    treated = treated[rows]
    subject = np.empty((2 * periods + len(chosen), len(treated)))
    period = np.ones((len(subject), periods))
    subject[:periods], subject[periods : 2 * periods] = ~treated, treated
    period[: 2 * periods] = np.tile(np.eye(periods), (2, 1))
    for place, term in enumerate(chosen, 2 * periods):
        subject[place] = term.values()[rows] * (treated - 0.5 if term.by_arm else 1)
        if term.by_time is not None:
            period[place] = term.by_time
    return Design.from_columns(subject, period, np.arange(len(subject)) >= 2 * periods)


def _fit(chosen: Sequence[Term], cohort: Cohort, follow_up: FollowUp) -> tuple[HazardFit, Flags, Flags]:
    """The fit and, for each term, whether it is kept and whether its coefficient is infinite."""
    cells = 2 * follow_up.periods
    design = _design(chosen, cohort.treatment, follow_up.periods, follow_up.periods_at_risk > 0)
    information = follow_up.information(design)
    kept = independent(information)
    if not kept[:cells].all():
        raise FitError("an arm has nobody at risk in some period")
    if not kept.all():
        design = Design.from_columns(design.subject.T[kept], design.period.T[kept], design.penalised[kept])
    rows = follow_up.observed(design)
    del design
    try:
        fit = fit_hazard(*rows, penalty=0, allow_separation=True)
    except FitError:
        fit = fit_hazard(*rows, penalty=_LAST_RESORT, allow_separation=True)
    runaway = np.zeros_like(kept)
    crude = np.linalg.inv(information[np.ix_(kept, kept)]).diagonal()
    runaway[kept] = fit.bayesian_covariance.diagonal() > _RUNAWAY * crude
    return fit, kept[cells:], runaway[cells:]
