"""One arm of the g-formula: each patient's fitted survival, and the gradient of its mean."""

from typing import NamedTuple

from sim.arrays import Floats
from sim.survival.solver.compiling import entry, inner
from sim.survival.solver.lanes import BATCH, batch_of, total
from sim.survival.solver.layout import (
    Factors,
    add_column_sums,
    arrange,
    new_predictor,
    set_coefficients,
    spared_at,
    take_column_sums,
    write_odds,
)
from sim.survival.solver.tables import (
    Numbers,
    Pool,
    batches_in,
    new_pool,
    present,
    read_batch,
    release,
    table_of,
    zeros,
)


class _Arm(NamedTuple):
    times: Numbers  # by patient: the weighted sum of S(1), ..., S(K)
    curve: Numbers  # S(1), ..., S(K), summed over patients
    gradient: Numbers  # of minus the sum of ``times``


@inner
def _arm(
    pool: Pool, design: Factors, fixed: int, level: float, coef: Numbers, weights: Numbers, cloglog: bool
) -> _Arm:
    size, periods = design.size, design.periods
    layout = arrange(pool, design, fixed, level)
    predictor = new_predictor(pool, layout)
    set_coefficients(layout, coef, predictor)
    values, sums = zeros(pool, size + 1, BATCH).batches, zeros(pool, size, BATCH).batches
    hazard, survival = zeros(pool, periods, BATCH).batches, zeros(pool, periods, BATCH).batches
    curve = zeros(pool, periods, BATCH).batches
    arm = _Arm(zeros(pool, 1, design.patients), zeros(pool, 1, periods), zeros(pool, 1, size))
    for b in range(batches_in(design.patients)):
        for slot in range(layout.varying):
            j = layout.column[slot]
            values[slot] = layout.peak[j] * read_batch(design.subject, j, b, design.patients)
        values[layout.varying] = alive = present(b, design.patients)
        write_odds(layout, predictor, values, 0, periods, hazard)
        for k in range(periods):
            if cloglog:
                spared = spared_at(hazard[k])
            else:
                spared = 1.0 / (1.0 + hazard[k])
                hazard[k] *= spared
            survival[k] = alive = alive * spared
            curve[k] += alive
        # d(Σ_m w_m S_m)/dη_k = -h_k Σ_{m>k} w_m S_m: so accumulate from the last period back.
        # Under the complementary log-log link the rate stands in place of h_k.
        later = batch_of(0.0)
        for k in range(periods - 1, -1, -1):
            later += weights[k + 1] * survival[k]
            hazard[k] *= later
        arm.times.batches[b] = later
        add_column_sums(layout, values, 0, periods, hazard, sums)
    take_column_sums(layout, sums, arm.gradient)
    for k in range(periods):
        arm.curve[k] = total(curve[k])
    return arm


@inner
def _write_product(matrix: Numbers, vector: Numbers, out: Numbers, size: int) -> float:
    """Write the matrix times the vector, and return the vector's product with that."""
    form = 0.0
    for j in range(size):
        cell = 0.0
        for m in range(size):
            cell += matrix[j, m] * vector[m]
        out[j] = cell
        form += cell * vector[j]
    return form


@inner
def _compare(
    pool: Pool,
    design: Factors,
    treated: _Arm,
    control: _Arm,
    inverse: Numbers,
    information: Numbers,
    width: float,
    curves: Numbers,
    differences: Numbers,
) -> tuple[float, float]:
    size, n = design.size, design.patients
    curves[0, 0] = curves[1, 0] = 1.0
    for k in range(design.periods):
        curves[0, k + 1], curves[1, k + 1] = treated.curve[k] / n, control.curve[k] / n
    mean = squares = 0.0
    for i in range(n):
        differences[i] = own = width * (treated.times[i] - control.times[i])
        mean += own
    mean /= n
    for i in range(n):
        squares += (differences[i] - mean) * (differences[i] - mean)
    gradient, direction = zeros(pool, 1, size), zeros(pool, 1, size)
    for j in range(size):
        gradient[j] = (control.gradient[j] - treated.gradient[j]) * (width / n)
    _write_product(inverse, gradient, direction, size)
    return mean, _write_product(information, direction, gradient, size) + squares / (n * max(n - 1, 1))


@entry
def difference(
    subject1: Floats,
    period1: Floats,
    subject0: Floats,
    period0: Floats,
    switched: int,
    coef: Floats,
    inverse: Floats,
    information: Floats,
    cloglog: bool,
    weights: Floats,
    width: float,
    curves: Floats,
    differences: Floats,
) -> tuple[float, float]:
    """Write both arms' curves and each patient's difference. Returns the mean difference and its variance.

    In column ``switched``, unless that is -1, the patients' terms count as 1 in the first arm and 0 in the second.
    """
    pool, (size, n), periods = new_pool(), subject1.shape, period1.shape[1]
    first = Factors(table_of(subject1), table_of(period1), size, n, periods)
    second = Factors(table_of(subject0), table_of(period0), size, n, periods)
    treated = _arm(pool, first, switched, 1.0, table_of(coef), table_of(weights), cloglog)
    control = _arm(pool, second, switched, 0.0, table_of(coef), table_of(weights), cloglog)
    found = _compare(
        pool,
        first,
        treated,
        control,
        table_of(inverse),
        table_of(information),
        width,
        table_of(curves),
        table_of(differences),
    )
    release(pool)
    return found
