import io

import numpy as np
import pandas as pd
import pytest
from references import RSIMSUM, rsimsum_answers
from scipy import stats
from studies import prereg, rows

USUAL = ("--estimate", "b", "--se", "se", "--truth", "0", "--method", "method", "--replication", "id")


@pytest.fixture
def results():
    rng = np.random.default_rng(5)
    shared = rng.normal(size=200)
    return pd.concat(
        pd.DataFrame({"id": range(200), "method": name, "b": shared + rng.normal(0, noise, 200), "se": 1.0})
        for name, noise in (("old", 0.5), ("new", 0.2))
    ).reset_index(drop=True)


@pytest.fixture
def summarise(tmp_path):
    def run(frame, *options, **expected):
        frame.to_csv(tmp_path / "results.csv", index=False)
        done = prereg(
            "summarise", tmp_path / "results.csv", *(options or USUAL), "--format", "csv", **expected
        )
        if done.exit_code == 0:
            found = pd.read_csv(io.StringIO(done.stdout))
            return found.set_index(list(found.columns[: list(found.columns).index("value")])).sort_index()
        return None

    return run


@pytest.mark.parametrize("case", RSIMSUM, ids=lambda case: case[1])
def test_agrees_with_rsimsum_whatever_the_order_of_the_rows(reference, summarise, case):
    source, _, replication, estimate, method, base, by, truth, has_se, level = case
    data = pd.read_csv(reference / f"rsimsum/{source}.csv").sample(frac=1, random_state=1)
    if isinstance(truth, dict):
        data["true"], truth = data["par"].map(truth), "true"
    options = ["--estimate", estimate, "--truth", truth, "--method", method, "--replication", replication]
    options += [
        "--reference",
        base,
        "--level",
        level,
        *(["--se", "se"] * has_se),
        *(f"--by={column}" for column in by),
    ]
    ours = summarise(data, *options)
    theirs = rsimsum_answers(reference, case).set_index([*by, method, "stat"]).sort_index()
    assert list(ours.index) == list(theirs.index)
    np.testing.assert_allclose(ours["value"], theirs["est"], rtol=1e-10, atol=1e-10)
    loose = ours.index.get_level_values("measure") == "relprec"
    np.testing.assert_allclose(ours["mcse"][~loose], theirs["mcse"][~loose], rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(ours["mcse"][loose], theirs["mcse"][loose], atol=1e-6)


def test_rows_are_paired_by_id_so_that_neither_a_shuffle_nor_a_missing_row_matters(summarise, results):
    pd.testing.assert_frame_equal(
        summarise(results), summarise(results.sample(frac=1, random_state=0)), check_exact=True
    )
    found = summarise(results.drop(3), saying="some replications have no row")
    wide = results.drop(3).pivot(index="id", columns="method", values="b")
    ratio, rho = wide["new"].drop(3).var() / wide["old"].var(), wide.corr().iloc[0, 1]
    assert found.loc[("old", "relprec"), "mcse"] == pytest.approx(200 * ratio * ((1 - rho**2) / 198) ** 0.5)
    assert list(found.xs("nsim", level=1)["value"]) == [200, 199]
    unpaired = summarise(results, *USUAL[:-2], saying="cannot be paired")
    assert np.isnan(unpaired.loc[("old", "relprec"), "mcse"])


def test_relative_precision_uses_the_data_sets_where_both_succeeded_if_rows_are_paired(summarise, results):
    failed = (results["method"] == "new") & (results["b"].abs() > 1.5)
    results["b"] = results["b"].mask(failed)
    wide = results.pivot(index="id", columns="method", values="b")
    paired, unpaired = (summarise(results, *usual).loc["old", "relprec"] for usual in (USUAL, USUAL[:-2]))
    for row, variance in ((paired, wide.dropna().var()), (unpaired, wide.var())):
        assert row["value"] == pytest.approx(100 * (variance["new"] / variance["old"] - 1))
    assert paired["note"] == f"leaves out {failed.sum()} with no result from the reference"
    assert unpaired["note"] == "its error needs --replication"
    assert np.isnan(unpaired["mcse"])


def test_a_truth_that_varies_by_row_inflates_no_error(summarise, results):
    shift = 100.0 * results["id"]
    moved = summarise(
        results.assign(b=results["b"] + shift, true=shift), *USUAL[:4], "--truth", "true", *USUAL[6:]
    )
    for measure in ("bias", "empse", "mse", "relprec", "relerror", "cover", "becover"):
        np.testing.assert_allclose(
            *(f.xs(measure, level=1)[["value", "mcse"]] for f in (moved, summarise(results))), atol=1e-8
        )


def test_a_missing_limit_is_a_failure_if_the_method_gives_limits_elsewhere(summarise, tmp_path):
    frame = pd.DataFrame(
        {"b": [0.1, 0.2, 5, 0.3, 0.4], "lo": [-1, -np.inf, 4, None, -1], "hi": [1, 1, 6, 1, None], "m": "a"}
    )
    frame = pd.concat([frame, frame.assign(m="none", lo=np.nan, hi=np.nan)])
    options = "--estimate", "b", "--truth", 0, "--lower", "lo", "--upper", "hi", "--method", "m"
    found = summarise(frame, *options, "--tables", tmp_path, saying="failed and left out: 2, first at line 5")
    assert list(found.loc["a"].loc[["nsim", "bias", "cover"], "value"]) == pytest.approx([3, 5.3 / 3, 2 / 3])
    assert found.loc[("none", "bias"), "value"] == pytest.approx(1.2)
    failures = [(row["failed"], row["causes"]) for row in rows(tmp_path / "failures.csv")]
    assert failures == [("2", "NoInterval=2"), ("0", "")]


def test_blank_degrees_of_freedom_give_normal_intervals(summarise):
    frame = pd.DataFrame({"b": [1.95, 1.97, 1.97, 0], "se": 1, "df": [None, None, 10, None]})
    found = summarise(frame, *USUAL[:6], "--df", "df", saying="given normal intervals: 3")
    assert list(found.loc[["nsim", "cover"], "value"]) == [4, 0.75]


def test_variances_are_taken_as_such_and_never_as_standard_errors(summarise, results):
    results = results.assign(b=results["b"] / 10, se=np.linspace(0.09, 0.12, 400))
    expected, others = summarise(results), (*USUAL[:2], *USUAL[4:])
    for name in ("var", "varHat", "se2", "u"):
        frame = results.assign(**{name: results["se"] ** 2})
        pd.testing.assert_frame_equal(summarise(frame, *others, "--variance", name), expected)
        summarise(frame, *others, "--se", name, expect=2, saying="Give it to --variance")
    for name in ("u", "se_var1"):
        pd.testing.assert_frame_equal(
            summarise(results.rename(columns={"se": name}), *others, "--se", name), expected
        )
    summarise(results, *others, "--variance", "se", expect=2, saying="Give it to --se")
    summarise(results, *USUAL, "--variance", "se", expect=2, saying="not both")


def test_levels_of_the_truth_are_never_pooled(summarise, results, monkeypatch):
    frame = pd.concat(results.assign(true=true, b=results["b"] + true) for true in (0, 3))
    options = *USUAL[:4], "--truth", "true", *USUAL[6:]
    power = (frame["b"].abs() > stats.norm.ppf(0.975)).groupby([frame["true"], frame["method"]]).mean()
    assert list(summarise(frame, *options).xs("power", level=2)["value"]) == pytest.approx(list(power))
    summarise(frame[50:], *options, expect=2, saying="add --by true")
    monkeypatch.setenv("PREREG_REPLICATIONS", "200")
    assert list(summarise(frame[50:], *options).xs("nsim", level=2)["value"]) == [200, 150, 200, 200]


@pytest.mark.parametrize(("trials", "flags"), [(40, ()), (1, ("--truth-varies",))])
def test_a_truth_that_is_drawn_may_repeat_its_values(summarise, results, trials, flags):
    true = np.tile(np.random.default_rng(0).binomial(trials, 0.4, 200), 2)
    options = *USUAL[:4], "--truth", "true", *USUAL[6:], *flags
    found = summarise(results.assign(true=true, b=results["b"] + true), *options)
    assert list(found.xs("bias", level=1)["value"]) == pytest.approx(
        list(results.groupby("method")["b"].mean())
    )


@pytest.mark.parametrize(("column", "code"), [("b", -99), ("se", 999)])
def test_a_code_for_a_missing_value_is_refused(summarise, results, column, code):
    results.loc[3, column] = code
    summarise(results, expect=2, saying=f"line 5: the value in '{column}' looks like a code")


def test_degrees_of_freedom_give_t_intervals(summarise):
    frame = pd.DataFrame({"b": [2.5, 2.5, 2.5, 0], "se": 1, "df": [3, 5, 6, 50]})
    assert summarise(frame, *USUAL[:6], "--df", "df").loc["cover", "value"] == 0.75


def test_three_of_three_is_not_certain(summarise, tmp_path):
    found = summarise(pd.DataFrame({"b": [0.1, -0.2, 0.3], "se": 1}), *USUAL[:6], saying="is not certain")
    assert list(found.loc["cover", ["lower", "upper"]]) == pytest.approx(
        stats.binomtest(3, 3).proportion_ci(method="wilson")
    )
    prereg("summarise", tmp_path / "results.csv", *USUAL[:6], saying="cover: Wilson 0.438 to 1")


def test_impossible_rows_are_refused_and_failed_ones_counted(summarise, results, tmp_path):
    def changed(column, value):
        frame = results.copy()
        frame.loc[10, column] = value
        return frame

    summarise(changed("se", -1), expect=2, saying="line 12: the standard error in 'se' is negative")
    summarise(changed("id", 11), expect=2, saying="line 12 and line 13 are duplicates")
    summarise(changed("method", None), expect=2, saying="line 12: 'method' is empty")
    summarise(results, *USUAL, "--reference", "nwe", expect=2, saying="Choose from 'new', 'old'")
    summarise(pd.concat([results, results[:2]]), *USUAL[:-2], saying="2 rows repeat another's results")
    options = *USUAL, "--tables", tmp_path / "tables"
    found = summarise(
        changed("se", np.inf), *options, saying="infinite estimate or standard error, counted as failed"
    )
    assert found.loc[("old", "modelse"), "value"] == 1
    assert [row["causes"] for row in rows(tmp_path / "tables/failures.csv")] == ["", "Infinite=1"]
    summarise(results, *options, expect=2, saying="would be lost")


def test_a_methods_name_is_no_formula(summarise, results):
    assert ("'=1+1", "bias") in summarise(results.replace({"method": {"old": "=1+1"}})).index


def test_a_zip_plot_changes_colour_at_the_coverage(summarise, results, tmp_path):
    found = summarise(results, *USUAL, "--level", 0.6, "--tables", tmp_path)
    zipped = pd.read_csv(tmp_path / "zip.csv").query("method == 'old'")
    covers = ((zipped["lower"] <= 0) & (zipped["upper"] >= 0)).to_numpy()
    assert list(covers) == sorted(covers, reverse=True)
    assert covers.mean() == pytest.approx(found.loc[("old", "cover"), "value"], abs=0.006)


def test_a_method_that_gives_no_standard_error_keeps_its_other_measures(summarise, results, tmp_path):
    found = summarise(
        results.assign(se=results["se"].where(results["method"] == "new")), saying="no standard error"
    )
    pd.testing.assert_series_equal(
        found.loc["old", "bias"], summarise(results).loc["old", "bias"], check_dtype=False
    )
    assert ("old", "cover") not in found.index
