"""The seeds and the libraries that a step's R and Python start with."""

import hashlib
import json
import os
import subprocess
import sys

import pytest
from studies import CHECKOUT, PROTOCOL, make, needs_r, prereg, write

from prereg.folder import manifest
from prereg.run import workspace

STEP_SEED = int.from_bytes(hashlib.sha256(b"20270102 simulate").digest()[:4]) >> 1
SHOW = "show <- function(x) cat(sprintf('%.12f', unlist(x)), file = 'x.txt', sep = '\\n', append = TRUE)\n"


def run_r(folder, script, command=("Rscript", "s.R"), files=()):
    protocol = PROTOCOL.replace('["python", "study.py"]', json.dumps(command))
    prereg("sign", write(folder, {"protocol.toml": protocol, "s.R": SHOW + script, **dict(files)}))
    prereg("run", folder)
    return (folder / "results/x.txt").read_text().split()


def by_hand(folder, script):
    write(folder, {"s.R": SHOW + script})
    subprocess.run(["Rscript", "s.R"], cwd=folder, check=True)
    return (folder / "x.txt").read_text().split()


@needs_r
def test_r_gives_the_numbers_of_the_steps_seed_however_it_is_started(tmp_path):
    script = """show(c(runif(2), rnorm(2), sample(100, 2)))
    set.seed(1); show(parallel::mclapply(1:2, function(i) { set.seed(i); runif(1) }, mc.cores = 2))
    show(runif(1)); RNGkind("L'Ecuyer-CMRG"); set.seed(2)
    show(parallel::mclapply(1:2, function(i) runif(1), mc.cores = 2))
    rm(.Random.seed); set.seed(3); show(runif(1))
    """
    expected = by_hand(tmp_path / "hand", f"set.seed({STEP_SEED})\n{script}")
    commands = ["Rscript s.R", "Rscript --vanilla s.R", "R -f s.R", "R CMD BATCH s.R"]
    for number, command in enumerate(commands):
        assert run_r(tmp_path / str(number), script, command.split()) == expected


@needs_r
def test_the_seed_comes_after_the_sites_profile_and_before_the_studys(tmp_path):
    expected = by_hand(tmp_path / "hand", f"set.seed({STEP_SEED}); show(runif(2))")
    files = {".Rprofile": "first <- stats::runif(1)\n", "site.R": "invisible(stats::runif(5))\n"}
    files[".Renviron"] = "R_PROFILE=site.R\n"
    protocol = (
        PROTOCOL.replace('"python", "study.py"', '"Rscript", "s.R"') + '[files]\ninclude = [".Renviron"]'
    )
    assert (
        run_r(tmp_path / "study", "show(c(first, runif(1)))", files=files | {"protocol.toml": protocol})
        == expected
    )


@needs_r
def test_every_worker_and_every_process_has_its_own_stream_and_repeats(tmp_path):
    script = """library(parallel)
    one <- function(...) runif(1)
    show(mclapply(1:2, one, mc.cores = 2, mc.set.seed = FALSE))
    for (again in 1:2) {
      show(mclapply(1:2, function(i) mclapply(1:2, one, mc.cores = 2), mc.cores = 2))
      show(mclapply(1:3, one, mc.cores = 2, mc.preschedule = FALSE))
      local(rm(list = setdiff(ls(globalenv(), all = TRUE), c("show", "one")), envir = globalenv()))
      show(one()); show(one())
    }
    for (type in c("PSOCK", "FORK")) {
      cluster <- makeCluster(2, type = type, master = "localhost")
      show(clusterCall(cluster, one))
      show(clusterEvalQ(cluster, { rm(list = ls(all = TRUE)); runif(1) }))
      stopCluster(cluster)
    }
    """
    shell = """Rscript s.R; Rscript --vanilla one.R >> x.txt; Rscript --vanilla one.R >> x.txt
    Rscript one.R a > a & Rscript one.R b > b; wait; cat a b >> x.txt"""
    files = {"one.R": "cat(runif(1), '\\n')", "go.sh": shell}
    first, second = (run_r(tmp_path / name, script, ["sh", "go.sh"], files) for name in "ab")
    assert first == second
    assert len(set(first)) == len(first) == 32


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("R_LIBS", "RENV_", "R_ENVIRON", "R_PROFILE")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return write(tmp_path / "home", {"one/x": "", "it's two/x": ""})


