"""The matched comparison of representations on a user's cohort, beside an estimate to quote."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtrit

from prereg.errors import BadInput
from sim import reading
from sim.arrays import Floats
from sim.estimation import flexible, matching
from sim.estimation.followup import Effect, FollowUp, kaplan_meier
from sim.estimation.intake import PatientRows, Request, patients
from sim.estimation.overlap import EXTREME, Overlap, overlap
from sim.estimation.periods import finer_and_finer
from sim.estimation.selection import select
from sim.estimation.terms import LINEAR, CovariateTerm
from sim.reading import listed
from sim.survival import spectrum
from sim.survival.cohort import Cohort, Schema
from sim.survival.fit import FitError

if TYPE_CHECKING:
    import pandas as pd

MAX_PERIODS = 200
MAX_CELLS = 120_000_000
HEADLINE, UNADJUSTED, DISCRETISED = "unpenalised", "kaplan-meier", "kaplan-meier-periods"
_FEW = 10  # of an arm's patients, at risk at the horizon


@dataclass(frozen=True, eq=False)
class PipelineEstimate(Effect):
    """One estimate. Only a representation has ``reached`` and a ``spectrum``.

    The interval is Student's, on ``df`` degrees of freedom. Only the headline's are finite.
    """

    edf: float | None = None
    reached: bool | None = None
    spectrum: Floats | None = field(default=None, repr=False)
    df: float = math.inf

    @property
    def lower(self) -> float:
        return self.estimate - float(stdtrit(self.df, 0.975)) * self.se

    @property
    def upper(self) -> float:
        return self.estimate + float(stdtrit(self.df, 0.975)) * self.se


@dataclass(frozen=True)
class Arm:
    label: str
    patients: int
    events: int  # by the horizon
    at_risk: int  # at the horizon


@dataclass(frozen=True, eq=False)
class CohortEstimates:
    """The difference in restricted mean survival time, ``treated`` less ``reference``, by each pipeline.

    Attributes:
        trace: the one that the representations were matched to.
        validated: whether cross-validation chose it.
        terms: the kinds of term that the headline's model has.
        periods: how many equal ones the representations have. The headline's are in its ``times``.
        timing: how far into its period the mean event falls, from 0 to 1.
        notes: how the data were read.
        cautions: reasons to doubt the headline. Quote them with it.
    """

    pipelines: dict[str, PipelineEstimate]
    treated: Arm
    reference: Arm
    time: str
    treatment: str
    horizon: float
    periods: int
    timing: float
    trace: float
    validated: bool
    terms: tuple[str, ...]
    overlap: Overlap
    notes: tuple[str, ...]
    cautions: tuple[str, ...]

    @property
    def headline(self) -> PipelineEstimate:
        """The estimate to quote: adjusted, and not shrunk."""
        return self.pipelines[HEADLINE]

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "pipeline": name,
                **{key: getattr(p, key) for key in ("estimate", "se", "lower", "upper", "edf", "reached")},
                "directions": None if p.spectrum is None else spectrum.effective_directions(p.spectrum),
                "gini": None if p.spectrum is None else spectrum.gini(p.spectrum),
                "headline": name == HEADLINE,
            }
            for name, p in self.pipelines.items()
        ]

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows())


def estimate(
    data: "pd.DataFrame | str | os.PathLike[str]",
    *,
    time: str,
    event: str,
    treatment: str,
    covariates: Sequence[str] = (),
    horizon: float,
    periods: int = 12,
    edf: float | None = None,
    categorical: Sequence[str] = (),
    event_value: object = None,
    reference: object = None,
    complete_cases: bool = False,
    keep_extremes: Sequence[str] = (),
    treated: object = None,
    censored: object = (),
    id: Sequence[str] = (),
) -> CohortEstimates:
    """Estimate ΔRMST up to ``horizon``, standardised to the whole cohort.

    Args:
        data: a row for each patient, as a DataFrame or the path of a table.
        time: the column of times from the start of treatment to the event or to censoring.
        event: the column that tells which: 0/1, 1/2, no/yes, false/true or alive/dead.
        treatment: the column of each patient's arm.
        covariates: columns measured before treatment. Text is read as categories.
        horizon: in the unit of ``time``, and within each arm's follow-up.
        periods: how many equal periods lie before the horizon. The headline uses more where it needs them.
        edf: the trace to match; by default it is cross-validated.
        categorical: the covariates whose numbers are codes for categories.
        event_value: the value of ``event`` that marks one, if its coding is another.
        reference: the arm to compare against. By default it is the one with a name like "control" or
            "placebo", or else the first in sorted order.
        complete_cases: leave out rows with missing values, which are otherwise refused.
        keep_extremes: the columns whose gross outliers are real. These are otherwise refused.
        treated: the arm to compare. With ``reference``, it picks two arms of three or more.
        censored: the values of ``event`` that mark censoring, if there are several.
        id: the columns that together identify a patient, who may have only one row. By default every
            column is tried for signs of repeated patients.

    Raises:
        BadInput: with the cause and the next step.
    """
    if not 0 < horizon < math.inf:
        raise BadInput(f"The horizon is {horizon:g}. Give a time above zero, in the unit of {time!r}.")
    if periods not in range(2, MAX_PERIODS + 1):
        raise BadInput(f"{periods} periods cannot be used. Give a whole number from 2 to {MAX_PERIODS}.")
    if edf is not None and not 2 < edf < math.inf:
        raise BadInput(
            f"A trace (effective degrees of freedom) of {edf:g} cannot be matched, as the intercept and treatment take 2. Give an --edf above 2."
        )
    request = Request(
        time=time,
        event=event,
        treatment=treatment,
        covariates=_texts(covariates),
        categorical=_texts(categorical),
        event_value=_text(event_value),
        reference=_text(reference),
        complete_cases=complete_cases,
        keep_extremes=_texts(keep_extremes),
        treated=_text(treated),
        censored=_texts(censored),
        ids=_texts(id),
    )
    if isinstance(data, str | os.PathLike):
        people = patients(reading.read(Path(data), (time, event, treatment, *request.covariates)), request)
    else:
        # An index that has a name may be the patient's id.
        levels = [name for name in data.index.names if name is not None and name not in data.columns]
        people = patients(reading.from_frame(data.reset_index(levels) if levels else data), request)
    try:
        return _estimate(people, request, float(horizon), int(periods), edf)
    except (FitError, np.linalg.LinAlgError):
        raise BadInput(
            "These data do not determine a fit: the covariates predict almost perfectly who has an event. Name fewer covariates, or use fewer --periods."
        ) from None


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _texts(values: object) -> list[str]:
    """One value, or several."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return [str(value) for value in values]
    return [str(values)]


