import json
import os
import py_compile
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from studies import PREREG, PROTOCOL, SCRIPT, finished, make, prereg, statement, subjects, wait_until, write


def test_a_run_signs_its_outputs_and_then_does_nothing(tmp_path):
    finished(tmp_path)
    assert (tmp_path / "results/seed.txt").read_text() == "20270102"
    expected = {"results/seed.txt", "results/tables/cover.csv", "results/logs/simulate.log"}
    assert subjects(tmp_path, "run-001.json") == expected
    prereg("run", tmp_path, saying="already complete")
    assert not (tmp_path / "signatures/run-002.start.json").exists()


def test_a_changed_or_unsigned_study_does_not_start(tmp_path):
    folder = make(tmp_path / "study", script=f"open({str(tmp_path / 'ran')!r}, 'w')")
    prereg("run", folder, expect=1, saying="not registered")
    prereg("sign", folder)
    write(folder, {"extra.py": ""})
    prereg("run", folder, expect=1, saying="added: extra.py")
    assert not (tmp_path / "ran").exists()
    assert not list(folder.glob("signatures/run-*"))


def test_a_step_sees_only_verified_files_and_a_clean_environment(tmp_path, monkeypatch):
    script = "import helper, json, os, sys\n"
    script += "json.dump([helper.X, sorted(os.listdir()), dict(os.environ), sys.path, sys.executable], open('seen.json', 'w'))"
    folder = make(
        tmp_path / "study",
        script=script,
        files={"helper.py": "X = 'stale'", ".gitignore": "*.txt", "a.txt": ""},
    )
    py_compile.compile(folder / "helper.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    write(folder, {"helper.py": "X = 'signed'"})
    write(tmp_path, {"elsewhere/sitecustomize.py": "raise SystemExit(9)"})
    for name in (
        "PYTHONPATH",
        "NUMBA_CACHE_DIR",
        "R_PROFILE_USER",
        "BASH_ENV",
        "PREREG_PILOT",
        "PREREG_SEED",
    ):
        monkeypatch.setenv(name, str(tmp_path / "elsewhere"))
    prereg("sign", folder)
    prereg("run", folder, "--jobs", 3)
    value, listed, variables, path, python = json.loads((folder / "results/seen.json").read_text())
    assert (value, python) == ("signed", sys.executable)
    assert "a.txt" not in listed
    assert "elsewhere" not in json.dumps([variables, path])
    assert (variables["PREREG_SEED"], variables["PREREG_JOBS"]) == ("20270102", "3")
    assert not Path(variables["PWD"]).exists()
    assert str(folder) not in sys.path


def test_an_ignored_program_cannot_be_a_step(tmp_path):
    protocol = PROTOCOL.replace('"python", "study.py"', '"./go.sh"')
    write(
        tmp_path, {"protocol.toml": protocol, "go.sh": "#!/bin/sh\necho ran > out.txt", ".gitignore": "go.sh"}
    )
    (tmp_path / "go.sh").chmod(0o755)
    prereg("sign", tmp_path)
    prereg("run", tmp_path, expect=1, saying="Cannot start ./go.sh")
    (tmp_path / ".gitignore").unlink()
    prereg("amend", tmp_path, "-m", "Sign the script")
    prereg("run", tmp_path)
    assert (tmp_path / "results/out.txt").read_text() == "ran\n"


def test_a_missing_program_costs_no_attempt(tmp_path):
    write(tmp_path, {"protocol.toml": PROTOCOL.replace('"python"', '"no-such-program"')})
    prereg("sign", tmp_path)
    prereg("run", tmp_path, expect=2, saying="needs the program no-such-program")
    assert not list(tmp_path.glob("signatures/run-*"))


def test_a_failed_step_is_signed_and_leaves_its_log_and_partial_output(tmp_path):
    make(
        tmp_path,
        '[[step]]\nname = "later"\ncommand = ["python", "-c", "open(\'later\', \'w\')"]',
        SCRIPT + "1 / 0",
    )
    prereg("sign", tmp_path)
    prereg("run", tmp_path, expect=1, saying=["The step simulate failed", "ZeroDivisionError"])
    assert statement(tmp_path, "run-001.json")["predicate"]["outcome"] == "failed"
    assert (tmp_path / "results/seed.txt").exists()
    assert not (tmp_path / "results/later").exists()
    prereg("verify", tmp_path, saying="run 1 is not complete (failed)")


def test_a_step_that_edits_signed_code_fails_the_run(tmp_path):
    prereg("sign", make(tmp_path, script="open('study.py', 'a').write('#')"))
    prereg("run", tmp_path, expect=1, saying=["altered signed files", "study.py"])


def test_no_output_is_lost_to_a_clash_of_names(tmp_path):
    names = [
        "x.csv",
        "results/x.csv",
        "report.pdf",
        "results/runs/a",
        "logs/simulate.log",
        "odd\\name",
        "tables",
    ]
    script = f"import pathlib\nfor name in {names!r}:\n p = pathlib.Path(name); p.parent.mkdir(exist_ok=True); p.write_text(name)\n"
    finished(tmp_path, script=SCRIPT + script + "pathlib.Path('link').symlink_to('x.csv')")
    kept = [(tmp_path / name).read_text() for name in subjects(tmp_path, "run-001.json")]
    assert set(names) <= set(kept)
    assert (tmp_path / "results/x.csv").read_text() == "results/x.csv"
    assert (tmp_path / "results/link").read_text() == "x.csv"
    prereg("verify", tmp_path)


def test_no_run_destroys_earlier_results(tmp_path):
    finished(tmp_path, files={"results/seed.txt": "from before"})
    write(tmp_path, {"protocol.toml": PROTOCOL.replace("20270102", "7")})
    prereg("amend", tmp_path, "-m", "Another seed")
    prereg("run", tmp_path)
    seeds = [
        (tmp_path / "results" / folder / "seed.txt").read_text() for folder in ("runs/000", "runs/001", ".")
    ]
    assert seeds == ["from before", "20270102", "7"]


def test_lost_results_are_made_again_but_edited_ones_stop_the_run(tmp_path):
    finished(tmp_path)
    write(tmp_path, {"results/seed.txt": "edited"})
    prereg("run", tmp_path, expect=1, saying="changed: results/seed.txt")
    (tmp_path / "results/seed.txt").unlink()
    prereg("run", tmp_path, saying="Run 2 is complete")
    prereg("verify", tmp_path, saying="2 attempts disclosed")


WAITS = """
import fcntl, os, pathlib, time
saved = pathlib.Path(os.environ["PREREG_CHECKPOINT"], "saved")
if saved.exists():
    pathlib.Path("resumed").write_text(saved.read_text())
else:
    held = open(os.environ["TEST_ALIVE"], "w")
    fcntl.flock(held, fcntl.LOCK_EX)
    saved.write_text(os.getcwd())
    print("waiting")
    time.sleep(100)
"""


@pytest.mark.parametrize(
    ("stop", "outcome"), [(signal.SIGKILL, "unfinished"), (signal.SIGTERM, "interrupted")]
)
def test_a_stopped_run_leaves_a_trace_takes_its_step_along_and_resumes(tmp_path, monkeypatch, stop, outcome):
    import fcntl

    monkeypatch.setenv("TEST_ALIVE", str(tmp_path / "alive"))
    folder, log = make(tmp_path / "study", script=WAITS), tmp_path / "study/results/logs/simulate.log"
    prereg("sign", folder)
    with subprocess.Popen([PREREG, "run", folder]) as runner:
        wait_until(lambda: log.exists() and log.read_text())
        prereg("run", folder, expect=1, saying="Another prereg command")
        prereg("amend", folder, "-m", "Meanwhile", expect=1, saying="Another prereg command")
        os.kill(runner.pid, stop)

    def step_is_gone():
        with open(tmp_path / "alive") as held:
            try:
                return fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB) is None
            except BlockingIOError:
                return False

    wait_until(step_is_gone, 20)
    prereg("verify", folder, saying=f"1 attempt disclosed: {outcome}")
    prereg("run", folder)
    prereg("verify", folder, saying=f"2 attempts disclosed: {outcome}, complete")
    assert (folder / "results/runs/001/logs/simulate.log").read_text() == "waiting\n"
    wait_until(lambda: not Path((folder / "results/resumed").read_text()).exists(), 20)


