"""The codings, matching rules, references and predictions of the revision, against plain computations."""

import tomllib
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit
from studies import CHECKOUT

from sim import Design, fit_hazard
from sim.engine import Replications, Results, results
from sim.study.analysis.codings import nested_components
from sim.study.analysis.recoding import survival
from sim.study.analysis.rules import fate
from sim.study.analysis.shrinkage import agreement
from sim.study.analysis.superiority import largest_contrast
from sim.study.campaigns import declare, revision
from sim.study.campaigns.views import viewed
from sim.study.model import plasmode, source_trials, study_settings
from sim.study.model.codings import Recoded
from sim.study.model.first_order import Predicted
from sim.study.model.matching_rules import EquallyAdjusted, FreeMainEffects, matched_adjustment
from sim.study.model.pipelines import Pipeline, Trial
from sim.study.model.references import CrossFitted
from sim.study.model.study_settings import CONTENDERS

STUDY = tomllib.loads((CHECKOUT / "protocol.toml").read_text())["study"]
SETTINGS = study_settings.read(STUDY)
WORLD = SETTINGS.world("multiple", "ZUMA-7", 500)


def trial(seed=0, size=500, world=WORLD):
    return Trial(SETTINGS.pipelines, replace(world, size=size), np.random.default_rng(seed))


def person_periods(drawn):
    return np.concatenate([[0] * (k - 1) + [int(e)] for k, e in zip(*drawn.outcome, strict=True)])


def test_lean_hierarchical_has_the_same_span_and_trace_but_another_estimate():
    drawn = trial()
    full, lean = (drawn.design(name).rows(drawn.outcome[0]) for name in ("hierarchical", "lean"))
    assert full.shape[1] - lean.shape[1] == 4
    assert {np.linalg.matrix_rank(x) for x in (full, lean, np.hstack([full, lean]))} == {26}
    published, recoded = (Pipeline(name)(drawn) for name in ("hierarchical", "lean"))
    assert recoded["edf"] == pytest.approx(published["edf"], abs=1e-4)
    assert abs(recoded["estimate"] - published["estimate"]) > 0.01
    invariant = [Pipeline(name, "gram")(drawn)["estimate"] for name in ("hierarchical", "lean")]
    assert invariant[0] == pytest.approx(invariant[1], abs=1e-6)


@pytest.mark.parametrize("name", ["main", "unadjusted"])
def test_the_plain_models_are_statsmodels_logistic_regressions(name):
    drawn = trial()
    x = drawn.cohort.covariates.T[:, : 7 * (name == "main")]
    patient, t = np.nonzero(np.arange(12) < drawn.outcome[0][:, None])

    def columns(patient, t, arm):
        return np.column_stack([np.ones(len(t)), arm + 0 * t, t, t**2, x[patient]])

    fit = sm.Logit(person_periods(drawn), columns(patient, t, drawn.cohort.treatment[patient])).fit(disp=0)
    everyone = np.nonzero(np.ones((500, 11)))
    alive = [(1 - fit.predict(columns(*everyone, a))).reshape(500, 11).cumprod(axis=1) for a in (1, 0)]
    expected = 2 * (alive[0] - alive[1]).sum(axis=1).mean()
    assert Pipeline(name, "none")(drawn)["estimate"] == pytest.approx(expected, abs=1e-5)


def test_cross_fitting_removes_the_confounding_and_its_intervals_cover():
    method = CrossFitted("axis", plan=SETTINGS.revision.cross_fitting)
    truth = WORLD.truth(np.random.default_rng(0), 14)["truth"]
    error, se = np.array([[(row := method(trial(n)))["estimate"] - truth, row["se"]] for n in range(150)]).T
    assert abs(error.mean()) < 3 * error.std() / 150**0.5 < 0.25
    assert 0.9 < np.mean(np.abs(error) < 1.96 * se) < 1


def test_cross_fitting_never_lets_a_patient_into_their_own_fit(monkeypatch):
    sizes = []

    def counted(design, *outcome, **options):
        sizes.append(len(design.subject))
        return fit_hazard(design, *outcome, **options)

    monkeypatch.setattr("sim.study.model.references.fit_hazard", counted)
    CrossFitted("axis", plan=SETTINGS.revision.cross_fitting)(trial())
    assert sizes == [400] * 10


@pytest.mark.parametrize("name", CONTENDERS)
def test_free_main_effects_solve_their_own_score_equations_at_the_oracles_trace(name):
    drawn, method = trial(), FreeMainEffects(name)
    fit, _ = method.fit(drawn)
    residuals = person_periods(drawn) - expit(method.design(drawn).rows(drawn.outcome[0]) @ fit.coef)
    np.testing.assert_allclose(
        drawn.cohort.standardised.repeat(drawn.outcome[0], axis=1) @ residuals, 0, atol=1e-3
    )
    assert fit.edf == pytest.approx(drawn.oracle.edf, abs=1e-4)