def _estimate(
    people: PatientRows, request: Request, horizon: float, periods: int, edf: float | None
) -> CohortEstimates:
    follow_up = FollowUp.of(people.time, people.event, horizon, periods)
    arms = _arms(people, follow_up, horizon)
    cohort = _cohort(people, follow_up)
    crude = kaplan_meier(people.time, people.event, people.treated, horizon)
    fine, on_periods = _fine_periods(people, horizon, periods, crude)
    selection = select(cohort, fine)
    balance = overlap(cohort, selection)
    if balance.disjoint:
        telling = sorted(balance.balance, key=lambda name: -abs(balance.balance[name][0]))
        raise BadInput(
            f"The covariates tell which arm every patient is in, {telling[0]!r} above all, so no patient has a match in the other arm. Leave out what restates the treatment, or keep to patients who could have had either."
        )
    if selection.unmet:
        raise BadInput(
            f"The effects of {listed(_sources(people, selection.unmet))} need more terms than the {len(selection.needed)} that there is room for, so confounding would remain. Name fewer covariates, or give a later --horizon for more events."
        )
    adjusted = flexible.unpenalised(cohort, fine, selection)
    if perfect := [
        t for t in adjusted.separating if t.kind == LINEAR and people.variables[t.rows[0]].continuous
    ]:
        raise BadInput(
            f"Events are predicted perfectly from {listed(_sources(people, perfect))} (separation), so no valid interval can be given. Leave out what was measured after treatment began, or name fewer covariates."
        )
    trace = matching.validated_trace(cohort, follow_up) if edf is None else edf
    fits = matching.matched(cohort, follow_up, trace)
    if edf is not None and not any(fit.reached for fit in fits.values()):
        most = min(fits[name].edf for name in matching.CONTENDERS)
        raise BadInput(
            f"No representation reaches a trace of {edf:g} on these data: none has so many effective degrees of freedom. Give --edf at most {math.floor(most * 10) / 10:g}, or leave it out."
        )
    pipelines = {
        HEADLINE: PipelineEstimate(
            **vars(adjusted.effect), edf=adjusted.edf, df=min(arm.events for arm in arms)
        ),
        **{
            n: PipelineEstimate(**vars(f.effect), edf=f.edf, reached=f.reached, spectrum=f.spectrum)
            for n, f in fits.items()
        },
        UNADJUSTED: PipelineEstimate(**vars(crude)),
        DISCRETISED: PipelineEstimate(**vars(on_periods), edf=2.0 * fine.periods),
    }
    notes = list(people.notes)
    if adjusted.redundant:
        names = [people.variables[row].name for row in adjusted.redundant]
        notes.append(f"The headline does without {listed(names)}, which the other columns determine.")
    if unseen := np.count_nonzero(fine.periods_at_risk == 0):
        notes.append(
            f"Censored in the first half of the first period: {unseen:,}. They inform no hazard, but stay in the population that is averaged over."
        )
    cautions = (
        *people.cautions,
        *_cautions(people, arms, balance, adjusted),
    )
    return CohortEstimates(
        pipelines,
        *arms,
        time=request.time,
        treatment=request.treatment,
        horizon=horizon,
        periods=periods,
        timing=float(np.average(fine.timing, weights=fine.events)),
        trace=trace,
        validated=edf is None,
        terms=adjusted.kinds,
        overlap=balance,
        notes=tuple(notes),
        cautions=cautions,
    )


