"""The terms in the covariates that a model may hold: lines, splines, steps, products and interactions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from sim.arrays import Flags, Floats
from sim.estimation.followup import FollowUp
from sim.survival.cohort import Cohort
from sim.survival.design import Design

LINEAR, SPLINES, STEPS, PRODUCTS = "linear terms", "splines", "steps", "pairwise products"
BY_ARM, BY_TIME = "interactions with arm", "interactions with time"
_COMMON = 10  # cases away from a covariate's commonest value, or on each side of a step
_IN_A_CELL = 5  # cases in each cell of a product of two binary covariates
_FEW_VALUES = 6
_KNOTS = ((0.1, 0.5, 0.9), (0.05, 0.35, 0.65, 0.95), (0.05, 0.275, 0.5, 0.725, 0.95))
_MOST_STEPS = 300  # among all the covariates, though each may have nine

Curve = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class CovariateTerm:
    """A covariate, a curve in one or the product of two; perhaps times the arm, and a value for each period."""

    kind: str
    rows: tuple[int, ...]
    curve: Curve | None = None
    by_arm: bool = False
    by_time: Floats | None = None

    @property
    def at_baseline(self) -> bool:
        """Whether it is known before treatment, and so could predict it."""
        return not self.by_arm and self.by_time is None

    def values(self, x: Floats) -> Floats:
        """The term's value for each patient, from the standardised covariates."""
        values: Floats = x[self.rows[0]] if len(self.rows) == 1 else x[self.rows[0]] * x[self.rows[1]]
        return self.curve(values) if self.curve else values


def linear_terms(cohort: Cohort) -> list[CovariateTerm]:
    return [CovariateTerm(LINEAR, (row,)) for row in range(len(cohort.covariates))]


