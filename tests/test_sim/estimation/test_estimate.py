import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit
from scipy.stats import norm, qmc
from statsmodels.duration.survfunc import SurvfuncRight

from prereg.cli.commands import main
from prereg.errors import BadInput
from sim.estimation import estimate as estimating
from sim.estimation.estimate import estimate
from sim.estimation.extremes import gross
from sim.estimation.followup import FollowUp
from sim.survival.design import Design
from sim.survival.fit import fit_hazard
from sim.survival.gformula import g_formula

COLUMNS = {"time": "time", "event": "event", "treatment": "arm", "horizon": 24}


def rate(x, z, treated):
    return 0.04 * np.exp(0.6 * x + 0.2 * x**2 + 0.5 * z - 0.5 * treated)


def cohort(n=400, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=n), rng.random(n) < 0.4
    treated = rng.random(n) < expit(0.9 * x + 0.6 * z - 0.3)
    death, loss = rng.exponential(1 / rate(x, z, treated)), rng.exponential(60, n)
    return pd.DataFrame(
        {
            "time": np.minimum(death, loss),
            "event": (death <= loss).astype(int),
            "arm": treated.astype(int),
            "x": x,
            "z": z.astype(int),
            "site": rng.choice(["north", "south", "east"], n),
        }
    )


def run(frame, **options):
    return estimate(frame, **{**COLUMNS, "covariates": ["x", "z", "site"], **options})


def area(curve, horizon):
    before = curve.surv_times < horizon
    return np.append(1, curve.surv_prob[before]) @ np.diff(
        curve.surv_times[before], prepend=0, append=horizon
    )


def test_periods_on_boundaries_and_censoring_inside_them():
    time = np.array([0, 0.1, 0.3, 0.31, 0.04, 0.15, 0.24, 9]) + 1e-16
    follow_up = FollowUp.of(time, np.array([1, 1, 1, 1, 0, 0, 0, 0], dtype=bool), 0.3, 3)
    assert follow_up.periods_at_risk.tolist() == [1, 1, 3, 3, 0, 2, 2, 3]
    assert follow_up.event.tolist() == [True] * 3 + [False] * 5


@pytest.mark.parametrize("n", [60, 500])  # the smaller has periods with no event
def test_the_saturated_fit_is_kaplan_meier_on_the_periods(n):
    frame = cohort(n).assign(time=lambda f: 2 * np.ceil(f.time / 2))
    result = run(frame, covariates=[])
    curves = [SurvfuncRight(g.time, g.event) for _, g in frame.groupby("arm")]
    for name in ("unpenalised", "kaplan-meier-periods", "kaplan-meier"):
        assert result.pipelines[name].estimate == pytest.approx(
            area(curves[1], 24) - area(curves[0], 24), abs=1e-6
        )
    # The delta method on the fit, and Greenwood's formula, share no code.
    assert result.headline.se == pytest.approx(result.pipelines["kaplan-meier"].se, rel=1e-5)
    steps = np.searchsorted(curves[1].surv_times, result.headline.times, side="right")
    np.testing.assert_allclose(result.headline.treated, np.append(1, curves[1].surv_prob)[steps], atol=1e-7)


def test_the_headline_removes_confounding_and_periods_add_no_bias():
    frame = cohort(30_000)
    rates = [rate(frame.x, frame.z, treated) for treated in (1, 0)]
    truth = np.subtract(*(np.mean(-np.expm1(-24 * r) / r) for r in rates))
    result = run(frame, edf=6, periods=6)
    crude, on_periods = result.pipelines["kaplan-meier"], result.pipelines["kaplan-meier-periods"]
    assert abs(result.headline.estimate - truth) < 3 * result.headline.se < 0.35
    assert truth - crude.estimate > 2
    assert truth - result.pipelines["wide"].estimate > 0.5
    assert on_periods.estimate == pytest.approx(crude.estimate, abs=0.05)
    assert on_periods.se == pytest.approx(crude.se, rel=0.03)
    assert result.overlap.balance["x"][0] > 0.5
    assert abs(result.overlap.balance["x"][1]) < 0.05


