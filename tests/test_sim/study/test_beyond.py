"""The estimators, measures and designs of the campaigns beyond the replication."""

import pickle
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from studies import CHECKOUT

from prereg.errors import BadInput
from sim import Design, fit_hazard
from sim.measures.prediction import held_out_skill
from sim.measures.variance import factorial_components
from sim.study import campaigns
from sim.study.campaigns import after_matching, grammar
from sim.study.model import study_settings
from sim.study.model.pipelines import Pipeline
from sim.study.model.variants import KeyedTrial, Power, Rearranged, Robust, Rough, Tuned, Unmatched, Walked
from sim.survival import spectrum
from sim.survival.robust import at_baseline, doubly_robust

STUDY = tomllib.loads((CHECKOUT / "protocol.toml").read_text())["study"]
SETTINGS = study_settings.read(STUDY)
PLAN = SETTINGS.beyond


def trial(regime="multiple", size=400, seed=0, **parameters):
    world = SETTINGS.world(regime, "ZUMA-7", size).with_parameters(**parameters)
    return KeyedTrial(SETTINGS.pipelines, world, np.random.default_rng(seed))


def person_periods(drawn):
    followed, event = drawn.outcome
    return np.concatenate([[0] * (k - 1) + [int(e)] for k, e in zip(followed, event, strict=True)])


def surface(name, x, t):
    """A function in a contender's span, written out, and the same however the patients are shuffled."""
    age, burden, _, stage, ipi, refractory, _ = x[..., None]
    if name == "axis":
        return 0.01 * age * burden + burden**2 - 0.3 * burden * t + 0.1 * t**2 + stage * ipi
    if name == "wide":
        return 2.0 * (burden > np.median(burden)) + np.sin(t) - stage
    return ipi * refractory * burden + (t >= 3) - 0.05 * age


@pytest.mark.parametrize("name", study_settings.CONTENDERS)
def test_roughness_is_the_mean_squared_slope_of_the_surface(name):
    drawn, t = trial(size=240), np.arange(12.0)
    x, design = drawn.cohort.covariates, Rough(name, steps=12).design(drawn)
    values, rows = surface(name, x, t), design.rows(np.full(240, 12))
    coef = np.linalg.lstsq(rows, values.ravel())[0]
    np.testing.assert_allclose(rows @ coef, values.ravel(), atol=1e-8)

    expected = np.mean(np.diff(values) ** 2) * t.var()
    for j in range(7):
        order, moved = np.argsort(x[j], kind="stable"), x.copy()
        moved[j, order] = x[j, np.roll(order, -20)]
        rise, run = (surface(name, moved, t) - values)[order[:-20]], (moved - x)[j, order[:-20]] / x[j].std()
        expected += np.mean(rise**2) / np.mean(run**2)
    assert coef @ design.full_penalty() @ coef == pytest.approx(expected, rel=1e-8)


def test_the_rough_fit_minimises_its_objective_at_the_oracles_trace_and_a_line_costs_as_in_ridge():
    drawn, pipeline = trial(size=200), Rough("axis", steps=12)
    design, (fit, _) = pipeline.design(drawn), pipeline.fit(drawn)
    x, y, penalty = design.rows(drawn.outcome[0]), person_periods(drawn), fit.penalty * design.full_penalty()

    def objective(coef):
        value = np.logaddexp(0, x @ coef).sum() - y @ x @ coef + coef @ penalty @ coef / 2
        return value, x.T @ (expit(x @ coef) - y) + penalty @ coef

    coef = minimize(objective, np.zeros(26), jac=True, tol=1e-9).x
    np.testing.assert_allclose(fit.coef, coef, atol=1e-5)
    information = x.T @ (x * (expit(x @ coef) * expit(-x @ coef))[:, None])
    assert np.trace(np.linalg.solve(information + penalty, information)) == pytest.approx(
        drawn.oracle.edf, abs=1e-4
    )
    np.testing.assert_allclose(design.full_penalty().diagonal()[[2, *range(4, 11)]], 1)


def augmented(drawn, name, propensity):
    pipeline = Pipeline(name)
    design, (fit, _) = pipeline.design(drawn), pipeline.fit(drawn)
    plug_in = pipeline.effect(drawn, design, fit)
    return doubly_robust(
        plug_in, fit.hazards(design), propensity, drawn.cohort.treatment, *drawn.outcome, 2.0
    )


def test_the_doubly_robust_estimate_needs_either_model_but_not_neither():
    drawn = trial("temporal", 60_000, censoring=0.6)
    truth, coin = drawn.world.truth(np.random.default_rng(0), 13)["truth"], np.full(60_000, 0.5)

    def errors(name, propensity):
        estimate, se = augmented(drawn, name, propensity)
        return abs(estimate - truth) / se

    assert errors("grid", drawn.people.propensity) < 3
    assert errors("oracle", coin) < 3
    assert errors("grid", coin) > 8