def test_checkpoints_do_not_survive_an_amendment(tmp_path):
    script = "import os\nc = os.environ['PREREG_CHECKPOINT']\nopen('found', 'w').write(str(os.listdir(c)))\nopen(c + '/x', 'w')\n"
    prereg("sign", make(tmp_path, script=script + "1 / 0"))
    for found in ("[]", "['x']"):
        prereg("run", tmp_path, expect=1)
        assert (tmp_path / "results/found").read_text() == found
    write(tmp_path, {"study.py": script})
    prereg("amend", tmp_path, "-m", "Mend the crash")
    prereg("run", tmp_path)
    assert (tmp_path / "results/found").read_text() == "[]"


def test_an_output_linked_from_elsewhere_is_kept_or_named(tmp_path):
    script = "import os\nc = os.environ['PREREG_CHECKPOINT']\nopen(c + '/x', 'w').write('kept')\nos.symlink(c + '/x', 'x')\n"
    assert (finished(tmp_path / "file", script=script) / "results/x").read_text() == "kept"
    prereg("sign", make(tmp_path / "folder", script=script + "os.symlink(c, 'all')"))
    prereg("run", tmp_path / "folder", expect=1, saying="all: it is a link that leaves")


def test_only_a_run_advises_an_amendment(tmp_path):
    make(tmp_path, script="raise SystemExit(3)")
    assert "amend" not in prereg("pilot", tmp_path, expect=1, saying="exit code 3").output
    prereg("sign", tmp_path)
    prereg("run", tmp_path, expect=1, saying=["exit code 3", "prereg amend"])


def test_steps_that_make_nothing_fail(tmp_path):
    make(tmp_path, script="print('0.95')")
    prereg("pilot", tmp_path, expect=1, saying="made no output")
    prereg("sign", tmp_path)
    prereg("run", tmp_path, expect=1, saying="made no output")
    prereg("verify", tmp_path, saying="run 1 is not complete (failed)")