def test_on_equal_periods_the_standardisation_is_the_g_formula():
    frame = cohort(5000)
    follow_up = FollowUp.of(4 * np.ceil(frame.time.to_numpy() / 4), frame.event.to_numpy() == 1, 24, 6)
    period = np.column_stack([np.ones((6, 2)), np.arange(6)])
    design = Design(np.column_stack([np.ones(5000), frame.arm, frame.x]), period, [0, 0, 1])
    fit, arms = fit_hazard(*follow_up.observed(design), penalty=50), [design.setting(1, a) for a in (1, 0)]
    ours, theirs = follow_up.standardise(fit, arms), g_formula(fit, *arms, 4)
    assert (ours.estimate, ours.se) == pytest.approx((theirs.estimate, theirs.se))


def u_shaped(n=2000):
    """No effect, and confounding that a straight line misses."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=n)
    death = rng.exponential(25 * np.exp(-0.5 * np.minimum(x**2, 5)))
    arm = rng.random(n) < expit(0.8 * (x**2 - 1))
    return pd.DataFrame({"time": np.minimum(death, 30), "event": death < 30, "arm": arm, "x": x})


@pytest.mark.parametrize("rare", [("a", "b"), ("count",), ("by_arm",)])
def test_a_separated_term_takes_no_other_with_it(rare):
    frame = u_shaped()
    row, spared = frame.index, ~frame.event & (frame.index < 20)
    frame["a"], frame["b"] = (row % 30 == 1) | spared, (row % 30 == 2) | spared
    frame["count"] = np.where(spared, 2, row % 30 == 1)
    frame["by_arm"] = row % 5 == 0
    if rare == ("by_arm",):
        frame.loc[frame.by_arm & frame.arm, ["time", "event"]] = 30, False
    result = run(frame, covariates=["x", *rare], edf=3.5)
    assert "splines" in result.terms
    if rare == ("by_arm",):  # a group that treatment protects wholly: its term stays, at the limit
        untreated = 25 * np.exp(-0.5 * np.minimum(frame.x**2, 5))
        truth = np.mean(frame.by_arm * (24 + untreated * np.expm1(-24 / untreated)))
        assert result.headline.lower < truth < result.headline.upper
        assert "'by_arm' has no events" in " ".join(result.cautions)
    else:
        assert abs(result.headline.estimate) < 2.5 * result.headline.se < 1


def test_a_covariate_with_few_values_is_adjusted_for_each():
    rng = np.random.default_rng(0)
    stage = rng.integers(1, 4, 2000)
    death, arm = rng.exponential(np.where(stage == 2, 10, 40)), rng.random(2000) < 0.3 + 0.4 * (stage == 2)
    frame = pd.DataFrame({"time": death, "event": 1, "arm": arm, "stage": stage})
    result = run(frame, covariates=["stage"], edf=2.5)
    assert (
        abs(result.headline.estimate) < 2.5 * result.headline.se < -result.pipelines["kaplan-meier"].estimate
    )


def early(speed, n):
    """A cured fraction, and the rest die early. Sobol's points leave little noise."""
    u = qmc.Sobol(4, seed=1).random(n).T
    x = norm.ppf(u[0])
    arm, rates = u[1] < expit(x), speed * np.exp(0.8 * x - [[0.7], [0]])
    death = np.where(u[2] < 0.3, 30, -np.log(u[3]) / np.where(arm, *rates))
    frame = pd.DataFrame({"time": np.minimum(death, 30), "event": death < 30, "arm": arm, "x": x})
    return run(frame, covariates=["x"], edf=3.5), 0.7 * np.subtract(*(-np.expm1(-24 * rates) / rates)).mean()


