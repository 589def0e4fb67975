import json
import os
import py_compile
import shutil
import signal
import subprocess
import sys

import pytest
from revisions import HEAD, assert_as_if_fresh, begun, edit, outcomes, ran, revised, step
from studies import PREREG, needs_r, new_key, prereg, statement, wait_until, write

from prereg.folder import access_times, environment
from prereg.run.reuse import keeping

FIRST = "import os\nopen('results/a.txt', 'w').write(os.environ['PREREG_SEED'])\nprint('said once')\n"
SECOND = "open('results/b.txt', 'w').write(open('results/a.txt').read() * 2)\n"
TWO = step("first") + step("second")
GATED = """\
import pathlib
from prereg import gate
plan = gate.admit(pathlib.Path.cwd()).protocol
open("results/a.txt", "w").write(str(plan.study["n"]))
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux reads a file without a mark")


@pytest.fixture
def study(tmp_path):
    return begun(tmp_path / "study", TWO, {"first.py": FIRST, "second.py": SECOND, "README.md": "Baised."})


def test_prose_runs_nothing_and_the_record_says_so(study):
    edit(study, "protocol.toml", 'baised?"\n', 'biased?"\n[report]\nsubtitle = "New"\n')
    assert revised(study, {"README.md": "Biased, rather.", "docs/notes.md": "New", "refs.bib": ""}) == []
    assert [one["kept_from"] for one in outcomes(study)] == [1, 1]
    assert (study / "results/b.txt").read_text() == "1111"
    assert (study / "results/logs/first.log").read_text() == "said once\n"
    assert not list(study.glob(".prereg/steps/files/*"))
    prereg("verify", study)
    prereg("run", study, "--fresh", saying="Run 3 is complete")
    assert ran(study) == ["first", "second"]


def test_a_step_is_kept_when_a_later_one_fails_is_mended_or_is_added(tmp_path):
    spoils = "import os\nos.remove('results/a.txt')\nraise SystemExit(3)"
    study = begun(tmp_path, TWO, {"first.py": FIRST, "second.py": spoils}, expect=1)
    prereg("status", study, saying=["Run 1 failed", "keep first from run 1", "to try again"])
    assert revised(study, {"second.py": SECOND}) == ["second"]
    write(study, {"protocol.toml": HEAD + TWO + step("third")})
    assert revised(study, {"third.py": "import more", "more.py": "open('c', 'w')"}) == ["third"]
    assert (study / "results/b.txt").read_text() == "1111"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reading", "change"),
    [
        ("open('READ' + 'ME.' + 'md').read()", {"README.md": "Other"}),
        ("__import__('subprocess').getoutput('cat R*')", {"README.md": "Other"}),
        ("os.path.getsize('README.md')", {"README.md": "Longer than it was"}),
        ("open('protocol' + '.tom' + 'l').read()", {"protocol.toml": "# New\n" + HEAD + step("first")}),
        ("sorted(os.listdir())", {"NEWS.md": ""}),
        ("[os.path.exists(f'{k}.csv') for k in range(3)]", {"2.csv": "1"}),
        ("[os.path.exists(f'{k}.md') for k in range(3)]", {"2.md": "1"}),
        ("__import__('colorsys').ONE_THIRD", {"colorsys.py": "ONE_THIRD = 0.3"}),
        ("sorted(os.listdir('signatures'))", {"README.md": "Other"}),
    ],
)
def test_whatever_a_step_looks_at_counts(tmp_path, reading, change):
    script = f"import os\nseen = {reading}\nopen('results/a.txt', 'w').write(str(seen))"
    study = begun(tmp_path, step("first"), {"first.py": script, "README.md": "Words"})
    before = (study / "results/a.txt").read_text()
    assert revised(study, change) == ["first"]
    assert (study / "results/a.txt").read_text() != before


@pytest.mark.slow
def test_a_module_counts_for_every_step_that_imports_it(tmp_path):
    files = {
        f"{name}.py": f"import shared\nopen('{name}', 'w').write(shared.X)" for name in ("first", "second")
    }
    study = begun(tmp_path, TWO, files | {"shared.py": "X = 'a'"})
    assert revised(study, {"shared.py": "X = 'b'"}) == ["first", "second"]


@on_linux
@pytest.mark.slow
def test_a_step_depends_on_the_keys_that_it_takes_from_the_gate(tmp_path):
    study = begun(tmp_path, step("first") + "[study]\nn = 1\n", {"first.py": GATED, "README.md": "Baised"})
    edit(study, "protocol.toml", "baised", "biased")
    assert revised(study, {"README.md": "Biased", "NEWS.md": "New"}) == []
    edit(study, "protocol.toml", "n = 1", "n = 2")
    assert revised(study) == ["first"]
    for reading in ("plan.aims", "plan.model_dump_json()"):
        revised(study, {"first.py": GATED.replace('plan.study["n"]', reading)})
        edit(study, "protocol.toml", "Is it", "Is it ever")
        assert revised(study) == ["first"]


@pytest.mark.slow
def test_the_machine_and_the_variables_that_the_code_names_count(tmp_path, monkeypatch):
    script = "import os\nopen('a', 'w').write(os.environ.get('SIZE', ''))"
    study = begun(tmp_path, step("first"), {"first.py": script})
    write(study, {"README.md": ""})
    monkeypatch.setenv("UNRELATED", "1")
    prereg("status", study, saying="keep first")
    describe = environment.describe
    for fact in ({"cpu": "Other"}, {"r_packages": {"lme4": "2"}}, {"interpreters": {"python": "4"}}):
        with monkeypatch.context() as patch:
            patch.setattr(
                environment, "describe", lambda *a, f=fact, **k: describe(*a, **k).model_copy(update=f)
            )
            prereg("status", study, saying="run first")
    for name, value, reason in (("SIZE", "2", "variable SIZE"), ("TZ", "Asia/Tokyo", "time zone")):
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            prereg("status", study, saying=["run first", reason])


@pytest.mark.slow
def test_where_the_disk_keeps_no_access_times_every_visible_file_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(access_times, "are_kept", lambda folder: False)
    steps = step("first", inputs=[]) + step("second")
    study = begun(tmp_path, steps, {"first.py": FIRST, "second.py": SECOND, "README.md": "Old"})
    assert revised(study, {"README.md": "New"}) == ["second"]


@pytest.mark.slow
def test_an_edited_output_or_receipt_is_never_reused(study):
    write(study, {"README.md": "New"})
    prereg("amend", study, "-m", "Prose")
    write(study, {"results/a.txt": "99"})
    edit(study, ".prereg/steps/second.json", '"exit_code":0', '"exit_code": 0')
    prereg("run", study)
    assert ran(study) == ["first", "second"]
    assert (study / "results/b.txt").read_text() == "1111"


@pytest.mark.slow
def test_what_came_with_another_key_is_never_reused(tmp_path):
    script = "import os\ncells = os.environ['PREREG_CELLS']\nopen('a', 'w').write(str(os.listdir(cells)))\n"
    theirs = begun(tmp_path / "theirs", step("first"), {"first.py": script + "open(cells + '/cell', 'w')"})
    mine = shutil.copytree(theirs, tmp_path / "mine", ignore=shutil.ignore_patterns("signatures", "results"))
    new_key(tmp_path / "key")
    for command in ("sign", "run"):
        prereg(command, mine, "--key", tmp_path / "key")
    assert (ran(mine), (mine / "results/a").read_text()) == (["first"], "[]")
    assert len(list(mine.glob(".prereg/cells/*"))) == 1

    edit(theirs, "first.py", "import os", "import os  # changed")
    revised(theirs)
    assert (theirs / "results/a").read_text() == "['cell']"
    prereg("run", theirs, "--fresh")
    assert (theirs / "results/a").read_text() == "[]"


@pytest.mark.slow
def test_a_step_that_took_up_cells_depends_on_the_data_that_they_may_have_read(tmp_path):
    script = """\
