"""The four representations of any cohort, fitted at one trace."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from sim.arrays import Floats
from sim.estimation.followup import Effect, FollowUp, independent
from sim.survival.cohort import Cohort
from sim.survival.columns import TREATMENT
from sim.survival.fit import FitError, TraceOutOfReach, fit_hazard
from sim.survival.representations import Axis, Grid, Hierarchical, Representation, Wide, represent
from sim.survival.spectrum import eigenvalues
from sim.survival.validation import best_trace, held_out_deviance

CONTENDERS = ("wide", "axis", "hierarchical")
_UNPENALISED = TREATMENT + 1
_LIGHT = 0.01  # the penalty for a representation that cannot reach the trace, as in the flagship
_TRACES = 7
_LARGE = 20_000  # patients, beyond which two folds do as well as five


@dataclass(frozen=True, eq=False)
class Matched:
    effect: Effect
    edf: float
    reached: bool
    spectrum: Floats


def representations(cohort: Cohort) -> dict[str, Representation]:
    """The flagship's, with its choices made from the covariates alone.

    The axis multiplies pairs of continuous covariates, if there are at most five. The strata cross the
    two binary covariates that split the cohort most evenly.
    """
    schema = cohort.schema
    unevenness = dict(
        zip(schema.names, np.abs(2 * cohort.covariates.sum(axis=1) - len(cohort.event)), strict=True)
    )
    binary = sorted(
        (name for name in schema.names if name not in schema.continuous), key=unevenness.__getitem__
    )
    return {
        "wide": Wide(4),
        "axis": Axis(tuple(combinations(schema.continuous, 2)) if len(schema.continuous) <= 5 else ()),
        "hierarchical": Hierarchical(min(4, schema.periods), tuple(binary[:2])),
        "grid": Grid(10),
    }


def validated_trace(cohort: Cohort, follow_up: FollowUp) -> float:
    """The trace, of those that every contender reaches, with the least mean held-out deviance.

    Patients are dealt to the folds in turn, so sort them by outcome to stratify.
    """
    every = representations(cohort)
    # Designs are built again when needed: for a large cohort, memory is dearer than that.
    rank = min(independent(follow_up.information(represent(every[n], cohort))).sum() for n in CONTENDERS)
    if rank <= _UNPENALISED:
        raise TraceOutOfReach("the representations have nothing to penalise")
    traces = np.linspace(_UNPENALISED + 0.25, rank - 0.25, _TRACES).tolist()
    deviance = np.zeros(len(traces))
    for name in CONTENDERS:
        design, followed, event = follow_up.observed(represent(every[name], cohort))
        fold = np.arange(len(event)) % (2 if len(event) > _LARGE else 5)
        for place, trace in enumerate(traces):
            try:
                with np.errstate(over="ignore"):
                    deviance[place] += held_out_deviance(design, followed, event, [trace], fold)[0]
            except FitError:
                deviance[place] = np.inf
            if not np.isfinite(deviance[place]):  # a fold is too small for this trace, and so for the rest
                del traces[max(place, 1) :]
                break
    if len(traces) < 3:
        return float(traces[np.argmin(deviance[: len(traces)])])
    return best_trace(traces, deviance[: len(traces)])


def matched(cohort: Cohort, follow_up: FollowUp, trace: float) -> dict[str, Matched]:
    results = {}
    for name, representation in representations(cohort).items():
        design = represent(representation, cohort)
        rows = follow_up.observed(design)
        try:
            spanning = independent(follow_up.information(design))
            if trace >= spanning.sum() and not spanning.all():
                raise TraceOutOfReach  # known at once, where the solver would have to search
            fit, reached = fit_hazard(*rows, edf=trace), True
        except FitError:
            fit, reached = fit_hazard(*rows, penalty=_LIGHT), False
        del rows
        effect = follow_up.standardise(fit, (design.setting(TREATMENT, arm) for arm in (1, 0)))
        results[name] = Matched(effect, fit.edf, reached, eigenvalues(fit))
    return results
