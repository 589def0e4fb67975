"""From an empty folder, or an author's own, to a signed report."""

import re
import shutil
import site
import subprocess
import sys
import tomllib
import venv

import pytest
from studies import CHECKOUT, make, needs_r, pages, prereg, rows, subjects, write

OWN = "print('x', 1, sep='\\n', file=open('results/tables/x.csv', 'w'))\n"


def started(folder, example):
    prereg("init", folder, "--example", example)
    text = re.sub(r'seed = ".*"', 'seed = "1"', (folder / "protocol.toml").read_text())
    return write(folder, {"protocol.toml": text.replace("replications = 2000", "replications = 200")})


def test_the_python_example_reaches_a_report_an_audit_and_a_manuscript(tmp_path):
    study = started(tmp_path / "study", "python")
    code = (study / "study.py").read_text()
    failing = '"median": median, "=$odd_%": lambda data: 1 / int(data[0] > 0.2)}'
    write(study, {"study.py": code.replace('"median": median}', failing)})
    for command in ("sign", "run", "report"):
        prereg(command, study)
    text = " ".join(pages(study / "results/report.pdf"))
    for words in (
        "Handling of failures",
        "no amendment",
        "ZeroDivisionError=",
        "median undercovers",
        "Figure 2",
    ):
        assert words in text
    assert re.search(r"=\$odd_% \d+\W?F1", text)
    prereg(
        "audit",
        study / "results/report.pdf",
        "--sample",
        2,
        expect=4,
        saying=["Inconclusive", "2 of 6 conditions", "every page"],
    )

    prereg("export", study, "--to", study / "figures", expect=2, saying="would count as added")
    prereg("export", study, "--to", study / "export", saying="Figures: 2.")
    prereg("verify", study)
    numbers = {row["key"]: row for row in rows(study / "export/numbers.csv")}
    key = "performance/errors=normal,n=10/t/cover"
    (signed,) = (
        row
        for row in rows(study / "results/tables/performance.csv")
        if (row["condition"], row["method"], row["measure"]) == ("errors=normal, n=10", "t", "cover")
    )
    assert numbers[key]["value"] == signed["value"]
    macros = (study / "export/numbers.tex").read_text()
    assert f"{{{float(signed['value']):.3f}}}{{{float(signed['mcse']):.3f}}}" in macros
    odd = numbers["performance/errors=normal,n=10/=<U+24>odd_<U+25>/nsim"]
    assert f"{{{odd['printed']}\\preregmark{{F1}}}}" in macros
    assert (study / "export/figure-1-lead-figure.pdf").read_bytes().startswith(b"%PDF")


@needs_r
def test_the_r_example_runs_and_gets_the_standard_report(tmp_path):
    study = started(tmp_path, "r")
    for command in ("sign", "run", "report"):
        prereg(command, study)
    assert "Bias-eliminated coverage" in " ".join(pages(study / "results/report.pdf"))
    measured = {
        (row["condition"], row["method"], row["measure"]): row
        for row in rows(study / "results/tables/performance.csv")
    }
    for key, truth in {
        ("errors=normal, n=10", "t", "cover"): 0.95,
        ("errors=exponential, n=100", "median", "bias"): -0.302,
    }.items():
        assert abs(float(measured[key]["value"]) - truth) < 3.5 * float(measured[key]["mcse"])


@needs_r
def test_an_unseeded_r_script_gets_the_protocols_seed_and_renv_its_library(tmp_path):
    script = (
        'if (sys.nframe() == 0) write.csv(data.frame(x = runif(1), library = Sys.getenv("SEEN")), "x.csv")'
    )
    activate = 'Sys.setenv(SEEN = Sys.getenv("RENV_PATHS_LIBRARY"))'
    own = {"my study.R": script, ".Rprofile": 'source("renv/activate.R")\n', "renv/activate.R": activate}
    prereg("init", write(tmp_path, own), saying="sets no seed")
    prereg("sign", tmp_path)
    prereg("run", tmp_path)
    prereg("audit", tmp_path, saying="Confirmed")
    assert rows(tmp_path / "results/x.csv")[0]["library"] == str(tmp_path.resolve() / "renv/library")


