"""The unpenalised hazard: saturated in arm and period, with the terms that ``selection`` chooses.

Shrinking a confounder's coefficient leaves part of its confounding in the estimate, so nothing here is shrunk.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from sim.arrays import Flags, Floats
from sim.estimation.followup import Effect, FollowUp, independent
from sim.estimation.selection import ChosenTerms
from sim.estimation.terms import CovariateTerm, design_of
from sim.survival.cohort import Cohort
from sim.survival.design import Design
from sim.survival.fit import FitError, HazardFit, fit_hazard

_RUNAWAY = 1000  # a variance this many times that at the crude hazard marks an infinite coefficient
_LAST_RESORT = 1e-4  # a penalty, for when separation defeats the solver


@dataclass(frozen=True, eq=False)
class Unpenalised:
    effect: Effect
    edf: float
    kinds: tuple[str, ...]
    redundant: tuple[int, ...]
    """Covariates, by row, that the arm and the covariates before them determine. They are left out."""
    separating: tuple[CovariateTerm, ...]
    """Linear and needed terms whose coefficient is infinite. The hazards are taken at their limit."""


def unpenalised(cohort: Cohort, follow_up: FollowUp, selection: ChosenTerms) -> Unpenalised:
    """The standardised effect, with its variance multiplied by events / (events - terms in the covariates).

    That corrects for degrees of freedom, without which a model with many terms understates its error. A
    needed term counts twice, since it was both chosen and fitted on these data. Spare terms that bring
    separation are left out, the last kind first, since the rest may then be finite.
    """
    chosen = selection.terms
    required = len(chosen) - len(selection.spare)
    while True:
        fit, kept, runaway = _fit(chosen, cohort, follow_up)
        if not runaway[required:].any():
            break
        last = chosen[np.flatnonzero(runaway)[-1]]
        spare = zip(chosen[required:], runaway[required:], strict=True)
        chosen[required:] = [term for term, away in spare if not (away and term.kind == last.kind)]
    used = list(compress(chosen, kept))
    arms = (np.full(len(cohort.treatment), value) for value in (True, False))
    designs = (_design(used, cohort.standardised, arm, follow_up.periods) for arm in arms)
    effect, events = follow_up.standardise(fit, designs), int(cohort.event.sum())
    freedom = events - len(used) - len(selection.needed)
    return Unpenalised(
        replace(effect, se=effect.se * math.sqrt(events / freedom)),
        fit.edf,
        tuple(dict.fromkeys(term.kind for term in used)),
        tuple(np.flatnonzero(~kept[: len(selection.linear)]).tolist()),
        tuple(compress(chosen, runaway)),
    )


def saturated(treated: Flags, follow_up: FollowUp) -> Effect:
    """A hazard for each arm in each period, and no covariate: the Kaplan-Meier estimate on the periods."""

    def design(arms: Flags) -> Design:
        return _design([], np.empty((0, len(arms))), arms, follow_up.periods)

    rows = follow_up.observed(design(treated[follow_up.periods_at_risk > 0]))
    fit = fit_hazard(*rows, penalty=0, allow_separation=True)
    return follow_up.standardise(fit, (design(np.array([arm])) for arm in (True, False)))


def _design(chosen: Sequence[CovariateTerm], x: Floats, treated: Flags, periods: int) -> Design:
    return design_of(chosen, x, treated, periods, (~treated, treated))


def _fit(
    chosen: Sequence[CovariateTerm], cohort: Cohort, follow_up: FollowUp
) -> tuple[HazardFit, Flags, Flags]:
    """The fit and, for each term, whether it is kept and whether its coefficient is infinite."""
    cells = 2 * follow_up.periods
    seen = follow_up.periods_at_risk > 0
    design = _design(
        chosen, cohort.standardised.compress(seen, axis=1), cohort.treatment[seen], follow_up.periods
    )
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