def test_early_events_get_finer_periods():
    result, truth = early(1, 2**14)
    assert result.headline.estimate == pytest.approx(truth, abs=0.06)
    assert result.headline.times[1] < 0.5
    assert not result.cautions


@pytest.mark.parametrize(("speed", "n"), [(1, 128), (20, 1024), (1e5, 1024)])
def test_crowded_events_are_estimated_within_the_error(speed, n):
    result, truth = early(speed, n)
    assert abs(result.headline.estimate - truth) < result.headline.se


def test_few_periods_do_not_coarsen_the_headline():
    frame = cohort(2000)
    assert run(frame, periods=2, edf=4).headline.estimate == pytest.approx(
        run(frame, edf=4).headline.estimate
    )


@pytest.mark.parametrize("first", [0, 0.1])
def test_events_on_a_few_dates_get_a_period_each(first):
    # Each arm has its own dates of visits, which equal periods would not tell apart.
    frame = cohort(3000).assign(time=lambda f: 6 * np.floor(f.time / 6) + first + 1.8 * f.arm)
    curves = [SurvfuncRight(g.time, g.event) for _, g in frame.groupby("arm")]
    expected = area(curves[1], 24) - area(curves[0], 24)
    assert run(frame, covariates=[], edf=3).headline.estimate == pytest.approx(expected, abs=1e-5)


def test_periods_are_doubled_until_they_reproduce_kaplan_meier(monkeypatch):
    frame = cohort(3000).assign(time=lambda f: 2 * np.floor(f.time / 2) + f.time % 2 / 2 + f.arm)
    result = run(frame, covariates=[], edf=3)
    crude = result.pipelines["kaplan-meier"]
    assert len(result.headline.times) > 24
    assert result.headline.estimate == pytest.approx(crude.estimate, abs=crude.se / 3)
    monkeypatch.setattr(estimating, "MAX_CELLS", 3000 * 24)
    with pytest.raises(BadInput, match="moves the Kaplan-Meier difference"):
        run(frame, covariates=[], edf=3)


def test_the_interval_allows_for_few_events_in_an_arm():
    frame = cohort()
    kept = frame.index[(frame.arm == 1) & (frame.event == 1) & (frame.time < 24)][:4]
    frame["event"] *= (frame.arm == 0) | frame.index.isin(kept)
    result = run(frame, covariates=[], edf=3)
    for name, quantile in (("unpenalised", 2.776), ("kaplan-meier", 1.960)):  # from tables of t
        found = result.pipelines[name]
        assert (found.upper - found.lower) / 2 / found.se == pytest.approx(quantile, abs=1e-3)


@pytest.mark.parametrize(("value", "rows"), [(9999, 1), (999, 80), (-99, 3), (6500, 1)])
def test_a_gross_outlier_is_refused(value, rows):
    frame = cohort().assign(x=lambda f: (60 + 10 * f.x).round())
    frame.loc[4 : 3 + rows, "x"] = value
    with pytest.raises(BadInput, match=f"row 5: column 'x' has {value}, .* --keep-extremes"):
        run(frame)


def test_an_outlier_that_is_kept_does_not_decide_the_fit():
    frame = cohort(2000)
    spoilt = frame.assign(x=frame.x.mask(frame.index == frame.time.idxmax(), 9999))
    clean, kept = run(frame, edf=5), run(spoilt, edf=5, keep_extremes="x")
    assert kept.headline.estimate == pytest.approx(clean.headline.estimate, abs=clean.headline.se / 2)
    assert kept.overlap.balance["x"][0] == pytest.approx(clean.overlap.balance["x"][0], abs=0.02)


@pytest.mark.parametrize("n", [50, 2000])
def test_heavy_tails_are_not_outliers(n):
    rng = np.random.default_rng(0)
    for _ in range(20):
        costs = rng.lognormal(7, 1.5, n).round() * (rng.random(n) < 0.2)
        for values in (rng.lognormal(0, 2, n), rng.pareto(1, n), rng.negative_binomial(0.2, 0.1, n), costs):
            assert not gross(values).any()


