import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import bisect
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from sim import Design, FitError, TraceOutOfReach, fit_hazard, g_formula

CLOGLOG = sm.families.links.CLogLog()


def rows(design, followed, event):
    patient = np.repeat(np.arange(len(followed)), followed)
    period = np.concatenate([np.arange(count) for count in followed])
    return design.subject[patient] * design.period[period], event[patient] & (period == followed[patient] - 1)


def cohort(seed, n=300, periods=8, columns=10, skew=False):
    """Columns of every kind: time-only, patient-only, products, indicators, shared and lone shapes."""
    rng = np.random.default_rng(seed)
    subject = rng.normal(size=(n, columns))
    if skew:
        subject = np.exp(1.5 * subject)
    shapes = np.column_stack([np.ones(periods), rng.normal(size=(periods, 3)), np.eye(periods)[:, -2:]])
    period = shapes[:, rng.integers(shapes.shape[1], size=columns)] * rng.uniform(-2, 2, columns)
    subject[:, rng.random(columns) < 0.25] = 1.5
    subject[:, 0], subject[:, 1], period[:, :2] = 1, rng.random(n) < 0.5, 1
    coef = np.r_[-2, -0.4, rng.normal(0, 0.2, columns - 2)]
    happens = rng.random((n, periods)) < expit((subject * coef) @ period.T)
    when = np.where(happens.any(1), happens.argmax(1) + 1, periods + 1)
    lost = np.minimum(rng.geometric(0.05, n), periods)
    return Design(subject, period, np.arange(columns) > 1), np.minimum(when, lost), when <= lost


def with_treatment(design, value, columns=(1,)):
    subject = design.subject.copy()
    subject[:, list(columns)] = value
    return Design(subject, design.period, design.penalised)


@pytest.fixture(scope="module")
def veteran(reference):
    x = pd.read_csv(reference / "mgcv/X.csv")
    y = pd.read_csv(reference / "mgcv/y.csv")
    subject = x.groupby(y["id"], sort=False).first().to_numpy(dtype=float, copy=True)
    subject[:, :8] = 1
    period = np.column_stack([np.eye(8), np.ones((8, 10))])
    outcome = y.groupby("id", sort=False)["y"]
    return Design(subject, period, np.arange(18) > 8), outcome.size(), outcome.max()


@pytest.mark.parametrize("by", ["penalty", "edf"])
@pytest.mark.parametrize("index", range(3))
def test_agrees_with_mgcv(reference, veteran, index, by):
    expected = json.loads((reference / "mgcv/expected.json").read_text())["fits"][index]
    fit = fit_hazard(*veteran, **{by: expected["sp" if by == "penalty" else "total_edf"]})

    def table(name):
        return pd.read_csv(reference / f"mgcv/{name}_sp{expected['sp']}.csv")

    close = {"atol": 1e-8, "rtol": 0}
    np.testing.assert_allclose(fit.coef, table("coef_edf")["coef"], **close)
    np.testing.assert_allclose(fit.edf, expected["total_edf"], **close)
    np.testing.assert_allclose(fit.penalty, expected["sp"], rtol=1e-8)
    np.testing.assert_allclose(fit.deviance, expected["deviance"], rtol=1e-8)
    np.testing.assert_allclose(fit.covariance, table("cov_frequentist"), **close)
    np.testing.assert_allclose(fit.bayesian_covariance, table("cov_bayesian"), **close)


