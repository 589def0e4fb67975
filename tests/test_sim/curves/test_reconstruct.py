import csv
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight
from studies import prereg, write

from prereg.errors import BadInput
from sim.curves.reconstruct import reconstruct
from sim.survival.cox import hazard_ratios
from sim.survival.patients import Patients, period_hazards
from sim.survival.published import Published, publish
from sim.survival.reconstruction import reconstruct_arm
from sim.survival.reconstruction.digitised import tidy

# Ten patients an arm, none censored before time 8.
FILES = {
    "a.csv": "time,survival\n0,1\n1,0.9\n2,0.7\n3,0.6\n5,0.5\n6,0.3\n8,0.3\n",
    "b.csv": "time,survival\n0,1\n2.5,0.9\n4.5,0.8\n7,0.7\n8,0.7\n",
    "risk.csv": "time,a,b\n0,10,10\n4,6,9\n8,3,7\n",
}
A = Patients(np.array([1, 2, 2, 3, 5, 6, 6, 8, 8, 8.0]), np.arange(10) < 7)
B = Patients(np.array([2.5, 4.5, 7, *[8] * 7]), np.arange(10) < 3)
BOTH = ("--arm", "a=a.csv", "--arm", "b=b.csv", "--at-risk", "risk.csv")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, FILES))
    return tmp_path


def run(*arguments, **options):
    out = () if "--out" in arguments else ("--out", "out.csv")
    return prereg("reconstruct", *out, *arguments, **options)


def drawn(rng, n, median=12.0, ties=False):
    death, leaving = rng.exponential(median / np.log(2), n), rng.uniform(3, 36, n)
    time = np.minimum(death, leaving)
    return Patients(np.ceil(time) if ties else time, death <= leaving)


def arm(points, table, events=None, method="search"):
    return reconstruct_arm(Published(*np.array(points, float).T, *np.array(table).T, events), method)


def clicked(shown, kept):
    """Only these points of the curve, and its ends."""
    kept = np.union1d(np.arange(len(shown.time))[kept], [0, len(shown.time) - 1])
    return replace(shown, time=shown.time[kept], survival=shown.survival[kept])


def event_times(patients):
    return sorted(patients.time[patients.event])


def cox(arms):
    group = np.repeat(np.arange(len(arms)), [len(a.time) for a in arms])
    time, event = np.concatenate([a.time for a in arms]), np.concatenate([a.event for a in arms])
    return PHReg(time, np.eye(len(arms))[group][:, 1:], event, ties="efron").fit()


# The statistics


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("medians", [(12, 20), (12, 1, 40)])
def test_hazard_ratios_are_those_of_statsmodels(ties, medians):
    rng = np.random.default_rng(1)
    arms = [drawn(rng, 40, median, ties) for median in medians]
    ours, theirs = hazard_ratios(arms), cox(arms)
    assert [h.log for h in ours] == pytest.approx(theirs.params, abs=1e-7)
    assert np.log([h.interval for h in ours]) == pytest.approx(theirs.conf_int(), abs=1e-6)


def test_a_ratio_with_no_maximum_is_not_a_number_and_spares_the_others():
    quiet, late = Patients(B.time, np.zeros(10, bool)), Patients(B.time + 10, B.event)
    assert np.isnan([hazard_ratios(arms)[0].log for arms in ([A, quiet], [quiet, A], [A, late])]).all()
    first, second = hazard_ratios([A, quiet, B])
    assert np.isnan(first.log)
    assert second.log == pytest.approx(cox([A, B]).params[0])


def test_the_curve_and_its_median_are_those_of_statsmodels():
    patients = drawn(np.random.default_rng(2), 81, ties=True)
    theirs = SurvfuncRight(patients.time, patients.event)
    assert patients.curve.at(theirs.surv_times) == pytest.approx(theirs.surv_prob)
    assert patients.curve.median == theirs.quantile(0.5)


