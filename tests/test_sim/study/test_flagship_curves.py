"""The flagship, given curves. These are made up, from known hazards."""

import tomllib

import numpy as np
import pytest
from scipy.special import expit
from studies import CHECKOUT

from prereg.errors import BadInput
from sim.study.analysis import claims, rebuilt_curves
from sim.study.model import baseline, study_settings

STUDY = tomllib.loads((CHECKOUT / "protocol.toml").read_text())["study"]


@pytest.fixture
def curves(tmp_path):
    """Exponential arms of a thousand, with a hazard ratio of 0.4, followed for 25 months."""
    for name, rate in (("control", 0.05), ("treated", 0.02)):
        survival = np.arange(1000, 1000 * np.exp(-25 * rate), -1) / 1000
        np.savetxt(tmp_path / name, np.column_stack([-np.log(survival) / rate, survival]), "%.5f", ",")
    return {
        "arms": {name: str(tmp_path / name) for name in ("control", "treated")},
        "sizes": {"control": 1000, "treated": 1000},
    }


def test_a_claim_about_a_trial_is_judged_once_its_curves_are_supplied(curves):
    def verdicts(trials):
        plan = study_settings.read(study_settings.overlaid(STUDY, {"guyot": {"trials": trials}}))
        plan = plan.model_copy(update={"claims": [claim for claim in plan.claims if claim.topic == "Guyot"]})
        judged = claims.tables(plan, {"published_curves": list(rebuilt_curves.published(plan))})
        return [row["verdict"] for row in judged["replication"]]

    assert verdicts({}) == ["untestable", "untestable"]
    supplied = {"TRANSFORM": {"curves": curves, "published_hr": 0.4}, "ZUMA-7": {"curves": curves}}
    assert verdicts(supplied) == ["holds", "does_not_hold"]


def test_the_baseline_hazard_can_come_from_a_curve(curves):
    world = baseline.with_baseline(study_settings.read(STUDY | {"baseline_curve": curves})).world(
        "randomised", "ZUMA-7", 10
    )
    in_time = [not term.x for term in world.mechanism.hazard]
    hazards = expit(world.parameters.baseline + world.time_effects[:, in_time].sum(axis=1))
    np.testing.assert_allclose(hazards, 1 - np.exp(-0.1), rtol=0.04)
    with pytest.raises(BadInput, match="before the horizon"):
        baseline.with_baseline(study_settings.read(STUDY | {"baseline_curve": curves, "period_months": 3}))