@pytest.mark.parametrize(
    ("files", "on_engine"),
    [
        ({"study.R": "preregsim::simulate_study(design, generate, methods)"}, True),
        ({"study.py": "from sim import simulate\nsimulate(**study)"}, True),
        ({"study.py": "import sim\nsim.simulate(**study)", "sim/__init__.py": ""}, False),
        ({"study.py": "from sim import estimate"}, False),
    ],
)
def test_a_script_on_the_engine_gets_timing_and_a_check_but_no_second_step(tmp_path, files, on_engine):
    prereg("init", write(tmp_path, files), saying="its `replications`" if on_engine else "step `summarise`")
    text = (tmp_path / "protocol.toml").read_text()
    plan = tomllib.loads(text)
    assert ("summarise" not in text) == on_engine
    assert ("replications" in plan) == on_engine
    assert plan.get("varying") == ([{"table": "**/timing"}] if on_engine else None)
    assert [check["id"] for check in plan.get("check", [])] == (["failures"] if on_engine else [])
    assert "finding" not in plan


def test_nothing_is_overwritten(tmp_path):
    own = {"analysis.py": OWN, "plots.py": "", ".gitattributes": "*.csv binary\n"}
    prereg("init", write(tmp_path, own), expect=2, saying=["--script", "plots.py"])
    prereg("init", tmp_path, "--script", "analysis.py", saying=["does not read PREREG_SEED", "* -text"])
    written = (tmp_path / "protocol.toml").read_text()
    assert tomllib.loads(written)["step"] == [{"name": "simulate", "command": ["python", "analysis.py"]}]
    prereg("init", tmp_path, expect=2, saying="left as it is")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == own | {"protocol.toml": written}
    prereg(
        "init",
        write(tmp_path / "other", {"sim/arrays.py": ""}),
        "--example",
        "flagship",
        expect=2,
        saying="sim/arrays.py",
    )
    assert [path.name for path in (tmp_path / "other").rglob("*")] == ["sim", "arrays.py"]


@pytest.mark.parametrize(
    ("script", "files", "refused"),
    [
        ("from sim import simulate", {"sim.py": ""}, "sim.py"),
        ("import sim as s\ns.simulate()", {"sim/__init__.py": ""}, "sim/__init__.py"),
        ("import sim", {"sim.py": "from sim import simulate"}, "sim.py"),
        ("from sim import simulate", {"prereg.py": ""}, "prereg.py"),
        ("from sim import simulate", {"sim.py": "def simulate(): ..."}, None),
        ("from sim import engine", {"sim/__init__.py": "", "sim/engine.py": ""}, None),
        ("from sim import simulate", {"other/sim.py": "", "report.py": ""}, None),
    ],
)
def test_only_a_file_that_would_shadow_our_api_is_refused(tmp_path, script, files, refused):
    make(tmp_path, script=script, files=files)
    prereg(
        "sign",
        tmp_path,
        expect=2 if refused else 0,
        saying=[f"{refused}: it would shadow"] if refused else [],
    )


def test_a_built_wheel_works_away_from_the_checkout(tmp_path):
    source, home = tmp_path / "source", tmp_path / "environment"
    for name in ("prereg", "sim", "report"):
        shutil.copytree(
            CHECKOUT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "protocol.toml", "README.md"):
        shutil.copy(CHECKOUT / name, source)
    build = "import setuptools.build_meta as b; b.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/*/site-packages")
    shutil.unpack_archive(next(source.glob("dist/*.whl")), packages, "zip")
    shutil.rmtree(source)
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])

    def installed(folder, *arguments):
        subprocess.run([home / "bin/python", "-Pm", "prereg", *arguments], cwd=folder, check=True)

    step = '[[step]]\nname = "sum"\ncommand = ["prereg", "summarise", "results/tables/x.csv", "--estimate", "x", "--truth", "0"]'
    plain = write(tmp_path / "plain", {"sim.py": OWN, "report/draft.md": "Words"})
    installed(plain, "init")
    write(plain, {"protocol.toml": (plain / "protocol.toml").read_text() + step})
    for command in ("sign", "run", "report", "verify"):
        installed(plain, command)

    installed(tmp_path, "init", "flagship", "--example", "flagship")
    installed(tmp_path / "flagship", "sign")
    assert {"sim/study/__main__.py", "sim/study/paper/paper.md"} < subjects(tmp_path / "flagship")
    assert (tmp_path / "flagship/protocol.toml").read_bytes() == (CHECKOUT / "protocol.toml").read_bytes()
    installed(tmp_path, "init", "r", "--example", "r")
    shipped, whole = (
        {path.relative_to(home) for path in home.rglob("*") if path.is_file()}
        for home in (packages / "sim/r/preregsim", CHECKOUT / "sim/r/preregsim")
    )
    assert shipped == {path for path in whole if path.parts[0] not in ("tests", ".lintr", ".Rbuildignore")}
