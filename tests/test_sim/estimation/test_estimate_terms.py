"""The choice of the headline's terms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

from prereg.errors import BadInput
from sim import estimate
from sim.estimation import scores, selection
from sim.estimation.followup import FollowUp
from sim.estimation.terms import design_of, further_terms, linear_terms
from sim.survival.cohort import Cohort, Schema


def no_effect(n, irrelevant, on_arm, on_hazard, seed=0):
    """Treatment does nothing, so the true ΔRMST is zero. Only the first two covariates matter."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(2 + irrelevant, n))
    arm, death = rng.random(n) < expit(on_arm(x)), rng.exponential(25 * np.exp(-on_hazard(x)))
    covariates = {f"x{j}": row for j, row in enumerate(x)}
    return pd.DataFrame({"time": np.minimum(death, 30), "event": death < 30, "arm": arm, **covariates})


def run(frame):
    return estimate(
        frame, time="time", event="event", treatment="arm", covariates=frame.columns[3:], horizon=24, edf=3
    )


def as_cohort(frame):
    follow_up = FollowUp.of(frame.time.to_numpy(), frame.event.to_numpy(), 24, 6)
    names = tuple(frame.columns[3:])
    x, arm = frame[list(names)].to_numpy().T, frame.arm.to_numpy()
    return Cohort(Schema(names, names, 6), x, arm, follow_up.periods_at_risk, follow_up.event), follow_up


def u_shape(x):
    return 0.5 * (x[0] ** 2 - 1)


def test_irrelevant_covariates_do_not_switch_off_a_curve():
    results = [run(no_effect(400, 18, u_shape, u_shape, seed)) for seed in range(20)]
    assert np.mean([result.pipelines["kaplan-meier"].estimate for result in results]) < -1.5
    assert abs(np.mean([result.headline.estimate for result in results])) < 0.5  # its error is 0.2
    assert sum(result.headline.lower < 0 < result.headline.upper for result in results) >= 17


@pytest.mark.parametrize(
    ("on_arm", "on_hazard", "kind", "rows"),
    [
        (lambda x: 2 * u_shape(x), lambda x: 0 * x[0], "splines", (0,)),
        (lambda x: 0 * x[0], u_shape, "splines", (0,)),
        (lambda x: x[0] * x[1], lambda x: 0.3 * x[0] * x[1], "pairwise products", (0, 1)),
    ],
)
def test_a_term_is_admitted_for_its_effect_on_either(on_arm, on_hazard, kind, rows):
    first = selection.select(*as_cohort(no_effect(400, 10, on_arm, on_hazard))).needed[0]
    assert (first.kind, first.rows) == (kind, rows)


def test_a_threshold_leaves_no_bias_in_a_cohort_so_large_that_it_is_sampled():
    result = run(no_effect(40_000, 0, lambda x: 2.0 * (x[0] > 0.3) - 1, lambda x: 1.2 * (x[0] > 0.3)))
    assert "steps" in result.terms
    assert abs(result.headline.estimate) < 2.5 * result.headline.se < 0.3


def test_a_plain_confounder_with_no_room_is_refused(monkeypatch):
    monkeypatch.setattr(selection, "_MOST_TERMS", 0)
    with pytest.raises(BadInput, match=r"effects of 'x0'.* need more terms"):
        run(no_effect(400, 0, u_shape, u_shape))


def test_score_tests_are_those_of_statsmodels(monkeypatch):
    monkeypatch.setattr(scores, "_PENALTY", 1e-8)
    cohort, follow_up = as_cohort(no_effect(500, 0, u_shape, u_shape))
    x, arm, followed = cohort.standardised, cohort.treatment, cohort.periods_at_risk
    model = scores.Model(
        scores.Response(x, arm, 6, (~arm, arm), followed, cohort.event), linear_terms(cohort)
    )
    one_of_each = list({term.kind: term for term in further_terms(cohort, follow_up, [0, 1])}.values())
    assert len(one_of_each) == 9
    events = np.zeros(followed.sum())
    events[followed.cumsum() - 1] = cohort.event
    fit = sm.GLM(events, model.design.rows(followed), sm.families.Binomial()).fit()
    extras = design_of(one_of_each, x, arm, 6, ()).rows(followed).T
    expected = [np.ravel(fit.score_test(exog_extra=extra[:, None])[0])[0] for extra in extras]
    np.testing.assert_allclose(model.scores(one_of_each), expected, rtol=1e-4, atol=1e-6)