def _arms(people: PatientRows, follow_up: FollowUp, horizon: float) -> tuple[Arm, Arm]:
    members = dict(zip(people.arms, (people.treated, ~people.treated), strict=True))
    end, shorter = min((float(people.time[rows].max()), label) for label, rows in members.items())
    if end < horizon:
        raise BadInput(
            f"Follow-up in arm {shorter!r} ends at {end:.15g}, before the horizon of {horizon:.15g}. Give a --horizon of at most that, in the unit of the times."
        )
    treated, reference = (
        Arm(
            label,
            int(rows.sum()),
            int(follow_up.event[rows].sum()),
            int((people.time[rows] >= horizon).sum()),
        )
        for label, rows in members.items()
    )
    for label, rows in members.items():
        if not (people.event & (people.time < horizon))[rows].any():
            raise BadInput(
                f"Arm {label!r} has no event before the horizon (separation), so no valid interval can be given. Give a later --horizon, or check --event-value."
            )
    return treated, reference


def _cohort(people: PatientRows, follow_up: FollowUp) -> Cohort:
    count, size, events = len(people.time), len(people.variables), int(follow_up.event.sum())
    if (cells := count * (2 * follow_up.periods + 5 * size)) > MAX_CELLS:
        raise BadInput(
            f"Patients × (2 × periods + 5 × covariate columns) is {cells:,}, and the limit is {MAX_CELLS:,}. Use fewer --periods or fewer covariates."
        )
    if 2 * size > events:
        raise BadInput(
            f"{events} events by the horizon cannot support {size} covariate columns. Name fewer covariates, or merge rare categories."
        )
    names = tuple(variable.name for variable in people.variables)
    schema = Schema(names, tuple(v.name for v in people.variables if v.continuous), follow_up.periods)
    covariates = np.array([variable.values for variable in people.variables]).reshape(size, count)
    return Cohort(schema, covariates, people.treated, follow_up.periods_at_risk, follow_up.event)


def _fine_periods(
    people: PatientRows, horizon: float, periods: int, crude: Effect
) -> tuple[FollowUp, Effect]:
    """The first periods on which the Kaplan-Meier difference is close to ``crude``, and that difference."""
    most = (MAX_CELLS // len(people.time) - 5 * len(people.variables)) // 2
    for fine in finer_and_finer(people.time, people.event, horizon, periods, most):
        on_periods = flexible.saturated(people.treated, fine)
        gap = on_periods.estimate - crude.estimate
        if abs(gap) <= max(crude.se / 3, 1e-6 * horizon):
            return fine, on_periods
    raise BadInput(
        f"Cutting time into {fine.periods} periods moves the Kaplan-Meier difference by {gap:+.3g}, over a third of its standard error. Give more --periods than that, or an earlier --horizon."
    )


def _sources(people: PatientRows, terms: Sequence[CovariateTerm]) -> list[str]:
    return list(dict.fromkeys(people.variables[row].source for term in terms for row in term.rows))


def _cautions(
    people: PatientRows,
    arms: tuple[Arm, Arm],
    balance: Overlap,
    adjusted: flexible.Unpenalised,
) -> list[str]:
    cautions = []
    if people.variables and balance.extreme > 0.1:
        cautions.append(
            f"Overlap is poor: {balance.extreme:.0%} of patients have a propensity (a fitted chance of being treated) outside {EXTREME:g} to {1 - EXTREME:g}. For them the estimate rests on the model, not on comparable patients."
        )
    if adjusted.separating:
        cautions.append(
            f"A group of patients defined by {listed(_sources(people, adjusted.separating))} has no events, or only events (separation). Its hazard is taken as observed, as Kaplan-Meier does. Leave the column out if it was recorded after treatment began."
        )
    for arm in arms:
        if arm.at_risk < _FEW:
            cautions.append(
                f"Of arm {arm.label!r}, follow-up reaches the horizon for only {arm.at_risk}. An earlier --horizon is safer."
            )
    return cautions
