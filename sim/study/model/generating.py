"""The generator's arithmetic, compiled: from covariates to terms, and from terms to survival and outcomes."""

from typing import NamedTuple

from sim.arrays import Flags, Floats, Ints
from sim.survival.solver.compiling import entry, inlined, inner
from sim.survival.solver.kernels import exp
from sim.survival.solver.lanes import BATCH, Lanes, batch_of, if_less
from sim.survival.solver.tables import (
    Batches,
    Numbers,
    Pool,
    batches_in,
    new_pool,
    read_batch,
    release,
    table_of,
    write_batch,
    zeros,
)

SHAPES = ("linear", "square", "step", "curve")
_SQUARE, _STEP, _CURVE = (SHAPES.index(shape) for shape in ("square", "step", "curve"))


class _Process(NamedTuple):
    """Something that may befall a patient in each period, such as the event, or loss to follow-up."""

    terms: Numbers  # by term and patient
    effects: Numbers  # see ``write_survival``
    term_count: int
    periods: int
    values: Batches  # room for one batch's terms
    survival: Batches  # room for one batch's S(1), ..., S(K)


@inlined
def _factor(x: Lanes, shape: float, centre: float, scale: float, constant: float) -> Lanes:
    if shape == _STEP:
        return if_less(x, constant, 0.0, 1.0)
    z = (x - centre) / scale
    if shape == _CURVE:
        return 1.0 - 2.0 / (1.0 + exp(2.0 * constant * z))
    return z * z - 1.0 if shape == _SQUARE else z


@entry
def write_terms(
    x: Floats,
    hidden: Floats,
    factors: Floats,
    places: Ints,
    assignment: Floats,
    terms: Floats,
    propensity: Floats,
) -> None:
    """Write each term's product of factors, and the chance of treatment.

    Args:
        x: the covariates, by patient.
        hidden: one more, which counts as the row after them.
        factors: for each, its covariate's row, its place in ``SHAPES``, a centre, a scale, and a step's place or
            a curve's rate.
        places: each term's factors, padded with -1.
        assignment: each term's coefficient in the log-odds of treatment.
    """
    pool, n = new_pool(), len(hidden)
    rows, chosen, values = table_of(factors), table_of(places), zeros(pool, len(factors), BATCH).batches
    for b in range(batches_in(n)):
        for f in range(len(factors)):
            is_hidden = rows[f, 0] == len(x)
            source = table_of(hidden) if is_hidden else table_of(x)
            covariate = read_batch(source, 0 if is_hidden else int(rows[f, 0]), b, n)
            values[f] = _factor(covariate, rows[f, 1], rows[f, 2], rows[f, 3], rows[f, 4])
        log_odds = batch_of(0.0)
        for t in range(len(places)):
            term = batch_of(1.0)
            for i in range(places.shape[1]):
                if chosen[t, i] >= 0:
                    term *= values[chosen[t, i]]
            write_batch(table_of(terms), t, b, n, term)
            log_odds += table_of(assignment)[t] * term
        write_batch(table_of(propensity), 0, b, n, 1.0 / (1.0 + exp(0.0 - log_odds)))
    release(pool)


@inner
def _process(pool: Pool, terms: Floats, effects: Floats) -> _Process:
    count, periods = len(terms), len(effects) - 1
    values, survival = zeros(pool, count + 2, BATCH).batches, zeros(pool, periods, BATCH).batches
    return _Process(table_of(terms), table_of(effects), count, periods, values, survival)


@inner
def _survive(process: _Process, b: int, n: int, treatment: Lanes) -> None:
    terms, effects, count, periods, values, survival = process
    for t in range(count + 2):
        term = read_batch(terms, t, b, n) if t < count else batch_of(1.0)
        values[t] = term * treatment if effects[periods, t] != 0.0 else term
    against = batch_of(1.0)
    for k in range(periods):
        log_odds = batch_of(0.0)
        for t in range(count + 2):
            log_odds += effects[k, t] * values[t]
        against *= 1.0 + exp(log_odds)
        survival[k] = 1.0 / against


@entry
def write_survival(terms: Floats, effects: Floats, treatment: Floats, out: Floats) -> None:
    """Write S(1), ..., S(K), by period and patient.

    ``effects`` holds each term's effect on the log-odds, by period, and then those of two terms that are always
    1. Its last row says which terms apply to the treated alone.
    """
    pool, n = new_pool(), len(treatment)
    process = _process(pool, terms, effects)
    for b in range(batches_in(n)):
        _survive(process, b, n, read_batch(table_of(treatment), 0, b, n))
        for k in range(process.periods):
            write_batch(table_of(out), k, b, n, process.survival[k])
    release(pool)


@inlined
def _last_period(process: _Process, b: int, n: int, treatment: Lanes, level: Lanes) -> Lanes:
    """The first period after which survival is down to this level, or else the one after them all."""
    _survive(process, b, n, treatment)
    period = batch_of(1.0)
    for k in range(process.periods):
        period += if_less(level, process.survival[k], 1.0, 0.0)
    return period


@entry
def write_outcomes(
    uniforms: Floats,
    propensity: Floats,
    terms: Floats,
    effects: Floats,
    loss_terms: Floats,
    loss_effects: Floats,
    treated: Flags,
    followed: Ints,
    event: Flags,
) -> None:
    """Decide each patient's treatment, event and loss, by a row of uniforms for each."""
    pool, n, draws = new_pool(), len(propensity), table_of(uniforms)
    dying, leaving = _process(pool, terms, effects), _process(pool, loss_terms, loss_effects)
    found = zeros(pool, 3, BATCH)
    for b in range(batches_in(n)):
        arm = if_less(read_batch(draws, 0, b, n), read_batch(table_of(propensity), 0, b, n), 1.0, 0.0)
        ends = _last_period(dying, b, n, arm, read_batch(draws, 1, b, n))
        seen = _last_period(leaving, b, n, arm, 1.0 - read_batch(draws, 2, b, n))
        found.batches[0], found.batches[1], found.batches[2] = (
            arm,
            if_less(seen, ends, seen, ends),
            seen - ends,
        )
        for i in range(min(BATCH, n - b * BATCH)):
            table_of(treated)[b * BATCH + i] = found[0, i] > 0.0
            table_of(followed)[b * BATCH + i] = found[1, i]
            table_of(event)[b * BATCH + i] = found[2, i] >= 0.0
    release(pool)