@needs_r
def test_r_finds_the_authors_libraries_and_none_of_their_other_settings(tmp_path, home):
    write(home, {".Renviron": "TOKEN=secret\nBASE=~/one\nR_LIBS_USER=${BASE}\n"})
    write(home, {".Rprofile": '.libPaths(c("~/it\'s two", .libPaths())); options(mine = 1)\n'})
    script = "writeLines(gsub(' ', '_', .libPaths()), 'x.txt')\n"
    expected = by_hand(tmp_path / "hand", script)
    assert expected[:2] == [f"{home}/it's_two", f"{home}/one"]
    script += "stopifnot(Sys.getenv(c('TOKEN', 'BASE')) == '', is.null(getOption('mine')))"
    assert run_r(tmp_path / "study", script) == expected


def opened(root):
    study = manifest.build(root)
    return workspace.fresh(root, study.listing.paths, study.files)


@needs_r
def test_libraries_inside_the_study_are_named_unless_the_user_asked_for_them(tmp_path, home, monkeypatch):
    files = {"renv/activate.R": "", "renv/library/x": "", "lib/x": "", "env/pyvenv.cfg": ""}
    files |= {".gitignore": "lib/", ".Renviron": "R_LIBS_USER=lib\n"}
    root = make(tmp_path / "study", '[[step]]\nname = "b"\ncommand = ["env/bin/python"]', files=files)
    with opened(root) as space:
        assert space.unsigned_libraries() == ["lib", "renv/library"]
    (root / ".Renviron").unlink()
    write(home, {".Renviron": f"R_LIBS_USER={root}/lib\n"})
    monkeypatch.setenv("RENV_PATHS_LIBRARY", str(root / "renv/library"))
    with opened(root) as space:
        assert space.environment()["R_LIBS_USER"] == str(root / "lib")
        assert space.unsigned_libraries() == []


@needs_r
def test_renv_keeps_a_library_outside_the_project_under_a_hash_of_its_path(tmp_path, home):
    root = make(tmp_path / "study", files={"renv/activate.R": ""})
    write(home, {".Renviron": "RENV_PATHS_LIBRARY_ROOT=~/one\n"})
    script = f"writeLines('{root}', 'path'); writeLines(substr(tools::md5sum('path'), 1, 8), 'x.txt')"
    with opened(root) as space:
        assert (
            space.environment()["RENV_PATHS_LIBRARY"]
            == f"{home}/one/study-{by_hand(tmp_path / 'hand', script)[0]}"
        )
        assert space.unsigned_libraries() == []


def test_a_step_finds_what_pip_installed_for_the_user(tmp_path):
    """With the Python beneath this environment, since a virtual one has no user's folder."""
    python = sys._base_executable
    variables = {**os.environ, "PYTHONUSERBASE": str(tmp_path / "user")}
    variables.pop("PYTHONNOUSERSITE", None)
    ask = [python, "-c", "import site; print(site.getusersitepackages())"]
    packages = subprocess.check_output(ask, env=variables, text=True).strip()
    ours = [str(CHECKOUT), *(entry for entry in sys.path if entry.endswith("site-packages"))]
    write(tmp_path / packages, {"ours.pth": "\n".join(ours), "mine.py": "X = 'found'"})
    study = make(tmp_path / "study", script="import mine, sim\nopen('x', 'w').write(mine.X)")
    prereg("sign", study)
    subprocess.run([python, "-Pm", "prereg", "run", study], env=variables, check=True)
    assert (study / "results/x").read_text() == "found"