import os, pathlib
cell = pathlib.Path(os.environ["PREREG_CELLS"], "cell")
cell.exists() or cell.write_text(open("rare" + str(1)).read())
open("a", "w").write(cell.read_text())
"""
    study = begun(tmp_path, step("first"), {"first.py": script, "rare1": "1", "README.md": "Old"})
    revised(study, {"first.py": script + "pass"})
    assert revised(study, {"README.md": "New"}) == []
    assert revised(study, {"rare1": "2"}) == ["first"]


@pytest.mark.slow
def test_a_large_output_is_stored_once(tmp_path):
    study = begun(
        tmp_path, TWO, {"first.py": FIRST + "open('big', 'wb').write(bytes(2**21))", "second.py": SECOND}
    )
    revised(study, {"README.md": ""})
    revised(study, {"README.md": "Again"})
    assert len({path.stat().st_ino for path in study.rglob("*") if path.stat().st_size >= 2**21}) == 1
    prereg("verify", study)


@pytest.mark.slow
def test_a_step_is_kept_when_the_run_is_killed_in_a_later_one(tmp_path):
    waiting = tmp_path / "waiting"
    waits = f"import os, time\nif not os.path.isdir({str(waiting)!r}):\n    os.mkdir({str(waiting)!r})\n    time.sleep(600)\n"
    study = write(
        tmp_path / "study", {"protocol.toml": HEAD + TWO, "first.py": FIRST, "second.py": waits + SECOND}
    )
    prereg("sign", study)
    with subprocess.Popen([PREREG, "run", study]) as run:
        try:
            wait_until(waiting.exists)
            prereg("status", study, saying="Run 1 is under way")
        finally:
            os.kill(run.pid, signal.SIGKILL)
    prereg("status", study, saying=["it was killed", "keep first from run 1"])
    prereg("run", study, saying="The step first was kept from run 1.")
    assert_as_if_fresh(study, tmp_path / "fresh")


@pytest.mark.slow
def test_shards_keep_steps_too_and_a_later_run_says_what_a_cluster_made(tmp_path):
    counted = FIRST + f"open({str(tmp_path / 'count')!r}, 'a').write('x')\nif False: import sim"
    study = begun(tmp_path / "study", TWO, {"first.py": counted, "second.py": SECOND})
    write(study, {"second.py": SECOND + "pass"})
    prereg("amend", study, "-m", "Code")
    prereg("run", study, "--shard", "1/2")
    prereg("status", study, saying=["Run 2 is open to shards", "compute only the rest"])
    prereg("run", study)
    assert (tmp_path / "count").read_text() == "x"

    def is_of_a_cluster(run):
        return statement(study, f"run-{run:03}.start.json")["predicate"]["circumstances"]["on_a_cluster"]

    assert revised(study, {"README.md": ""}) == []
    assert revised(study, {"second.py": SECOND}) == ["second"]
    assert [is_of_a_cluster(run) for run in (1, 2, 3, 4)] == [False, True, True, False]


@needs_r
@pytest.mark.slow
def test_in_r_a_document_counts_only_if_it_is_read(tmp_path):
    script = "writeLines(c(format(rnorm(1)), readLines(paste0('paper.', 'R', 'md'))), 'a.txt')"
    files = {"first.R": script, "paper.Rmd": "Old\n", "other.Rmd": "Old\n"}
    study = begun(tmp_path, step("first", "Rscript", "first.R"), files)
    assert revised(study, {"other.Rmd": "New\n", "plot.R": ""}) == []
    assert revised(study, {"paper.Rmd": "New\n"}) == ["first"]
    revised(study, {"first.R": "cat(tools::list_files_with_exts('.', 'Rmd'), file = 'a.txt')"})
    assert revised(study, {"more.Rmd": ""}) == ["first"]


@pytest.mark.parametrize(
    "line",
    [
        "nonsense",
        "[]",
        "7",
        '["c","m",[],1]',
        '["c","m",{"x":1},1]',
        '["c",1,{},1]',
        '["c","m",{},-1]',
        "[" * 10**5,
    ],
    ids=range(8),
)
def test_nonsense_among_the_origins_counts_as_nothing(tmp_path, line):
    assert keeping.told_origins(write(tmp_path, {"origins": line}) / "origins") == []


def test_the_origins_reach_the_record(tmp_path):
    line = json.dumps(["c", "m", {"9": 5}, 7])
    script = f"import os\nprint({line!r}, file=open(os.environ['PREREG_ORIGINS'], 'a'))\nopen('a', 'w')"
    study = begun(tmp_path, step("first"), {"first.py": script})
    assert outcomes(study)[0]["origins"] == [{"campaign": "c", "method": "m", "run": 1, "replications": 7}]


@pytest.mark.slow
def test_a_module_from_outside_the_study_counts(tmp_path):
    write(tmp_path, {"own/mine.py": "X = 'a'"})
    py_compile.compile(tmp_path / "own/mine.py")
    # Encoded, since a word of the path, such as "popen" under xdist, would be read as a clue to what the code does.
    own = f"bytes.fromhex({bytes(tmp_path / 'own').hex()!r}).decode()"
    script = f"import sys\nsys.path.append({own})\nimport mine\nopen('a', 'w').write(mine.X)"
    study = begun(tmp_path / "study", step("first"), {"first.py": script})
    assert revised(study, {"README.md": "Old"}) == []
    write(tmp_path, {"own/mine.py": "X = 'bb'"})
    assert revised(study, {"README.md": "New"}) == ["first"]


@needs_r
@pytest.mark.slow
def test_an_r_package_that_is_installed_again_under_its_version_counts(tmp_path, monkeypatch):
    def install(value):
        files = {
            "DESCRIPTION": "Package: mine\nVersion: 1.0\n",
            "NAMESPACE": "export(x)",
            "R/x.R": f"x <- '{value}'",
        }
        source = write(tmp_path / "mine", files)
        subprocess.run(["R", "CMD", "INSTALL", "--no-test-load", "-l", tmp_path / "lib", source], check=True)

    (tmp_path / "lib").mkdir()
    monkeypatch.setenv("R_LIBS", str(tmp_path / "lib"))
    install("a")
    study = begun(
        tmp_path / "study", step("first", "Rscript", "first.R"), {"first.R": "cat(mine::x, file = 'a')"}
    )
    install("b")
    assert revised(study, {"README.md": ""}) == ["first"]
    assert (study / "results/a").read_text() == "b"


@on_linux
@pytest.mark.slow
def test_odd_outputs_never_stop_a_run(tmp_path):
    odd = FIRST + "open(b'caf\\xe9', 'w')\nos.mkdir('closed', 0o500)"
    links = SECOND + "import os\nos.symlink('README.md', 'link')\nos.mkfifo('pipe')"
    study = begun(tmp_path / "study", TWO, {"first.py": odd, "second.py": links, "README.md": "Old"})
    assert "second" in revised(study, {"README.md": "New"})
    assert_as_if_fresh(study, tmp_path / "fresh")