def test_without_censoring_the_median_and_rmst_are_the_samples():
    assert A.curve.median == np.median(A.time) == 5.5
    assert np.isnan(B.curve.median)
    assert A.curve.rmst(5.5) == pytest.approx(np.minimum(A.time, 5.5).mean())


def test_period_hazards_close_on_the_right_and_stop_with_the_follow_up():
    assert period_hazards(A, 2, 5) == pytest.approx([3 / 10, 1 / 7, 3 / 6, 0, np.nan], nan_ok=True)
    everyone = Patients(np.array([0, 2.1]), np.ones(2, bool))
    assert period_hazards(everyone, 0.7, 4) == pytest.approx([0.5, 0, 1, np.nan], nan_ok=True)


def test_publishing_rounds_the_curve_and_counts_those_followed_to_each_time():
    shown = publish(Patients(np.array([1.0, 2, 4]), np.array([True, False, False])), [0, 2, 5], total=True)
    assert (shown.time.tolist(), shown.survival.tolist()) == ([0, 1, 4], [1, 0.667, 0.667])
    assert (shown.at_risk.tolist(), shown.events) == ([3, 2, 0], 1)


# The methods


@pytest.mark.parametrize("method", ["search", "guyot"])
def test_uncensored_patients_come_back(method):
    rebuilt = reconstruct_arm(publish(A, [0, 4, 8]), method)
    assert sorted(rebuilt.patients.time) == A.time.tolist()
    assert event_times(rebuilt.patients) == event_times(A)


def test_guyot_by_hand():
    # 20 × 0.6 - 8 = 4 are censored, at 2, 4, 6 and 8. That leaves 19 at time 3, and round(19 × 0.2) = 4 events;
    # 13 at time 7, and round(13 × (1 - 0.6 / 0.789)) = 3 events; and 9 at time 10, one too many. So 5 are.
    patients = arm([(3, 0.8), (7, 0.6), (10, 0.6)], [(0, 20), (10, 8)], method="guyot").patients
    assert event_times(patients) == [3] * 4 + [7] * 3
    assert sorted(patients.time[~patients.event]) == pytest.approx([*np.arange(1, 6) * 10 / 6, *[10] * 8])


@pytest.mark.parametrize("table", [[0, 12, 24], [0]])
def test_exact_heights_give_the_number_at_risk_at_each_event(table):
    for seed in range(5):
        true = drawn(np.random.default_rng(seed), 60)
        patients = reconstruct_arm(publish(true, table, decimals=8)).patients
        assert event_times(patients) == event_times(true)
        assert patients.at_risk(event_times(true)).tolist() == true.at_risk(event_times(true)).tolist()


@pytest.mark.parametrize("seed", range(60))
def test_the_table_and_the_total_are_met_whatever_the_noise(seed):
    rng = np.random.default_rng(seed)
    true = drawn(rng, rng.choice([1, 3, 20, 150]), rng.choice([2, 12, 200]), ties=seed % 3 == 0)
    times = np.arange(0, rng.uniform(1, 45), rng.choice([3, 10]))
    noise, decimals = rng.choice([0, 0.001, 0.002]), rng.choice([2, 3, 6])
    patients = reconstruct_arm(
        publish(true, times, decimals=decimals, noise=noise, rng=rng, total=True)
    ).patients
    assert [(patients.time >= t).sum() for t in times] == [(true.time >= t).sum() for t in times]
    assert patients.event.sum() == true.event.sum()
    assert patients.time.min() >= 0


@pytest.mark.parametrize("noise", [0, 0.001])
def test_the_search_has_under_half_of_guyots_error(noise):
    rng, errors = np.random.default_rng(3), []
    for _ in range(40):
        arms = [drawn(rng, 80), drawn(rng, 80, 18)]
        shown = [publish(true, [0, 12, 24], noise=noise, rng=rng) for true in arms]
        rebuilt = ([reconstruct_arm(s, method).patients for s in shown] for method in ("search", "guyot"))
        errors.append([abs(hazard_ratios(r)[0].log - hazard_ratios(arms)[0].log) for r in rebuilt])
    search, guyot = np.mean(errors, axis=0)
    assert search < guyot / 2


