import json
import re
import tomllib

import pytest
from studies import CHECK, PROTOCOL, SCRIPT, make, pages, prereg, write


@pytest.mark.parametrize("value", ["random.random()", "os.environ['PREREG_JOBS']"])
def test_a_study_that_does_not_repeat_is_caught(tmp_path, value):
    make(tmp_path, script=f"import os, random\nprint('x', {value}, sep='\\n', file=open('x.csv', 'w'))")
    prereg(
        "pilot", tmp_path, expect=1, saying=["The same seed gave different results", "results/x.csv: row 1"]
    )
    assert json.loads((tmp_path / "signatures/pilots.jsonl").read_text())["outcome"] == "not repeatable"


def test_the_forecasts_follow_from_the_pilot(tmp_path):
    script = """
import os
count = int(os.environ["PREREG_REPLICATIONS"])
print("b", *[1, -1] * (count // 2), sep="\\n", file=open("b.csv", "w"))
print(30, file=open(os.environ["PREREG_FORECAST"], "w"))
"""
    step = '[[step]]\nname = "sum"\ncommand = ["prereg", "summarise", "b.csv", "--estimate", "b", "--truth", "0"]'
    write(tmp_path, {"protocol.toml": "replications = 1000\n" + PROTOCOL + step, "study.py": script})
    told = prereg("pilot", tmp_path, "--once", "--replications", 10, "--mcse", 0.01).output
    # The variance is 10/9, and the first step says that 30 s of its time grow a hundredfold.
    assert "from 1,000 replications: bias 0.033" in told
    assert "error of 0.01 in bias, in every condition: about 11,112 replications" in told
    assert 50 <= int(re.search(r"should take at most about (\d+) minutes", told)[1]) < 90


def test_pilots_are_disclosed_even_if_their_log_is_lost_and_cannot_be_edited(tmp_path):
    prereg("pilot", make(tmp_path, script="raise SystemExit(1)"), expect=1)
    prereg("sign", make(tmp_path))
    prereg("pilot", tmp_path, saying="Repeatable")
    prereg("run", tmp_path)
    (tmp_path / "signatures/pilots.jsonl").unlink()
    prereg("amend", write(tmp_path, {"notes.txt": ""}), "-m", "Notes")
    prereg("run", tmp_path)
    prereg("report", tmp_path)
    prereg(
        "verify", tmp_path / "results/report.pdf", saying="2 pilots disclosed, 1 of them after registering"
    )
    text = pages(tmp_path / "results/report.pdf")
    assert "2 pilots logged" in text[0]
    assert "no another version failed" in " ".join(text)
    (tmp_path / "signatures/inputs/pilots-002.jsonl").write_text("")
    prereg("verify", tmp_path, expect=1, saying="is not the file that run-002.start.json names")


TIMED = """
import os, time
seed = os.environ["PREREG_SEED"]
open("results/tables/t.csv", "w").write(f"measure,value,mcse\\nbias,{seed},1\\nseconds,{time.time_ns()},{time.time_ns()}\\n")
open("table.tex", "w").write(f"% {time.time_ns()}")
"""


def test_the_pilots_proposal_registers_just_what_varies(tmp_path):
    told = prereg("pilot", make(tmp_path, script=TIMED), expect=1).output
    assert "Repeatable" not in told
    proposal = told[told.index("  [[varying]]") :]
    assert tomllib.loads(proposal)["varying"] == [
        {"file": "/table.tex"},
        {"table": "t", "columns": ["value"], "where": "measure in ['seconds']"},
    ]
    prereg("pilot", make(tmp_path, proposal, TIMED), saying="Repeatable")


OWN_SEED = "import random; random.seed(4242); print('b', random.random(), sep='\\n', file=open('results/tables/b.csv', 'w'))"


@pytest.mark.parametrize(
    ("script", "unread", "foreseen"),
    [
        (OWN_SEED, True, True),
        ("import os; os.environ['PREREG_SEED']\n" + OWN_SEED, False, True),
        ("import os\n" + OWN_SEED.replace("4242", "os.environ['PREREG_SEED']"), False, False),
    ],
)
def test_page_one_says_when_the_results_do_not_come_from_the_seed(tmp_path, script, unread, foreseen):
    assert (
        "No source file reads the seed" in prereg("pilot", make(tmp_path, script=script), "--once").output
    ) is unread
    for command in ("sign", "run", "report"):
        prereg(command, tmp_path)
    front = pages(tmp_path / "results/report.pdf")[0]
    for text in (front, prereg("verify", tmp_path / "results/report.pdf").output):
        assert ("reads the registered seed" in text, "these very results" in text) == (unread, foreseen)
    assert ("seed 20270102" in front) is not foreseen


@pytest.mark.slow
def test_signing_warns_of_a_rule_that_the_pilot_of_those_files_could_not_evaluate(tmp_path):
    broken = PROTOCOL + CHECK.replace('id = "cover"', 'id = "cover"\nwhere = "effect > 0"')
    study = write(tmp_path, {"protocol.toml": broken, "study.py": SCRIPT})
    prereg("pilot", study, "--once", saying="Mend this before you sign")
    prereg("sign", study, saying="could not evaluate: check cover, finding")
    write(study, {"protocol.toml": PROTOCOL + CHECK})
    assert "could not evaluate" not in prereg("amend", study, "-m", "Mended").output
