"""Which terms the headline holds, chosen one at a time by their effect on treatment and on the hazard.

A term that is left out biases the estimate by about the product of those two effects. So a term is judged
by both: one that a test on the hazard alone would miss still matters if it predicts treatment.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from sim.arrays import Floats
from sim.estimation.followup import FollowUp, independent
from sim.estimation.scores import Model, Response
from sim.estimation.terms import (
    BY_ARM,
    BY_TIME,
    PRODUCTS,
    SPLINES,
    STEPS,
    CovariateTerm,
    further_terms,
    linear_terms,
)
from sim.survival.cohort import Cohort

# For each kind, how many terms with no effect are admitted on average. The rest are the finer kinds.
_PLAIN_KINDS = {SPLINES: 0.2, BY_ARM: 0.2, PRODUCTS: 0.2, BY_TIME: 0.1}
_FINER_KIND = 0.02
_RELEVANT = 6  # χ² on treatment and hazard together, above which a covariate is seen to matter
_IF_IRRELEVANT = 0.3  # times those averages, for terms in a covariate that is not
_BEYOND_DOUBT = 20  # χ² above a term's bar

_EVENTS_PER_NEEDED_TERM, _MOST_TERMS = 5, 100
_EVENTS_PER_SPARE_TERM, _MOST_WITH_SPARE = 20, 70
_MOST_CELLS = 100_000_000  # patients × columns, beyond which spare terms are of the plain kinds only
_SHORTLIST = 100  # terms that are tested again after each admission


@dataclass(frozen=True, eq=False)
class ChosenTerms:
    """The terms of a model.

    Attributes:
        linear: one for each covariate.
        needed: those that the tests call for, in the order of their admission.
        spare: those added untested, because events are plentiful.
        unmet: those that the tests call for beyond doubt, and for which there was no room.
    """

    linear: list[CovariateTerm]
    needed: list[CovariateTerm]
    spare: list[CovariateTerm]
    unmet: list[CovariateTerm]

    @property
    def terms(self) -> list[CovariateTerm]:
        return self.linear + self.needed + self.spare


def select(cohort: Cohort, follow_up: FollowUp) -> ChosenTerms:
    """Admit the term that passes its bar by most, fit both models again, and go on until none passes."""
    every = linear_terms(cohort)
    # A covariate that the others determine would hide their relevance, and take room with its terms.
    rows = np.flatnonzero(independent(cohort.standardised @ cohort.standardised.T)).tolist()
    linear, left = [every[row] for row in rows], further_terms(cohort, follow_up, rows)
    if not left:
        return ChosenTerms(every, [], [], [])
    room = min(cohort.event.sum() // _EVENTS_PER_NEEDED_TERM, _MOST_TERMS)
    outcomes = _outcomes(cohort, follow_up)
    hazard, treatment = (Model(outcome, linear) for outcome in outcomes)
    relevance = np.zeros(len(every))
    relevance[rows] = hazard.wald(len(linear)) + treatment.wald(len(linear))
    candidates, shortlist = list(left), list(left)
    needed: list[CovariateTerm] = []
    unmet: list[CovariateTerm] = []
    while shortlist:
        evidence = hazard.scores(shortlist)
        at_baseline = [place for place, term in enumerate(shortlist) if term.at_baseline]
        evidence[at_baseline] += treatment.scores([shortlist[place] for place in at_baseline])
        margins = evidence - _bars(shortlist, candidates, relevance)
        best, *others = np.argsort(-np.round(margins, 6), kind="stable")
        if margins[best] > 0 and len(needed) < room:
            term = shortlist[best]
            needed.append(term)
            left.remove(term)
            relevance[list(term.rows)] += evidence[best]
            shortlist = [shortlist[place] for place in others[:_SHORTLIST]]
            hazard = Model(outcomes[0], linear + needed)
            if term.at_baseline:
                treatment = Model(outcomes[1], linear + [one for one in needed if one.at_baseline])
        elif len(shortlist) < len(left):
            shortlist = list(left)
        else:
            unmet = [shortlist[place] for place in (best, *others) if margins[place] > _BEYOND_DOUBT]
            break
    return ChosenTerms(every, needed, _spare(cohort, follow_up, left, relevance, len(needed)), unmet)


def _outcomes(cohort: Cohort, follow_up: FollowUp) -> tuple[Response, Response]:
    """The hazard and the treatment. Of a large cohort, evenly spaced patients: more if events are rare."""
    rows = np.flatnonzero(follow_up.periods_at_risk > 0)
    most = int(np.clip(2500 / follow_up.event.mean(), 25_000, 100_000))
    if len(rows) > most:
        rows = rows[np.arange(most) * len(rows) // most]
    x, treated = cohort.standardised.take(rows, axis=1), cohort.treatment[rows]
    followed, event = follow_up.periods_at_risk[rows], follow_up.event[rows]
    return (
        Response(x, treated, follow_up.periods, (~treated, treated), followed, event),
        Response(x, treated, 1, (np.ones_like(treated),), np.ones_like(followed), treated),
    )


def _bars(
    terms: Sequence[CovariateTerm], candidates: Sequence[CovariateTerm], relevance: Floats
) -> list[float]:
    """The χ² that each term must pass: Bonferroni's, within its family among the candidates.

    A family is the terms of one kind that have the same number of irrelevant covariates. So naming more
    such covariates does not raise the bar for terms in those that matter.
    """
    irrelevant = (relevance <= _RELEVANT).tolist()

    def family(term: CovariateTerm) -> tuple[str, int, bool]:
        return term.kind, sum(irrelevant[row] for row in term.rows), term.at_baseline

    bars = {}
    for (kind, doubtful, at_baseline), size in Counter(map(family, candidates)).items():
        level = _PLAIN_KINDS.get(kind, _FINER_KIND) * (_IF_IRRELEVANT if doubtful else 1) / size
        # Two degrees of freedom if it is tested on treatment too, or else one.
        bar = -2 * np.log(level) if at_baseline else NormalDist().inv_cdf(level / 2) ** 2
        bars[kind, doubtful, at_baseline] = bar
    return [bars[family(term)] for term in terms]


def _spare(
    cohort: Cohort, follow_up: FollowUp, left: Sequence[CovariateTerm], relevance: Floats, needed: int
) -> list[CovariateTerm]:
    """The terms to add untested.

    The plain kinds come before the finer ones, and within each, terms in the more relevant covariates first.
    """

    def rank(term: CovariateTerm) -> tuple[bool, float]:
        worth = _PLAIN_KINDS.get(term.kind, _FINER_KIND) * min(relevance[row] for row in term.rows)
        return term.kind not in _PLAIN_KINDS, -round(worth, 6)

    room = max(min(cohort.event.sum() // _EVENTS_PER_SPARE_TERM, _MOST_WITH_SPARE - needed), 0)
    in_memory = _MOST_CELLS // len(cohort.event) - 2 * follow_up.periods - len(relevance) - needed
    ranked = sorted((term for term in left if term.kind != STEPS), key=rank)[:room]
    return [term for place, term in enumerate(ranked) if term.kind in _PLAIN_KINDS or place < in_memory]