def test_g_formula_agrees_with_hernan_and_robins(reference):
    data = pd.read_csv(reference / "nhefs/nhefs.csv")
    linear = ["sex", "race", "age", "smokeintensity", "smkintensity82_71", "smokeyrs", "wt71"]
    covariates = np.column_stack(
        [
            data[linear],
            data[["age", "smokeintensity", "smokeyrs", "wt71"]] ** 2,
            pd.get_dummies(data[["education", "exercise", "active"]].astype(str), drop_first=True),
        ]
    ).astype(float)
    powers = np.arange(120.0)[:, None] ** np.arange(3)
    subject = np.column_stack([np.tile(data[["qsmk"]], 3), np.ones((len(data), 3)), covariates])
    period = np.column_stack([powers, powers, np.ones((120, covariates.shape[1]))])
    design = Design(subject, period, np.zeros(subject.shape[1], bool))

    fit = fit_hazard(design, data["survtime"], data["death"], penalty=0)
    result = g_formula(fit, with_treatment(design, 1, range(3)), with_treatment(design, 0, range(3)))

    expected = json.loads((reference / "nhefs/expected.json").read_text())
    curves = pd.read_csv(reference / "nhefs/standardised_survival.csv")
    assert fit.deviance == pytest.approx(expected["deviance"], abs=1e-6)
    assert result.estimate == pytest.approx(
        expected["rmst_120_months"]["sum_S_0_to_119"]["difference"], abs=1e-6
    )
    np.testing.assert_allclose(result.treated, curves["surv_qsmk1"], atol=1e-6, rtol=0)
    np.testing.assert_allclose(result.control, curves["surv_qsmk0"], atol=1e-6, rtol=0)