def test_with_no_hazard_model_it_is_the_weighted_kaplan_meier_difference():
    """With a hazard of zero and an even coin, it weights each event by the chance of being uncensored."""
    drawn = trial("randomised", censoring=0.5)
    (followed, event), treated = drawn.outcome, drawn.cohort.treatment
    lost = sm.SurvfuncRight(followed - 0.5 * event, ~event)  # censoring follows a period's events
    uncensored = np.array([lost.surv_prob[lost.surv_times < k].min(initial=1) for k in followed])
    months_lost = 2.0 * (12 - followed) * event / uncensored
    expected = -months_lost * np.where(treated, 2, -2)
    nothing = replace(
        Pipeline("oracle").effect(drawn, drawn.design("oracle"), drawn.oracle), differences=np.zeros(400)
    )
    estimated = doubly_robust(nothing, np.zeros((12, 400)), np.full(400, 0.5), treated, followed, event, 2.0)
    assert estimated == pytest.approx((expected.mean(), expected.std(ddof=1) / 20))


def test_its_standard_error_matches_its_spread_when_both_models_are_right():
    trials = (trial("simple", 300, seed) for seed in range(300))
    estimates, errors = np.transpose(
        [augmented(drawn, "oracle", drawn.people.propensity) for drawn in trials]
    )
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(estimates.std(), rel=0.12)


def test_the_robust_pipeline_fits_its_propensity_on_the_patients_columns():
    drawn = trial()
    baseline, treated = at_baseline(drawn.design("wide"), 1), drawn.cohort.treatment
    x = drawn.cohort.covariates
    levels = np.column_stack([*(pd.get_dummies(pd.qcut(row, 4), drop_first=True) for row in x[:3]), x[3:].T])
    propensity = sm.Logit(treated, sm.add_constant(levels)).fit(disp=0).predict()
    loose = fit_hazard(baseline, np.ones(400), treated, penalty=1e-6)
    np.testing.assert_allclose(loose.hazards(baseline)[0], propensity, atol=1e-6)
    estimated = Robust("wide", propensity_trace=loose.edf - 1e-4)(drawn)
    assert (estimated["estimate"], estimated["se"]) == pytest.approx(
        augmented(drawn, "wide", propensity), abs=1e-3
    )


def test_cumulative_power_follows_the_kernels_own_eigenvectors():
    drawn = trial("temporal", 60)
    design, (effect, weights) = drawn.design("axis"), drawn.signal
    rows = design.rows(drawn.outcome[0])
    x = rows * np.sqrt(weights)[:, None]
    residual = np.eye(len(x)) - x[:, :2] @ np.linalg.pinv(x[:, :2])
    z, g = residual @ x[:, 2:], residual @ (effect * np.sqrt(weights))
    curve = np.r_[0, np.cumsum((g @ np.linalg.eigh(z @ z.T)[1][:, ::-1]) ** 2) / (g @ g)]
    assert Power("axis")(drawn)["power"] == pytest.approx(
        np.interp(drawn.oracle.edf - 2, range(25), curve[:25])
    )
    assert spectrum.cumulative_power(rows, design.penalised, 99, effect, weights) == pytest.approx(
        spectrum.alignment(rows, design.penalised, 1, effect, weights)[0]
    )


def test_the_walk_recodes_within_wides_span_and_ends_at_the_axis():
    drawn, everyone = trial(size=150), np.full(150, 12)
    designs = [drawn.design("wide"), *(Walked(name).design(drawn) for name in after_matching.STATIONS[1:])]
    rows = [design.rows(everyone) for design in designs]
    assert [np.linalg.matrix_rank(own) for own in rows] == [26, 26, 26, 26, 31, 38, 35, 26]
    assert [np.linalg.matrix_rank(np.hstack([rows[0], own]), 1e-6) for own in rows[1:4]] == [26, 26, 35]
    assert Walked("restrict_time")(drawn) == pytest.approx(Pipeline("axis")(drawn), abs=1e-6)


@pytest.mark.parametrize("name", study_settings.CONTENDERS)
def test_rearranging_changes_nothing_unless_the_solver_treats_columns_unequally(name, monkeypatch):
    moved = Rearranged(name)(trial())
    assert max(moved["permuted"], moved["rotated"]) < 1e-7 < 1e-3 < moved["stretched"]
    monkeypatch.setattr(
        Design, "full_penalty", lambda d: np.diag(d.penalised * np.linspace(1, 2, len(d.penalised)))
    )
    assert min(Rearranged(name)(trial()).values()) > 1e-4


def test_each_contender_is_tuned_on_its_own():
    drawn = trial(seed=3)
    traces = {Tuned(name, trace="validated")(drawn)["edf"] for name in study_settings.CONTENDERS}
    assert np.diff(sorted({*traces, drawn.validated_trace})).min() > 1e-3
    assert Tuned("wide", trace=16)(drawn)["edf"] == pytest.approx(16)
    assert Unmatched("axis")(drawn)["edf"] == pytest.approx(26, abs=0.05)


