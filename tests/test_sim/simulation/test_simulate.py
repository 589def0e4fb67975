"""The Python API, and the faults of other simulation tools that it must not have."""

import os
import random
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import PROTOCOL, outputs, prereg, rows, write

import sim
from sim import engine
from sim.engine import table_limits


def normal(rng, n):
    return rng.normal(1, 2, n)


def mean(data):
    return data.mean(), data.std(ddof=1) / len(data) ** 0.5


@pytest.fixture
def simulate(tmp_path_factory, monkeypatch):
    """Runs a study as a step would, and returns its raw rows, its measures and its failures."""

    def run(seed=1, replications=40, jobs=1, **study):
        folder = tmp_path_factory.mktemp("step")
        given = {"FOLDER": folder, "SEED": seed, "REPLICATIONS": replications, "JOBS": jobs}
        for name, value in given.items():
            monkeypatch.setenv(f"PREREG_{name}", str(value))
        sim.simulate(
            **{"conditions": {"n": [5, 20]}, "generate": normal, "methods": {"mean": mean}, "truth": 1}
            | study
        )
        tables = folder / "results/tables"
        return (
            pd.read_parquet(folder / "results/raw/simulation.parquet"),
            pd.read_csv(tables / "performance.csv").set_index(["condition", "method", "measure"]),
            pd.read_csv(tables / "failures.csv").set_index(["condition", "method"]),
        )

    return run


def test_two_cores_give_what_one_does_and_no_stream_is_shared_even_through_global_generators(simulate):
    frozen = stats.norm()
    study = {
        "generate": lambda rng, n: [rng.random(), np.random.random(), frozen.rvs(), random.random()],
        "methods": {name: partial(lambda data, at: data[at], at=at) for at, name in enumerate("abcd")},
    }
    one, two, neighbour = (simulate(seed, jobs=jobs, **study)[0] for seed, jobs in ((1, 1), (1, 2), (2, 1)))
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert pd.concat([one, neighbour])["estimate"].nunique() == 2 * 2 * 40 * 4


def test_a_failure_is_counted_for_each_method_and_changes_nothing_for_the_others(simulate):
    def spoiler(data, rng):
        high = data[0] > 2
        data[:] = rng.random(len(data))
        if high:
            raise ZeroDivisionError
        return 0.0

    def second(data):
        return data.mean(), -1.0 if data[0] > 1 else 1.0

    def noisy(data, rng):
        return data.mean() + rng.random()

    raw, _, failures = simulate(
        methods={"spoiler": spoiler, "second": second, "noisy": noisy, "first": lambda x: x[0]}
    )
    alone = simulate(methods={"noisy": noisy})[0]
    assert list(raw[raw["method"] == "noisy"]["estimate"]) == list(alone["estimate"])
    first = raw[(raw["method"] == "first") & (raw["condition"] == "n=5")]["estimate"]
    high, middling = (first > 2).sum(), (first > 1).sum()
    assert 0 < high < middling
    assert list(failures.loc["n=5", "failed"]) == [high, middling, 0, 0]
    assert list(failures.loc["n=5", "causes"][:2]) == [
        f"ZeroDivisionError={high}",
        f"BadStandardError={middling}",
    ]


def test_the_measures_are_those_of_theory_and_authors_can_add_their_own(simulate):
    def interval(data, n):
        estimate, se = mean(data)
        half = {5: 2.7764451}[n] * se
        return {
            "estimate": estimate,
            "se": se,
            "lower": estimate - half,
            "upper": estimate + half,
            "steps": 3,
        }

    raw, measures, _ = simulate(
        replications=4000,
        conditions=[{"n": 5}],
        generate=lambda rng, n: {"mu": (mu := rng.normal(0, 50)), "x": rng.normal(mu, 2, n)},
        truth=lambda data: data["mu"],
        methods={"t": lambda data, n: interval(data["x"], n), "z": lambda data: mean(data["x"])},
        outputs=["steps"],
        measures={
            "mae": lambda r: abs(r.estimate - r.truth),
            "mean_se": lambda r: r.se.mean(),
            "work": lambda r: r.steps,
        },
    )
    sd = 2 / 5**0.5
    expected = {
        ("t", "bias"): 0,
        ("t", "empse"): sd,
        ("t", "modelse"): sd,
        ("t", "cover"): 0.95,
        ("z", "cover"): 1 - 2 * stats.t.sf(1.96, 4),
        ("t", "mae"): sd * (2 / np.pi) ** 0.5,
        ("t", "work"): 3,
    }
    own = measures.loc["n=5"]
    for key, value in expected.items():
        assert abs(own.loc[key, "value"] - value) <= 3.5 * own.loc[key, "mcse"], key
    assert own.loc[("t", "bias"), "mcse"] == pytest.approx(sd / 4000**0.5, rel=0.05)
    assert own.loc[("t", "mean_se"), "mcse"] == pytest.approx(raw[raw["method"] == "t"]["se"].sem(), rel=0.15)


