"""Amended studies in Python and R: what is reused, and that the results are those of a fresh run."""

import random
import shutil
import subprocess
from dataclasses import dataclass, field

import pytest
from studies import needs_r, new_key, outputs, prereg, statement, write

PROTOCOL = """\
title = "{title}"
seed = "11"
replications = {replications}

[[step]]
name = "simulate"
command = {command}
"""
# `trimmed` calls the helper in about one replication of fifteen, so that a replay of a few seldom meets it.
PYTHON = {
    "study.py": """
import sys
import numpy as np
sys.path.append("{home}/site-packages")
import sim, tiny, helpers
SHIFT = {shift}
def generate(n, rng):
    return rng.normal(size=n)
def mean(data, rng):
    return data.mean() + (SHIFT if data[0] > 1.5 else rng.normal()), data.std()
def trimmed(data):
    return helpers.seldom(data) if data[0] > 1.5 else np.median(data)
def tabled(data):
    return float(open("offset.txt").read()) if data[1] > 1.5 else data[1]
def packaged(data):
    return tiny.VALUE if data[2] > 1.5 else data[2]
def several(data):
    if data[0] < -1:
        raise ValueError("too small")
    return [dict(method="least", estimate=data.min()), dict(method="most", estimate=data.max())]
sim.simulate(conditions=dict(n=[{sizes}]), generate=generate, methods=dict({methods}), truth=0)
""",
    "helpers.py": "def seldom(data):\n    return data[0] * {factor}\n",
}
R = {
    "study.R": """
source("helpers.R")
shift <- {shift}
generate <- function(n) rnorm(n)
mean_ <- function(data) c(estimate = mean(data) + if (data[1] > 1.5) shift else rnorm(1), se = sd(data))
trimmed <- function(data) if (data[1] > 1.5) seldom(data) else median(data)
tabled <- function(data) if (data[2] > 1.5) scan("offset.txt", quiet = TRUE) else data[2]
packaged <- function(data) if (data[3] > 1.5) tiny::value else data[3]
several <- function(data) {{
  if (data[1] < -1) stop("too small")
  data.frame(method = c("least", "most"), estimate = range(data))
}}
preregsim::simulate_study(list(n = c({sizes})), generate, list({methods}), truth = 0)
""",
    "helpers.R": "seldom <- function(data) data[1] * {factor}\n",
}
METHODS = ("mean", "trimmed", "tabled", "packaged", "several")
LANGUAGES = ["python", pytest.param("r", marks=needs_r)]


@dataclass
class Study:
    home: object
    language: str
    title: str = "Baised"
    replications: int = 40
    shift: int = 1
    factor: int = 1
    offset: int = 1
    version: int = 1
    sizes: list = field(default_factory=lambda: [5, 9])
    methods: list = field(default_factory=lambda: list(METHODS[:4]))
    runs: int = 0

    @property
    def folder(self):
        return self.home / "study"

    def install(self, monkeypatch):
        library = self.home / "site-packages"
        shutil.rmtree(library, ignore_errors=True)
        library.mkdir()
        if self.language == "python":
            about = f"Metadata-Version: 2.1\nName: tiny\nVersion: {self.version}\n"
            write(
                library,
                {"tiny.py": f"VALUE = {self.version}", f"tiny-{self.version}.dist-info/METADATA": about},
            )
            monkeypatch.syspath_prepend(library)
        else:
            about = f"Package: tiny\nVersion: {self.version}.0\n"
            files = {
                "DESCRIPTION": about,
                "NAMESPACE": "export(value)\n",
                "R/a.R": f"value <- {self.version}\n",
            }
            install = ["R", "CMD", "INSTALL", "--no-test-load", "--no-byte-compile", "-l", library]
            subprocess.run([*install, write(self.home / "tiny", files)], check=True, capture_output=True)
            monkeypatch.setenv("R_LIBS", str(library))

    def register(self, edit=lambda text: text):
        is_r = self.language == "r"
        values = vars(self) | {
            "sizes": ", ".join(map(str, self.sizes)),
            "methods": ", ".join(
                f"{name} = {name}{'_' * (is_r and name == 'mean')}" for name in self.methods
            ),
            "command": '["Rscript", "study.R"]' if is_r else '["python", "study.py"]',
        }
        texts = (R if is_r else PYTHON) | {"protocol.toml": PROTOCOL, "offset.txt": "{offset}\n"}
        write(self.folder, {name: edit(text.format(**values)) for name, text in texts.items()})
        return prereg(*(("amend", "-m", "A change") if self.runs else ("sign",)), self.folder)

    def run(self, *options):
        """The replications that this run computed, by method."""
        prereg("run", self.folder, "--jobs", 1, *options)
        self.runs += 1
        (step,) = statement(self.folder, f"run-{self.runs:03}.json")["predicate"]["steps"]
        own = (one for one in step["origins"] if one["run"] == self.runs and not step["kept_from"])
        return {one["method"]: one["replications"] for one in own}

    def require_fresh_bytes(self):
        copy = self.home / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(self.folder, copy, ignore=shutil.ignore_patterns("signatures", "results", ".prereg"))
        prereg("sign", copy)
        prereg("run", copy, "--jobs", 1)
        assert outputs(self.folder, self.runs) == outputs(copy)


