"""Studies of tests, of predictions and of several estimands, against computations from their raw rows."""

import os
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sim
from sim import engine
from sim.simulation import sources, study

TIMED = """title = "t"\nseed = "1"\n[[step]]\nname = "s"\ncommand = ["true"]\n[[varying]]\ntable = "**/timing"\n"""


def normal(rng, n):
    return rng.normal(0.3, 1, n)


def mean(data):
    return {"estimate": data.mean(), "se": stats.sem(data)}


@pytest.fixture
def step(tmp_path_factory, monkeypatch):
    """Runs a study as a step would, and returns its tables by name, its raw rows, and the bytes of all."""

    def run(jobs=1, start=None, protocol=None, given=None, **arguments):
        folder = tmp_path_factory.mktemp("step")
        if protocol:
            (folder / "protocol.toml").write_text(protocol)
        with monkeypatch.context() as patch:
            for name, value in (
                {"FOLDER": folder, "SEED": 1, "REPLICATIONS": 60, "JOBS": jobs} | (given or {})
            ).items():
                patch.setenv(f"PREREG_{name}", str(value))
            start() if start else sim.simulate(**{"conditions": {"n": [8]}, "generate": normal} | arguments)
        results = folder / "results"
        return SimpleNamespace(
            raw=pd.read_parquet(results / "raw/simulation.parquet"),
            files={str(p.relative_to(results)): p.read_bytes() for p in results.rglob("*.*")},
            **{path.stem: pd.read_csv(path) for path in (results / "tables").glob("*.csv")},
        )

    return run


def cell(table, **keys):
    (row,) = table.query(" and ".join(f"{key} == {value!r}" for key, value in keys.items())).itertuples()
    return row


def is_mean_of(row, values):
    return (row.value, row.mcse) == pytest.approx((np.mean(values), stats.sem(np.asarray(values, float))))


def test_a_test_has_rejection_rates_and_nothing_of_an_estimate(step):
    methods = {
        "t": lambda data: {"p": stats.ttest_1samp(data, 0).pvalue},
        "edge": lambda data: {"p": 0.05 if data[0] > 0 else 2 if data[1] > 0 else 1},
    }
    done = step(methods=methods, alpha=[0.05, 0.1])
    assert set(done.performance.measure) == {"nsim", "reject_0.05", "reject_0.1"}
    assert not hasattr(done, "zip")
    draws = np.array([normal(engine.generator("1", "simulation", "n=8", r), 8) for r in range(60)])
    p = stats.ttest_1samp(draws, 0, axis=1).pvalue
    for alpha in (0.05, 0.1):
        row, test = (
            cell(done.performance, method="t", measure=f"reject_{alpha}"),
            stats.binomtest(sum(p <= alpha), 60),
        )
        assert (row.value, row.target) == pytest.approx((test.statistic, alpha))
        assert row.mcse == pytest.approx(np.std(p <= alpha) / 60**0.5)
        assert (row.lower, row.upper) == pytest.approx(test.proportion_ci(method="wilson"))
    works = (draws[:, 0] > 0) | (draws[:, 1] <= 0)
    assert cell(done.failures, method="edge").causes == f"BadPValue={sum(~works)}"
    gaps = ((draws[:, 0] > 0).astype(int) - (p <= 0.05))[works]
    assert is_mean_of(cell(done.differences, method="edge", measure="reject_0.05"), gaps)


def test_outputs_are_measures_and_without_a_truth_there_is_no_bias(step):
    def method(data):
        return mean(data) | {"positive": data[0] > 0, "some": data[1] if data[1] > 0 else np.nan}

    done = step(methods={"m": method}, outputs=["positive", "some"])
    assert set(done.performance.measure).isdisjoint({"bias", "mse", "cover", "reject", "relprec"})
    for name, column in (("positive", "positive"), ("some", "some"), ("thetamean", "estimate")):
        assert is_mean_of(cell(done.performance, measure=name), done.raw[column].dropna())
    assert (
        cell(done.performance, measure="some").value_note
        == f"leaves out {done.raw.some.isna().sum()} with no value"
    )


def test_relative_precision_uses_the_data_sets_where_both_succeeded(step):
    def fragile(data, n):
        if n == 8 and data.mean() > 0.6:
            raise ValueError
        return mean(data)

    methods = {"fragile": fragile, "same": mean}
    done = step(conditions={"n": [8, 9]}, methods=methods, truth=0.3)
    failed = cell(done.failures, n=8, method="fragile").failed
    some, none = (cell(done.performance, n=n, method="same", measure="relprec") for n in (8, 9))
    assert (some.value, none.value) == pytest.approx((0, 0))
    assert some.value_note == f"leaves out {failed} with no result from the reference"
    assert pd.isna(none.value_note)