def test_each_function_gets_what_its_author_meant(simulate):
    design = np.ones(3)

    def spoiler(data):
        data += 1
        return 0

    methods = {
        "bound": partial(lambda data, n: n, n=-1),
        "sum": sum,
        "no_limits": lambda data: {"estimate": 1, "se": 1, "lower": np.nan, "upper": np.nan},
        "test": lambda data: stats.pearsonr([1, 2, 3], [1, 3, 2]),
        "spoiler": spoiler,
    }
    _, measures, failures = simulate(conditions={"n": [5]}, generate=lambda: design, methods=methods)
    own = measures.sort_index().loc["n=5", "value"]
    assert (own["bound", "thetamean"], own["sum", "thetamean"]) == (-1, 3)
    assert np.isnan(own["no_limits", "cover"])
    assert failures.loc[("n=5", "no_limits"), "causes"] == "NoInterval=40"
    assert failures.loc[("n=5", "test"), "causes"] == "BadAnswer=40"


OUTSIDE = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("study", "saying"),
    [
        (
            {"generate": lambda rng, size: 0, "conditions": {"sizes": [1]}},
            "asks for 'size', which is no factor of the conditions. Did you mean 'sizes'?",
        ),
        ({"generate": lambda n: OUTSIDE.random(n)}, "made outside it"),
        ({"conditions": {"n": [5, 5]}}, "n=5 is there more than once"),
        ({"conditions": {"n": [np.eye(2)]}}, "has no label"),
        ({"conditions": {"n": range(200), "m": range(10**4)}}, "over the limit"),
        ({"conditions": {"n": [5], "sd": [1, 2]}}, "The factor sd varies, but no function"),
        ({"methods": {"m": lambda data, n=3: 0}}, "has a default for 'n'"),
        ({"generate": lambda n: (x for x in range(n))}, "cannot be copied"),
        ({"level": 95}, "such as 0.95"),
        ({"reference": "median"}, "is not one of the methods"),
        ({"measures": {"bias": len}}, "cannot name an output or a measure"),
    ],
)
def test_a_mistake_ends_the_step_with_a_sentence(simulate, capsys, study, saying):
    with pytest.raises(SystemExit, match="2"):
        simulate(**study)
    assert saying in capsys.readouterr().err


def test_no_generator_runs_on_from_one_method_to_the_next(simulate):
    def drawing(data, rng):
        return random.gauss(0, 1) + np.random.normal() + rng.random() + rng.spawn(1)[0].random()

    study = {"generate": lambda rng, n: random.gauss(0, n) + rng.spawn(1)[0].random()}
    alone = simulate(methods={"a": drawing}, **study)[0]["estimate"].to_numpy()
    three = simulate(methods=dict.fromkeys("abc", drawing), **study)[0]["estimate"].to_numpy()
    np.testing.assert_array_equal(three, alone.repeat(3))


