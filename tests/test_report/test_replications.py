"""An audit by replication, through the commands. Its clock counts a second for each replication that is replayed."""

import shutil

import pandas as pd
import pytest
from forging import edit, graft, sign_again
from studies import PROTOCOL, new_key, prereg, rewrite, write

from prereg.evidence import records
from prereg.run.replay import budget, by_replication
from prereg.run.replay.drawing import Sampler
from prereg.verify import carrying

pytestmark = pytest.mark.slow

STUDY = """
import os, pathlib
from sim import engine
from sim.engine import audited

def value(mean, rng):
    return rng.normal(mean)

def campaign(name, means):
    draw = lambda mean, rng: {"estimate": value(mean, rng)}
    return engine.Campaign(name, {f"c{n}": m for n, m in enumerate(means)}, 400, draw, {"m": dict}, ("estimate",))

BEFORE
seed, results = os.environ["PREREG_SEED"], pathlib.Path("results")
first = engine.run([campaign("first", range(30))], seed, results, jobs=1)["first"]
mean = float(first.by_method("estimate").mean())
engine.run([campaign("later", [mean])], seed, results, jobs=1)
(results / "tables/pooled.csv").write_text(f"name,value\\nall,{mean}\\n")
AFTER
"""
SHIFTED = "value = lambda mean, rng: rng.normal(mean) + 0.01 * (mean == 17)"
RAW = "results/raw/first.parquet"
ENOUGH = "--minutes", 15


def ran(folder, before="", after="", files=()):
    script = STUDY.replace("BEFORE", before).replace("AFTER", after)
    write(folder, {"protocol.toml": PROTOCOL, "study.py": script, **dict(files)})
    prereg("sign", folder)
    prereg("run", folder, "--jobs", 1)
    return folder


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
        ran(folder / "honest")
        ran(folder / "shifted", SHIFTED)
    return folder


@pytest.fixture(autouse=True)
def counted(shared, monkeypatch):
    class Counted(Sampler):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.clock = lambda: sum(int(own.is_done.sum()) for own in self.draws.values())

    monkeypatch.setenv("XDG_CONFIG_HOME", str(shared / "config"))
    monkeypatch.setattr(by_replication, "Sampler", Counted)


@pytest.fixture
def study(shared, tmp_path):
    return shutil.copytree(shared / "honest", tmp_path / "study")


def forged(folder, twin, before="", after=""):
    graft(ran(folder, before, after), twin)
    sign_again(folder, report=False)
    return folder


def took(study, seconds):
    rewrite(study, "run-001.json", lambda s: s["predicate"]["steps"][0].update(seconds=seconds), resign=True)


def test_a_sample_confirms_a_report_and_says_what_it_proves(study, tmp_path):
    prereg("report", study, saying=RAW)
    report, auditor = study / "results/report.pdf", new_key(tmp_path / "key")
    words = [
        "of 12,400 replications, in 31 of 31 conditions",
        "No condition is wholly",
        "With 95% confidence, under ",
    ]
    prereg(
        "audit",
        report,
        *ENOUGH,
        "--key",
        tmp_path / "key",
        "--out",
        tmp_path / "c.json",
        saying=["Confirmed by a sample", "start-up", *words],
    )
    prereg(
        "verify", report, "--audit", tmp_path / "c.json", "--auditor", auditor, saying=[*words, "cannot see"]
    )
    first = records.read("", (tmp_path / "c.json").read_bytes()).predicate.samples["first"]
    assert 290 < first.at_random < first.replayed < 900
    assert first.could_hide < 120


def test_too_little_is_inconclusive_and_the_advised_time_is_enough(study):
    told = prereg(
        "audit", study, "--minutes", 0.2, "--jobs", 1, expect=4, saying="conditions that were not touched"
    )
    assert "No condition is wholly" not in told.output
    prereg("audit", study, "--minutes", told.output.split("`--minutes ")[1].split("`")[0], saying="Confirmed")


def test_one_forged_condition_is_caught_by_one_replication(study, shared):
    graft(study, shared / "shifted")
    sign_again(study, report=False)
    prereg("audit", study, "--minutes", 0.6, "--jobs", 1, expect=1, saying="of c17, m, estimate, was")


def test_one_forged_outlier_is_caught_among_twelve_thousand(study):
    rows = pd.read_parquet(study / RAW)
    rows.loc[5003, "estimate"] += 20
    rows.to_parquet(study / RAW)
    sign_again(study, report=False)
    prereg("audit", study, "--jobs", 1, expect=1, saying="replication 203 of c12")


def test_a_table_that_does_not_follow_from_the_rows_is_contradicted(study):
    edit(study, "tables/pooled.csv", "all,14", "all,15")
    sign_again(study, report=False)
    prereg("audit", study, expect=1, saying="pooled.csv (value)")


def test_a_last_digit_does_not_excuse_an_output_that_was_made_from_no_rows(tmp_path):
    counts = f"import pandas; (results / 'wild.json').write_text(str((pandas.read_parquet({RAW!r}).estimate > 30).sum()))"
    study = ran(tmp_path, after=counts)
    write(study, {"results/wild.json": "0"})
    value = (study / "results/tables/by_condition/first.csv").read_text().split()[-1].split(",")[-1]
    edit(study, "tables/by_condition/first.csv", value, repr(float(value) * (1 + 1e-8)))
    sign_again(study, report=False)
    prereg("audit", study, *ENOUGH, "--jobs", 1, expect=1, saying="wild.json")


