import io

import numpy as np
import pandas as pd
import pytest
from studies import prereg

import sim

B = ("--estimate", "b", "--se", "se", "--truth", "0")
PAIRED = ("--method", "method", "--replication", "id")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def results():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"id": [*range(40)] * 2, "method": ["a"] * 40 + ["z"] * 40, "se": 1.0})
    return frame.assign(b=rng.normal(size=80), p=rng.uniform(0, 0.3, 80), auc=rng.uniform(size=80))


def summarise(frame, *options, **expected):
    frame.to_csv("results.csv", index=False)
    done = prereg("summarise", "results.csv", *options, "--format", "csv", **expected)
    if done.exit_code:
        return None
    prereg("summarise", "results.csv", *(o for o in options if not str(o).startswith("--tables")))
    found = pd.read_csv(io.StringIO(done.stdout), dtype=str, keep_default_na=False)
    found = found.set_index(list(found.columns[: list(found.columns).index("value")])).sort_index()
    return found.assign(**{name: pd.to_numeric(found[name]) for name in ("value", "mcse")})


def test_a_file_for_each_job(results):
    for job, part in results.groupby(results["id"] // 20):
        part.assign(id=part["id"] % 20).to_csv(f"job_{job}.csv.gz", index=False)
    jobs = "summarise", "job_0.csv.gz", "job_1.csv.gz", *B, *PAIRED
    prereg(*jobs, expect=2, saying=("job_0.csv.gz, line 2 and job_1.csv.gz, line 2", "--replication file"))
    results.to_csv("all.csv", index=False)
    whole = prereg("summarise", "all.csv", *B, *PAIRED).stdout
    assert prereg(*jobs, "--replication", "file").stdout == whole


def test_a_wide_file_gives_what_the_long_one_does(results):
    results.loc[3, "b"] = np.nan
    wide = results.pivot(index="id", columns="method", values=["b", "se", "p", "auc"])
    names = {"b": "b_{method}", "se": "b_{method}_se", "p": "{method}.p", "auc": "auc_{method}"}
    wide.columns = [names[what].format(method=method) for what, method in wide.columns]
    options = "--estimate", names["b"], "--se", names["se"], "--p", names["p"], "--output", names["auc"]
    pd.testing.assert_frame_equal(
        summarise(wide.assign(b_true=0), *options, "--truth", "b_true", saying="first at line 5"),
        summarise(results, *B, *PAIRED, "--p", "p", "--output", "auc"),
    )
    misspelt = wide.rename(columns={"b_a_se": "b_aa_se"})
    summarise(misspelt, *options, expect=2, saying="'b_aa_se' in results.csv belongs to none of the methods")
    summarise(wide, "--estimate", "est_{method}", expect=2, saying="No column of results.csv fits")


def test_a_factor_is_blank_where_it_does_not_apply(results):
    results["variance"] = [None] * 40 + ["model", "robust"] * 20
    means = results.fillna("").groupby(["variance", "method"])["b"].mean()
    found = summarise(results, *B, "--method", "method", "--by", "variance").xs("bias", level="measure")
    assert found["value"].to_dict() == pytest.approx(means.to_dict())
    found = summarise(results, *B, "--method", "method", "--method", "variance").xs("bias", level="measure")
    assert found["value"].to_dict() == pytest.approx(
        dict(zip(["a", "z/model", "z/robust"], means, strict=True))
    )
    results.loc[50, "variance"] = None
    summarise(results, *B, *PAIRED, "--by", "variance", expect=2, saying="line 52: 'variance' is empty")


def test_p_values_and_outputs_need_no_estimate(results):
    results.loc[0, "p"], results.loc[1, "auc"] = np.nan, np.nan
    results["cover"] = np.where(results["b"] > 0, "TRUE", "FALSE")
    options = "--p", "p", "--alpha", 0.05, "--alpha", 0.1, "--output", "auc", "--output", "cover"
    found, kept = summarise(results, *options, *PAIRED).loc["a"], results[1:40]
    expected = {"nsim": 39, "auc": kept["auc"].mean(), "mean_cover": (kept["b"] > 0).mean()}
    expected |= {f"reject_{at}": (kept["p"] <= at).mean() for at in (0.05, 0.1)}
    assert found["value"].to_dict() == pytest.approx(expected)
    rate = expected["reject_0.1"]
    assert found.loc["reject_0.1", "mcse"] == pytest.approx(np.sqrt(rate * (1 - rate) / 39))
    assert found.loc["auc", "mcse"] == pytest.approx(kept["auc"].sem())
    assert found.loc["nsim", "note"] == "of 40: NoPValue=1"
    assert summarise(results[:40], "--output", "auc").loc["nsim", "note"] == "of 40: NoOutput=1"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "Give --estimate, --p or --output"),
        (("--p", "b"), "is not between 0 and 1"),
        (("--p", "se"), "looks like decisions"),
        (("--p", "p", "--truth", "0"), "Give --estimate"),
        (("--estimate", "b", "--alpha", "0.1"), "the p-values with --p"),
        ((*B, "--truth", "1"), "--truth is given more than once"),
        (("--estimate", "b", "--estimand", "method", "--truth", "y=1"), "There is no estimand 'y'"),
    ],
)
def test_options_that_do_not_fit_are_refused(results, options, message):
    summarise(results, *options, expect=2, saying=message)


