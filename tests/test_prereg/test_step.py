import re
from dataclasses import fields
from pathlib import Path

from studies import CHECKOUT

from prereg import step


def test_progress_that_floods_or_cannot_be_a_count_does_no_harm(tmp_path):
    path = tmp_path / "progress"
    path.write_text("9" * 5000 + " 1 label")
    assert step.Progress.read(path) is None
    path.write_text("1 2 " + "x" * 10**6)
    assert step.Progress.read(path) == (1, 2, "x" * 996)


def test_all_that_a_step_is_told_survives_the_environment():
    paths = {
        name: Path("/a b", name)
        for name in (
            "folder",
            "challenge",
            "checkpoint",
            "progress",
            "forecast",
            "replay",
            "shard_chunks",
            "shard_done",
            "visits",
            "r_claims",
            "r_profile",
            "r_package",
        )
    }
    told = step.Given(
        seed="007",
        replications=9,
        pilot=True,
        signers=("a", "b"),
        jobs=2,
        r_python="env python",
        timeout=0.5,
        scheduler="tcp://x",
        r_seed=3,
        run=2,
        cells=Path("cells"),
        origins=Path("origins"),
        survey=True,
        shard=step.Shard(3, 100),
        **paths,
    )
    variables = told.as_variables()
    assert len(variables) == len(fields(told))
    assert (variables["PREREG_SEED"], variables["PREREG_PILOT"], variables["PREREG_SIGNERS"]) == (
        "007",
        "1",
        "a b",
    )
    assert step.given(variables) == told
    assert step.given({}).as_variables() == {}


def test_a_step_in_another_language_may_write_its_answers_loosely(tmp_path):
    (path := tmp_path / "answer").write_text("30\n2.5 10\nsoon\nnan 2\n")
    assert step.Forecast.read(path) == [(30, None), (2.5, 10)]
    assert step.Progress.read(path) is None
    path.write_text("3 10 two words")
    assert step.Progress.read(path) == (3, 10, "two words")


def test_no_other_module_names_a_variable():
    sources = (path for package in ("prereg", "sim", "report") for path in (CHECKOUT / package).rglob("*.py"))
    naming = {
        path.name
        for path in sources
        if re.search(r"PREREG_", path.read_text()) and "examples" not in path.parts
    }
    assert naming == {"step.py", "sitecustomize.py"}
