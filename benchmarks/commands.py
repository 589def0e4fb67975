"""``summarise``, ``estimate`` and ``simulate`` as users call them, each on an input and on ten times as much."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cohorts
import numpy as np
import pandas as pd
from timing import BIN, process, show

TRIVIAL = """
from sim import simulate
simulate(conditions={"k": [1]}, generate=lambda rng: rng.random(), methods={"m": lambda x: (x, 1.0)}, truth=0.5)
"""
# A child's peak counts that of the process which forked it, so it is measured from a small one.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def cost(work, *command, **variables):
    began = time.perf_counter()
    peak = subprocess.check_output(
        [sys.executable, "-c", MEASURED, BIN / command[0], *command[1:]], env=os.environ | variables
    )
    seconds = time.perf_counter() - began
    print(
        f"{work:<44}{seconds:>9.3g} s   largest process {int(peak) / (1e6 if sys.platform == 'darwin' else 1e3):,.0f} MB",
        flush=True,
    )
    return seconds


def summarising(rng):
    options = "--estimate b --se se --truth 0 --method method --replication i --by n --format csv".split()  # noqa: SIM905
    for rows in (100_000, 1_000_000):
        keys = pd.MultiIndex.from_product(
            [range(10), range(rows // 40), list("abcd")], names=["n", "i", "method"]
        )
        pd.DataFrame({"b": rng.normal(size=rows), "se": rng.uniform(0.8, 1.2, rows)}, keys).to_csv(
            "results.csv"
        )
        reading = process("python", "-c", "import pandas; pandas.read_csv('results.csv')")
        show(
            f"summarise, {rows:,} rows",
            process("prereg", "summarise", "results.csv", *options),
            "pandas.read_csv",
            reading,
            0.33,
        )


def estimating(rng):
    options = "--time time --event event --treatment arm --covariates v,w,x,y,z --horizon 24".split()  # noqa: SIM905
    for rows, call in ((1000, "first"), (1000, "second"), (100_000, "later"), (1_000_000, "later")):
        cohorts.draw("linear confounding", rows, rng).round(4).to_csv("cohort.csv", index=False)
        cost(
            f"estimate, {rows:,} rows, {call} call",
            "prereg",
            "estimate",
            "cohort.csv",
            *options,
            NUMBA_CACHE_DIR="numba",
        )
    print("The first call compiles; its target is under 8 s.")


def simulating():
    Path("study.py").write_text(TRIVIAL)
    seconds = [
        cost(
            f"simulate, {count:,} trivial replications",
            *("python", "study.py"),
            PREREG_FOLDER=f"run{count}",
            PREREG_CHECKPOINT=f"run{count}/kept",
            PREREG_SEED="1",
            PREREG_REPLICATIONS=str(count),
        )
        for count in (100_000, 1_000_000)
    ]
    print(f"That is {(seconds[1] - seconds[0]) / 0.9:.0f} µs for each, on one core; the target is under 50.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        summarising(np.random.default_rng(0))
        estimating(np.random.default_rng(1))
        simulating()