@pytest.mark.parametrize("every", [2, 3])
def test_skipped_steps_are_several_events_and_not_early_censoring(every):
    for seed in range(6):
        true = drawn(np.random.default_rng(seed), 120)
        shown = clicked(publish(true, [0]), slice(None, None, every))
        rebuilt = reconstruct_arm(shown)
        assert rebuilt.patients.event.sum() == pytest.approx(true.event.sum(), rel=0.1)
        assert "give the total with --events" in rebuilt.notes[-1]
    for settled in (publish(true, [0]), replace(shown, events=int(true.event.sum()))):
        assert "--events" not in "".join(reconstruct_arm(settled).notes)


@pytest.mark.parametrize(("table", "within"), [([0, 12, 24], 0.02), ([0], 0.05)])
def test_steps_merged_at_random_keep_their_events(table, within):
    rng, errors = np.random.default_rng(6), []
    for _ in range(12):
        true = drawn(rng, 200)
        shown = publish(true, table, noise=0.0005, rng=rng)
        kept = np.diff(shown.time, append=np.inf) > rng.uniform(0, 0.5, len(shown.time))
        errors.append(reconstruct_arm(clicked(shown, kept)).patients.event.sum() / true.event.sum() - 1)
    assert np.abs(errors).mean() < within


def test_steps_that_hide_their_events_ask_for_the_total():
    true, times = drawn(np.random.default_rng(7), 500), np.linspace(0, 35, 20)
    assert "could be out by" in reconstruct_arm(Published(times, true.curve.at(times), [0], [500])).notes[-1]


@pytest.mark.parametrize("method", ["search", "guyot"])
def test_a_mistyped_count_is_refused(method):
    shown = publish(drawn(np.random.default_rng(8), 140), [0, 4, 8, 12, 16])

    def typed(*counts):
        return reconstruct_arm(replace(shown, at_risk=np.array(counts)), method)

    with pytest.raises(BadInput, match="mistyped: 280, where the curve's first steps imply about 136"):
        typed(280, *shown.at_risk[1:])
    with pytest.raises(BadInput, match="mistyped: 1,400, where the curve's first steps imply about 136"):
        typed(1400, *shown.at_risk[1:])
    with pytest.raises(BadInput, match="too many for 4 patients"):
        typed(*shown.at_risk[:2], 4, 2, 1)


@pytest.mark.parametrize(("table", "noise"), [([0, 1, 12], 0), ([0, 12, 24], 0.003), ([0], 0)])
def test_a_digit_too_many_is_refused_though_the_steps_are_few_or_blurred(table, noise):
    rng = np.random.default_rng(9)
    for size in (30, 100, 300):
        shown = publish(drawn(rng, size), table, noise=noise, rng=rng)
        assert len(reconstruct_arm(shown).patients.time) == size
        with pytest.raises(BadInput, match="looks mistyped"):
            reconstruct_arm(replace(shown, at_risk=np.append(10 * size, shown.at_risk[1:])))


def test_follow_up_that_is_cut_at_the_curves_end_does_not_run_out_before():
    rng, errors = np.random.default_rng(10), []
    for _ in range(30):
        deaths = [rng.exponential(mean, 100) for mean in (40, 60)]
        exits = np.minimum(rng.exponential(200, (2, 100)), 24)
        arms = [Patients(np.minimum(d, e), d <= e) for d, e in zip(deaths, exits, strict=True)]
        shown = [publish(true, np.arange(0, 24, 3)) for true in arms]
        rebuilt = ([reconstruct_arm(s, method).patients for s in shown] for method in ("search", "guyot"))
        errors.append([abs(hazard_ratios(r)[0].log - hazard_ratios(arms)[0].log) for r in rebuilt])
    search, guyot = np.mean(errors, axis=0)
    assert search < guyot


