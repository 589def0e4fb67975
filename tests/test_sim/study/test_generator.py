"""The flagship's margins, copulas, mechanisms and representations."""

import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, ndtr
from statsmodels.distributions.copula import api as families
from studies import CHECKOUT

from prereg.errors import BadInput
from sim import fit_hazard
from sim.study.campaigns import condition_sets
from sim.study.model import copulas, study_settings
from sim.study.model.pipelines import Pipeline, Trial
from sim.survival import spectrum
from sim.survival.validation import best_trace, held_out_deviance

STUDY = tomllib.loads((CHECKOUT / "protocol.toml").read_text())["study"]
SETTINGS = study_settings.read(STUDY)


def trial(regime="multiple", size=600, seed=0):
    return Trial(SETTINGS.pipelines, SETTINGS.world(regime, "ZUMA-7", size), np.random.default_rng(seed))


def test_the_design_has_the_articles_sixty_conditions():
    counts = pd.Series(
        [world.regime for world in condition_sets.conditions(SETTINGS).values()]
    ).value_counts()
    assert dict(counts) == {
        "randomised": 8,
        "simple": 12,
        "multiple": 12,
        "nonlinear": 12,
        "temporal": 12,
        "hidden": 4,
    }


@pytest.mark.parametrize("name", ["ZUMA-7", "TRANSFORM"])
def test_drawn_patients_have_the_published_margins(reference, name):
    table = pd.read_csv(reference / "trials/baseline_margins.csv").set_index(["trial", "variable"])
    world = SETTINGS.world("simple", name, 200_000)
    x = dict(zip(world.covariates, world.draw(np.random.default_rng(0))[0].covariates, strict=True))

    def arms(variable, source=name):
        return table.loc[(source, variable), ["cart", "standard_care"]].astype(float)

    def proportion(variable):
        in_percent = table.loc[(name, variable), "unit"] == "percent"
        return arms(variable).mean() / 100 if in_percent else arms(variable).sum() / arms("n").sum()

    flags = {
        "stage": "stage_3_4",
        "ipi": "saaipi_2_3",
        "refractory": "primary_refractory",
        "double_hit": "double_triple_hit",
    }
    for ours, theirs in flags.items():
        assert x[ours].mean() == pytest.approx(proportion(theirs), abs=0.005)
    assert (x["age"] >= 65).mean() == pytest.approx(proportion("age_ge_65"), abs=0.005)
    assert (x["age"].min(), x["age"].max()) == (arms("age_min").min(), arms("age_max").max())
    assert np.median(x["age"]) == pytest.approx(arms("age_median").mean(), rel=0.01)
    assert np.exp(np.median(x["burden"])) == pytest.approx(arms("spd_median", "TRANSFORM").mean(), rel=0.01)
    months = arms("months_since_diagnosis_median", "TRANSFORM").mean()
    assert np.exp(np.median(x["duration"])) == pytest.approx(months, rel=0.01)


@pytest.mark.parametrize("tau", [0.03, 0.35])
@pytest.mark.parametrize("family", ["gaussian", *SETTINGS.worlds.copulas])
def test_a_copula_has_its_tau_its_margins_and_its_tails(family, tau):
    normals, copula = np.random.default_rng(1).normal(size=(5, 150_000)), copulas.at_tau(family, tau)
    u, _, v = ndtr(copula.scores(normals[2:], normals[:2]))
    assert stats.kendalltau(u, v).statistic == pytest.approx(tau, abs=0.007)
    assert stats.kstest(u, "uniform").statistic < 0.006

    theta, q = copula.parameter, 0.03
    shape = [[1, theta], [theta, 1]]
    cdf = {
        "gaussian": lambda p: stats.multivariate_normal(cov=shape).cdf(stats.norm.ppf(p)),
        "student": lambda p: stats.multivariate_t(shape=shape, df=4, seed=0).cdf(
            stats.t.ppf(p, 4), maxpts=10**5
        ),
        "gumbel": lambda p: families.GumbelCopula(theta).cdf(p),
        "frank": lambda p: families.FrankCopula(theta).cdf(p),
    }.get(family, lambda p: families.ClaytonCopula(theta).cdf(p))
    tails = [cdf(np.array([q, q])), 2 * q - 1 + cdf(np.array([1 - q, 1 - q]))]
    shares = [((u < q) & (v < q)).mean(), ((u > 1 - q) & (v > 1 - q)).mean()]
    for ours, known in zip(shares, tails[::-1] if family == "survival_clayton" else tails, strict=True):
        assert ours == pytest.approx(known, abs=4 * np.sqrt(known / len(u)))


