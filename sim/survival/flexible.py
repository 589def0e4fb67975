"""The unpenalised hazard: saturated in arm and period, and as flexible in the covariates as the events allow.

Shrinking a confounder's coefficient leaves part of its confounding in the estimate, so nothing here is
shrunk. Terms are chosen by counting events, never by how well they fit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sim.arrays import Flags, Floats
from sim.survival.cohort import Cohort
from sim.survival.design import Design
from sim.survival.fit import FitError, HazardFit, fit_hazard
from sim.survival.followup import Effect, FollowUp, independent

EVENTS_PER_TERM = 5
_MOST_EXTRA_TERMS = 100
_COMMON = 10  # events at each value of a binary covariate, before it enters an interaction
_KNOTS = ((0.1, 0.5, 0.9), (0.05, 0.35, 0.65, 0.95), (0.05, 0.275, 0.5, 0.725, 0.95))
_RUNAWAY = 1000  # a variance this many times that at the crude hazard marks an infinite coefficient
_LAST_RESORT = 1e-4  # a penalty, for when separation defeats the solver


class Term(NamedTuple):
    """The product of one or two rows of patient values, and of the arm or of time if so marked."""

    kind: str
    factors: tuple[Floats, ...]
    by_arm: bool = False
    by_time: bool = False

    def values(self) -> Floats:
        return np.asarray(np.prod(self.factors, axis=0))


def terms(cohort: Cohort, cases: Flags, *, over_time: bool = True) -> list[Term]:
    """Each covariate, and then each further kind of term that leaves five ``cases`` for every term."""
    x, count = cohort.standardised, int(cases.sum())
    smooth = cohort.schema.continuous_rows
    ones = cohort.covariates[:, cases].sum(axis=1)
    common = [row for row in range(len(x)) if row in smooth or _COMMON <= ones[row] <= count - _COMMON]
    knots = _KNOTS[(count >= 200) + (count >= 1000)]
    kinds = [
        [Term("splines", (curve,)) for row in smooth for curve in _spline(x[row], knots)],
        [Term("interactions with arm", (x[row],), by_arm=True) for row in common if over_time],
        [Term("interactions with time", (x[row],), by_time=True) for row in common if over_time],
        [Term("pairwise products", (x[a], x[b])) for a, b in combinations(common, 2)],
    ]
    chosen = [Term("linear terms", (row,)) for row in x]
    for kind in kinds:
        if len(chosen) + len(kind) <= min(count / EVENTS_PER_TERM, len(x) + _MOST_EXTRA_TERMS):
            chosen += kind
    return chosen


def _spline(x: Floats, quantiles: Sequence[float]) -> Iterator[Floats]:
    """What a natural cubic spline adds to a straight line, with knots at these quantiles."""
    knots = np.unique(np.quantile(x, quantiles))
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


def unpenalised(cohort: Cohort, follow_up: FollowUp) -> Unpenalised:
    """Falls back on the linear terms alone if the others bring separation."""
    chosen, linear = terms(cohort, cohort.event), len(cohort.covariates)
    fit, kept, runaway = _fit(chosen, cohort, follow_up)
    if runaway[linear:].any():
        chosen = chosen[:linear]
        fit, kept, runaway = _fit(chosen, cohort, follow_up)
    used = [term for term, is_kept in zip(chosen, kept, strict=True) if is_kept]
    arms = (np.full(len(cohort.treatment), value) for value in (True, False))
    return Unpenalised(
        follow_up.standardise(fit, *(_design(used, arm, follow_up.periods) for arm in arms)),
        fit.edf,
        tuple(dict.fromkeys(term.kind for term in used)),
        tuple(np.flatnonzero(~kept[:linear]).tolist()),
        tuple(np.flatnonzero(runaway[:linear]).tolist()),
    )


def saturated(treated: Flags, follow_up: FollowUp) -> Effect:
    """A hazard for each arm in each period, and no covariate: the Kaplan-Meier estimate on the periods."""
    design = _design([], treated, follow_up.periods)
    fit = fit_hazard(*follow_up.observed(design), penalty=0, allow_separation=True)
    return follow_up.standardise(
        fit, *(_design([], np.array([arm]), follow_up.periods) for arm in (True, False))
    )


def _design(chosen: Sequence[Term], treated: Flags, periods: int) -> Design:
    subject = np.empty((2 * periods + len(chosen), len(treated)))
    period = np.ones((len(subject), periods))
    subject[:periods], subject[periods : 2 * periods] = ~treated, treated
    period[: 2 * periods] = np.tile(np.eye(periods), (2, 1))
    for place, term in enumerate(chosen, 2 * periods):
        subject[place] = term.values() * (treated - 0.5) if term.by_arm else term.values()
        if term.by_time:
            # Logarithmic, since a covariate's effect changes fastest early on.
            period[place] = np.log(np.arange(periods) + 1.0) - np.log(periods / 2)
    return Design.from_columns(subject, period, np.arange(len(subject)) >= 2 * periods)


def _fit(chosen: Sequence[Term], cohort: Cohort, follow_up: FollowUp) -> tuple[HazardFit, Flags, Flags]:
    """The fit and, for each term, whether it is kept and whether its coefficient is infinite."""
    cells = 2 * follow_up.periods
    design = _design(chosen, cohort.treatment, follow_up.periods)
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