def test_an_interval_that_is_dropped_is_a_failure_however_it_is_dropped(simulate):
    def method(usual, otherwise):
        return lambda data: {"estimate": data} | (usual if abs(data) < 1 else otherwise)

    limits, se = {"lower": -1, "upper": 1}, {"se": 1}
    ways = {
        "both": (limits, {"lower": np.nan, "upper": np.nan}, "NoInterval"),
        "half": (limits, {"lower": 0, "upper": np.nan}, "NoInterval"),
        "none": (limits, {"lower": None, "upper": None}, "NoInterval"),
        "no_keys": (limits, {}, "NoInterval"),
        "se_alone": (limits | se, se, "NoInterval"),
        "se_instead": (limits, se, "NoInterval"),
        "nothing": (limits | se, {}, "NoInterval"),
        "no_se": (se, {}, "NoStandardError"),
        "nan_se": (se, {"se": np.nan}, "BadStandardError"),
    }
    methods = {name: method(*way[:2]) for name, way in ways.items()}
    methods["infinite"] = method(limits, {"lower": -np.inf, "upper": np.inf})
    _, measures, failures = simulate(
        conditions={}, generate=lambda rng: rng.normal(), methods=methods, truth=0
    )
    missed = sum(abs(engine.generator("1", "simulation", "all", r).normal()) >= 1 for r in range(40))
    assert missed > 5
    for name, (_, _, cause) in ways.items():
        assert list(failures.loc[("all", name)]) == [40, missed, f"{cause}={missed}"], name
        assert measures.loc[("all", name, "nsim"), "value"] == 40 - missed
    assert failures.loc[("all", "infinite"), "failed"] == 0
    assert measures.loc[("all", "infinite", "cover"), "value"] == 1


def test_a_run_in_which_nothing_succeeds_stops_early_with_the_cause(simulate, capsys):
    with pytest.raises(SystemExit, match="1"):
        simulate(replications=10**7, methods={"t": lambda data: {"pval": 0.5}})
    assert "t, in n=5: BadAnswer: it has pval; give any of estimate" in capsys.readouterr().err
    failures = simulate(methods={"m": lambda data: data[10]})[2]
    assert list(failures["failed"]) == [40, 0]


def never(*_):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    ("factors", "own", "saying"),
    [
        ({}, 6, "210,001 rows"),
        ({f"f{i}": [0] for i in range(9)}, 0, "cells"),
        ({"f": ["x" * 200]}, 0, "bytes"),
    ],
)
def test_tables_that_could_not_be_read_are_refused_before_any_replication(
    simulate, capsys, factors, own, saying
):
    with pytest.raises(SystemExit, match="2"):
        simulate(
            conditions={"n": range(500), **factors},
            methods={f"m{i}": never for i in range(20)},
            measures={f"own{i}": len for i in range(own)},
        )
    assert f"{saying}, over the limit" in capsys.readouterr().err


def test_the_forecast_of_sizes_is_that_of_the_tables_and_counts_earlier_simulations(
    tmp_path, monkeypatch, capsys
):
    for name, value in {"FOLDER": tmp_path, "SEED": 1, "REPLICATIONS": 7}.items():
        monkeypatch.setenv(f"PREREG_{name}", str(value))
    planned, require = {}, table_limits.require

    def noting(sizes, written):
        planned.update(sizes | planned)
        require(sizes, written)

    monkeypatch.setattr(table_limits, "require", noting)
    study = {"conditions": {"n": range(3, 11), "label": ["a,b"]}, "generate": normal, "truth": 1}
    sim.simulate(methods={"a": mean, "b": mean}, measures={"own": lambda r: r.se}, **study)
    assert planned.keys() >= {"sensitivity", "warnings", "timing"}  # which this study turns out not to have
    for name in ("performance", "failures", "zip", "differences"):
        size = planned[name]
        content = (tmp_path / f"results/tables/{name}.csv").read_bytes()
        assert (size.rows, size.cells) == (content.count(b"\n"), content.count(b"\n") + content.count(b","))
        assert len(content) <= size.length < 3 * len(content)
    rows = table_limits.Size.of((tmp_path / "results/tables/by_condition/simulation.csv").read_bytes())
    assert rows.cells <= planned["by_condition/simulation"].cells < 1.5 * rows.cells
    monkeypatch.setattr("prereg.tables.MOST_CELLS", planned["performance"].cells + 1000)
    with pytest.raises(SystemExit, match="2"):
        sim.simulate(methods={"a": never}, name="second", **study)
    assert "of earlier tables" in capsys.readouterr().err


def test_a_crash_is_named_by_its_seed(simulate, capsys):
    def crashing(data):
        return os.kill(os.getpid(), signal.SIGKILL) if data[0] > 4 else 0

    with pytest.raises(SystemExit, match="1"):
        simulate(methods={"mean": mean, "crashing": crashing})
    assert "ended its process (Killed), in the method crashing" in capsys.readouterr().err