def test_the_generator_follows_the_protocols_equations():
    world = SETTINGS.world("temporal", "TRANSFORM", 50).with_parameters(strength=1.5, decay=2)
    cohort, people = world.draw(np.random.default_rng(2))
    centre, scale = np.array([[58, 2.6, 2, 0.75, 0.4, 0.75, 0.2], [11, 1.1, 0.5, 1, 1, 1, 1]])
    z = (cohort.covariates.T - centre) / scale
    age, burden, refractory, t = z[:, 0], z[:, 1], z[:, 5], 2.0 * np.arange(12)[:, None]
    log_odds = -2.3 - 0.5 + np.exp(-2 * t / 4) - 0.35 * t / 12 + z @ [0.15, 0.35, -0.2, 0.25, 0.45, 0.4, 0.3]
    log_odds += (
        0.5 * burden * np.exp(-2 * t / 6) + 0.8 * refractory * np.exp(-2 * t / 4) + 0.3 * age * (t >= 12)
    )
    np.testing.assert_allclose(world.survival(people, 1.0), np.cumprod(1 - expit(log_odds), axis=0))
    np.testing.assert_allclose(people.propensity, expit(1.5 * (0.3 * age + 0.55 * burden + 0.7 * refractory)))


def test_the_truth_is_the_difference_in_a_huge_randomised_trial():
    world = SETTINGS.world("nonlinear", "ZUMA-7", 600_000).with_parameters(strength=0, censoring=0)
    cohort, _ = world.draw(np.random.default_rng(3))
    months = 2.0 * cohort.periods_at_risk
    treated, control = months[cohort.treatment], months[~cohort.treatment]
    error = np.hypot(stats.sem(treated), stats.sem(control))
    assert world.truth(np.random.default_rng(4), 13)["truth"] == pytest.approx(
        treated.mean() - control.mean(), abs=3.5 * error
    )


def test_censoring_removes_its_declared_share():
    world = SETTINGS.world("randomised", "ZUMA-7", 100_000).with_parameters(baseline=-50, censoring=0.4)
    followed = world.draw(np.random.default_rng(5))[0].periods_at_risk
    assert (followed == 12).mean() == pytest.approx(0.6 ** (11 / 12), abs=0.005)


@pytest.mark.parametrize("regime", SETTINGS.regimes)
def test_the_oracle_is_consistent_unless_a_confounder_is_hidden(regime):
    large = trial(regime, 120_000)
    estimated = Pipeline("oracle")(large)
    gap = (
        abs(estimated["estimate"] - large.world.truth(np.random.default_rng(0), 13)["truth"])
        / estimated["se"]
    )
    assert gap > 10 if regime == "hidden" else gap < 3.5


@pytest.mark.parametrize("name", study_settings.CONTENDERS)
def test_a_contender_has_the_registered_rank_and_one_span_under_every_penalty(name):
    drawn = trial()
    everyone = np.full(600, 12)
    ridge, gram = (drawn.design(name, penalty).rows(everyone) for penalty in ("ridge", "gram"))
    assert (
        np.linalg.matrix_rank(ridge) == np.linalg.matrix_rank(np.hstack([ridge, gram])) == gram.shape[1] == 26
    )
    np.testing.assert_allclose(ridge[:, 2:].std(axis=0), 1)
    np.testing.assert_allclose(
        drawn.design(name, "gram").penalty_matrix, np.cov(gram[:, 2:].T, ddof=0), atol=1e-12
    )
    assert Pipeline(name)(drawn)["edf"] == pytest.approx(drawn.oracle.edf, abs=1e-6)