@pytest.mark.parametrize("ties", [False, True])
def test_top_corners_give_the_true_events_or_a_question(ties):
    rng, settled = np.random.default_rng(11), 0
    for _ in range(10):
        true = drawn(rng, 50, 20, ties)
        feet = publish(true, [0, 6, 12, 18, 24])
        tops = replace(feet, survival=np.append(1, feet.survival[:-1]), corners=None)
        expected = event_times(reconstruct_arm(feet).patients)
        expected = [time for time in expected if time < feet.time[-1]]  # a drop at the last point is not seen
        assert event_times(reconstruct_arm(replace(tops, corners="top")).patients) == expected
        with suppress(BadInput):
            assert event_times(reconstruct_arm(tops).patients) == expected
            settled += 1
    assert settled >= 5


def test_a_curve_that_stops_long_before_the_table_is_refused():
    shown = publish(drawn(np.random.default_rng(12), 200), [0, 6, 12, 18, 24])
    early = shown.time < 10
    with pytest.raises(BadInput, match="Digitise the rest"):
        reconstruct_arm(replace(shown, time=shown.time[early], survival=shown.survival[early]))


@pytest.mark.parametrize(("start", "stop", "named"), [(0, 6, True), (18, 18.1, False), (20, 24, False)])
def test_a_true_table_with_heavy_censoring_is_taken(start, stop, named):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        death = rng.exponential(25, 600)
        leaving = np.where(rng.random(600) < 0.9, rng.uniform(start, stop, 600), 29)
        shown = publish(Patients(np.minimum(death, leaving), death <= leaving), [0, 6, 12, 18, 24])
        assert ("more than is usual" in "".join(reconstruct_arm(shown, "guyot").notes)) == named


def test_a_large_arm_keeps_to_its_curve():
    rng = np.random.default_rng(4)
    true = drawn(rng, 4000)
    patients = reconstruct_arm(publish(true, [0, 12, 24], decimals=4, noise=0.0005, rng=rng)).patients
    times = np.arange(1.0, 30)
    assert patients.curve.at(times) == pytest.approx(true.curve.at(times), abs=0.003)
    assert patients.event.sum() == pytest.approx(true.event.sum(), rel=0.02)


@pytest.mark.parametrize("change", [-3, 3])
def test_a_total_that_strains_the_curve_is_met_and_reported(change):
    true = Patients(np.minimum(np.arange(1.0, 101), 60), np.arange(100) < 50)
    rebuilt = reconstruct_arm(replace(publish(true, [0, 30, 60]), events=50 + change))
    assert rebuilt.patients.event.sum() == 50 + change
    assert not rebuilt.table_errors.any()
    assert "contradicts the curve, which implies about 50" in rebuilt.notes[-1]
    with pytest.raises(BadInput, match="Check that the total is of this endpoint"):
        reconstruct_arm(replace(rebuilt.published, events=50 + 8 * change))


def test_a_slight_contradiction_is_named_and_the_table_still_met():
    rebuilt = arm([(2, 0.9), (7, 0.78), (12, 0.7), (15, 0.7)], [(0, 100), (5, 90), (10, 80), (15, 70)])
    assert "between times 5 and 10" in rebuilt.notes[-1]
    assert "at most 78 of 90, but the table has 80" in rebuilt.notes[-1]
    assert event_times(rebuilt.patients) == [2] * 10 + [7] * 10 + [10] * 2 + [12] * 8


@pytest.mark.parametrize(("read_at", "count", "side"), [(5.96, 100, "after"), (6.04, 70, "before")])
def test_a_cliff_misread_across_a_time_of_the_table_is_moved_back(read_at, count, side):
    rebuilt = arm([(read_at, 0.7), (12, 0.7)], [(0, 100), (6, count), (12, 70)])
    assert event_times(rebuilt.patients) == pytest.approx([6] * 30, abs=0.001)
    assert f"comes {side} that count" in rebuilt.notes[-1]