def fit(data, n):
    """It never works in the first condition, and one of its rows is sometimes unusable or absent."""
    if n == 2 or data[0] > 1:
        raise ArithmeticError
    rows = [
        {"method": "plain", "estimand": "mean", **mean(data)},
        {
            "method": "trimmed",
            "estimand": "mean",
            "estimate": np.nan if data[1] > 1 else np.median(data),
            "se": 1,
        },
        {"method": "plain", "estimand": "variance", "estimate": data.var(), "se": 1},
    ]
    return pd.DataFrame(rows[: 2 if data[2] > 1 else 3])


SEVERAL = {
    "conditions": {"n": [2, 8, 9]},
    "methods": {"fit": fit},
    "truth": {"mean": 0.3, "variance": lambda n: 1},
}


def test_one_fit_answers_for_several_estimands_and_estimators(step):
    done = step(**SEVERAL)
    assert list(done.performance.columns[:4]) == ["condition", "n", "estimand", "method"]
    draws = np.array([normal(engine.generator("1", "simulation", "n=8", r), 8) for r in range(60)])
    fitted = draws[draws[:, 0] <= 1]
    for estimand, method, errors, cause in (
        ("mean", "plain", fitted.mean(axis=1) - 0.3, None),
        ("mean", "trimmed", np.median(fitted[fitted[:, 1] <= 1], axis=1) - 0.3, "NotFinite"),
        ("variance", "plain", fitted[fitted[:, 2] <= 1].var(axis=1) - 1, "NoAnswer"),
    ):
        keys = {"estimand": estimand, "method": method}
        assert is_mean_of(cell(done.performance, n=8, measure="bias", **keys), errors)
        own = f" {cause}={len(fitted) - len(errors)}" if cause else ""
        assert cell(done.failures, n=8, **keys).causes == f"ArithmeticError={60 - len(fitted)}{own}"
        assert cell(done.failures, n=2, **keys).causes == "ArithmeticError=60"
    assert len(done.failures) == 9


def test_labels_are_the_same_on_any_cores_in_a_resume_and_in_a_sampled_audit(step, tmp_path):
    kept = {"CHECKPOINT": tmp_path / "kept"}
    first = step(given=kept, **SEVERAL).files
    assert step(jobs=2, **SEVERAL).files == first
    for path in sorted((tmp_path / "kept").iterdir())[::2]:
        path.unlink()
    assert step(given=kept, **SEVERAL).files == first
    lines = first["tables/by_condition/simulation.csv"].splitlines(keepends=True)
    del first["raw/simulation.parquet"]
    for replayed in (1, 2, 3):
        (tmp_path / "simulation.csv").write_bytes(b"".join(lines[:replayed] + lines[replayed + 1 :]))
        done = step(given={"REPLAY": tmp_path}, **SEVERAL)
        assert done.raw.condition.nunique() == 1
        assert {name: done.files[name] for name in first} == first


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        ({"methods": {"a": fit, "b": fit}}, "Both a and b answer as plain [mean]"),
        ({"methods": {"a": fit}, "truth": {"mean": 0}}, "gives an estimate for 'variance'"),
        ({"methods": {"a": fit}, "fallback": "b"}, "Choose among plain, trimmed"),
        ({"methods": {"a": mean}, "alpha": 5}, "such as 0.05"),
    ],
)
def test_a_mistake_in_the_labels_ends_the_step(step, capsys, arguments, saying):
    with pytest.raises(SystemExit, match="2"):
        step(**arguments)
    assert saying in capsys.readouterr().err


class Elsewhere:
    def only(self, condition):
        return self

    def __call__(self, asked, place):
        for number in asked.replications:
            place[0], place[1] = number, sources.DRAWING
            if number == 0:
                yield None, (), "simpleError: no data"
            else:
                rows = [{"estimand": "a", "estimate": number}, {"estimand": "b", "p": 0.01}]
                yield {"a": 1}, [(rows, None, ["simpleWarning: hm"], 0.25)], None


def test_replications_may_be_computed_elsewhere(step):
    options = study.Options(conditions={"n": [8]}, methods=["m"])
    done = step(start=lambda: study.run(options, Elsewhere()), protocol=TIMED)
    assert is_mean_of(cell(done.performance, estimand="a", measure="bias"), range(59))
    assert cell(done.performance, estimand="b", measure="reject").value == 1
    assert list(done.failures.causes) == ["GenerateFailed=1"] * 2
    assert list(done.warnings.kinds) == ["simpleWarning=59"] * 2
    assert list(done.timing.iloc[0]) == ["n=8", "m", 0.25, 0]
    untimed = step(start=lambda: study.run(options, Elsewhere()))
    assert untimed.files == {name: content for name, content in done.files.items() if "timing" not in name}