@pytest.mark.parametrize("regime", SETTINGS.analysis.primary_regimes)
def test_only_the_oracle_spans_the_true_mechanism(regime):
    drawn = trial(regime)
    effect = drawn.world.covariate_effect(drawn.people).ravel()
    for name in study_settings.PIPELINES:
        rows = drawn.design(name).rows(np.full(600, 12))
        left = effect - rows @ np.linalg.lstsq(rows, effect)[0]
        assert (left.var() / effect.var() > 0.005) == (name != "oracle")


def test_the_grid_is_flagged_and_fitted_at_the_oracles_penalty():
    fit, _ = Pipeline("grid").fit(trial())
    assert fit.penalty == 0.01
    assert not Pipeline("grid")(trial())["reached"]


def test_the_spectrum_and_alignment_match_their_definitions():
    drawn = trial("temporal", 150)
    design, (fit, _) = drawn.design("wide"), Pipeline("wide").fit(drawn)
    values = spectrum.eigenvalues(fit)
    assert (values > 0).sum() == 26
    np.testing.assert_allclose(
        values, np.sort(np.linalg.eigvals(fit.bayesian_covariance @ fit.information).real)[::-1], atol=1e-9
    )
    assert spectrum.effective_directions(np.array([2.0, 2, 2, 0])) == 3
    assert spectrum.gini(np.array([3.0, 1, 0])) == 0.25

    rows, rng = design.rows(drawn.cohort.periods_at_risk), np.random.default_rng(0)
    effect, weights = (
        rows @ rng.normal(size=rows.shape[1]) + rng.normal(0, 3, len(rows)),
        rng.uniform(0.1, 1, len(rows)),
    )
    x, g = rows * np.sqrt(weights)[:, None], effect * np.sqrt(weights)
    residual = np.eye(len(x)) - x[:, :2] @ np.linalg.pinv(x[:, :2])
    z, g = residual @ x[:, 2:], residual @ g
    projected = z @ np.linalg.pinv(z, 1e-9) @ g
    smoothed = z @ np.linalg.solve(z.T @ z + 50 * np.eye(z.shape[1]), z.T @ projected)
    expected = projected @ projected / (g @ g), smoothed @ smoothed / (projected @ projected)
    assert spectrum.alignment(rows, design.penalised, 50, effect, weights) == pytest.approx(expected)


def test_held_out_deviance_is_the_log_loss_of_whole_patients():
    from sklearn.metrics import log_loss

    drawn = trial()
    design, (followed, event), fold = drawn.design("axis"), drawn.outcome, np.arange(600) % 3
    expected = 0
    for out in (fold == number for number in range(3)):
        coef = fit_hazard(design.among(~out), followed[~out], event[~out], edf=9).coef
        y = np.concatenate([[0] * (k - 1) + [int(e)] for k, e in zip(followed[out], event[out], strict=True)])
        expected += 2 * log_loss(y, expit(design.among(out).rows(followed[out]) @ coef), normalize=False)
    assert held_out_deviance(design, followed, event, [5, 9], fold)[1] == pytest.approx(expected)
    traces = (6, 11, 16, 21)
    assert [best_trace(traces, (np.array(traces) - at) ** 2.0) for at in (2, 13.3, 30)] == pytest.approx(
        [6, 13.3, 21]
    )


def test_redrawn_margins_vary_as_a_trial_of_that_size_would():
    world, rng = SETTINGS.world("simple", "TRANSFORM", 10), np.random.default_rng(6)
    redrawn = [world.with_redrawn_margins(rng).margins for _ in range(1500)]
    for counts, p in (
        ([m["ipi"].count for m in redrawn], 73 / 184),
        ([m["age"].above.count for m in redrawn], 61 / 184),
    ):
        assert np.mean(counts) == pytest.approx(184 * p, rel=0.01)
        assert np.var(counts) == pytest.approx(184 * p * (1 - p), rel=0.12)
    assert replace(world, margins=redrawn[0]).truth(rng, 10) != world.truth(rng, 10)


def test_a_mistake_in_a_mechanism_is_named():
    with pytest.raises(BadInput, match="there is no covariate 'weight'"):
        study_settings.read(study_settings.overlaid(STUDY, {"hazard": [{"coef": 1, "x": ["weight"]}]}))