@pytest.mark.parametrize(
    ("table", "events", "words"),
    [
        ([(0, 50), (4, 40), (8, 38)], None, "contradicts the curve between times 4 and 8"),
        ([(0, 50), (4, 0)], None, "between times 4 and 9: .* nobody is at risk"),
        ([(0, 50), (4, 20), (8, 22)], None, "rises from 20 to 22 between times 4 and 8"),
        ([(0, 50), (4, 20.5)], None, "at time 4 is 20.5"),
        ([(0, 50), (4, -1)], None, "at time 4 is -1"),
        ([(1, 50)], None, "does not start at time 0"),
        ([(0, 0)], None, "has 0 patients"),
        ([(0, 10**6)], None, "from 1 to 100,000"),
        ([(0, 50)], 51, "50 patients cannot have 51 events"),
    ],
)
def test_impossible_counts_are_refused(table, events, words):
    with pytest.raises(BadInput, match=words):
        arm([(2, 0.8), (6, 0.5), (9, 0.5)], table, events)


def test_events_at_time_zero_are_reported():
    rebuilt = arm([(-0.1, 0.98), (5, 0.9), (10, 0.9)], [(0, 100), (10, 90)])
    assert event_times(rebuilt.patients) == [0] * 2 + [5] * 8
    assert "2 events at time 0" in rebuilt.notes[-1]


# Digitisers


@pytest.mark.parametrize(
    ("points", "repair"),
    [
        ([(0, 100), (2, 80), (4, 50), (9, 50)], "percentage"),
        ([(2, 0.8), (4, 0.5), (9, 0.5)], "starting point"),
        ([(-0.1, 1), (2, 0.8), (4, 0.5), (9, 0.5)], "1 negative time"),
        ([(0, 1.004), (2, 0.8), (4, 0.5), (9, 0.5)], "1 survival value"),
        ([(9, 0.5), (0, 1), (4, 0.5), (2, 0.8)], "Sorted"),
        ([(0, 1), (2, 1), (2, 0.8), (4, 0.8), (4, 0.5), (9, 0.5)], "2 upper corners"),
        ([(0, 1), (2, 0.8), (4, 0.49), (9, 0.51)], "1 rise; the largest was 0.02, at time 9"),
    ],
)
def test_each_repair_is_made_and_reported(points, repair):
    curve, repairs = tidy(*np.array(points, float).T)
    assert np.array([curve.time, curve.survival]) == pytest.approx(
        np.array([[0, 2, 4, 9], [1, 0.8, 0.5, 0.5]])
    )
    assert [repair in words for words in repairs] == [True]


def test_corners_read_in_the_wrong_order_still_make_one_step():
    curve, _ = tidy(np.array([0, 2.02, 1.98, 9]), np.array([1, 1, 0.7, 0.7]))
    assert curve.at(np.array([1.9, 2.1])) == pytest.approx([1, 0.7])


def test_jitter_on_a_long_plateau_invents_no_deaths():
    time = np.linspace(0, 30, 3000)
    survival = np.where(time < 5, 1, 0.8) + np.random.default_rng(5).normal(0, 0.002, 3000)
    patients = reconstruct_arm(Published(time, survival, [0, 15], [100, 80])).patients
    assert event_times(patients) == pytest.approx([5] * 20, abs=0.05)


# The command