def test_many_rows_are_kept_on_disk_and_give_the_same_numbers(tmp_path, monkeypatch):
    def peak(replications):
        campaign = engine.Campaign(
            "toy", {"a": 0}, replications, lambda _, rng: rng.random(), {"m": lambda x: {"x": x}, "n": lambda x: {"x": -x}}, ("x",),
            lambda _, found: {"some": found["x"][-7, 1]},
        )  # fmt: skip
        tracemalloc.start()
        with ThreadPoolExecutor(1) as one:
            found = engine.run([campaign], "1", tmp_path, executor=one)["toy"]
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert found.column("some")[0] == pytest.approx(
            -engine.generator("1", "toy", "a", replications - 7).random()
        )
        assert len(pd.read_parquet(tmp_path / "raw/toy.parquet")) == 2 * replications
        return used

    monkeypatch.setattr(engine.gathering, "ROW_GROUP", 500)
    peak(100)
    assert peak(30_000) < 1.3 * peak(3000)


STUDY = """
import functools, os, pathlib, time
from sim import simulate

OFFSET = 0
OUTSIDE = pathlib.Path(os.environ["OUTSIDE"])

@functools.cache
def scale(n):
    return n ** -0.5

def generate(rng, n):
    return rng.normal(size=n)

def mean(data, n):
    with open(OUTSIDE / "calls", "a") as calls:
        print(data[0], file=calls)
    while n == 20 and data[0] > 1 and (OUTSIDE / "hang").exists():
        time.sleep(0.01)
    return data.mean() + OFFSET, scale(n)

simulate(conditions={"n": [5, 20]}, generate=generate, methods={"mean": mean}, truth=0)
"""


@pytest.fixture
def hung(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTSIDE", str(tmp_path))
    study = write(tmp_path / "study", {"protocol.toml": "replications = 50\n" + PROTOCOL, "study.py": STUDY})
    (tmp_path / "hang").touch()
    prereg("sign", study)
    told = prereg(
        "run", study, "--jobs", 1, "--timeout", 1, expect=1, saying="ran for over 1 s, in the method mean"
    ).output
    (tmp_path / "hang").unlink()
    return study, told


def test_a_hung_replication_names_its_seed_and_the_run_resumes(hung, tmp_path):
    study, told = hung
    rng = eval(told.partition("Its seed: rng = ")[2].splitlines()[0], {"sim": sim})
    first = rng.normal()
    assert first > 1
    assert str(first) in (tmp_path / "calls").read_text().split()
    (tmp_path / "calls").unlink()
    prereg("run", study, "--jobs", 2)
    assert len((tmp_path / "calls").read_text().split()) <= 50
    assert [row["failed"] for row in rows(study / "results/tables/failures.csv")] == ["0", "0"]
    prereg("audit", study, "--sample", "all", "--no-sandbox", saying="Confirmed")
    assert "results/tables/zip.csv" in outputs(study, 2)


def test_code_edited_between_a_crash_and_a_resume_is_not_mixed_into_one_result(hung):
    study, _ = hung
    write(study, {"study.py": STUDY.replace("OFFSET = 0", "OFFSET = 100")})
    prereg("run", study, expect=1, saying="changed: study.py")
    prereg("amend", study, "-m", "Shift the estimates")
    prereg("run", study, "--jobs", 1)
    assert pd.read_parquet(study / "results/raw/simulation.parquet")["estimate"].min() > 90


def test_a_second_call_sees_the_globals_as_they_stand_and_raw_rows_may_be_read(tmp_path):
    script = """
import functools, pandas
from sim import simulate

@functools.cache
def true_value(k):
    return MU + 0 * (k and true_value(k - 1))

for name, MU in (("null", 0), ("other", 2)):
    simulate(conditions={"k": range(3)}, generate=lambda: MU, methods={"m": float}, truth=true_value, name=name)
print("rows", len(pandas.read_parquet("results/raw/null.parquet")), sep="\\n", file=open("count.csv", "w"))
"""
    write(tmp_path, {"protocol.toml": "replications = 5\n" + PROTOCOL, "study.py": script})
    prereg("sign", tmp_path)
    prereg("run", tmp_path, "--jobs", 1)
    found = rows(tmp_path / "results/tables/other/performance.csv")
    assert {row["value"] for row in found if row["measure"] == "bias"} == {"0"}
    prereg("audit", tmp_path, "--sample", 1, "--jobs", 1, saying=["Confirmed", "6 of 6 conditions"])
