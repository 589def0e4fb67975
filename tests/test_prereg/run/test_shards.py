"""Shards of one run, as processes side by side. tests/slurm/ puts the manual's script to a real Slurm."""

import os
import shutil
import signal
import subprocess
from contextlib import nullcontext

import pytest
from studies import PREREG, PROTOCOL, make, new_key, outputs, prereg, statement, wait_until, write

from prereg.folder import environment, keyring, store
from prereg.run import workspace
from prereg.run.execution import Resources

# Two calls of the engine, the second of which needs the results of the first. Each draw leaves a line in DRAWS.
STUDY = """
import os, pathlib, time
from sim import engine

def draw(shift, rng):
    with open(os.environ["DRAWS"], "a") as file:
        print(shift, file=file)
    x = rng.normal(shift)
    if "STALL" in os.environ and x == engine.generator(os.environ["PREREG_SEED"], "first", "a", 4).normal(shift):
        pathlib.Path(os.environ["STALL"]).touch()
        time.sleep(100)
    return x

def mean(name, shift):
    campaign = engine.Campaign(name, {"a": shift}, 12, draw, {"m": lambda x: {"x": x}}, ("x",), chunk=2)
    return float(engine.run([campaign], os.environ["PREREG_SEED"], pathlib.Path("results"))[name].rows[0]["m.x"])

pathlib.Path("last.txt").write_text(str(mean("second", mean("first", int(open("shift.txt").read())))))
"""
# The engine runs in a child of a script that would carry on whatever became of it.
STEPS = PROTOCOL.replace(
    '["python", "study.py"]',
    """["sh", "-c", "echo 5 > shift.txt"]

[[step]]
name = "engine"
command = ["sh", "-c", "$INTERPRETER study.py; echo carried on"]""",
)
IDLE = "if False: import sim\nopen('out.txt', 'w').write('x')"  # has nothing to share, and so is quick


@pytest.fixture
def draws(tmp_path, monkeypatch):
    (path := tmp_path / "draws").touch()
    monkeypatch.setenv("DRAWS", str(path))
    monkeypatch.setenv("INTERPRETER", os.path.join(os.path.dirname(PREREG), "python"))
    return lambda: len(path.read_text().splitlines())


def signed(folder, script=STUDY):
    prereg("sign", write(folder, {"protocol.toml": STEPS, "study.py": script}))
    return folder


@pytest.fixture
def idle(tmp_path):
    prereg("sign", make(tmp_path / "idle", script=IDLE))
    return tmp_path / "idle"


def shard(study, share, **variables):
    command = [PREREG, "run", study, "--shard", share, "--jobs", "1"]
    return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True)


def attempts(study):
    return [attempt.outcome for attempt in store.load(study).attempts]


def chunks(study):
    return list(study.glob(".prereg/checkpoints/*/*/[0-9a-f]*"))


def on_a_cluster(study, run):
    return statement(study, f"run-{run:03}.start.json")["predicate"]["circumstances"]["on_a_cluster"]


def elsewhere(monkeypatch, **changes):
    describe = environment.describe
    monkeypatch.setattr(environment, "describe", lambda *a, **k: describe(*a, **k).model_copy(update=changes))