@given(st.integers(0, 10**6), st.integers(60, 1300), st.integers(2, 14), st.integers(4, 20), st.booleans())
def test_a_fit_solves_the_score_equations_of_the_rows(seed, n, periods, columns, skew):
    design, followed, event = cohort(seed, n, periods, columns, skew)
    x, y = rows(design, followed, event)
    target = 2 + (np.linalg.matrix_rank(x) - 2) * (0.02 + seed % 97 / 101)
    fit = fit_hazard(design, followed, event, edf=target, allow_separation=True)

    mean = expit(x @ fit.coef)
    information = x.T @ (x * (mean * (1 - mean))[:, None])
    penalty = fit.penalty * np.diag(design.penalised)
    step = np.linalg.solve(information + penalty, x.T @ (y - mean) - penalty @ fit.coef)
    assert step @ information @ step < 1e-14
    assert np.trace(np.linalg.solve(information + penalty, information)) == pytest.approx(target, abs=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_matching_finds_the_root_that_bisection_finds_with_scikit_learn(seed):
    design, followed, event = cohort(seed, skew=seed % 2)
    design = Design(design.subject, design.period, np.arange(10) > 0)
    x, y = rows(design, followed, event)
    model = LogisticRegression(solver="newton-cholesky", tol=1e-12, warm_start=True)

    def gap(log_penalty):
        mean = model.set_params(C=np.exp(-log_penalty)).fit(x[:, 1:], y).predict_proba(x[:, 1:])[:, 1]
        information = x.T @ (x * (mean * (1 - mean))[:, None])
        shrunk = information + np.exp(log_penalty) * np.diag(design.penalised)
        return np.trace(np.linalg.solve(shrunk, information)) - 5

    root = bisect(gap, -5, 15, xtol=1e-8)
    fit = fit_hazard(design, followed, event, edf=5)
    assert np.log(fit.penalty) == pytest.approx(root, abs=1e-6)
    np.testing.assert_allclose(fit.coef[1:], model.coef_[0], atol=1e-6)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_skewed_columns_never_derail_the_solver(link):
    cohorts = (cohort(seed, n=150, columns=14, skew=True) for seed in range(1500))
    traces = [fit_hazard(*data, edf=7, link=link).edf for data in cohorts]
    np.testing.assert_allclose(traces, 7, atol=1e-8)


def test_a_gram_penalty_does_not_depend_on_the_coding():
    design, followed, event = cohort(3)
    subject = np.column_stack([design.subject[:, :2], np.random.default_rng(0).normal(size=(300, 5))])
    recoding = np.eye(7)
    recoding[2:, 2:] = np.random.default_rng(1).normal(size=(5, 5))

    def fitted(columns):
        coded = Design(columns, np.ones((8, 7)), np.arange(7) > 1, np.cov(columns[:, 2:].T))
        return columns @ fit_hazard(coded, followed, event, edf=4.5).coef

    np.testing.assert_allclose(fitted(subject), fitted(subject @ recoding), atol=1e-7)


@pytest.mark.parametrize("seed", range(1, 4))
def test_the_complementary_log_log_fit_agrees_with_statsmodels(seed):
    design, followed, event = cohort(seed, n=700, periods=5, columns=6)
    x, y = rows(design, followed, event)
    expected = sm.GLM(y, x, sm.families.Binomial(CLOGLOG)).fit(tol=1e-13)
    fit = fit_hazard(design, followed, event, penalty=0, link="cloglog")
    np.testing.assert_allclose(fit.coef, expected.params, atol=1e-7)
    np.testing.assert_allclose(fit.covariance, expected.cov_params(), atol=1e-7)
    np.testing.assert_allclose(
        fit.hazards(design).T[np.arange(5) < followed[:, None]], expected.mu, atol=1e-7
    )
    assert fit.deviance == pytest.approx(expected.deviance, rel=1e-10)


@given(st.integers(0, 10**6), st.integers(60, 1300), st.integers(2, 14), st.integers(4, 20), st.booleans())
def test_a_complementary_log_log_fit_solves_its_score_equations_at_its_trace(seed, n, periods, columns, skew):
    design, followed, event = cohort(seed, n, periods, columns, skew)
    x, y = rows(design, followed, event)
    target = 2 + (np.linalg.matrix_rank(x) - 2) * (0.02 + seed % 97 / 101)
    fit = fit_hazard(design, followed, event, edf=target, link="cloglog", allow_separation=True)

    rate = np.exp(np.clip(x @ fit.coef, -200, 6))
    hazard = -np.expm1(-rate)
    information = x.T @ (x * (rate**2 * np.exp(-rate) / hazard)[:, None])
    penalty = fit.penalty * np.diag(design.penalised)
    step = np.linalg.solve(information + penalty, x.T @ ((y - hazard) * rate / hazard) - penalty @ fit.coef)
    assert step @ information @ step < 1e-14
    assert np.trace(np.linalg.solve(information + penalty, information)) == pytest.approx(target, abs=1e-7)


@pytest.mark.parametrize(("link", "inverse"), [("logit", expit), ("cloglog", CLOGLOG.inverse)])
def test_standard_error_is_the_delta_method_plus_covariate_sampling(link, inverse):
    design, followed, event = cohort(5, n=700)
    fit = fit_hazard(design, followed, event, penalty=4, link=link)
    arms = with_treatment(design, 1), with_treatment(design, 0)

    def differences(coef):
        one, zero = (np.cumprod(1 - inverse((a.subject * coef) @ a.period.T), axis=1)[:, :-1] for a in arms)
        return 2 * (one - zero).sum(axis=1)

    gradient = np.array(
        [(differences(fit.coef + h) - differences(fit.coef - h)).mean() / 2e-6 for h in 1e-6 * np.eye(10)]
    )
    variance = gradient @ fit.covariance @ gradient + differences(fit.coef).var(ddof=1) / 700
    result = g_formula(fit, *arms, width=2)
    assert result.estimate == pytest.approx(differences(fit.coef).mean(), abs=1e-10)
    assert result.se == pytest.approx(np.sqrt(variance), rel=1e-7)
    np.testing.assert_allclose(result.differences, differences(fit.coef), atol=1e-10)


def test_the_full_trace_is_the_unpenalised_fit():
    rng = np.random.default_rng(0)
    _, followed, event = cohort(0)
    design = Design(np.c_[np.ones(300), rng.normal(size=(300, 3))], np.ones((8, 4)), [0, 1, 1, 1])
    x, y = rows(design, followed, event)
    fit = fit_hazard(design, followed, event, edf=4)
    assert fit.penalty == 0
    np.testing.assert_allclose(fit.coef, sm.Logit(y, x).fit(disp=0).params, atol=1e-8)


@pytest.mark.parametrize("target", [1.5, 2, 4.5, 5, 6])
def test_a_trace_out_of_reach_is_detected(target):
    design, followed, event = cohort(0)
    x = np.random.default_rng(0).normal(size=(300, 2))
    repeated = Design(np.c_[design.subject[:, :2], x, x.sum(1)], np.ones((8, 5)), np.arange(5) > 1)
    with pytest.raises(TraceOutOfReach, match="out of reach"):
        fit_hazard(repeated, followed, event, edf=target)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_separation_is_refused_unless_its_limit_is_asked_for(link):
    design, followed, event = cohort(1)
    event = event & (design.subject[:, 1] == 0)
    with pytest.raises(FitError, match="column 1 separates"):
        fit_hazard(design, followed, event, penalty=1, link=link)
    fit = fit_hazard(design, followed, event, penalty=1, link=link, allow_separation=True)
    assert fit.separated
    assert g_formula(fit, with_treatment(design, 1), with_treatment(design, 0)).treated[-1] == pytest.approx(
        1
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"periods_at_risk": np.zeros(300)}, "whole numbers from 1 to 8"),
        ({"periods_at_risk": np.full(300, 9)}, "whole numbers from 1 to 8"),
        ({"periods_at_risk": np.full(300, 1.5)}, "whole numbers"),
        ({"periods_at_risk": np.full(300, np.nan)}, "whole numbers"),
        ({"event": np.full(300, 2)}, "0 or 1"),
        ({"event": np.ones(3)}, "each of 300 patients"),
        ({"edf": 5}, "either edf or penalty"),
        ({"penalty": -1}, "zero or more"),
        ({"link": "probit"}, "logit or cloglog, not 'probit'"),
    ],
)
def test_bad_arguments_are_named(change, message):
    design, followed, event = cohort(0)
    with pytest.raises(ValueError, match=message):
        fit_hazard(design, **{"periods_at_risk": followed, "event": event, "penalty": 1, **change})