@pytest.mark.parametrize(
    ("treated", "reference", "plain"),
    [
        ("CAR-T", "SOC", True),
        ("drug", "Standard of care", True),
        ("active", "comparator", True),
        ("exposed", "not exposed", True),
        ("experimental", "warfarin", True),
        ("B", "A", True),
        ("Arm 2", "Arm 1", True),
        ("yes", "no", True),
        ("warfarin", "apixaban", False),
        ("usual care", "placebo", False),
    ],
)
def test_the_reference_is_recognised_or_cautioned(treated, reference, plain):
    frame = cohort().assign(arm=lambda f: f.arm.map({1: treated, 0: reference}))
    result = run(frame, edf=5)
    assert result.reference.label == reference
    assert ("--reference" not in " ".join(result.cautions)) == plain
    assert not run(frame, edf=5, reference=reference).cautions


@pytest.mark.parametrize("name", ["event_free", "Living", "no_event", "RelapseFree"])
def test_a_column_named_for_survival_needs_its_event_value(name):
    with pytest.raises(BadInput, match="--event-value"):
        run(cohort().rename(columns={"event": name}), event=name)


def test_order_units_and_codings_change_nothing():
    frame = cohort().assign(time=lambda f: np.ceil(f.time), x=lambda f: f.x.round())
    expected = run(frame).table()
    pd.testing.assert_frame_equal(
        run(frame.sample(frac=1, random_state=1), covariates=["site", "z", "x"]).table(),
        expected,
        check_exact=True,
    )
    arm = frame.arm.map({0: "placebo", 1: "drug"})
    for event in (frame.event + 1, frame.event.map({0: "No", 1: "Yes"}), frame.event == 1):
        other = frame.assign(event=event, arm=arm, time=frame.time / 10, x=frame.x * 1e9 + 5, same=7)
        result = run(other, horizon=2.4, covariates=["x", "z", "site", "same"])
        np.testing.assert_allclose(10 * result.table().estimate, expected.estimate, atol=1e-5)
        assert "Constant, so left out: 'same'." in result.notes
    assert run(frame, reference=1).headline.estimate == pytest.approx(-expected.estimate[0])


def test_the_trace_is_matched_or_said_not_to_be():
    pipelines = run(cohort(), edf=9).pipelines
    for name in ("wide", "axis", "hierarchical"):
        assert pipelines[name].reached
        assert pipelines[name].spectrum.sum() == pytest.approx(9)
    assert pipelines["grid"].reached is False


def test_complete_cases_are_counted():
    frame = cohort()
    result = run(frame.assign(x=frame.x.mask(frame.index < 7)), complete_cases=True)
    assert result.headline.estimate == run(frame[7:]).headline.estimate
    assert "Left out 7 of 400 rows" in result.cautions[0]


def test_a_repeated_covariate_changes_no_headline():
    frame = cohort(120)
    result = run(frame.assign(zz=1 - frame.z), covariates=["z", "zz"])
    assert result.headline.estimate == pytest.approx(run(frame, covariates=["z"]).headline.estimate)
    assert any("does without 'zz'" in note for note in result.notes)