def test_shards_that_race_and_one_that_is_killed_make_one_attempt_with_local_bytes(
    tmp_path, draws, monkeypatch
):
    local, study = signed(tmp_path / "local"), signed(tmp_path / "study")
    prereg("run", local, "--jobs", 1)

    stalled = tmp_path / "stalled"  # in replication 4, which is in the shard's second chunk
    with shard(study, "1/2", STALL=str(stalled)) as victim, shard(study, "2/2") as other:
        try:
            assert "share of first: 3 chunks computed" in other.communicate()[0]
            wait_until(stalled.exists)
            prereg("run", study, expect=1, saying="Shards are still at work")
            prereg("amend", study, "-m", "why", expect=1, saying="Shards are still at work")
        finally:
            victim.send_signal(signal.SIGKILL)
    assert len(chunks(study)) == 4
    assert attempts(study) == ["unfinished"]
    assert not list(study.glob("results/**/*.*"))
    prereg("report", study, expect=1, saying="no complete run")

    prereg("run", study, "--shard", "1/2", saying=["2 chunks computed, and 1 found", "not complete yet"])
    prereg("run", study, "--shard", "2/3", saying="share of second: 2 chunks computed")
    before = draws()
    with monkeypatch.context() as patch:
        elsewhere(patch, cpu="another processor")
        prereg("run", study, "--jobs", 1, saying="Run 1 is complete")
    assert draws() - before == 8 + 4  # the four chunks that no shard took, and two probes for each call
    assert outputs(study) == outputs(local)
    assert (attempts(study), on_a_cluster(study, 1), on_a_cluster(local, 1)) == (["complete"], True, False)
    logs = {path.parent.name: path.read_text() for path in study.glob("results/logs/shards/*/engine.log")}
    assert logs == dict.fromkeys(["1-of-2", "1-of-2.2", "2-of-2", "2-of-3"], "")  # none carried on
    prereg("verify", study)
    prereg("run", study, "--shard", "3/3", saying="Run 1 was already complete")


def test_a_shard_on_one_core_refuses_replications_that_depend_on_their_order(tmp_path, draws):
    script = STUDY.replace("def draw", "seen = []\ndef draw").replace(
        "return x", "seen.append(1); return len(seen)"
    )
    study = write(tmp_path / "s", {"protocol.toml": PROTOCOL, "study.py": script, "shift.txt": "5"})
    prereg("sign", study)
    prereg("run", study, "--shard", "1/2", "--jobs", 1, expect=1, saying="depends on where it is computed")
    assert (chunks(study), attempts(study)) == ([], ["unfinished"])


def test_shards_whose_scripts_set_up_different_studies_are_never_mixed(tmp_path, draws, monkeypatch):
    script = STUDY.replace('open("shift.txt").read()', 'os.environ["SHIFT"]')
    prereg("sign", study := make(tmp_path / "study", script=script))
    monkeypatch.setenv("SHIFT", "5")
    prereg("run", study, "--shard", "1/2")
    monkeypatch.setenv("SHIFT", "6")
    for options in (["--shard", "2/2"], []):
        prereg("run", study, *options, expect=1, saying="another result here than the first shard got")
    assert (len(chunks(study)), attempts(study)) == (3, ["failed"])


def test_without_locks_the_shard_that_loses_the_race_joins_the_winner(idle, monkeypatch):
    monkeypatch.setattr(store, "_flocked", lambda *a, **k: nullcontext())
    add = store.add

    def overtaken(root, record):
        monkeypatch.setattr(store, "add", add)
        prereg("run", idle, "--shard", "2/2", "--jobs", 7)
        add(root, record)

    monkeypatch.setattr(store, "add", overtaken)
    prereg("run", idle, "--shard", "1/2", "--jobs", 1, saying="found no replications left")
    assert [attempt.start.predicate.circumstances.jobs for attempt in store.load(idle).attempts] == [7]


def test_other_software_joins_no_attempt_and_finishes_none(idle, monkeypatch):
    prereg("run", idle, "--start-shards")
    prereg("run", idle, "--start-shards", saying="Run 1 is open")
    elsewhere(monkeypatch, packages={"numpy": "0.1"})
    for options in (["--shard", "1/2"], []):
        prereg(
            "run", idle, *options, expect=1, saying=["other software", "numpy: ", "at the start, 0.1 here"]
        )
    prereg("run", idle, "--start-shards", saying="Run 2 is open")
    prereg("run", idle)
    assert attempts(idle) == ["unfinished", "complete"]