def test_the_command_prints_and_writes_the_trial(folder):
    theirs = cox([A, B])
    ratio, (low, high) = np.exp(theirs.params[0]), np.exp(theirs.conf_int()[0])
    said = [
        f"b against a: {ratio:.3f} (95% interval {low:.4f} to {high:.2f})",
        f"differ by {np.log(ratio / 0.3):+.3f}",
        "risk table met exactly at all 3 times; total of 7 events met exactly",
    ]
    printed = run(*BOTH, "--events", "a=7", "--published-hr", 0.3, saying=said).output.splitlines()
    assert [" ".join(line.split()) for line in printed[:3]] == [
        "Arm Patients Events Median RMST to 8",
        "a 10 7 5.5 4.9",
        "b 10 3 not reached 7",
    ]
    written = pd.read_csv("out.csv")
    assert written.to_dict("list") == {
        "time": [*A.time, *B.time],
        "event": [*A.event, *B.event],
        "arm": [*"a" * 10, *"b" * 10],
    }
    frames = {name: pd.read_csv(f"{name}.csv") for name in "ab"}
    assert reconstruct(frames, pd.read_csv("risk.csv")).to_frame().equals(written)


def test_the_corners_are_asked_for_where_nothing_settles_them(folder):
    write(folder, {"top.csv": "time,survival\n1,1\n2,0.9\n3,0.7\n5,0.6\n6,0.5\n8,0.3\n"})
    alone = "--arm", "a=top.csv", "--size", "a=10"
    run(*alone, expect=2, saying="look like the top corners")
    run(*alone, "--corners", "a=top")
    assert pd.read_csv("out.csv").query("event == 1").time.tolist() == event_times(A)
    run("--arm", "a=top.csv", *BOTH[2:], "--corners", "a=top", expect=2, saying="--corners b=foot")


def test_a_first_count_that_looks_mistyped_can_be_confirmed(folder):
    write(folder, {"risk.csv": FILES["risk.csv"].replace("0,10,10", "0,100,10")})
    run(*BOTH, expect=2, saying="looks mistyped: 100")
    run(*BOTH, "--size", "a=100")
    assert pd.read_csv("out.csv").arm.value_counts()["a"] == 100


def test_the_horizon_stops_with_the_digitised_curves(folder):
    write(folder, {"risk.csv": FILES["risk.csv"] + "12,2,4\n16,0,0\n"})
    run(*BOTH, saying="RMST to 8\n")


def test_a_published_ratio_of_the_arms_swapped_is_recognised(folder):
    run(*BOTH, "--published-hr", np.exp(-cox([A, B]).params[0]), saying="the other way round")


def test_one_arm_or_three_and_sizes_for_a_table(folder):
    alone = run("--arm", "a=a.csv", "--size", "a=10", saying="There is no risk table. Assumed")
    assert "Cox" not in alone.output
    run(*BOTH, "--arm", "age>=65=a.csv", "--size", "age>=65=10", saying="age>=65 against a: 1.00 ")


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("b.csv", "0,1\n2.5,0.9\n4.5,0.8\n7,0.7\n8,0.7\n", "no header"),
        ("b.csv", ",x,y\n0,2.5,90\n1,4.5,80\n2,7,70\n3,8,70\n", "as an index"),
        ("b.csv", "1,2.5,0.9\n2,4.5,0.8\n3,7,0.7\n4,8,0.7\n", "as an index"),
        ("b.csv", "Survival,Months\n0.9,2.5\n0.8,4.5\n0.7,7\n0.7,8\n", "time from column 'Months'"),
        ("b.csv", "time,n.risk,surv\n2.5,10,.9\n4.5,9,.8\n7,8,.7\n8,7,.7\n", "survival from 'surv'"),
        ("b.csv", FILES["b.csv"] + "6,\n", "1 point with a blank; the first is at b.csv, line 7"),
        ("risk.csv", "B,Months,A\n7,8,3\n10,0,10\n9,4,6\n", "in order of time"),
        ("risk.csv", FILES["risk.csv"] + "12,,\n", "1 blank count of 'a', at time 12"),
        ("risk.csv", "0,10,10\n4,6,9\n8,3,7\n", "Took its columns as time, then 'a', 'b'"),
        ("risk.csv", "arm,time,n.risk\na,0,10\na,4,6\na,8,3\nb,0,10\nb,4,9\nb,8,7\n", "at all 3 times"),
    ],
)
def test_other_layouts_give_the_same_patients(folder, name, text, said):
    run(*BOTH)
    expected = (folder / "out.csv").read_text()
    write(folder, {name: text})
    run(*BOTH, saying=said)
    assert (folder / "out.csv").read_text() == expected