@pytest.mark.parametrize(
    ("change", "caution"),
    [
        (
            lambda f: f.assign(site=f.site.mask((f.event == 0) & (f.index < 60), "west")),
            "'site' has no events",
        ),
        (lambda f: f.assign(site=f.site.mask((f.arm == 0) & (f.index < 60), "west")), "Only one arm has"),
        (lambda f: f.assign(x=f.x + 2 * f.arm), "Overlap is poor"),
    ],
)
def test_cautions(change, caution):
    assert not run(cohort(), edf=5).cautions
    assert caution in " ".join(run(change(cohort())).cautions)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.assign(x=f.x.mask(f.index == 4)), {}, "'x': 1 missing, first at the data frame, row 5"),
        (lambda f: f.assign(x=f.x.astype(object).mask(f.index == 4, "<5")), {}, "row 5: '<5'"),
        (lambda f: f.assign(time=f.time - 1), {}, "zero or more"),
        (lambda f: f.assign(event=f.index % 3), {}, "--event-value"),
        (lambda f: f.rename(columns={"event": "CNSR"}), {"event": "cnsr"}, "--event-value"),
        (lambda f: f.assign(event=f.event * f.arm), {}, "Arm '0' has no event"),
        (lambda f: f.assign(arm=f.site), {}, "must hold two arms"),
        (lambda f: f.assign(z=f.arm), {}, "'z' tells which arm"),
        (lambda f: f.assign(x=f.x + 20 * f.arm), {}, "'x' above all"),
        (lambda f: f.assign(x=f.time, event=1), {}, "predicted perfectly from 'x'"),
        (lambda f: f.assign(site=[f"p{i}" for i in f.index]), {}, "400 categories"),
        (lambda f: f, {"horizon": 1000}, "before the horizon"),
        (lambda f: f, {"horizon": np.nan}, "above zero"),
        (lambda f: f, {"edf": 90}, "No representation reaches"),
        (lambda f: f, {"reference": "c"}, "no value 'c'"),
        (lambda f: f, {"covariates": ["arm"]}, "named twice"),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(BadInput, match=message):
        run(change(cohort()), **options)


def test_the_size_limit(monkeypatch):
    monkeypatch.setattr(estimating, "MAX_CELLS", 400 * (24 + 20) - 1)
    with pytest.raises(BadInput, match="the limit is"):
        run(cohort())


def test_the_command_prints_data_apart_from_remarks_and_plots_any_label(tmp_path):
    frame = cohort()
    frame.assign(arm=frame.arm.map({0: "$\\oops{$", 1: "=1+1"})).to_csv(tmp_path / "c.csv", index=False)
    words = ["estimate", str(tmp_path / "c.csv"), "--covariates", "x, z,site"]
    words += [f"--{key}={value}" for key, value in COLUMNS.items()]
    done = CliRunner().invoke(main, [*words, "--format", "csv", "--plot", str(tmp_path / "p.svg")])
    table, expected = pd.read_csv(io.StringIO(done.stdout)), run(frame).table()
    columns = ["pipeline", "estimate", "se", "lower", "upper", "edf"]
    pd.testing.assert_frame_equal(table[columns], expected[columns])
    assert "does not rule out hidden confounding" in done.stderr
    assert "oops" in (tmp_path / "p.svg").read_text()
    assert f"{expected.estimate[0]:+.3f} (95%" in " ".join(CliRunner().invoke(main, words).stdout.split())


def test_help_loads_no_numerical_library():
    code = "import sys, sim.commands.estimate_cli; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_veterans_trial(reference):
    path = reference / "km/round-trip/veteran/true_ipd.csv"
    result = estimate(path, time="time", event="status", treatment="arm", horizon=365)
    areas = [area(SurvfuncRight(g.time, g.status), 365) for _, g in pd.read_csv(path).groupby("arm")]
    assert result.pipelines["kaplan-meier"].estimate == pytest.approx(areas[1] - areas[0])
    assert result.headline.estimate == pytest.approx(areas[1] - areas[0], abs=0.1 * result.headline.se)


def test_nhefs_shows_the_covariate_that_quitting_itself_sets(reference):
    options = {"time": "survtime", "event": "death", "treatment": "qsmk", "horizon": 120}
    names = ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71"]
    path = reference / "nhefs/nhefs.csv"
    assert not estimate(path, covariates=names, **options).cautions
    result = estimate(path, covariates=[*names, "smkintensity82_71"], **options)
    assert "Overlap is poor" in result.cautions[0]
    assert result.treated.events + result.reference.events == 318