def test_a_missing_value_is_located():
    with pytest.raises(ValueError, match=r"subject\[1, 0\] is missing"):
        Design([[1.0], [np.nan]], [[1.0]], [False])


@pytest.mark.parametrize("n", [20, 40])
def test_a_trace_that_some_penalty_gives_is_found_even_in_tiny_samples(n):
    found = 0
    for seed in range(120):
        data = cohort(seed, n=n, periods=3, columns=16)
        try:
            target = fit_hazard(*data, penalty=0.1 + seed / 40).edf
        except FitError:
            continue
        assert fit_hazard(*data, edf=target).edf == pytest.approx(target, abs=1e-7)
        found += 1
    assert found > 60


def test_bad_data_are_not_mistaken_for_a_target_out_of_reach():
    design, followed, event = cohort(0)
    dated = Design(
        np.c_[design.subject, np.full(300, 20240101)], np.c_[design.period, np.ones(8)], np.arange(11) > 1
    )
    for data, cause in (
        ((design, followed, event & False), "separates"),
        ((dated, followed, event), "centre and scale"),
    ):
        with pytest.raises(FitError, match=cause):
            fit_hazard(*data, edf=5)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_a_period_in_which_everyone_has_the_event_is_separated(link):
    design, followed, event = cohort(2, periods=4)
    last = Design(np.c_[design.subject[:, :2], np.ones(300)], np.c_[np.ones((4, 2)), [0, 0, 0, 1]], [0, 0, 0])
    with pytest.raises(FitError, match="separate"):
        fit_hazard(last, followed, event | (followed == 4), penalty=0, link=link)


def test_a_fit_to_too_few_patients_is_refused_or_has_its_true_deviance_and_trace():
    accepted = 0
    for seed in range(400):
        data = cohort(seed, n=15 + seed % 2 * 15, periods=2 + seed % 11, columns=20, skew=True)
        x, y = rows(*data)
        for options in ({"penalty": 0}, {"penalty": 0.01}, {"edf": 12}):
            try:
                fit = fit_hazard(*data, allow_separation=True, **options)
            except FitError:
                continue
            deviance = 2 * np.logaddexp(0, (1 - 2 * y) * (x @ fit.coef)).sum()
            assert fit.deviance == pytest.approx(deviance, abs=1e-5)
            assert fit.edf == pytest.approx(options.get("edf", fit.edf), abs=0.01)
            accepted += 1
    assert accepted > 500


def test_a_singular_penalty_is_refused_whichever_way_it_is_rounded():
    rng = np.random.default_rng(0)
    for root in rng.normal(size=(40, 6, 5)):
        with pytest.raises(ValueError, match="positive definite"):
            Design(np.ones((9, 6)), np.ones((2, 6)), [True] * 6, root @ root.T)
