import signal
import subprocess

import pytest
from revisions import HEAD, begun, outcomes, revised, step
from studies import PREREG, prereg, wait_until, write

pytestmark = pytest.mark.slow

SCRIPT = """\
import os, signal, time
done = int(open("progress.tmp").read()) if os.path.exists("progress.tmp") else 0
for part in range(done, 4):
    print(part)
    with open(f"results/part{{part}}", "{mode}") as file:
        file.write("x")
    with open("progress.tmp", "w") as file:
        file.write(str(part + 1))
    if part == 1 and not os.path.isdir({once!r}):
        os.mkdir({once!r})
        {end}
os.remove("progress.tmp")
"""


def script(folder, mode="w", end="os.kill(os.getpid(), signal.SIGKILL)"):
    return {"first.py": SCRIPT.format(once=str(folder / "once"), mode=mode, end=end)}


def parts_computed(study):
    assert [(study / f"results/part{part}").read_text() for part in range(4)] == ["x"] * 4
    return (study / "results/logs/first.log").read_text().split()


def test_a_killed_script_goes_on_from_its_temporary_files(tmp_path):
    study = begun(tmp_path / "study", step("first"), script(tmp_path), expect=1)
    prereg("run", study, saying="went on from its own temporary files")
    assert parts_computed(study) == ["2", "3"]
    assert outcomes(study)[0]["resumed"]
    assert not (study / ".prereg/checkpoints").exists()


def test_they_outlast_a_kill_of_the_tool_itself(tmp_path):
    files = {"protocol.toml": HEAD + step("first"), **script(tmp_path, end="time.sleep(600)")}
    study = write(tmp_path / "study", files)
    prereg("sign", study)
    with subprocess.Popen([PREREG, "run", study]) as run:
        try:
            wait_until(lambda: any(b"part1" in path.read_bytes() for path in study.rglob("list.json")))
        finally:
            run.send_signal(signal.SIGKILL)
    prereg("run", study)
    assert parts_computed(study)[0] != "0"


@pytest.mark.parametrize("case", ["amended", "fresh", "appends", "failed"])
def test_it_starts_again_where_they_could_be_stale_or_count_twice(tmp_path, case):
    options = {"appends": {"mode": "a"}, "failed": {"end": "raise SystemExit(1)"}}.get(case, {})
    study = begun(tmp_path / "study", step("first"), script(tmp_path, **options), expect=1)
    if case == "amended":
        revised(study, {"README.md": ""})
    else:
        prereg("run", study, *(["--fresh"] if case == "fresh" else []))
    assert parts_computed(study) == ["0", "1", "2", "3"]