@pytest.mark.parametrize(
    ("files", "arguments", "said"),
    [
        ({"b.csv": "t,p\n0,0\n2,0.1\n5,0.3\n"}, (), "Arm 'b' (b.csv): The curve rises from 0 at time 0"),
        ({"b.csv": "t,p\n0,1\n2,1.4\n"}, (), "outside the axes"),
        ({"b.csv": "t,p\n0,1\n"}, (), "no point after time 0"),
        ({"b.csv": "t,p\n0,1\n2,inf\n"}, (), "line 3 is infinite"),
        ({"b.csv": "t,p\n0,1\n2,O.9\n3,0.8\n"}, (), "line 3"),
        ({"b.csv": "t,u,v\n0,1,1\n2,0.9,0.8\n"}, (), "should have two columns"),
        ({"b.csv": "t,s,arm\n0,1,x\n2,0.9,y\n"}, (), "a file of its own"),
        ({"risk.csv": "time,a,c\n0,10,10\n"}, (), "no numbers at risk for 'b'"),
        ({"risk.csv": "time,0,4,8\na,10,6,3\nc,10,9,7\n"}, (), "has no row for 'b'"),
        ({"risk.csv": "time,a,b\n4,6,9\n"}, (), "--size a=N"),
        ({"risk.csv": FILES["risk.csv"] + "4,5,9\n"}, (), "two numbers at risk for 'a' at time 4"),
        ({"risk.csv": FILES["risk.csv"] + ",2,2\n"}, (), "line 5 has a number at risk but no time"),
        ({}, ("--size", "a=11"), "10 patients by the risk table, and a size of 11"),
        ({}, ("--events", "c=1"), "no arm 'c'"),
        ({}, ("--events", "a=many"), "not a valid integer"),
        ({}, ("--arm", "a=b.csv"), "given twice"),
        ({}, ("--arm", "b.csv"), "as NAME=CURVE.csv"),
        ({}, ("--arm", "c=none.csv", "--size", "c=5"), "none.csv"),
        ({}, ("--published-hr", "nan"), "a positive number"),
        ({}, ("--plot", "plot.bmp"), ".png"),
        ({}, ("--out", "./risk.csv"), "would overwrite risk.csv"),
        ({}, ("--out", "same.svg", "--plot", "same.svg"), "would overwrite same.svg"),
        ({}, ("--out", "."), "not a regular file"),
    ],
)
def test_bad_input_is_a_sentence_and_changes_no_file(folder, files, arguments, said):
    write(folder, files)
    run(*BOTH, *arguments, expect=2, saying=said)
    assert {path.name: path.read_text() for path in folder.iterdir()} == FILES | files


def test_a_name_is_neither_a_formula_nor_mathtext(folder):
    name = r"+$\oops$"
    run("--arm", f"{name}=a.csv", "--size", f"{name}=10", "--plot", "plot.svg")
    assert set(pd.read_csv("out.csv").arm) == {f"'{name}"}
    assert name in (folder / "plot.svg").read_text()


