import pytest
from revisions import HEAD, begun, edit, step
from studies import SCRIPT, new_key, prereg, write

# Stands in for the engine: it keeps a cell, and answers a survey.
SURVEYED = """\
import os, pathlib
if os.environ.get("PREREG_SURVEY"):
    open({asked!r}, "w")
    open(os.environ["PREREG_ORIGINS"], "a").write('["c", "old", {{"1": 2000}}, 0]\\n["c", "new", {{}}, 2000, 14400]')
    raise SystemExit(1)
pathlib.Path(os.environ["PREREG_CELLS"], "cell").touch()
open("a", "w")
"""


def test_status_follows_a_study_through_its_life(tmp_path):
    prereg("status", tmp_path, expect=2, saying="has no protocol.toml")
    study = write(tmp_path, {"protocol.toml": "title = 1"})
    prereg("status", study, saying=["not registered", "is not valid", "put that right"])
    write(study, {"protocol.toml": HEAD + step("first"), "first.py": SCRIPT})
    prereg("status", study, saying=["not registered", "then `prereg sign`"])
    prereg("sign", study, saying="Before you run")
    prereg("status", study, saying=["No run has started", "run first", "not known", "Next: `prereg run`"])
    prereg("run", study)
    prereg("status", study, saying=["Run 1 is complete", "Next: `prereg report`"])
    edit(study, "protocol.toml", "baised", "biased")
    prereg("status", study, saying=["changed: protocol.toml", "compute nothing", "Next: `prereg amend"])
    edit(study, "protocol.toml", '"11"', '"12"')
    prereg("amend", study, "-m", "Seed", saying=["run first: the seed has changed", "would take about"])
    prereg("status", study, saying=["Amended since run 1:\n  changed: protocol.toml", "Next: `prereg run`"])
    edit(study, "first.py", "import", "# a comment\nimport")
    assert "may have changed" not in prereg("status", study).output
    edit(study, "first.py", "# a comment", "pass")
    prereg("status", study, saying="will mark every method")
    amended = prereg("amend", study, "-m", "Code", saying="will mark every method")
    assert "Before you run" not in amended.output


@pytest.mark.slow
def test_status_of_results_that_are_reported_lost_or_edited(tmp_path):
    study = begun(tmp_path, step("first"), {"first.py": SCRIPT})
    prereg("report", study)
    prereg("status", study, saying="The report is up to date")
    write(study, {"results/seed.txt": "0"})
    prereg("status", study, saying=["changed: results/seed.txt", "put that right"])
    (study / "results/seed.txt").unlink()
    prereg("status", study, saying=["missing:\n  results/seed.txt", "outputs are gone", "Next: `prereg run`"])


@pytest.mark.slow
def test_only_code_that_the_user_has_signed_is_started_for_a_survey(tmp_path, monkeypatch):
    asked = tmp_path / "asked"
    study = begun(tmp_path / "study", step("first"), {"first.py": SURVEYED.format(asked=str(asked))})
    edit(study, "first.py", "import os,", "import os, sys,")
    prereg("status", study, saying="run first: first.py has changed")
    assert not asked.exists()
    prereg(
        "amend",
        study,
        "-m",
        "A method",
        saying=["old: reuse 2,000", "new: reuse 0 replications, compute 2,000"],
    )
    prereg("status", study, "--jobs", 2, saying="about 2 hours")

    asked.unlink()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "other"))
    new_key(tmp_path / "key")
    prereg("status", study, "--key", tmp_path / "key", saying="a key that is not yours")
    prereg("status", study, "--signer", study / "signatures/signer.pub", saying="run first")
    assert not asked.exists()
