import numpy as np
import pandas as pd
import pytest
from references import RSIMSUM, rsimsum_answers
from scipy import stats

from sim.measures import contrasts, pooling
from sim.measures.performance import Measure, performance, relative_precision, wilson
from sim.measures.resampling import (
    correlation,
    measured,
    normal_draws,
    resampled_means,
    simultaneous_half_widths,
)
from sim.measures.variance import variance_components

# data, expected, replication, estimate, method, reference method, grouping, truth, has SE, level


@pytest.mark.parametrize("case", RSIMSUM, ids=lambda case: case[1])
def test_agrees_with_rsimsum(reference, case):
    source, _, replication, estimate, method, base, by, truth, has_se, level = case
    data = pd.read_csv(reference / f"rsimsum/{source}.csv").set_index(replication)
    if has_se:
        data[estimate] = data[estimate].where(data["se"].notna())
    for row in rsimsum_answers(reference, case).to_dict("records"):
        group = data[(data[by] == [row[key] for key in by]).all(axis=1)]
        own, other = (group[group[method] == which] for which in (row[method], base))
        true = truth[row["par"]] if isinstance(truth, dict) else truth
        found = performance(own[estimate], true, own["se"] if has_se else None, level)
        found["relprec"] = relative_precision(own[estimate].to_numpy(), other[estimate][own.index].to_numpy())
        ours = found[row["stat"]]
        assert ours.value == pytest.approx(row["est"], abs=1e-10, rel=1e-10), row
        assert ours.mcse == pytest.approx(
            row["mcse"], abs=1e-6 if row["stat"] == "relprec" else 1e-10, nan_ok=True
        ), row


@pytest.mark.parametrize(("own_fails", "reference_fails"), [(0, 0), (0.3, 0), (0, 0.3), (0.2, 0.2)])
def test_the_error_of_relative_precision_is_its_spread_over_repeated_studies(own_fails, reference_fails):
    rng, gains = np.random.default_rng(0), []
    for _ in range(1000):
        own = rng.normal(size=200)
        other = own + rng.normal(0, 0.1, 200)
        own[rng.random(200) < own_fails] = np.nan
        other[rng.random(200) < reference_fails] = np.nan
        gains.append(relative_precision(own, other))
    values, errors = np.array([(gain.value, gain.mcse) for gain in gains]).T
    assert errors.mean() == pytest.approx(values.std(), rel=0.08)
    assert np.mean(abs(values - 1) < 1.96 * errors) == pytest.approx(0.95, abs=0.025)  # the true gain is 1%


def test_relative_precision_needs_data_sets_in_common():
    own, other = np.array([1, 2, 4, np.nan, np.nan]), np.array([np.nan, np.nan, 1, 3, 7])
    assert np.isnan(relative_precision(own, other).value)
    unpaired = relative_precision(own, other, paired=False)
    assert (unpaired.value, unpaired.mcse) == pytest.approx((300, np.nan), nan_ok=True)


def test_a_truth_that_varies_does_not_inflate_the_error():
    rng = np.random.default_rng(0)
    truth, noise = rng.normal(0, 100, 400), rng.normal(size=400)
    assert performance(truth + noise, truth)["bias"].mcse == pytest.approx(stats.sem(noise))


def test_too_few_results_give_no_measure_and_impossible_ones_are_refused():
    found = performance([1.0, np.nan], 0, [1.0, 1.0])
    assert found.pop("nsim").value == 1
    assert all(np.isnan(measure.value) for measure in found.values())
    with pytest.raises(ValueError, match="negative"):
        performance([1, 2], 0, [1, -1])


def test_resampling_is_joint_and_leaves_failures_out():
    rng = np.random.default_rng(1)
    shared = rng.normal(size=800)
    values = np.column_stack([shared, shared + rng.normal(0, 0.1, 800), np.where(shared > 1, np.nan, shared)])
    draws = resampled_means(values, 3000, rng)
    np.testing.assert_allclose(draws[0], np.nanmean(values, axis=0))
    assert measured(draws[:, 0]).mcse == pytest.approx(stats.sem(shared), rel=0.05)
    assert measured(draws[:, 1] - draws[:, 0]).mcse == pytest.approx(
        stats.sem(values[:, 1] - shared), rel=0.05
    )