@pytest.mark.parametrize(
    ("action", "warned", "failed"),
    [("default", True, False), ("once", True, False), ("ignore", False, False), ("error", False, True)],
)
def test_warnings_are_counted_as_the_filters_mean_and_alike_on_any_cores(step, action, warned, failed):
    said = set()

    def shaky(data):
        if data[0] > 0:
            warnings.warn("did not converge", RuntimeWarning, stacklevel=1)
        return data[0]

    def compiling(data):
        if os.getpid() not in said:
            said.add(os.getpid())
            warnings.warn("once in a process", UserWarning, stacklevel=1)
        return data[0]

    with warnings.catch_warnings():
        warnings.simplefilter("default")
        warnings.simplefilter(action, RuntimeWarning)
        one, two = (step(jobs, methods={"shaky": shaky, "compiling": compiling}) for jobs in (1, 2))
    assert one.files == two.files
    count = (one.raw.query("method == 'compiling'").estimate > 0).sum()
    assert list(one.failures.failed) == [count if failed else 0, 0]
    assert hasattr(one, "warnings") == warned
    if warned:
        assert one.warnings.to_numpy().tolist() == [["n=8", "shaky", 60, count, f"RuntimeWarning={count}"]]


def test_where_a_method_fails_the_measures_come_again_and_a_changed_ranking_is_noted(step):
    def choosy(data):
        """Worse than the mean on every data set, but it gives up on the hard ones."""
        error = data.mean() - 0.3
        return {"estimate": 0.3 + 1.2 * error if abs(error) < 0.25 else np.nan, "se": 0.1}

    done = step(
        methods={"mean": mean, "choosy": choosy},
        truth=0.3,
        fallback="mean",
        measures={"mae": lambda r: abs(r.estimate - r.truth)},
    )
    errors, se = (
        done.raw.pivot(index="replication", columns="method", values=name) for name in ("estimate", "se")
    )
    errors -= 0.3
    common, backed = errors.dropna(), errors.choosy.fillna(errors["mean"])
    assert (errors.choosy**2).mean() < (errors["mean"] ** 2).mean()
    for method in ("mean", "choosy"):
        row = cell(done.sensitivity, basis="common", method=method, measure="mse")
        assert is_mean_of(row, common[method] ** 2)
        assert row.ranking == "changed"
    keys = {"basis": "fallback", "method": "choosy"}
    assert is_mean_of(cell(done.sensitivity, measure="mae", **keys), backed.abs())
    covers = backed.abs() <= stats.norm.ppf(0.975) * se.choosy.fillna(se["mean"])
    row = cell(done.sensitivity, measure="cover", **keys)
    assert (row.value, row.ranking) == (pytest.approx(covers.mean()), "same")
    certain = cell(done.sensitivity, basis="common", method="mean", measure="cover")
    lowest = stats.binomtest(len(common), len(common)).proportion_ci(method="wilson").low
    assert (certain.value, certain.value_note) == (1, f"Wilson {int(1000 * lowest) / 1000:g} to 1")
    for name, score in (("bias", common), ("mse", common**2), ("mae", common.abs())):
        assert is_mean_of(cell(done.differences, measure=name), score.choosy - score["mean"])


def test_by_hand_a_script_tries_a_few_replications_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = sim.simulate(conditions={"n": [5, 8]}, generate=normal, methods={"mean": mean})
    assert len(rows) == 6
    assert rows.estimate[0] == normal(engine.generator("scratch", "simulation", "n=5", 0), 5).mean()
    assert "scratch seed" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_one_replication_is_rerun_by_its_address_and_its_exception_reaches_the_debugger(step, monkeypatch):
    raw = step(methods={"mean": mean}).raw
    monkeypatch.setenv("SIM_REPLICATION", "1/simulation/n=8/17")
    arguments = {"conditions": {"n": [8]}, "generate": normal}
    assert list(sim.simulate(methods={"mean": mean}, **arguments).estimate) == [raw.estimate[17]]
    with pytest.raises(IndexError):
        sim.simulate(methods={"mean": lambda data: data[99]}, **arguments)
    monkeypatch.setenv("SIM_REPLICATION", "1/simulation/n=8/17/later")
    methods = {"failing": lambda data: data[99], "later": mean}
    assert list(sim.simulate(methods=methods, **arguments).estimate) == [raw.estimate[17]]
