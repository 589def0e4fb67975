"""Steps that go to the study's own folder, and folders that steps expect in their copy."""

import json
import subprocess

import pytest
from studies import PREREG, PROTOCOL, SCRIPT, make, needs_r, prereg, wait_until, write

from prereg.errors import BrokenEvidence
from prereg.folder import manifest, output_folders
from prereg.run import workspace

PYTHON = "import os\nopen('kept', 'w')\nlive = os.environ['LIVE']\n"
R = "cat(1, file = 'kept'); live <- Sys.getenv('LIVE');"


@pytest.mark.parametrize(
    "command",
    [
        ["python", "-c", PYTHON + "os.chdir(live); open('out/x', 'w').write('1')"],
        ["python", "-c", PYTHON + "open(live + '/out/x', 'w').write('1')"],
        ["sh", "-c", "touch kept; cd HERE; printf 1 > out/x"],
        pytest.param(["Rscript", "-e", R + "setwd(live); cat(1, file = 'out/x')"], marks=needs_r),
        pytest.param(["Rscript", "-e", R + "cat(1, file = file.path(live, 'out/x'))"], marks=needs_r),
    ],
)
def test_a_step_that_writes_in_the_live_study_fails_and_loses_nothing(tmp_path, monkeypatch, command):
    monkeypatch.setenv("LIVE", str(tmp_path))
    protocol = PROTOCOL.replace('["python", "study.py"]', json.dumps(command).replace("HERE", str(tmp_path)))
    write(tmp_path, {"protocol.toml": protocol, ".gitignore": "out/", "out/old": ""})
    prereg("sign", tmp_path)
    prereg("run", tmp_path, expect=1, saying=["left its verified copy", f"wrote {tmp_path}/out/x"])
    assert (tmp_path / "out/x").read_text() == "1"
    assert (tmp_path / "results/kept").exists()
    prereg("verify", tmp_path, saying="not complete (failed)")


def test_a_step_that_strays_early_is_stopped_and_a_late_one_finishes(tmp_path, monkeypatch):
    monkeypatch.setattr("prereg.run.leaving_the_copy.GRACE", 0)
    protocol = PROTOCOL.replace('"python", "study.py"', '"sh", "-c", "cd $LIVE; sleep $WAIT; touch done~"')
    prereg("sign", write(tmp_path, {"protocol.toml": protocol}))
    monkeypatch.setenv("LIVE", str(tmp_path))
    monkeypatch.setenv("WAIT", "100")
    prereg("run", tmp_path, expect=1, saying=f"entered {tmp_path}")
    assert not (tmp_path / "done~").exists()
    monkeypatch.setattr("prereg.run.leaving_the_copy.EARLY", 0)
    monkeypatch.setenv("WAIT", "1.5")
    prereg("run", tmp_path, expect=1, saying="left its verified copy")
    assert (tmp_path / "done~").exists()


def test_the_author_may_write_a_manuscript_during_the_run(tmp_path):
    study, go = tmp_path / "study", tmp_path / "go"
    script = f"HOME = {str(study)!r}\nimport os, time\nprint('waiting')\n"
    script += f"while not os.path.exists({str(go)!r}): time.sleep(0.02)\n"
    make(study, '[files]\nexclude = ["paper.tex", "/docs/"]', script + SCRIPT, {"paper.tex": "draft"})
    prereg("sign", study)
    log = study / "results/logs/simulate.log"
    with subprocess.Popen([PREREG, "run", study]) as runner:
        wait_until(lambda: log.exists() and log.read_text())
        write(study, {"paper.tex": "second draft", "docs/paper.pdf": ""})
        go.touch()
    assert runner.returncode == 0
    prereg("verify", study, saying="results of run 1")


def listed(root, earlier=()):
    return output_folders.output_folders(root, manifest.build(root).listing.paths, earlier)


def test_empty_and_ignored_folders_are_listed_but_private_names_are_not(tmp_path):
    files = ["out/old.csv", "out/figures/a.png", "data/patient-17/scan", "logs/a.log", "results/raw/a"]
    files += [".git/refs/x", "env/pyvenv.cfg", "renv/library/x", "R/__pycache__/x", "R/a.R", ".idea/x"]
    ignore = {".gitignore": "out/\ndata/\n*.log\n.idea/"}
    make(tmp_path, script="save('out/figures/a.png')", files=dict.fromkeys(files, "") | ignore)
    (tmp_path / "R/empty/deeper").mkdir(parents=True)
    expected = ("R/empty", "R/empty/deeper", "data", "logs", "out", "out/figures", "renv", "results/raw")
    assert listed(tmp_path) == expected


def test_a_folder_that_a_step_made_is_not_listed(tmp_path):
    make(tmp_path, script="import os\nos.mkdir('results/raw'); open('results/raw/a', 'w')")
    prereg("sign", tmp_path)
    prereg("run", tmp_path)
    (tmp_path / "results/new").mkdir()
    assert listed(tmp_path, ["results/figures", "gone"]) == ("results/figures", "results/new")


def test_signed_folders_are_made_and_kept_and_stay_inside(tmp_path):
    study = manifest.build(make(tmp_path))
    with workspace.fresh(tmp_path, study.listing.paths, study.files, ["out/figures"]) as space:
        assert (space.folder / "out/figures").is_dir()
        (space.folder / "made").mkdir()
        space.tidy()
        assert (space.folder / "out/figures").is_dir()
        assert not (space.folder / "made").exists()
    for name in ("../out", "/out", "study.py/out", "signatures/pilot-001.json"):
        with (
            pytest.raises(BrokenEvidence, match="no place"),
            workspace.fresh(tmp_path, study.listing.paths, study.files, [name]),
        ):
            pass