def begun(home, language, monkeypatch, edit=lambda text: text):
    study = Study(home, language)
    study.install(monkeypatch)
    study.register(edit)
    assert study.run() == dict.fromkeys(METHODS[:4], 80)
    return study


@pytest.mark.slow
@pytest.mark.parametrize("language", LANGUAGES)
def test_only_what_is_added_or_changed_is_computed(tmp_path, monkeypatch, language):
    study = begun(tmp_path, language, monkeypatch)
    study.methods.insert(1, "several")
    write(tmp_path / "site-packages", {"added-1.dist-info/METADATA": "Name: added\nVersion: 1\n"})
    study.register()
    assert study.run() == {"several": 80}
    study.sizes.insert(0, 4)
    study.replications, study.factor = 47, 2
    study.register()
    assert study.run() == dict.fromkeys(METHODS, 47 + 2 * 7) | {"trimmed": 3 * 47}
    study.require_fresh_bytes()
    assert study.run("--fresh") == dict.fromkeys(METHODS, 3 * 47)


@pytest.mark.slow
@pytest.mark.parametrize("language", LANGUAGES)
def test_random_amendments_always_give_the_bytes_of_a_fresh_run(tmp_path, monkeypatch, language):
    """Each of the changes comes once, in a random order, and some come together."""
    draw, study = random.Random(language), begun(tmp_path, language, monkeypatch)
    changes = ["shift", "factor", "offset", "version", "replications", "sizes", "methods"]
    draw.shuffle(changes)
    for change in changes:
        study.title += "."
        for name in {change, *draw.sample(["replications", "sizes", "title"], 1)} - {"title"}:
            if name == "sizes":
                study.sizes = draw.sample(range(4, 10), draw.randint(2, 4)) + study.sizes[:1]
                study.sizes = list(dict.fromkeys(study.sizes))
            elif name == "methods":
                study.methods = draw.sample(METHODS, 5)
            elif name == "replications":
                study.replications += draw.choice([-9, 1, 14])
            else:
                setattr(study, name, getattr(study, name) + 1)
        if change == "version":
            study.install(monkeypatch)
        study.register()
        study.run()
        study.require_fresh_bytes()


@pytest.mark.slow
def test_a_replay_refutes_what_no_digest_shows(tmp_path, monkeypatch):
    def reading(text):
        return text.replace(
            "return rng.normal(size=n)", f"return rng.normal(float(open({str(unsigned)!r}).read()), size=n)"
        )

    unsigned = write(tmp_path, {"unsigned": "0"}) / "unsigned"
    study = begun(tmp_path, "python", monkeypatch, reading)
    unsigned.write_text("1")
    study.replications += 1
    study.register(reading)
    assert study.run() == dict.fromkeys(METHODS[:4], 82)
    assert "differs from the earlier run" in (study.folder / "results/logs/simulate.log").read_text()


@pytest.mark.slow
def test_a_setting_in_a_library_and_a_damaged_store_are_not_reused(tmp_path, monkeypatch):
    def setting(text):
        return text.replace("SHIFT = ", "tiny.VALUE = 5\nSHIFT = ")

    study = begun(tmp_path, "python", monkeypatch)
    study.register(setting)
    assert study.run() == dict.fromkeys(METHODS[:4], 80)
    stored = next((study.folder / ".prereg/cells").rglob("*.zip"))
    content = bytearray(stored.read_bytes())
    content[100] ^= 1
    stored.write_bytes(content)
    study.replications += 1
    study.register(setting)
    assert study.run() == dict.fromkeys(METHODS[:4], 42)


@pytest.mark.slow
def test_a_coauthor_goes_on_from_the_first_authors_cells(tmp_path, monkeypatch):
    study, key = begun(tmp_path, "python", monkeypatch), tmp_path / "second"
    new_key(key)
    author = f'[[author]]\nname = "Second"\nkey = "{key.with_suffix(".pub").read_text().strip()}"\n[[step]]'
    study.methods.append("several")
    study.register(lambda text: text.replace("[[step]]", author))
    assert study.run("--key", key) == {"several": 80}


@pytest.mark.slow
def test_shards_compute_only_what_is_added(tmp_path, monkeypatch):
    study = begun(tmp_path, "python", monkeypatch)
    study.methods.append("several")
    study.register()
    for shard in ("1/2", "2/2"):
        prereg("run", study.folder, "--shard", shard)
    assert study.run() == {"several": 80}
    study.require_fresh_bytes()