def test_without_noise_the_components_are_those_of_the_analysis_of_variance():
    cells = np.random.default_rng(0).normal(size=(9, 3, 4))
    frame = pd.DataFrame(np.indices(cells.shape).reshape(3, -1).T.astype(str), columns=list("wre"))
    fit = smf.ols("y ~ (w + r + e) ** 2", frame.assign(y=cells.ravel())).fit()
    squares = sm.stats.anova_lm(fit)["sum_sq"].rename({"Residual": "w:r:e"})
    components = factorial_components(cells, cells, 2, np.random.default_rng(0))
    for axes, draws in components.items():
        own = squares[":".join("wre"[axis] for axis in axes)]
        with_worlds = squares[":".join("wre"[axis] for axis in sorted({0, *axes}))]
        assert draws[0] == pytest.approx(own / (8 * 12) if 0 in axes else (own - with_worlds / 8) / (9 * 12))
    assert len(components) == 7


def test_noise_that_methods_share_is_not_taken_for_a_component():
    rng = np.random.default_rng(1)
    true = rng.normal(0, 0.5, (3000, 1, 1)) + np.array([-0.3, 0, 0.3])[:, None] + np.zeros(4)
    first, second = true + rng.normal(size=(2, 3000, 1, 4)) + rng.normal(size=(2, 3000, 3, 1))
    first[0, 0, 0] = np.nan
    for axes, draws in factorial_components(first, second, 100, rng).items():
        assert draws[0] == pytest.approx(
            {(0,): 0.25, (1,): 0.06}.get(axes, 0), abs=3.5 * draws[1:].std() + 1e-12
        )
        assert draws[1:].std() < 0.03


def test_held_out_skill_agrees_with_scikit_learn_and_its_error_with_repetition():
    rng = np.random.default_rng(2)

    def sample():
        x = rng.normal(size=(120, 3, 2))
        return x, 1 - x[..., 0] + rng.normal(size=(120, 1)) + rng.normal(size=(120, 3))

    x, y = sample()
    slope, skill = held_out_skill(x, y, 50, 300, rng)
    for p in range(2):
        line = LinearRegression().fit(x[:50, :, p].reshape(-1, 1), y[:50].ravel())
        missed = y[50:].ravel() - line.predict(x[50:, :, p].reshape(-1, 1))
        expected = line.coef_[0], 1 - np.mean(missed**2) / np.mean((y[50:] - y[:50].mean()) ** 2)
        assert (slope[0, p], skill[0, p]) == pytest.approx(expected)
    repeated = [held_out_skill(*sample(), 50, 2, rng)[1][0, 0] for _ in range(200)]
    assert skill[1:, 0].std() == pytest.approx(np.std(repeated), rel=0.3)


def test_the_grammar_draws_distinct_confounded_structures_of_their_family():
    worlds = grammar.random_structures(SETTINGS, PLAN.structures.model_copy(update={"worlds": 100}), "7")
    assert len({world.mechanism for world in worlds.values()}) == 100
    kinds, counts = {}, set()
    for world in worlds.values():
        own = world.mechanism.hazard[len(SETTINGS.hazard) :]
        counts.add(len(own))
        assert {term.x for term in own} <= {term.x for term in world.mechanism.treatment}
        kinds.setdefault(world.regime, set()).update(
            f"{t.time.shape} in time" if t.time else "product" if len(t.x) == 2 else t.x[0].shape for t in own
        )
        assert 0.1 < world.draw(np.random.default_rng(0))[0].treatment.mean() < 0.9
    assert counts == {2, 3, 4}
    timing = {"decay in time", "step in time", "linear in time"}
    pure = {"steps": {"step"}, "curves": {"square", "curve"}, "interactions": {"product"}, "timing": timing}
    assert kinds == pure | {"mixed": set().union(*pure.values())}


def test_every_chunk_can_be_sent_to_a_worker():
    for campaign in campaigns.declare(study_settings.read(STUDY, is_pilot=True), "7"):
        chunk = replace(next(campaign.chunks("7")), replications=range(1))
        assert pickle.loads(pickle.dumps(chunk)).compute().rows == chunk.compute().rows


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tuning": {"worlds": 401}}, "more worlds than"),
        ({"structures": {"grammar": {"terms": [7, 7]}}}, "curves has no 7 distinct terms"),
        ({"estimators": {"roughnes_steps": 3}}, "roughness_steps"),
    ],
)
def test_a_mistake_in_the_settings_is_named(change, message):
    with pytest.raises(BadInput, match=message):
        campaigns.declare(study_settings.read(study_settings.overlaid(STUDY, {"beyond": change})), "7")