def test_each_estimand_has_its_own_truth_or_none(results):
    both = pd.concat([results.assign(term="slope", true=1), results[:40].assign(term="ratio")])
    options = "--estimate", "b", "--se", "se", "--estimand", "term", *PAIRED
    found = summarise(both, *options, "--truth", "true")
    pd.testing.assert_frame_equal(found, summarise(both, *options, "--truth", "slope=1"))
    assert found.loc[("slope", "z", "bias"), "value"] == pytest.approx(results["b"][40:].mean() - 1)
    assert found.loc[("ratio", "a", "thetamean"), "mcse"] == pytest.approx(results["b"][:40].sem())
    assert {"bias", "cover"}.isdisjoint(found.loc["ratio", "a"].index)
    assert set(found.loc["ratio"].index.get_level_values("method")) == {"a"}


def test_the_tables_compare_methods_on_the_same_data_sets(results):
    results.loc[:4, "b"] = np.nan
    summarise(results.sample(frac=1, random_state=1), *B, *PAIRED, "--tables=tables")
    wide = results.pivot(index="id", columns="method", values="b").dropna()
    gap = pd.read_csv("tables/differences.csv").set_index("measure").loc["bias"]
    gaps = wide["z"] - wide["a"]
    assert [gap["value"], gap["mcse"]] == pytest.approx([gaps.mean(), gaps.sem()])
    common = pd.read_csv("tables/sensitivity.csv").query("measure == 'bias'")
    assert common["value"].tolist() == pytest.approx(wide.mean().tolist())


def test_the_tables_are_those_that_simulate_writes(tmp_path, monkeypatch):
    def answer(name, scale):
        def method(values):
            if name == "z" and values[0] > 1:
                raise ValueError
            return [
                {
                    "estimand": estimand,
                    "estimate": value * scale,
                    "se": 0.5,
                    "p": abs(np.sin(value)),
                    "auc": value**2,
                }
                for estimand, value in (("first", values[1]), ("second", values[2]))
            ]

        return method

    with monkeypatch.context() as patch:
        for name, value in {"FOLDER": tmp_path, "SEED": 1, "REPLICATIONS": 30, "JOBS": 1}.items():
            patch.setenv(f"PREREG_{name}", str(value))
        sim.simulate(
            conditions={"n": [3]},
            generate=lambda rng, n: rng.normal(size=n),
            methods={"a": answer("a", 1), "z": answer("z", 0.8)},
            truth={"first": 0.1, "second": 0.2},
            outputs=["auc"],
        )
    raw = pd.read_parquet("results/raw/simulation.parquet")
    options = "--estimate=estimate --se=se --p=p --output=auc --estimand=estimand --truth=first=0.1 --truth=second=0.2"
    rows = raw.dropna(subset="estimate").assign(n=3, id=raw["replication"])
    summarise(rows, *options.split(), *PAIRED, "--by=n", "--tables=ours")
    for name in ("performance", "failures", "zip", "differences", "sensitivity"):
        ours, theirs = (pd.read_csv(f"{folder}/{name}.csv") for folder in ("ours", "results/tables"))
        worded = ours.columns.intersection(
            ["causes", "value_note"]
        )  # a file does not say why a row is absent
        pd.testing.assert_frame_equal(ours.drop(columns=worded), theirs.drop(columns=worded))
