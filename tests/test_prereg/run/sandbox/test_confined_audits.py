"""The audit command, confined, and with the author's versions. Packages come from folders that the tests make."""

import gc
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
import zipfile

import pytest
from studies import CHECKOUT, PROTOCOL, SCRIPT, finished, prereg, write

from prereg.folder import environment
from prereg.run.sandbox import mechanisms, python_versions, r_versions

pytestmark = pytest.mark.slow
needs_r = pytest.mark.skipif(not shutil.which("Rscript") and not os.environ.get("CI"), reason="needs R")
IN_R = PROTOCOL.replace('"python", "study.py"', '"Rscript", "study.R"')


def in_r(folder, script, files=()):
    write(folder, {"protocol.toml": IN_R, "study.R": script, **dict(files)})
    prereg("sign", folder)
    prereg("run", folder)
    return folder


def r_source(folder, name, version, code, more=""):
    about = f"Package: {name}\nVersion: {version}\nTitle: T\nDescription: D.\nLicense: MIT\nAuthor: A\nMaintainer: A <a@example.org>\n"
    return write(
        folder / name, {"DESCRIPTION": about + more, "NAMESPACE": "exportPattern('.')\n", "R/a.R": code}
    )


def r_install(library, *sources):
    library.mkdir(parents=True)
    subprocess.run(["R", "CMD", "INSTALL", "-l", library, *sources], check=True, capture_output=True)


def test_a_file_that_the_sandbox_hides_never_contradicts(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write(tmp_path / "home", {"size": "7"})))
    script = """
import os
path = os.path.expanduser("~/size")
open("results/tables/n.csv", "w").write("n\\n" + (open(path).read() if os.path.exists(path) else "1000"))
"""
    study = finished(tmp_path / "study", script=script)
    prereg("audit", study, expect=4, saying="files outside the study (kept out by the sandbox)")
    prereg("audit", study, "--no-sandbox")


def test_a_variable_that_the_sandbox_withholds_never_contradicts(tmp_path, monkeypatch):
    monkeypatch.setenv("SIZE", "7")
    script = """import os; open("results/tables/n.csv", "w").write("n\\n" + os.getenv("SIZE", "1000"))"""
    prereg("audit", finished(tmp_path, script=script), expect=4, saying="the variable SIZE (kept out")


def test_a_link_to_the_signed_results_confirms_nothing(tmp_path):
    link = f"os.symlink({str(tmp_path / 'results/tables/cover.csv')!r}, 'results/tables/cover.csv')"
    study = finished(
        tmp_path, script=f"import os\nif 'PREREG_REPLAY' in os.environ: {link}\nelse: exec({SCRIPT!r})"
    )
    prereg("audit", study, expect=4, saying="it left a link that leads out of its folder")


def test_nothing_runs_where_nothing_confines(tmp_path, monkeypatch):
    monkeypatch.setattr(mechanisms, "CANDIDATES", ())
    prereg("audit", finished(tmp_path), expect=2, saying="Nothing on this machine can confine")
    prereg("audit", tmp_path, "--no-sandbox")


@needs_r
@pytest.mark.parametrize("mechanism", mechanisms.CANDIDATES, ids=lambda one: one.name)
def test_r_finds_the_library_in_the_auditors_home(tmp_path, monkeypatch, mechanism):
    monkeypatch.setattr(mechanisms, "CANDIDATES", (mechanism,))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("R_LIBS_USER", raising=False)
    library = subprocess.check_output(
        ["Rscript", "-e", "cat(path.expand(Sys.getenv('R_LIBS_USER')))"], text=True
    )
    r_install(tmp_path / library, r_source(tmp_path, "helper", "1.0", "size <- 7"))
    prereg("audit", in_r(tmp_path / "study", 'write.csv(helper::size, "results/tables/n.csv")'))


@needs_r
def test_no_start_up_file_runs_the_authors_code_outside(tmp_path, monkeypatch):
    mark = tmp_path / "mark"
    code = f'try(file.create("{mark}"))\n'
    files = {"local.R": code, ".Renviron": "R_PROFILE=${PREREG_FOLDER}/local.R\n"}
    files["protocol.toml"] = IN_R + '[files]\ninclude = [".Renviron"]\n'
    study = in_r(tmp_path / "study", 'write.csv(1, "results/tables/n.csv")', files)
    mark.unlink()
    profile = 'if (file.exists("local.R")) source("local.R")\n'
    monkeypatch.setenv("HOME", str(write(tmp_path / "home", {".Rprofile": profile})))
    prereg("audit", study)
    assert not mark.exists()


@needs_r
def test_rcpp_compiles(tmp_path):
    script = 'write.csv(Rcpp::evalCpp("6 * 7"), "results/tables/n.csv")'
    prereg("audit", in_r(tmp_path, script))


def wheel(folder, name, version, files, more=""):
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{more}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
        archive.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD")))


