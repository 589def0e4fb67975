"""A real Dask scheduler and two worker processes, on loopback."""

import json
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import distributed
import pandas as pd
import pytest
from studies import PREREG, PROTOCOL, outputs, prereg, statement, wait_until, write
from test_workers import CALL, EXPECTED, HELPER, NOT_CARRIED, SETTINGS, answers

from prereg.errors import PreregError
from prereg.folder import store
from sim.engine.cluster import Bundle

STUDY = """
import os, pathlib, time
import helper
from helper import estimate
from sim import simulate

helper.SHIFT = 7

def slow(data):
    if seen := os.environ.get("SEEN"):  # only the cluster's workers have it
        pathlib.Path(seen).touch()
        while not pathlib.Path(seen).with_name("go").exists():
            time.sleep(0.01)
    return estimate(data) + float(open("offset.txt").read())

simulate(conditions={"n": [5, 20]}, generate=lambda rng, n: rng.normal(size=n), methods={"mean": slow}, truth=0)
"""
FILES = {
    "protocol.toml": "replications = 100\n" + PROTOCOL,
    "study.py": STUDY,
    "helper.py": "SHIFT = 0\ndef estimate(data): return data.mean() + SHIFT",
    "offset.txt": "0.5",
    ".env": "TOKEN=1",
}


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_bytes_of_a_local_run(tmp_path, monkeypatch):
    local, remote = (write(tmp_path / name, FILES) for name in ("local", "remote"))
    for study in (local, remote):
        prereg("sign", study)
    found = tmp_path / "scheduler.json"
    with ExitStack() as stack:

        def dask(role, *options, **variables):
            command = [
                sys.executable,
                "-m",
                f"distributed.cli.dask_{role}",
                "--scheduler-file",
                found,
                *options,
            ]
            command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = stack.enter_context(
                subprocess.Popen(["env", *(f"{k}={v}" for k, v in variables.items()), *command], cwd=tmp_path)
            )
            stack.callback(process.kill)
            return process

        dask("scheduler", "--port", "0")
        options = "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path / "scratch"
        victim, _ = (dask("worker", *options, SEEN=tmp_path / name) for name in ("first", "second"))
        prereg("run", local)
        wait_until(lambda: found.exists() and found.read_text().endswith("}"))
        run = stack.enter_context(
            subprocess.Popen([PREREG, "run", remote, "--scheduler", json.loads(found.read_text())["address"]])
        )
        stack.callback(run.kill)
        wait_until(lambda: all((tmp_path / name).exists() for name in ("first", "second")) or run.poll())
        victim.kill()
        (tmp_path / "go").touch()
        assert run.wait(120) == 0
        assert outputs(remote) == outputs(local)
        assert "127.0.0.1" not in json.dumps(statement(remote, "run-001.start.json"))
        wait_until(
            lambda: len(list(tmp_path.glob("scratch/**/study.py"))) == 1
        )  # the survivor has cleaned up


@pytest.mark.slow
def test_a_cluster_has_what_the_script_set_or_the_run_is_refused(tmp_path):
    def signed(name, script):
        files = {"study.py": script + CALL, "helper.py": HELPER, "inner/number.txt": "14"}
        prereg("sign", write(tmp_path / name, files | {"protocol.toml": "replications = 4\n" + PROTOCOL}))
        return tmp_path / name

    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=tmp_path,
    ) as cluster:
        study = signed("carried", SETTINGS)
        prereg("run", study, "--scheduler", cluster.scheduler_address)
        assert answers(pd.read_parquet(study / "results/raw/simulation.parquet")) == EXPECTED * 8
        study = signed("lost", NOT_CARRIED)
        prereg(
            "run",
            study,
            "--scheduler",
            cluster.scheduler_address,
            expect=1,
            saying="cannot be sent to a worker",
        )


def test_a_worker_gets_no_secret_and_runs_only_what_verifies(tmp_path, monkeypatch):
    study = write(tmp_path / "study", FILES | {"study.py": "open('x', 'w')"})
    prereg("sign", study)
    prereg("run", study)
    (study / "signatures/run-001.json").unlink()  # as a step finds it
    monkeypatch.setenv("PREREG_SIGNERS", store.load(study).newest.fingerprint)
    bundle = Bundle.of(study)
    assert {name for name in bundle.files if not name.startswith("signatures/")} == set(FILES) - {".env"}
    assert not any(b"PRIVATE" in content for content, _ in bundle.files.values())
    bundle.open(tmp_path / "sound").close()
    faults = {
        "changed: helper.py": {"files": bundle.files | {"helper.py": (b"", 0o600)}},
        "added: numpy.py": {"files": bundle.files | {"numpy.py": (b"", 0o600)}},
        "not signed by the key": {"given": replace(bundle.given, signers=("SHA256:another",))},
        "numpy: .* there, 0.1 here": {"versions": bundle.versions | {"numpy": "0.1"}},
    }
    for number, (saying, change) in enumerate(faults.items()):
        with pytest.raises(PreregError, match=saying):
            replace(bundle, **change).open(tmp_path / str(number))


def test_a_wrong_address_costs_no_attempt(tmp_path):
    prereg("sign", write(tmp_path, FILES))
    prereg(
        "run", tmp_path, "--scheduler", "nonsense://127.0.0.1:1", expect=2, saying="No Dask scheduler answers"
    )
    assert not (tmp_path / "signatures/run-001.start.json").exists()