def test_equal_adjustment_keeps_one_share_of_the_propensity_by_plain_least_squares():
    drawn = trial()
    root, e = np.sqrt(drawn.signal[1]), drawn.people.propensity.repeat(drawn.outcome[0])

    def kept(name, lam):
        x = drawn.design(name).rows(drawn.outcome[0])[:, 2:]
        x, y = ((v - np.average(v, axis=0, weights=root**2)).T * root for v in (x, e))
        ridge = np.linalg.solve(x @ x.T + lam * np.eye(len(x)), x @ y)
        return (y @ (ridge @ x)) / (y @ (np.linalg.lstsq(x.T, y, rcond=1e-9)[0] @ x))

    matched = [kept(name, Pipeline(name).fit(drawn)[0].penalty) for name in CONTENDERS]
    assert [matched_adjustment(drawn, name) for name in CONTENDERS] == pytest.approx(matched)
    assert np.ptp(matched) > 0.01
    equal = [kept(name, EquallyAdjusted(name).fit(drawn)[0].penalty) for name in CONTENDERS]
    assert equal == pytest.approx([np.mean(matched)] * 3)


@pytest.mark.parametrize("name", CONTENDERS)
def test_a_random_coding_is_ridge_on_mixed_columns_of_unit_variance(name):
    drawn, method = trial(), Recoded(name, seed="1", number=0, condition=200)
    plain, followed = drawn.design(name, "none"), drawn.outcome[0]
    every = plain.rows(np.full(500, 12))[:, 2:]
    change = np.linalg.inv(np.linalg.cholesky(np.cov(every.T, bias=True))).T @ method.mixing(drawn, 24)
    np.testing.assert_allclose((every @ change).var(axis=0), 1)
    rows = plain.rows(followed)
    mixed = Design(np.hstack([rows[:, :2], rows[:, 2:] @ change]), np.ones((1, 26)), plain.penalised)
    ridge = fit_hazard(mixed, np.ones(len(rows)), person_periods(drawn), edf=drawn.oracle.edf)
    fit, _ = method.fit(drawn)
    np.testing.assert_allclose(rows @ fit.coef, mixed.subject @ ridge.coef, atol=1e-4)
    assert max(np.linalg.cond(replace(method, number=n).mixing(drawn, 24)) for n in range(20)) < 200
    assert np.array_equal(method.mixing(drawn, 24), method.mixing(trial(seed=1), 24))
    assert not np.allclose(method.mixing(drawn, 24), replace(method, number=1).mixing(drawn, 24))


@pytest.mark.parametrize(
    "pipeline", [Pipeline("wide"), Pipeline("axis", "gram"), FreeMainEffects("hierarchical")]
)
def test_the_first_order_shrinkage_is_what_refitting_gives_when_the_penalty_is_slight(pipeline):
    drawn = trial(size=8000)
    drawn.oracle = replace(drawn.oracle, edf=25.5)
    predicted = Predicted(pipeline, 500)(drawn)
    design = pipeline.design(drawn)
    loose = pipeline.effect(drawn, design, drawn.fit(design, penalty=0.01)).estimate
    assert predicted["approximation"] == pytest.approx(
        loose - Pipeline("oracle")(drawn)["estimate"], abs=1e-5
    )
    assert predicted["shrinkage"] == pytest.approx(pipeline(drawn)["estimate"] - loose, rel=0.03)


def test_a_plasmode_trial_holds_rows_of_the_real_data():
    real = sm.datasets.randhie.load_pandas().data
    rows = plasmode.real_covariates(SETTINGS.revision.plasmode.covariates, SETTINGS.covariates)
    assert np.corrcoef(rows[1], np.log1p(real.mdvis))[0, 1] == pytest.approx(1)
    assert (rows[0].mean(), rows[0].std()) == pytest.approx((58, 11))
    assert rows[4].sum() == (real.hlthg + real.hlthf + real.hlthp).sum()
    drawn = trial(size=4000, world=plasmode.on_real_covariates(WORLD, rows))
    assert {tuple(row) for row in drawn.cohort.covariates.T.round(8)} <= {
        tuple(row) for row in rows.T.round(8)
    }
    np.testing.assert_allclose(np.corrcoef(drawn.cohort.covariates), np.corrcoef(rows), atol=0.06)