@pytest.fixture(params=["uv", "pip"])
def wheels(request, tmp_path, monkeypatch):
    """The user's configuration of each installer names this folder, and no index."""
    folder = tmp_path / "wheels"
    write(folder, {"uv.toml": f"no-index = true\nfind-links = [{str(folder)!r}]\n"})
    monkeypatch.setenv("UV_CONFIG_FILE", str(folder / "uv.toml"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    own = map(str, CHECKOUT.glob(".tools/uv-*/bin"))
    path = os.pathsep.join((*own, os.environ["PATH"]))
    if not shutil.which(request.param, path=path) and not os.environ.get("CI"):
        pytest.skip(f"needs {request.param}")
    installer = python_versions._installer
    only = write(
        tmp_path / "bin", {request.param: f'#!/bin/sh\nexec {shutil.which(request.param, path=path)} "$@"\n'}
    )
    (only / request.param).chmod(0o755)
    monkeypatch.setattr(python_versions, "_installer", lambda _: installer(str(only)))
    return folder


def test_the_recorded_python_packages_are_installed_from_wheels_only(tmp_path, wheels, monkeypatch):
    mark = tmp_path / "mark"
    start_up = f"import os; os.system('touch {mark} 2>/dev/null')\n"
    wheel(
        wheels,
        "helper",
        "1.0",
        {"helper.py": "from inner import SIZE", "helper.pth": start_up},
        "Requires-Dist: inner>=1\n",
    )
    wheel(wheels, "inner", "1.0", {"inner.py": "SIZE = 7"})
    wheel(wheels, "unasked", "1.0", {"sitecustomize.py": ""})
    wheel(wheels, "helper", "2.0", {"helper.py": "SIZE = 8"})
    wheel(wheels, "prereg_verifier", "9", {"prereg/__init__.py": "raise SystemExit(1)"})
    with tarfile.open(wheels / "built-1.0.tar.gz", "w:gz") as archive:
        archive.add(write(tmp_path / "source", {"setup.py": start_up}), "built-1.0")
    recorded = {
        "helper": "1.0",
        "built": "1.0",
        "prereg_verifier": "9",
        "--target=x": "1",
        "x": "1 @ file:///x",
    }
    recorded |= {"inner": "1.0", "unasked": "1.0"}
    script = """
import numpy, prereg.step
if False: import built, x
try: from helper import SIZE
except ImportError: SIZE = SIZE_THEN
open("results/tables/n.csv", "w").write(f"n\\n{SIZE}")
"""
    with monkeypatch.context() as patch:
        usual = environment.python_packages
        patch.setattr(environment, "python_packages", lambda *a: usual(*a) | recorded)
        patch.setenv("SIZE", "7")
        study = finished(
            tmp_path / "study", script=script.replace("SIZE_THEN", "__import__('os').environ['SIZE']")
        )
    monkeypatch.setattr(tempfile, "tempdir", str(write(tmp_path / "temporary", {"only": ""})))
    prereg("audit", study, expect=4)
    words = ["Installed for this audit: helper==1.0, inner==1.0.", "if you have one: built==1.0, x."]
    prereg("audit", study, "--same-versions", saying=words)
    assert not mark.exists()
    gc.collect()
    assert os.listdir(tempfile.tempdir) == ["only"]


@needs_r
def test_the_locked_r_packages_are_built_in_the_sandbox(tmp_path, monkeypatch):
    mark, contrib = tmp_path / "mark", tmp_path / "repository/src/contrib"
    first = r_source(tmp_path, "zfirst", "1.0", f'size <- 7; try(file.create("{mark}"))')
    second = r_source(tmp_path, "second", "0.2-1", "size <- zfirst::size + 1", "Imports: zfirst\n")
    (contrib / "Archive/zfirst").mkdir(parents=True)
    for source, name in ((first, "Archive/zfirst/zfirst_1.0"), (second, "second_0.2-1")):
        with tarfile.open(contrib / f"{name}.tar.gz", "w:gz") as archive:
            archive.add(source, source.name)
    versions = {"second": "0.2-1", "zfirst": "1.0", "lost": "3.0"}
    lock = json.dumps({"Packages": {name: {"Version": version} for name, version in versions.items()}})
    script = 'write.csv(second::size, "results/tables/n.csv")'
    with monkeypatch.context() as patch:
        r_install(tmp_path / "authors", first, second)
        patch.setenv("R_LIBS", str(tmp_path / "authors"))
        study, unlocked = (
            in_r(tmp_path / "study", script, {"renv.lock": lock}),
            in_r(tmp_path / "other", script),
        )
    mark.unlink()
    profile = f'options(repos = "file://{tmp_path}/repository")\n'
    monkeypatch.setenv("HOME", str(write(tmp_path / "home", {".Rprofile": profile})))
    words = ["from renv.lock: second 0.2-1, zfirst 1.0.", "Install them yourself: lost 3.0."]
    prereg("audit", study, "--same-versions", saying=words)
    assert not mark.exists()
    prereg(
        "audit",
        unlocked,
        "--same-versions",
        expect=4,
        saying="Install these R packages yourself: second 0.2-1.",
    )


@pytest.mark.parametrize(
    "lock",
    [
        "",
        "[]",
        '{"Packages": []}',
        '{"Packages": {"../x": {"Version": "1.0"}, "a": {"Version": "/x"}, "b": 1}}',
    ],
)
def test_a_lock_gives_only_plain_names(tmp_path, lock):
    assert r_versions.locked(write(tmp_path, {"renv.lock": lock}) / "renv.lock") == {}
