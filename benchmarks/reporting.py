"""`prereg report` against that of commit af3fefe, on each one's reference study and on 5,000 conditions.

    python benchmarks/reporting.py [FOLDER]

That commit is unpacked and installed in FOLDER, by default build/report, and the studies are kept there.
The times are processor times, of the whole command.
"""

import os
import resource
import statistics
import subprocess
import sys
from pathlib import Path

from timing import BIN, CHECKOUT, show

EARLIER = "af3fefe"
PROTOCOL = """
title = "Many conditions"
seed = "1"
replications = 20

[[step]]
name = "simulate"
command = ["python", "study.py"]
"""
STUDY = """
import numpy as np
from sim import simulate

def generate(rng, n, shift, spread, tails):
    return shift + spread * rng.standard_t(tails, size=n)

def mean(data):
    return data.mean(), data.std(ddof=1) / len(data) ** 0.5

def median(data):
    return np.median(data), 1.25 * mean(data)[1]

simulate(
    conditions={"n": range(10, 60, 2), "shift": range(10), "spread": [1, 2, 3, 4, 5], "tails": [3, 5, 10, 30]},
    generate=generate,
    methods={"mean": mean, "median": median},
    truth=lambda shift, **_: shift,
)
"""
FOLDER = Path(sys.argv[1] if sys.argv[1:] else CHECKOUT / "build/report").resolve()


def call(*command, **options):
    variables = os.environ | {"XDG_CONFIG_HOME": str(FOLDER / "config")}
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, env=variables, **options)


def processor_time(*command, repeats=3):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    times = []
    for _ in range(repeats):
        began = spent()
        call(*command)
        times.append(spent() - began)
    return statistics.median(times)


def installed_earlier():
    checkout = FOLDER / EARLIER
    if not (checkout / ".venv/bin/prereg").exists():
        checkout.mkdir(parents=True, exist_ok=True)
        call("tar", "-xC", checkout, input=call("git", "-C", CHECKOUT, "archive", EARLIER).stdout)
        call("make", "-C", checkout, "setup")
    return checkout


def of_the_reference(prereg, checkout, study):
    reference = checkout / "signatures/reference"
    signer = ("--signer", reference / "signer.pub")
    call("rm", "-rf", study)
    call(prereg, "extract", reference / "report.pdf", study, *signer)
    return processor_time(prereg, "report", study, *signer)


def of_many_conditions(prereg, _, study):
    if not (study / "signatures/run-001.json").exists():
        study.mkdir(parents=True)
        (study / "protocol.toml").write_text(PROTOCOL)
        (study / "study.py").write_text(STUDY)
        call(prereg, "sign", study)
        call(prereg, "run", study)
    return processor_time(prereg, "report", study)


earlier = installed_earlier()
for work, measure in (("5,000 conditions", of_many_conditions), ("the reference study", of_the_reference)):
    theirs = measure(earlier / ".venv/bin/prereg", earlier, FOLDER / f"{measure.__name__}-earlier")
    ours = measure(BIN / "prereg", CHECKOUT, FOLDER / measure.__name__)
    show(f"report, {work}", ours, f"commit {EARLIER}", theirs, "2x")