def test_source_trials_vary_as_samples_do_and_the_typical_one_is_their_centre():
    rng = np.random.default_rng(0)
    margins = [source_trials.as_published(WORLD, 40, rng).margins for _ in range(600)]
    assert np.std([m["age"].median for m in margins]) == pytest.approx(1.2533 * 11 / 40**0.5, rel=0.1)
    assert np.var([m["ipi"].count for m in margins]) == pytest.approx(40 * 0.4 * 0.6, rel=0.15)
    typical = source_trials.as_published(WORLD, 40, None).margins
    assert (typical["age"].median, typical["ipi"].count) == (pytest.approx(58), 16)
    kept = source_trials.with_extremes_of(WORLD.with_redrawn_margins(rng), WORLD).margins["age"]
    assert (kept.knots[1][0], kept.knots[1][-1]) == (21, 81)
    assert kept.median != 59


def test_the_variance_of_codings_is_not_counted_as_representations():
    rng = np.random.default_rng(0)
    means = (
        rng.normal(0, 0.5, (3000, 1, 1)) + np.array([[-0.1], [0], [0.1]]) + rng.normal(0, 0.3, (3000, 3, 3))
    )
    parts = nested_components(*(means + rng.normal(0, 0.2, (2, 3000, 1, 1))), 100, rng)
    for name, expected in {"mechanism": 0.25, "representation": 0.02 / 3, "coding": 0.09}.items():
        assert abs(parts[name][0] - expected) < 3 * parts[name][1:].std() < expected


def test_a_prediction_that_is_equal_within_worlds_has_no_skill_there():
    rng = np.random.default_rng(0)
    level, own = rng.normal(size=(200, 1)), rng.normal(0, 0.5, (200, 4))
    flat, halved = (agreement(level + share * own, level + own, ["ridge"] * 4, 50, rng) for share in (0, 0.5))
    assert flat["within"].value == pytest.approx(0)
    assert flat["skill"].value == pytest.approx(1 - np.mean(own**2) / np.var(level + own))
    assert halved["within"].value == pytest.approx(0.75)
    by_penalty = level + np.array([0, 0, 9, 9])
    assert agreement(by_penalty, by_penalty + own, list("aabb"), 50, rng)["within"].value == pytest.approx(0)


def test_three_of_five_needs_three():
    plan, rng = SETTINGS.analysis.model_copy(update={"resamples": 100}), np.random.default_rng(0)
    for kinder, clear in ((2, False), (3, True)):
        won = rng.random((400, 6)) < [0.5] + [0.9] * kinder + [0.1] * (5 - kinder)
        row = largest_contrast(won.astype(float), np.eye(6)[1:] - np.eye(6)[0], False, plan, rng, rank=3)
        assert (row["lower"] > 0, row["upper"] < 0) == (clear, not clear)


def test_the_words_for_what_became_of_a_contrast_and_a_verdict():
    cases = [(1, 1, "exceeds"), (-1, -1, "inconclusive"), (1, -1, "equivalent"), (1, 0, "inconclusive")]
    assert [fate(*case) for case in cases] == ["survives", "same_sign", "negligible", "unresolved"]
    assert fate(1, -1, "inconclusive") == "reverses"
    others = ("holds", "does_not_hold", "inconclusive")
    assert [survival("holds", other) for other in others] == ["survives", "changes", "unclear"]


def test_the_revision_shares_no_stream_and_no_world_with_the_published_campaigns():
    every = declare(study_settings.read(STUDY, is_pilot=True), "1")
    new, old = ([c for c in every if (c.name in revision.PART_OF) == later] for later in (True, False))
    assert [c.name for c in new] == list(revision.PART_OF)
    assert not {c.stream or c.name for c in new} & {c.stream or c.name for c in old}
    named = {
        c.name: {w.parameters.effect for w in c.conditions.values()} for c in every if "trip" not in c.name
    }
    assert not (named["fresh-worlds"] | named["first-order"]) & (named["worlds"] | named["structures"])


def test_a_view_is_the_table_of_a_campaign_with_only_those_methods():
    (campaign,) = [c for c in declare(study_settings.read(STUDY, is_pilot=True), "1") if c.name == "plasmode"]
    (name, world), methods, rng = (
        next(iter(campaign.conditions.items())),
        [*campaign.methods],
        np.random.default_rng(0),
    )
    outputs = {output: rng.uniform(size=(30, len(methods))) for output in campaign.outputs}
    row = campaign.summarise(world, Replications("1", "plasmode", name, tuple(methods), outputs, Counter()))
    table = Results(campaign, [{"condition": name} | {k: results.as_text(v) for k, v in row.items()}])
    truth = row["truth"]
    for view, method in (("published", "hierarchical"), ("lean", "lean"), ("free", "hierarchical-free")):
        expected = outputs["estimate"][:, methods.index(method)].mean() - truth
        for column in ("bias", "resampled_bias"):
            assert viewed(table, view).column(f"hierarchical.{column}") == pytest.approx(expected)
