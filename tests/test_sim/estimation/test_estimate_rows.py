"""Which rows of a table are patients, and which arms are compared."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from statsmodels.duration.survfunc import SurvfuncRight

from prereg.cli.commands import main
from prereg.errors import BadInput
from sim import estimate

COLUMNS = {"time": "stop", "event": "died", "treatment": "arm", "horizon": 20, "edf": 3}


def trial(n=120, arms=("control", "high"), seed=0):
    rng = np.random.default_rng(seed)
    arm = np.arange(n) % len(arms)
    death, loss = rng.exponential(15 + 8 * arm), rng.uniform(10, 60, n)
    stop = np.ceil(10 * np.minimum(death, loss)) / 10
    return pd.DataFrame({"id": np.arange(n), "arm": np.array(arms)[arm], "stop": stop, "died": death <= loss})


def visits(every=6):
    """The trial, with a row for each stretch of a patient's follow-up."""
    rows = [
        (p.id, p.arm, start, min(start + every, p.stop), p.died and p.stop <= start + every)
        for p in trial().itertuples()
        for start in np.arange(0, p.stop, every)
    ]
    return pd.DataFrame(rows, columns=["id", "arm", "start", "stop", "died"])


def run(frame, **options):
    return estimate(frame, **COLUMNS | options)


def rmst(frame, arm):
    curve = SurvfuncRight(*frame.loc[frame.arm == arm, ["stop", "died"]].to_numpy(float).T)
    before = curve.surv_times < 20
    return np.append(1, curve.surv_prob[before]) @ np.diff(curve.surv_times[before], prepend=0, append=20)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f, "repeats the 'id' .* hold 120 ids"),
        (lambda f: f.assign(USUBJID="S-" + f.id.astype(str)).drop(columns="id"), "repeats the 'USUBJID'"),
        (lambda f: f.drop(columns="start").rename(columns={"id": "Nummer"}), "repeats the 'Nummer'"),
        (lambda f: f.drop(columns="start").set_index("id"), "repeats the 'id'"),
        (lambda f: f.drop(columns="id"), "starts where another stops"),
        (lambda f: f.drop(columns="id").rename(columns={"start": "von"}), "from 'von' .* several rows"),
    ],
)
def test_several_rows_for_a_patient_are_refused(change, message, shuffled):
    frame = change(visits())
    with pytest.raises(BadInput, match=message):
        run(frame.sample(frac=1, random_state=0) if shuffled else frame)


def test_a_single_copied_row_is_named():
    frame = trial()
    with pytest.raises(BadInput, match="row 121 repeats the 'id' of row 8"):
        run(pd.concat([frame, frame[7:8]]))


def test_a_repeat_is_seen_in_a_row_that_is_left_out():
    frame = trial(arms=("control", "high", "low"))
    frame.loc[2, "id"] = 1  # moved from one dose to the other
    with pytest.raises(BadInput, match="repeats the 'id'"):
        run(frame, treated="high", reference="control")


def test_named_ids_are_checked_and_overrule_the_guess():
    frame = trial().assign(id=lambda f: f.id // 2)  # numbered afresh in each arm
    for ids in ((), "id"):
        with pytest.raises(BadInput, match="repeats the 'id'"):
            run(frame, id=ids)
    assert run(frame, id=["arm", "id"]).headline.estimate == run(trial()).headline.estimate
    with pytest.raises(BadInput, match="row 3: the id in 'id' is missing"):
        run(trial().assign(id=lambda f: f.id.mask(f.id == 2)), id="id")


@pytest.mark.parametrize("ids", [(), "id"])
def test_delayed_entry_is_refused(ids):
    with pytest.raises(BadInput, match="Delayed entry"):
        run(trial().assign(entry=lambda f: f.stop / 3), id=ids)


@pytest.mark.parametrize("seed", range(10))
def test_ordinary_columns_are_not_taken_for_ids_or_starts(seed):
    rng, frame = np.random.default_rng(seed), trial(seed=seed).assign(stop=lambda f: np.ceil(f.stop))
    other = frame.assign(
        site_id=frame.id % 24,  # each in one arm, as in a cluster trial
        pair=frame.id // 2,
        rare=1 * (rng.random(120) < 0.05),
        lines=rng.poisson(0.4, 120),
        age=rng.integers(30, 90, 120),
        days=30 * frame.stop,
        last_seen=frame.stop.mask(frame.died),
        start_year=rng.integers(2001, 2009, 120),
        note=rng.choice(["ok", "OK", ""], 120),
        long_id=2**60 + frame.id,
    ).rename(columns={"id": "row", "long_id": "id"})
    assert run(other.sort_values("stop")).headline.estimate == run(frame).headline.estimate


def test_clinics_with_rare_events_are_not_taken_for_patients():
    frame = trial(1000).assign(clinic=lambda f: f.id % 60, died=lambda f: f.died & (f.id < 50))
    assert run(frame).treated.patients == 500


def test_two_arms_of_three(tmp_path):
    frame = trial(180, ("control", "high", "low"))
    frame.loc[1, "stop"] = np.nan  # in the arm that is left out
    result = run(frame, treated="low", reference="control")
    expected = rmst(frame, "low") - rmst(frame, "control")
    assert result.pipelines["kaplan-meier"].estimate == pytest.approx(expected)
    assert (result.treated.patients, result.reference.patients) == (60, 60)
    frame.to_csv(tmp_path / "trial.csv", index=False)
    words = ["estimate", str(tmp_path / "trial.csv"), *(f"--{k}={v}" for k, v in COLUMNS.items())]
    done = CliRunner().invoke(
        main, [*words, "--treated=low", "--reference=control", "--id=id", "--format=csv"]
    )
    assert pd.read_csv(io.StringIO(done.stdout), index_col=0).estimate["kaplan-meier"] == pytest.approx(
        expected
    )
    assert "Left out 60 rows with 'high'" in done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "control"}, "Pick two with --treated and --reference"),
        ({"treated": "low", "reference": "Low"}, "both name 'low'"),
        ({"treated": "mid", "reference": "low"}, "no value 'mid'. Give --treated"),
    ],
)
def test_a_pair_of_arms_must_be_plain(options, message):
    with pytest.raises(BadInput, match=message):
        run(trial(arms=("control", "high", "low")), **options)


def test_the_treated_arm_alone_settles_two_arms():
    assert run(trial(), treated="control").headline.estimate == pytest.approx(-run(trial()).headline.estimate)


def test_a_third_outcome_is_censoring_only_if_named_so():
    frame = trial()
    coded = frame.assign(died=np.where(frame.died, "dead", np.where(frame.id % 3, "alive", "moved")))
    for censored in ((), "alive"):
        with pytest.raises(BadInput, match=r"'moved'.* competing event"):
            run(coded, event_value="dead", censored=censored)
    result = run(coded, event_value="dead", censored=["alive", "moved"])
    assert result.headline.estimate == run(frame).headline.estimate
