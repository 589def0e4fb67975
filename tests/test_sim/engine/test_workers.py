"""Workers give what the script's own process would, whether they are copies of it or new processes."""

import os
import subprocess
import sys

import pandas as pd
import pytest
from studies import PROTOCOL, prereg, write

HELPER = """
import pathlib, threading
EFFECT, TABLE, LOCK, UNSET = 0.0, {"a": 0}, threading.Lock(), object()
HERE = pathlib.Path(__file__).parent
class Options:
    scale = 1
def shift(): return 0
def is_unset(value=UNSET): return value is UNSET
"""
SETTINGS = """
import decimal, functools, os, statistics, warnings
import numpy as np, pandas as pd, sklearn
import helper

helper.EFFECT, helper.TABLE["a"], helper.Options.scale = 5.0, 6, 7
original = helper.shift
helper.shift = functools.wraps(original)(lambda: original() + 8)
setattr(statistics, "mode", lambda values: 9)
statistics.median = max
np.seterr(divide="raise")
sklearn.set_config(working_memory=10)
pd.set_option("display.max_rows", 11)
os.environ["STUDY_SETTING"] = "12"
decimal.getcontext().prec = 2
warnings.simplefilter("error", UserWarning)
os.chdir("inner")

methods = {
    "variable": lambda x: helper.EFFECT,
    "item": lambda x: helper.TABLE["a"],
    "class": lambda x: helper.Options().scale,
    "wrapped": lambda x: helper.shift(),
    "patched": lambda x: statistics.mode([0]),
    "swapped": lambda x: statistics.median([0, 1, 13]),
    "untouched": lambda x: helper.is_unset() and (helper.HERE / "helper.py").exists(),
    "sklearn": lambda x: sklearn.get_config()["working_memory"],
    "pandas": lambda x: pd.get_option("display.max_rows"),
    "environment": lambda x: float(os.environ["STUDY_SETTING"]),
    "decimal": lambda x: float(decimal.Decimal(1) / 3),
    "folder": lambda x: float(open("number.txt").read()),
    "seterr": lambda x: min(np.float64(1) / 0, 1),
    "warning": lambda x: warnings.warn("did not converge") or 1,
}
"""
EXPECTED = [5, 6, 7, 8, 9, 13, 1, 10, 11, 12, 0.33, 14, "FloatingPointError", "UserWarning"]
NOT_CARRIED = (
    "import csv\ncsv.field_size_limit(5000)\nmethods = {'m': lambda x: csv.field_size_limit() * (x > 2)}"
)
CALL = """
from sim import simulate
simulate(conditions={"n": [1, 2]}, generate=lambda rng, n: n + rng.random(), methods=methods, truth=0, outputs=["seconds"])
"""
# A pool's thread, which a copy of the process would lack.
NO_COPIES = (
    "import concurrent.futures\npool = concurrent.futures.ThreadPoolExecutor()\npool.submit(int).result()\n"
)
BOTH = pytest.mark.parametrize("start", ["", NO_COPIES], ids=["copies", "new processes"])


def step(folder, script, jobs=2, **variables):
    write(folder, {"study.py": script + CALL, "helper.py": HELPER, "inner/number.txt": "14"})
    given = {
        "FOLDER": folder,
        "SEED": 1,
        "REPLICATIONS": 30,
        "JOBS": jobs,
        "CHECKPOINT": folder / "kept",
        "TIMEOUT": 60,
    }
    environment = os.environ | {f"PREREG_{name}": str(value) for name, value in given.items()} | variables
    return subprocess.run(
        [sys.executable, "study.py"], cwd=folder, env=environment, capture_output=True, text=True
    )


def answers(rows):
    return [r.estimate if pd.isna(r.failure) else r.failure.partition(":")[0] for r in rows.itertuples()]


def raw(folder, done):
    assert done.returncode == 0, done.stderr
    return pd.read_parquet(folder / "results/raw/simulation.parquet")


@BOTH
def test_workers_have_what_the_script_set(tmp_path, start):
    assert answers(raw(tmp_path, step(tmp_path, start + SETTINGS))) == EXPECTED * 60


def test_a_setting_that_cannot_be_sent_is_refused_and_nothing_is_kept(tmp_path):
    assert set(raw(tmp_path / "copies", step(tmp_path / "copies", NOT_CARRIED))["estimate"]) == {0, 5000}
    done = step(tmp_path, NO_COPIES + NOT_CARRIED)
    assert done.returncode == 2
    assert "the estimate of m is 131072.0 in a worker, and 5000.0 in the script's own process" in done.stderr
    assert not list((tmp_path / "kept").iterdir())


@pytest.mark.parametrize(
    "method",
    ["seen.append(x) or len(seen)", "seen.append(int(x)) or seen[0]"],
    ids=["a counter", "a cache that ignores the condition"],
)
def test_a_replication_that_reads_what_another_left_is_refused(tmp_path, method):
    done = step(tmp_path, f"seen = []\nmethods = {{'m': lambda x: {method}}}", jobs=1)
    assert done.returncode == 2
    assert "left behind" in done.stderr


@BOTH
def test_a_timing_is_not_taken_for_something_left_behind(tmp_path, start):
    script = "import time\nmethods = {'m': lambda x: {'estimate': x, 'seconds': time.perf_counter() % 100}}"
    assert len(raw(tmp_path, step(tmp_path, start + script))) == 60


def test_copies_share_no_position_in_a_file_and_write_nothing_twice(tmp_path):
    script = """
source = open("inner/number.txt", "rb", buffering=0)
log = open("log.txt", "w")
log.write("start\\n")
def read(x):
    import time
    source.seek(0)
    time.sleep(0.002)
    return int(source.read())
methods = {"m": read}
"""
    assert set(raw(tmp_path, step(tmp_path, script))["estimate"]) == {14}
    assert (tmp_path / "log.txt").read_text() == "start\n"


def test_a_script_that_has_used_openmp_does_not_hang_its_copies(tmp_path):
    script = """
import numpy as np, threadpoolctl
from sklearn.cluster import KMeans
points = np.arange(2000.0).reshape(-1, 2)
def fit(x):
    with threadpoolctl.threadpool_limits(2, "openmp"):
        return KMeans(1, n_init=1).fit(points).cluster_centers_[0, 0]
fit(0)
methods = {"m": fit}
"""
    assert set(raw(tmp_path, step(tmp_path, script, OMP_NUM_THREADS="2"))["estimate"]) == {999}


def test_a_generator_in_another_module_is_refused(tmp_path):
    script = (
        "import helper, sim\nsim.simulate(conditions={}, generate=helper.draw, methods={'m': float}, truth=0)"
    )
    helper = "import numpy\nrng = numpy.random.default_rng(1)\ndef draw(): return rng.random()"
    write(
        tmp_path, {"protocol.toml": "replications = 5\n" + PROTOCOL, "study.py": script, "helper.py": helper}
    )
    prereg("pilot", tmp_path, expect=1, saying="draws from helper.rng")