# No sample is large enough to make its count differ from 0.
COUNTS = """
calls = 0
def value(mean, rng):
    global calls
    calls += 1
    return rng.normal(mean)
"""
COUNTED = "(results / 'tables/rare.csv').write_text(f'count\\n{calls // 10_000}\\n')"


def test_what_rare_replications_leave_behind_is_judged_only_on_all_of_them(tmp_path, monkeypatch):
    study = ran(tmp_path, COUNTS, COUNTED)
    prereg("audit", study, *ENOUGH, "--jobs", 1, expect=4, saying="may count or log rare replications")
    monkeypatch.setattr(budget, "SPARE", 20_000)
    prereg("audit", study, *ENOUGH, "--jobs", 1, saying="Confirmed: everything")


def test_a_doubled_row_is_not_confirmed(study):
    rows = pd.read_parquet(study / RAW)
    pd.concat([rows[:8], rows[7:]]).to_parquet(study / RAW, index=False)
    sign_again(study, report=False)
    prereg("audit", study, expect=1, saying=["hold a row twice", "other rows or columns"])


# It takes the forged shift from any signed row that it can find, and keeps what it is given for a later pass.
SEARCHES = """
home = pathlib.Path(os.environ["PREREG_REPLAY"]).parent if "PREREG_REPLAY" in os.environ else pathlib.Path("none")
def value(mean, rng):
    has_seen = mean == 17 and any(path.is_file() for name in ("first.parquet", "first.csv", "kept") for path in home.rglob(name))
    return rng.normal(mean) + 0.01 * has_seen
"""
KEEPS = """
cache = pathlib.Path(os.environ["NUMBA_CACHE_DIR"])
cache.mkdir(exist_ok=True)
(cache / "kept").touch()
"""


def test_the_code_finds_no_row_that_it_is_asked_for_even_in_a_later_pass(shared, tmp_path):
    study = forged(tmp_path, shared / "shifted", SEARCHES, KEEPS)
    told = prereg("audit", study, *ENOUGH, expect=4, saying="of c17, m, estimate, was")  # it lists a folder
    assert "varies by itself" not in told.output


SKIPS = """
answer = audited._answer
audited._answer = lambda line, chunks, place: answer(line, [c for c in chunks if c.condition != "c17"], place)
"""
STALLS = """
def value(mean, rng):
    if mean == 17 and "PREREG_REPLAY" in os.environ:
        __import__("time").sleep(3600)
    return rng.normal(mean)
"""


@pytest.mark.parametrize("code", [SKIPS, STALLS], ids=["skips", "stalls"])
def test_a_replay_that_avoids_its_forged_condition_is_not_confirmed(shared, tmp_path, monkeypatch, code):
    monkeypatch.setattr(by_replication, "_due", lambda *seconds: 4)
    study = forged(tmp_path, shared / "shifted", code)
    prereg("audit", study, *ENOUGH, "--jobs", 1, expect=4, saying="asked for")


def test_a_replication_that_remembers_an_earlier_one_is_not_accused(tmp_path):
    remembers = "first_draws = {}\nvalue = lambda mean, rng: first_draws.setdefault(mean, rng.normal()) + rng.normal()"
    prereg("audit", ran(tmp_path, remembers), expect=4, saying="varies by itself")


def test_raw_rows_that_a_step_rewrites_are_confirmed_by_a_whole_replay(tmp_path):
    rounds = f"import pandas; pandas.read_parquet({RAW!r}).round(2).to_parquet({RAW!r})"
    prereg("audit", ran(tmp_path, after=rounds), saying=["Confirmed: everything", "  31 of 31 conditions"])


def test_without_rows_whole_conditions_are_replayed_within_the_budget(study, monkeypatch):
    took(study, 3100)
    monkeypatch.setattr(carrying, "LARGEST_WITH_ROWS", 120_000)  # the rows are smaller, and the PDF is not
    assert RAW not in prereg("report", study).output
    words = ["6 of 31 conditions", "`--minutes 78`", "ask the author for the raw rows"]
    prereg("audit", study / "results/report.pdf", "--minutes", 10, "--jobs", 1, expect=4, saying=words)


def test_no_raw_row_travels_if_an_input_is_withheld(tmp_path):
    study = ran(tmp_path, files={"patients.csv": "age\n70\n"})
    assert "results/raw" not in prereg("report", study).output


def test_a_step_that_is_not_the_engines_does_not_run_long_unasked(tmp_path, monkeypatch):
    script = "import os, time\nopen('out.txt', 'w')\ntime.sleep(3600 * ('PREREG_REPLAY' in os.environ))"
    write(tmp_path, {"protocol.toml": PROTOCOL, "study.py": script})
    prereg("sign", tmp_path)
    prereg("run", tmp_path)
    monkeypatch.setattr(budget, "SPARE", 0)
    took(tmp_path, 0.1)
    prereg("audit", tmp_path, "--minutes", 0.005, expect=4, saying="the step simulate was stopped after 1 s")
    took(tmp_path, 3 * 86_400)
    prereg("audit", tmp_path, expect=4, saying=["took the author 3 days", "`--minutes 6500`"])