def test_the_command_loads_no_heavy_library(folder):
    script = (
        "import sys; from prereg.cli import main; import sim.commands.reconstruct_cli\n"
        "assert 'numpy' not in sys.modules\n"
        "main(standalone_mode=False)\n"
        "assert not {'scipy', 'numba', 'pandas', 'statsmodels', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, "reconstruct", *BOTH, "--out", "out.csv"], check=True)


# The reference data


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_round_trips_have_under_half_of_ipdfromkms_error(reference):
    home, errors = reference / "km/round-trip", []
    truths = {row["dataset"]: row for row in rows(home / "truth.csv")}
    for peer in rows(home / "ipdfromkm_results.csv"):
        data, truth = home / peer["dataset"], truths[peer["dataset"]]
        events = {name: int(truth[f"events_{name}"]) for name in ("control", "treated")}
        curves = {
            name: data / f"{name}{'_corners' * (peer['curve'] == 'both_corners')}.csv" for name in events
        }
        trial = reconstruct(
            curves, data / "at_risk.csv", events=events if peer["total_events_given"] == "TRUE" else {}
        )
        assert {name: a.patients.event.sum() for name, a in trial.arms.items()} == events
        assert not any(a.table_errors.any() for a in trial.arms.values())
        errors.append(
            [
                trial.hazard_ratios["treated"].log - float(truth["true_log_hr"]),
                float(peer["abs_log_hr_error"]),
            ]
        )
    ours, theirs = np.abs(errors).mean(axis=0)
    assert ours < theirs / 2


def test_the_cox_fit_is_that_of_r(reference):
    for truth in rows(reference / "km/round-trip/truth.csv"):
        table = pd.read_csv(reference / "km/round-trip" / truth["dataset"] / "true_ipd.csv")
        (ratio,) = hazard_ratios(
            [Patients(g.time.to_numpy(float), g.status.to_numpy(bool)) for _, g in table.groupby("arm")]
        )
        assert [ratio.log, ratio.se] == pytest.approx(
            [float(truth["true_log_hr"]), float(truth["se_log_hr"])]
        )


@pytest.mark.parametrize("method", ["search", "guyot"])
def test_digitised_trials_stand_beside_the_published_and_the_peers_ratios(reference, method):
    for peer in filter(lambda row: row["hr"], rows(reference / "km/digitised/peer_results.csv")):
        home, variant = reference / "km/digitised" / peer["trial"], peer["variant"]
        control = "control_digitizeit_dense.csv" if variant == "dense_control" else "control.csv"
        table = home / f"{variant if variant.startswith('at_risk') else 'at_risk'}.csv"
        trial = reconstruct(
            {"control": home / control, "treated": home / "treated.csv"}, table, method=method
        )
        assert trial.hazard_ratios["treated"].ratio == pytest.approx(float(peer["hr"]), abs=0.015)
        assert trial.hazard_ratios["treated"].ratio == pytest.approx(float(peer["published_hr"]), abs=0.06)
        assert max(np.abs(a.curve_errors).max() for a in trial.arms.values()) < 0.02


def test_a_single_arm_in_guyots_own_layout(reference):
    home = reference / "km/digitised/single_arm"
    trial = reconstruct({"x": home / "Checkmate_067_S3A_Nivolumab.csv"}, home / "Checkmate_067_At_Risk.csv")
    table = pd.read_csv(home / "Checkmate_067_At_Risk.csv")
    assert trial.arms["x"].patients.at_risk(table.trisk).tolist() == table.nrisk.tolist()
    assert np.abs(trial.arms["x"].curve_errors).max() < 1 / 80


def test_the_awkward_curves(reference):
    home = reference / "km/awkward"
    flat, open_end, rise = (
        reconstruct({"x": home / f"{name}.csv"}, home / f"{name}.at_risk.csv").arms["x"]
        for name in ("flat-tail", "open-end", "rise")
    )
    within = flat.patients.event[(flat.patients.time >= 30) & (flat.patients.time < 36)]
    assert (within.sum(), (~within).sum()) == (1, 14)
    assert (len(open_end.patients.time), open_end.patients.event.sum()) == (10, 4)
    assert "outlasts the risk table" in open_end.notes[0]
    assert "1 rise; the largest was 0.06, at time 3" in rise.notes[0]
    comma = reconstruct({"x": home / "decimal-comma.csv"}, sizes={"x": 10}).arms["x"]
    assert event_times(comma.patients) == [1.5, 3.25]
