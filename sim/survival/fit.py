"""A discrete-time hazard by penalised binary regression, at a given penalty or a given trace."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from sim.arrays import Flags, Floats, Ints
from sim.survival.design import Design
from sim.survival.solver import newton

Link = Literal["logit", "cloglog"]

_LINKS = get_args(Link)
_STRIDE = 0.25  # in log λ


class FitError(ValueError):
    """The data do not determine a fit."""


class TraceOutOfReach(FitError):
    """No penalty gives this design the trace that was asked for."""


@dataclass(frozen=True, eq=False)
class HazardFit:
    """The minimiser of -loglik + (λ/2) β'Pβ, with H = X'WX there.

    Attributes:
        coef: β, in the order of the design's columns.
        penalty: λ.
        edf: the trace of (H + λP)⁻¹H, unpenalised columns included, as in mgcv.
        information: H.
        bayesian_covariance: (H + λP)⁻¹.
        deviance: -2 loglik.
        separated: whether a coefficient is on its way to infinity; see ``fit_hazard``.
        link: from the hazard to the linear predictor.
    """

    coef: Floats
    penalty: float
    edf: float
    information: Floats
    bayesian_covariance: Floats
    deviance: float
    separated: bool
    link: Link = "logit"

    def hazards(self, design: Design) -> Floats:
        """The fitted hazard, by period and patient."""
        with np.errstate(over="ignore", divide="ignore"):
            rate = np.exp((design.period * self.coef) @ design.subject.T)
            return np.asarray(-np.expm1(-rate) if self.link == "cloglog" else 1 / (1 + 1 / rate))

    @property
    def covariance(self) -> Floats:
        """The frequentist covariance of β: the sandwich (H + λP)⁻¹ H (H + λP)⁻¹."""
        return self.bayesian_covariance @ self.information @ self.bayesian_covariance


def fit_hazard(
    design: Design,
    periods_at_risk: ArrayLike,
    event: ArrayLike,
    *,
    edf: float | None = None,
    penalty: float | None = None,
    link: Link = "logit",
    allow_separation: bool = False,
    tolerance: float = 1e-8,
) -> HazardFit:
    """Fit link(h(i, k)) = Σ_j β_j subject[i, j] period[k, j] to person-period rows.

    Args:
        design: the columns.
        periods_at_risk: for each patient, the number of rows: 1 to the number of periods.
        event: whether the patient's last row ends in the event.
        edf: solve for the penalty that gives this trace.
        penalty: or use this λ, which may be zero.
        link: the logit, or the complementary log-log, log(-log(1 - h)), which gives proportional hazards.
            W is the expected information's weight under either.
        allow_separation: accept a fit in which some hazards tend to 0 or 1. Those hazards are
            returned at their limit, and the coefficients behind them mean nothing.
        tolerance: on the trace, and on the coefficients in standard errors; from 1e-8 to 1e-3.

    Raises:
        TraceOutOfReach: ``edf`` is beyond the design's rank, or within its unpenalised columns.
        FitError: columns are collinear, or the outcome is separated.
    """
    followed, happened = _outcome(design, periods_at_risk, event)
    size, free = len(design.penalised), len(design.penalised) - int(np.count_nonzero(design.penalised))
    if (edf is None) == (penalty is None):
        raise ValueError("give either edf or penalty")
    if penalty is not None and not 0 <= penalty < math.inf:
        raise ValueError(f"penalty must be zero or more, and finite, not {penalty}")
    if link not in _LINKS:
        raise ValueError(f"link must be {' or '.join(_LINKS)}, not {link!r}")
    if not 1e-8 <= tolerance <= 1e-3:
        raise ValueError(f"tolerance must lie between 1e-8 and 1e-3, not {tolerance}")
    if edf is not None and math.isnan(edf):
        raise ValueError("edf is not a number")
    if edf is not None and edf != size and not free < edf < size:
        raise TraceOutOfReach(
            f"a trace of {edf:g} is out of reach: it must exceed the {free} unpenalised columns, "
            f"and cannot exceed all {size}"
        )

    def solve(lam: float, target: float = 0.0) -> HazardFit:
        return _solve(design, followed, happened, link, lam, [target], tolerance, allow_separation)[1]

    if edf is None:
        return solve(float(penalty or 0))
    try:
        return solve(0.0, float(edf) if edf < size else 0.0)
    except FitError:
        return _by_bracket(solve, design, edf)


def coefficient_path(
    design: Design, periods_at_risk: ArrayLike, event: ArrayLike, traces: Sequence[float], tolerance: float
) -> Floats:
    """The coefficients that ``fit_hazard`` gives at each trace, by row. Starting each fit from the last is quicker."""
    followed, happened = _outcome(design, periods_at_risk, event)
    free = np.count_nonzero(~design.penalised)
    if len(traces) and all(free < trace < len(design.penalised) for trace in traces):
        with suppress(FitError):
            return _solve(design, followed, happened, "logit", 0.0, traces, tolerance, False)[0]
    return np.array([fit_hazard(design, followed, happened, edf=t, tolerance=tolerance).coef for t in traces])


def _solve(
    design: Design,
    followed: Ints,
    happened: Flags,
    link: Link,
    lam: float,
    targets: Sequence[float],
    tolerance: float,
    allow_separation: bool,
) -> tuple[Floats, HazardFit]:
    """The coefficients at each target, and the whole fit at the last."""
    size = len(design.penalised)
    coefs, information, inverse = (
        np.empty((len(targets), size)),
        np.empty((size, size)),
        np.empty((size, size)),
    )
    status, column, lam, trace, loglik = newton.solve(
        design.subject.T,
        design.period.T,
        followed,
        happened,
        link == "cloglog",
        design.full_penalty(),
        lam,
        np.array(targets, np.float64),
        float(tolerance),
        coefs,
        information,
        inverse,
    )
    separated = status == newton.SEPARATED
    if status != newton.CONVERGED and not (separated and allow_separation):
        is_shrunk = design.penalised[column] and lam
        remedy = "centre and scale it, or raise the penalty" if is_shrunk else "remove it or penalise it"
        raise FitError(_FAULTS[status].format(column=column, remedy=remedy))
    return coefs, HazardFit(coefs[-1], lam, trace, information, inverse, -2 * loglik, separated, link)


_FAULTS = {
    newton.SINGULAR: "column {column} is empty, repeats earlier columns, or with them separates the outcome; {remedy}",
    newton.SEPARATED: "column {column} separates events from survivals, so its coefficient is infinite; {remedy}",
    newton.STALLED: "the fit did not converge; the columns may separate events from survivals, so remove some or raise the penalty",
}


def _by_bracket(solve: Callable[[float], HazardFit], design: Design, edf: float) -> HazardFit:
    """The slow and sure way, for small samples, where the trace need not even be monotone in λ.

    Walks down from a penalty that leaves only the unpenalised columns, to the first crossing of the target.
    """
    from scipy.optimize import brentq

    sizes = (design.subject**2).sum(axis=0) * (design.period**2).sum(axis=0)
    scales = sizes[design.penalised] / design.full_penalty().diagonal()[design.penalised]
    scales = np.log(scales[scales > 0]) if scales.any() else np.zeros(1)
    traces: list[float] = []
    for log_penalty in np.arange(scales.max() + 25, scales.min() - 25, -_STRIDE):
        try:
            traces.append(solve(math.exp(log_penalty)).edf)
        except FitError:
            if len(traces) < 2 or traces[-1] > traces[-2] + 1e-4:
                raise  # the data gave out while the trace was still rising
            break
        if traces[-1] >= edf and len(traces) > 1:
            root = brentq(
                lambda at: solve(math.exp(at)).edf - edf, log_penalty, log_penalty + _STRIDE, xtol=1e-10
            )
            if abs((fit := solve(math.exp(root))).edf - edf) > 0.01:
                raise TraceOutOfReach(f"a trace of {edf:g} is out of reach: these data's trace jumps past it")
            return fit
    raise TraceOutOfReach(
        f"a trace of {edf:g} is out of reach: no penalty gave these data more than {max(traces):.6g}"
    )


def _outcome(design: Design, periods_at_risk: ArrayLike, event: ArrayLike) -> tuple[Ints, Flags]:
    followed, happened = np.asarray(periods_at_risk), np.asarray(event)
    patients, periods = len(design.subject), len(design.period)
    if followed.shape != (patients,) or happened.shape != (patients,):
        raise ValueError(
            f"periods_at_risk and event must each hold one value for each of {patients} patients"
        )
    whole = followed.dtype.kind in "iu" or (followed.dtype.kind == "f" and (followed % 1 == 0).all())
    if not whole or followed[followed.argmin()] < 1 or followed[followed.argmax()] > periods:
        raise ValueError(f"periods_at_risk must be whole numbers from 1 to {periods}")
    if happened.dtype != np.bool_ and not ((happened == 0) | (happened == 1)).all():
        raise ValueError("event must be 0 or 1 for each patient")
    # Copies, so that the kernel meets one array type and is compiled once.
    return followed.astype(np.int64), happened.astype(np.bool_)