def test_a_contrasts_error_matches_its_spread_over_repeated_studies():
    rng = np.random.default_rng(2)
    bias = np.array([[0.3, 0.5], [-0.4, 0.2], [0.6, -0.3]])

    def study():
        errors = bias[:, None] + rng.normal(size=(3, 200, 1)) + rng.normal(0, 0.3, (3, 200, 2))
        draws = np.stack([resampled_means(condition, 100, rng) for condition in errors], axis=1)
        covariance = sum(np.cov(np.abs(draws[1:, c]).T) for c in range(3)) / 9
        sizes = normal_draws(np.abs(draws[0]).mean(axis=0), covariance, 100, rng)
        np.testing.assert_allclose(np.cov(sizes[1:].T), covariance)
        return measured(sizes[:, 0] - sizes[:, 1])

    values, errors = np.array([(m.value, m.mcse) for m in (study() for _ in range(400))]).T
    assert values.mean() == pytest.approx(0.1, abs=0.01)
    assert errors.mean() == pytest.approx(values.std(), rel=0.12)


def test_simultaneous_intervals_of_independent_contrasts_are_sidaks():
    draws = np.vstack([np.zeros(9), np.random.default_rng(3).normal(0, np.arange(1, 10), (40_000, 9))])
    sidak = stats.norm.ppf(0.5 + 0.9 ** (1 / 9) / 2)
    np.testing.assert_allclose(simultaneous_half_widths(draws, 0.9), sidak * np.arange(1, 10), rtol=0.02)


def test_verdicts_against_a_margin_and_the_margin_that_tips_them():
    intervals = {
        (0.2, 0.4): "exceeds",
        (-0.4, -0.2): "exceeds",
        (-0.05, 0.09): "equivalent",
        (0.05, 0.2): "inconclusive",
    }
    assert {ends: contrasts.against_margin(*ends, 0.1) for ends in intervals} == intervals
    assert contrasts.tipping_margin(np.array([0.3, -0.5, 0.0]), np.array([0.1, 0.25, 0.3])) == 0.25


@pytest.mark.parametrize(
    ("first", "second", "most", "least"),
    [(0.5, 0.5, 0.07, 0.03), (0.5, -0.5, 0.07, 0.03), (0, 0, 0.05, 0), (0.5, 0.7, 1, 0.95)],
)
def test_the_test_of_equal_absolute_bias_keeps_its_level(first, second, most, least):
    rng = np.random.default_rng(4)
    errors = (
        rng.normal(size=(1500, 1, 100)) + rng.normal(0, 0.3, (1500, 2, 100)) + np.array([[first], [second]])
    )
    assert least <= np.mean([contrasts.equal_absolute_bias(*pair) < 0.05 for pair in errors]) <= most


def test_variance_components_recover_planted_ones_with_honest_errors():
    rng = np.random.default_rng(5)

    def study():
        values = 3 + rng.normal(0, 0.5, (150, 1)) + rng.normal(0, 2, (150, 10))
        values[rng.random(values.shape) < 0.1] = np.nan
        parts = variance_components(
            np.nanmean(values, axis=1),
            np.nanstd(values, axis=1, ddof=1) / np.sqrt((~np.isnan(values)).sum(axis=1)),
            (~np.isnan(values)).sum(axis=1),
            100,
            rng,
        )
        return parts.between[0], parts.within[0], measured(parts.between).mcse

    between, within, error = np.array([study() for _ in range(300)]).T
    assert between.mean() == pytest.approx(0.25, abs=0.015)
    assert within.mean() == pytest.approx(4, abs=0.04)
    assert error.mean() == pytest.approx(between.std(), rel=0.15)


def test_a_correlation_resamples_worlds_and_not_their_members():
    rng = np.random.default_rng(6)
    x, y = rng.normal(size=(2, 400, 1))
    found = measured(correlation(np.tile(x, 3), np.tile(y, 3), 1000, rng))
    assert found.value == pytest.approx(stats.pearsonr(x[:, 0], y[:, 0]).statistic)
    assert found.mcse == pytest.approx(1 / 20, rel=0.15)


def test_wins_and_wilsons_interval():
    won = pooling.wins(
        np.array([-0.1, 0.3, np.nan, 0.2]), np.array([0.2, -0.2, 1, 0.5]), np.array([1, 1, 1, 0.1])
    )
    np.testing.assert_array_equal(won, [1, 0, np.nan, 0])
    assert wilson(81, 263, 0.95) == pytest.approx(stats.binomtest(81, 263).proportion_ci(method="wilson"))


@pytest.mark.parametrize(
    ("pooled", "parts", "expected"),
    [
        (0.3, [-0.6, -0.5, 0.5], ["a", "b"]),  # the sign reverses
        (0.01, [0.4, 0.0, -0.4], ["a", "c"]),  # flat by compensation
        (0.3, [0.5, 0.3, -0.05], []),  # the other side, but within noise
        (0.3, [0.9, 0.2, 0.15], []),
    ],
)
def test_the_guard_names_the_regimes_that_contradict(pooled, parts, expected):
    measures = {name: Measure(value, 0.05) for name, value in zip("abc", parts, strict=True)}
    assert pooling.contradicting(Measure(pooled, 0.03), measures, 0, 1.96) == expected
