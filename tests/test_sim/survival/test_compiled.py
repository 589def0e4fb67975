"""The compiled code checks no index and owns its memory, so these tests go to the edges of batches and blocks."""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from test_fit import cohort, rows

from sim import Design, TraceOutOfReach, fit_hazard, g_formula
from sim.survival.columns import Column, Recipe
from sim.survival.features import rank_bins, standard_scores
from sim.survival.fit import coefficient_path
from sim.survival.gformula import effect_of_column
from sim.survival.solver.compiling import entry
from sim.survival.solver.kernels import exp
from sim.survival.solver.lanes import BATCH
from sim.survival.solver.tables import batches_in, read_batch, table_of, write_batch

EDGES = [1, 2, BATCH - 1, BATCH, BATCH + 1, 255, 256, 257, 513]


@entry
def write_exponentials(values, count, out):
    for b in range(batches_in(count)):
        write_batch(table_of(out), 0, b, count, exp(read_batch(table_of(values), 0, b, count)))


def test_the_exponential_has_thirteen_digits_and_is_clipped():
    x = np.r_[np.linspace(-250, 750, 10_001), 0, -np.inf, np.inf]
    out = np.empty_like(x)
    write_exponentials(x, len(x), out)
    np.testing.assert_allclose(out, np.exp(np.clip(x, -200, 700)), rtol=1e-13)


def test_nothing_is_written_after_the_end_of_a_row():
    for count in range(2 * BATCH + 2):
        out = np.full(3 * BATCH, -1.0)
        write_exponentials(np.zeros(3 * BATCH), count, out)
        assert out.tolist() == [1.0] * count + [-1.0] * (3 * BATCH - count)


@pytest.mark.parametrize("n", EDGES)
@pytest.mark.parametrize(("periods", "columns"), [(1, 2), (5, BATCH), (BATCH + 1, 2 * BATCH + 1)])
def test_a_fit_and_its_g_formula_agree_with_numpy_at_every_edge(n, periods, columns):
    drawn, followed, event = cohort(n, n, max(periods, 2), columns)
    design = Design(drawn.subject, drawn.period[:periods], np.ones(columns, bool))
    followed = np.minimum(followed, periods)
    fit = fit_hazard(design, followed, event, penalty=3)

    x, y = rows(design, followed, event)
    mean = expit(x @ fit.coef)
    np.testing.assert_allclose(x.T @ (y - mean), 3 * fit.coef, atol=1e-6)
    np.testing.assert_allclose(fit.information, x.T @ (x * (mean * (1 - mean))[:, None]), atol=1e-9)
    assert fit.deviance == pytest.approx(-2 * stats.bernoulli.logpmf(y, mean).sum())

    arms = design.setting(1, 1), design.setting(1, 0)
    one, zero = (np.cumprod(1 - fit.hazards(arm), axis=0) for arm in arms)
    copied, switched = g_formula(fit, *arms, 2), effect_of_column(fit, design, 1, 2)
    np.testing.assert_allclose(copied.differences, 2 * (one - zero)[:-1].sum(axis=0), atol=1e-10)
    np.testing.assert_allclose(copied.treated[1:], one.mean(axis=1), atol=1e-10)
    np.testing.assert_equal(vars(switched), vars(copied))


@pytest.mark.parametrize("n", EDGES[1:])
def test_features_and_columns_agree_with_numpy_at_every_edge(n):
    rng = np.random.default_rng(n)
    x = rng.normal(3, 2, (n, 2)).T  # not contiguous
    np.testing.assert_allclose(standard_scores(x), stats.zscore(x, axis=1), atol=1e-12)
    assert not standard_scores(np.full((1, n), 0.1)).any()

    tied = x.round()
    cuts = np.quantile(tied, [0.25, 0.5, 0.75], axis=1, method="inverted_cdf")
    np.testing.assert_array_equal(rank_bins(tied, 4), (tied > cuts[..., None]).sum(axis=0))

    treatment = rng.random(n) < 0.5
    design = Recipe.of([Column(1), Column(0, 1, np.arange(3.0))], 3).design(x, treatment)
    np.testing.assert_array_equal(design.subject.T, [np.ones(n), treatment, x[1], x[0] * x[1]])
    np.testing.assert_allclose(design.rows(np.full(n, 3))[:, 2:].std(axis=0), 1)


def test_rows_that_do_not_exist_are_refused_before_compiled_code_reads_them():
    design, followed, event = cohort(0)
    fit = fit_hazard(design, followed, event, penalty=1)
    for column in (-1, 10):
        with pytest.raises(ValueError, match=f"no column {column}"):
            effect_of_column(fit, design, column)
    for row, message in ((2, "do not fit"), (-2, "negative row")):
        with pytest.raises(ValueError, match=message):
            Recipe.of([Column(row)], 3).design(np.ones((2, 5)), np.ones(5, bool))
    with pytest.raises(ValueError, match="missing or infinite"):
        Recipe.of([Column(0)], 3).design(np.array([[1, np.inf]]), np.ones(2, bool))


@pytest.mark.parametrize(("seed", "n"), [(0, 300), (1, 700), (7, 40)])
@pytest.mark.parametrize("traces", [[3, 4.5, 7], [7, 3, 3]])
def test_a_path_gives_the_coefficients_of_separate_fits(seed, n, traces):
    data = cohort(seed, n, columns=14)
    separate = [fit_hazard(*data, edf=trace).coef for trace in traces]
    np.testing.assert_allclose(coefficient_path(*data, traces, 1e-8), separate, atol=1e-7)


def test_a_path_refuses_a_trace_that_a_single_fit_refuses():
    design, followed, event = cohort(0)
    x = np.random.default_rng(0).normal(size=(300, 2))
    repeated = Design(np.c_[design.subject[:, :2], x, x.sum(1)], np.ones((8, 5)), np.arange(5) > 1)
    for traces in ([3, 4.5], [3, 6]):
        with pytest.raises(TraceOutOfReach):
            coefficient_path(repeated, followed, event, traces, 1e-8)


def test_fits_give_their_memory_back():
    design, followed, event = cohort(0, n=2000)

    def fit_and_standardise():
        effect_of_column(fit_hazard(design, followed, event, edf=5), design, 1)

    fit_and_standardise()
    tracemalloc.start()
    for _ in range(50):
        fit_and_standardise()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 16_000 < 100_000 < peak


ELSEWHERE = """
from sim import fit_hazard, g_formula
from sim.survival.solver.lanes import REGISTER
from test_fit import cohort
design, followed, event = cohort(4, n=701)
found = g_formula(fit_hazard(design, followed, event, edf=5), design.setting(1, 1), design.setting(1, 0))
print(REGISTER, found.estimate, found.se)
"""


def test_a_processor_with_the_narrowest_registers_gives_the_same_answer(tmp_path):
    variables = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output(
        [sys.executable, "-c", ELSEWHERE], env=variables, cwd=Path(__file__).parent
    )
    design, followed, event = cohort(4, n=701)
    here = effect_of_column(fit_hazard(design, followed, event, edf=5), design, 1)
    assert [float(word) for word in printed.split()] == pytest.approx([2, here.estimate, here.se], abs=1e-8)