def test_shards_need_no_key_once_the_start_is_signed_and_that_key_finishes(tmp_path, monkeypatch):
    study, key = make(tmp_path / "study", script=IDLE), tmp_path / "key"
    signer = new_key(key, b"secret")
    new_key(tmp_path / "other")

    def at_a_terminal(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(keyring, "_passphrase", lambda path: b"secret")
            prereg(*arguments, study, "--key", key)

    at_a_terminal("sign")
    prereg("run", study, "--shard", "1/2", "--key", key, expect=2, saying=["passphrase", "--start-shards"])
    assert attempts(study) == []
    at_a_terminal("run", "--start-shards")
    prereg("run", study, "--shard", "1/2", "--key", key)
    prereg("run", study, "--shard", "2/2", "--signer", signer)
    prereg("run", study, "--signer", signer, "--key", tmp_path / "other", expect=2, saying="also finish it")
    at_a_terminal("run")
    assert attempts(study) == ["complete"]


def test_an_attempt_that_resumes_the_work_of_a_cluster_says_so(idle, monkeypatch):
    def interrupted(self, step, given, *others):
        (given.checkpoint / "work").touch()
        raise KeyboardInterrupt

    prereg("run", idle, "--start-shards")
    with monkeypatch.context() as patch:
        patch.setattr(workspace.Workspace, "run", interrupted)
        prereg("run", idle, expect=1, saying="Interrupted")
    elsewhere(monkeypatch, cpu="another processor")
    prereg("run", idle)
    shutil.rmtree(idle / "results")
    prereg("run", idle)
    assert attempts(idle) == ["interrupted", "complete", "complete"]
    assert [on_a_cluster(idle, run) for run in (1, 2, 3)] == [True, True, False]


def test_an_amendment_closes_the_attempt_and_a_stray_file_is_never_signed(idle):
    prereg("run", idle, "--start-shards")
    prereg("amend", write(idle, {"notes.txt": "new"}), "-m", "notes")
    prereg("run", idle, "--shard", "1/1", saying="Run 2 is not complete")
    write(idle, {"results/tables/mine.csv": "a\n1\n"})
    prereg("run", idle, expect=1, saying="results/tables/mine.csv")
    assert attempts(idle) == ["unfinished", "unfinished"]


def test_the_challenge_that_the_start_names_reaches_every_shard_and_the_finish(tmp_path):
    key, file = tmp_path / "challenger", write(tmp_path, {"cases.dat": "n = 20"}) / "cases.dat"
    new_key(key)
    promise = "\n".join(prereg("challenge", "seal", file, "--key", key).stdout.splitlines()[-2:])
    script = f"{IDLE}\nimport os, shutil; shutil.copy(os.environ['PREREG_CHALLENGE'], 'seen')"
    prereg("sign", study := make(tmp_path / "study", promise, script))
    prereg("challenge", "reveal", file, study, "--key", key)
    prereg("run", study, "--start-shards", "--challenge", tmp_path / "cases.reveal.json")
    prereg("run", study, "--shard", "1/2")
    prereg("run", study, saying="Run 1 is complete")
    assert (study / "results/seen").read_text() == "n = 20"


def test_what_cannot_be_sharded_costs_no_attempt(tmp_path):
    prereg("sign", study := make(tmp_path / "study"))
    prereg("run", study, "--shard", "1/2", expect=2, saying="uses none of them")
    for share in ("0/2", "3/2", "2", "/2", "a/b", ""):
        prereg("run", study, "--shard", share, expect=2, saying="such as 3/100")
    prereg("run", study, "--shard", "1/2", "--start-shards", expect=2, saying="only one of")
    assert attempts(study) == []


@pytest.mark.parametrize(
    ("task", "node", "cores"), [("4", "8", 4), ("", "8", 8), ("", "", 64), ("99", "", 64)]
)
def test_the_default_cores_are_those_that_slurm_allots(monkeypatch, task, node, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", task)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", node)
    assert (Resources().cores, Resources(jobs=3).cores) == (cores, 3)
