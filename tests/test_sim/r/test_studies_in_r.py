"""Studies on preregsim, from the command line. The package's own tests are in sim/r/preregsim/tests."""

import hashlib
import os
import subprocess

import distributed
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from studies import needs_r, outputs, prereg, rows, wait_until, write

from prereg import protocol
from prereg.folder import source
from prereg.folder.environment import TOOL, Change
from prereg.run.replay.machines import Code
from sim.engine.campaign import Computed
from sim.r import PACKAGE, wire
from sim.r.source import RSource
from sim.simulation.sources import Asked

pytestmark = needs_r

PROTOCOL = """\
title = "In R"
seed = "7"
replications = 12

[[step]]
name = "simulate"
command = ["Rscript", "--vanilla", "study.R"]
"""
# It leans on a variable, an attached package, an option, a file, an S4 method and an environment variable.
STUDY = """
library(preregsim)
library(splines)
options(shift = 1)
Sys.setenv(SHIFT = "2")
base <- 4
setGeneric("shifted", function(x) standardGeneric("shifted"))
setMethod("shifted", "numeric", function(x) x + getOption("shift") + as.double(Sys.getenv("SHIFT")) + base)
said <- FALSE
simulate_study(
  conditions = expand.grid(n = c(2, 3), law = "é"),
  generate = function(condition, fixed_objects) runif(condition$n) * fixed_objects$scale,
  methods = list(
    first = function(condition, dat) c(estimate = dat[1], next_draw = runif(1)),
    set = function(data) {
      if (!said) warning("said once by each process")
      said <<- TRUE
      shifted(ncol(bs(1:9))) + scan("offset.txt", quiet = TRUE)
    },
    fussy = function(data) {
      if (data[1] < 0.5) stop("too small") else warning("large")
      list(estimate = c(named = data[1]), next_draw = runif(1), p = 1 - data[1])
    },
    two = function(data) data.frame(method = c("least", "most"), estimate = range(data))
  ),
  truth = function(n) 1 / n, outputs = "next_draw", alpha = c(0.1, 0.5), fallback = "first",
  measures = list(worst = function(results) max(results$estimate)), fixed_objects = list(scale = 1)
)
"""


def signed(folder, script):
    prereg("sign", write(folder, {"protocol.toml": PROTOCOL, "study.R": script, "offset.txt": "0.5\n"}))
    return folder


def one_method(body, before=""):
    methods = f"list(fine = function(data) data, odd = function(data) {{ {body} }})"
    return f"{before}\npreregsim::simulate_study(list(), function() runif(1), {methods}, 0.5)"


def uniforms(address, count):
    """MRG32k3a as L'Ecuyer (1999) gives it, from the address's hash."""
    digest = hashlib.sha256("\n".join(map(str, address)).encode()).digest()
    state = [int.from_bytes(digest[at : at + 4]) % (2**31 - 1) + 1 for at in range(0, 24, 4)]
    x, y, first, second = state[:3], state[3:], 4294967087, 4294944443
    for _ in range(count):
        x = [*x[1:], (1403580 * x[1] - 810728 * x[0]) % first]
        y = [*y[1:], (527612 * y[2] - 1370589 * y[0]) % second]
        yield ((x[2] - y[2]) % first or first) / (first + 1)


def in_r(code, **variables):
    load = f'for (file in dir("{PACKAGE}/R", full.names = TRUE)) source(file)'
    command = ["Rscript", "--vanilla", "-e", load, "-e", code]
    return subprocess.run(command, env=os.environ | variables, check=True, capture_output=True).stdout


@pytest.mark.slow
def test_a_study_has_its_addresses_numbers_on_any_cores_and_on_a_cluster(tmp_path):
    local, remote = (signed(tmp_path / name, STUDY) for name in ("local", "remote"))
    prereg("run", local, "--jobs", 2)
    raw = pd.read_parquet(local / "results/raw/simulation.parquet").query("condition == 'n=3, law=é'")
    drawn = np.array([[*uniforms(("7", "simulation", "n=3, law=é", number), 4)] for number in range(12)])
    large = drawn[:, 0] >= 0.5
    of = dict(list(raw.groupby("method")))
    np.testing.assert_allclose(of["first"][["estimate", "next_draw"]], drawn[:, [0, 3]], rtol=1e-14)
    np.testing.assert_allclose(of["fussy"].next_draw[large], drawn[large, 3], rtol=1e-14)
    assert set(of["fussy"].failure[~large]) == {"simpleError: too small"}
    assert list(of["fussy"].warnings.notna()) == list(large)
    assert set(of["set"].estimate) == {10.5}
    assert of["set"].warnings.isna().all()
    measured = {
        (row["method"], row["measure"]): float(row["value"] or "nan")
        for row in rows(local / "results/tables/performance.csv")
        if row["n"] == "3"
    }
    assert measured["least", "bias"] == pytest.approx(drawn[:, :3].min(axis=1).mean() - 1 / 3)
    assert measured["most", "worst"] == pytest.approx(drawn[:, :3].max())
    prereg(
        "audit",
        local,
        "--sample",
        1,
        "--jobs",
        1,
        expect=4,
        saying=["1 of 2 conditions", "nothing contradicts"],
    )

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path / "dask")}
    with distributed.LocalCluster(1, 1, processes=False, protocol="tcp", **options) as cluster:
        prereg("run", remote, "--scheduler", cluster.scheduler_address)
    assert outputs(remote) == outputs(local)


def test_a_replication_by_hand_has_the_stream_of_its_address():
    code = (
        "cat(format(simulate_study(list(n = 1), function(n) runif(n), list(m = mean))$estimate, digits = 17))"
    )
    (expected,) = uniforms(("7", "simulation", "n=1", 100000), 1)
    assert float(in_r(code, SIM_REPLICATION="7/simulation/n=1/100000")) == pytest.approx(expected, rel=1e-14)