def further_terms(cohort: Cohort, follow_up: FollowUp, rows: Sequence[int]) -> list[CovariateTerm]:
    """Every term in these covariates, beyond the linear ones, that has events enough to be estimated."""
    x, cases, count = cohort.standardised, cohort.event, int(cohort.event.sum())
    smooth = [row for row in rows if row in cohort.schema.continuous_rows]
    unusual = [row[cases] != _commonest(row) for row in x]
    most = {row: count if row in smooth else count - _COMMON for row in rows}
    common = [row for row in rows if _COMMON <= unusual[row].sum() <= most[row]]

    def filled(a: int, b: int) -> bool:
        cells = np.bincount(2 * unusual[a] + unusual[b], minlength=4)
        return bool((cells[3] if a in smooth or b in smooth else cells.min()) >= _IN_A_CELL)

    knots = _KNOTS[1 + (count >= 1000)]
    curves = [(row, curve) for row in smooth for curve in _curves(x[row], cases, knots)]
    parts = max(10, min(count // 20, _MOST_STEPS // max(len(smooth), 1)))
    line, *bends = shapes = _time_shapes(follow_up)
    return [
        *(CovariateTerm(SPLINES, (row,), curve) for row, curve in curves),
        *(CovariateTerm(BY_ARM, (row,), by_arm=True) for row in common),
        *(CovariateTerm(BY_TIME, (row,), by_time=line) for row in common),
        *(CovariateTerm(PRODUCTS, pair) for pair in combinations(common, 2) if filled(*pair)),
        *(CovariateTerm("curves in time", (row,), by_time=bend) for row in common for bend in bends),
        *(CovariateTerm("splines by arm", (row,), curve, by_arm=True) for row, curve in curves),
        *(
            CovariateTerm("interactions with arm and time", (row,), None, True, s)
            for row in common
            for s in shapes
        ),
        *(
            CovariateTerm("splines by time", (row,), curve, by_time=s)
            for row, curve in curves
            for s in shapes
        ),
        *(CovariateTerm(STEPS, (row,), step) for row in smooth for step in _steps(x[row], cases, parts)),
    ]


def design_of(
    terms: Sequence[CovariateTerm], x: Floats, treated: Flags, periods: int, groups: Sequence[Flags]
) -> Design:
    """A column for each of the ``groups`` of patients in each period, and then one for each term."""
    cells = len(groups) * periods
    subject = np.empty((cells + len(terms), len(treated)))
    period = np.ones((len(subject), periods))
    for place, group in enumerate(groups):
        subject[place * periods : (place + 1) * periods] = group
        period[place * periods : (place + 1) * periods] = np.eye(periods)
    for place, term in enumerate(terms, cells):
        subject[place] = term.values(x)
        if term.by_arm:
            subject[place] *= treated - 0.5
        if term.by_time is not None:
            period[place] = term.by_time
    return Design.from_columns(subject, period, np.arange(len(subject)) >= cells)


def _commonest(x: Floats) -> float:
    values, counts = np.unique(x, return_counts=True)
    return float(values[counts.argmax()])


def _time_shapes(follow_up: FollowUp) -> list[Floats]:
    """The shapes that an effect may have in time.

    They are log time, since a covariate's effect changes fastest early on, and then a spline's bends in it.
    """
    line = np.log(2 * follow_up.edges[1:] / follow_up.edges[-1])
    if np.count_nonzero(events := follow_up.events) < 4:
        return [line]
    times = np.repeat(line, events)
    centred = (line - times.mean()) / times.std()
    return [centred, *(bend(line) for bend in _spline(times, _KNOTS[1 + (len(times) >= 5000)]))]


def _curves(x: Floats, cases: Flags, quantiles: Sequence[float]) -> list[Curve]:
    """A spline or, for a covariate with few values, indicators of those that have the cases."""
    if len(np.unique(x)) > _FEW_VALUES:
        return _spline(x, quantiles)
    values, counts = np.unique(x[cases], return_counts=True)
    return [partial(_equal, value) for value in values[counts >= _COMMON][2:]]


def _spline(x: Floats, quantiles: Sequence[float]) -> list[Curve]:
    """What a natural cubic spline adds to a straight line: a U shape, then an S shape, and so on.

    Each is uncorrelated with the line and with the others, so that it can be judged and admitted alone.
    """
    x = np.sort(x)[:: max(len(x) // 10_000, 1)]
    knots = np.unique(np.quantile(x, quantiles))
    if len(knots) < 3:
        knots = np.unique(np.quantile(np.unique(x), _KNOTS[0]))
    if len(knots) < 3:
        return []

    def basis(values: Floats) -> Floats:
        past = np.maximum(values - knots[:, None], 0)
        cubes = past * past * past
        bends = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
        return np.vstack([np.ones(len(values)), values, bends[:-1] - bends[-1]])

    def curve(weights: Floats, values: Floats) -> Floats:
        return weights @ basis(values)

    # The splines nearest to 1, x, x², ..., each less its regression on those before it.
    columns = basis(x).T
    nearest = np.linalg.lstsq(columns, np.vander((x - x.mean()) / x.std(), len(knots), increasing=True))[0]
    triangle = np.linalg.qr(columns @ nearest, mode="r")
    weights = nearest @ np.linalg.pinv(triangle) * np.sqrt(len(x))
    return [partial(curve, column) for column in weights.T[2:]]


def _steps(x: Floats, cases: Flags, parts: int) -> Iterator[Curve]:
    """Indicators of lying above the cuts that divide the patients into equal ``parts``."""
    among_cases = np.sort(x[cases])
    for cut in np.unique(np.sort(x)[len(x) * np.arange(1, parts) // parts]):
        if _COMMON <= np.searchsorted(among_cases, cut, side="right") <= len(among_cases) - _COMMON:
            yield partial(_above, cut)


def _equal(value: float, x: Floats) -> Floats:
    return np.where(x == value, 1.0, 0.0)


def _above(cut: float, x: Floats) -> Floats:
    return np.where(x > cut, 1.0, 0.0)