def test_a_crash_and_a_hang_are_named_and_the_run_resumes(tmp_path, monkeypatch):
    (last,) = uniforms(("7", "simulation", "all", 11), 1)
    body = f"""
      cat(Sys.getpid(), "\\n", file = Sys.getenv("CALLS"), append = TRUE)
      if (abs(data - {last}) < 1e-12) switch(Sys.getenv("FAULT"), crash = quit(status = 3), hang = repeat {{}})
      data"""
    study, calls = signed(tmp_path / "study", one_method(body)), tmp_path / "calls"
    monkeypatch.setenv("CALLS", str(calls))
    monkeypatch.setenv("FAULT", "crash")
    named = ["Replication 11 of all", "in the method odd", "SIM_REPLICATION=7/simulation/all/11"]
    prereg("run", study, "--jobs", 1, expect=1, saying=[*named, "exit code 3"])
    monkeypatch.setenv("FAULT", "hang")
    prereg("run", study, "--jobs", 1, "--timeout", 1, expect=1, saying=[*named, "ran for over 1 s"])
    hung = int(calls.read_text().split()[-1])
    wait_until(lambda: not psutil.pid_exists(hung) or psutil.Process(hung).status() == "zombie")
    calls.unlink()
    monkeypatch.setenv("FAULT", "none")
    prereg("run", study, "--jobs", 1)
    assert len(calls.read_text().split()) < 12


@pytest.mark.parametrize("fault", ["quit(status = 3)", "repeat {}"])
@pytest.mark.slow
def test_a_crash_and_a_hang_are_named_among_quick_replications(tmp_path, fault):
    (late,) = uniforms(("7", "simulation", "all", 30_111), 1)
    write(tmp_path, {"protocol.toml": PROTOCOL.replace("= 12", "= 100000")})
    prereg("sign", write(tmp_path, {"study.R": one_method(f"if (abs(data - {late}) < 1e-14) {fault}; data")}))
    prereg(
        "run", tmp_path, "--jobs", 1, "--timeout", 3, expect=1, saying=["Replication 30111 of", "method odd"]
    )


@pytest.mark.parametrize(
    ("script", "saying"),
    [
        (one_method("count <<- count + 1", "count <- 0"), "depends on where it is computed"),
        (
            one_method("toString(structure(1, class = 'k')); 1", "registerS3method('toString', 'k', stop)"),
            "the method odd comes out otherwise in a worker",
        ),
    ],
)
def test_a_result_that_depends_on_the_worker_is_refused(tmp_path, script, saying):
    prereg("run", signed(tmp_path, script), "--jobs", 1, expect=1, saying=saying)


def test_values_cross_exactly(tmp_path):
    values = """list(0.1 + 0.2, c(a = 1L, b = 2L), list(x = c(name = TRUE), y = NULL), factor(c("é", "")),
      data.frame(k = c("a", "b"), v = c(Inf, 2)), list(list(a = 1)), lm(1 ~ 1), mean, c(a = 1, a = 2), list(), NA)"""
    in_r(f'writeBin(encoded(list({" ".join(values.split())})), "{tmp_path}/bytes")')
    *read, missing = wire.decoded((tmp_path / "bytes").read_bytes())
    assert read == [
        0.1 + 0.2,
        {"a": 1, "b": 2},
        {"x": 1, "y": None},
        ["é", ""],
        {"k": ["a", "b"], "v": [np.inf, 2]},
        [{"a": 1}],
        *map(wire.Other, ("lm", "function", "value whose names repeat")),
        [],
    ]
    assert np.isnan(missing)


def test_a_call_of_preregsim_reads_the_seed_and_writes_the_standard_tables():
    code = "set.seed(1)\npreregsim::simulate_study(design, generate, methods)"
    assert source.writes_standard_tables(code)
    assert not source.ignores_the_seed(code, uses_r=True)
    assert source.ignores_the_seed(code.replace("preregsim::", ""), uses_r=True)


@pytest.mark.parametrize(("script", "decisive"), [(one_method("1"), [TOOL]), ("print(1)", [])])
def test_an_audit_knows_that_such_a_study_relies_on_this_tools_version(tmp_path, script, decisive):
    sources = {"study.R": str(write(tmp_path, {"study.R": script}) / "study.R")}
    assert Code(protocol.parse(PROTOCOL.encode()), sources).decisive([Change(TOOL, "old", "new")]) == decisive


@pytest.mark.parametrize("count", [3, 10, 1200])
def test_the_forecast_has_the_time_of_the_replications_without_the_start_of_r(monkeypatch, count):
    clock = [0]

    def computed(self, asked, place):
        clock[0] += 2 * len(asked.replications) + (0 if clock[0] else 100)
        return [(None, (), "none drawn")] * len(asked.replications), False

    monkeypatch.setattr(RSource, "_computed", computed)
    drawn = RSource(None, {"c": 1}, None)(Asked("1", "s", "c", range(count), (0,), False), [0, 0])
    times = [0, *(clock[0] for _ in drawn)]
    assert len(times) == count + 1
    assert Computed.of(pa.record_batch({"x": [1]}), times).seconds == 2


@pytest.mark.parametrize("count", [2, 3])
def test_a_generate_that_sets_a_seed_is_refused_in_the_smallest_pilot(tmp_path, count):
    script = "preregsim::simulate_study(list(n = 2), function(n) { set.seed(1); runif(n) }, list(m = function(data) data[1]))"
    write(tmp_path, {"protocol.toml": PROTOCOL, "study.R": script})
    prereg("pilot", tmp_path, "--replications", count, expect=1, saying="sets a seed of its own")
