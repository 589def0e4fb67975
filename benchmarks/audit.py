"""An audit's time must follow its budget, and not the size of the study.

Two studies have 200 slow conditions, and the second has ten times the replications. A replication is slow only in
the audit, where it waits for 20 ms; otherwise the second study would take over an hour to make.
"""

import os
import subprocess
import tempfile
from pathlib import Path

from timing import BIN, show, timed

from prereg.evidence import records

PROTOCOL = """
title = "Slow conditions"
seed = "1"
replications = {}

[[step]]
name = "simulate"
command = ["python", "study.py"]
"""
STUDY = """
import time
from prereg import step
from sim import simulate

PAUSE = 0.02 if step.given().replay else 0

def generate(rng, shift):
    if PAUSE:
        time.sleep(PAUSE)
    return shift + rng.normal(size=10)

methods = {"first": lambda data: (data[0], 1), "last": lambda data: (data[-1], 1)}
simulate(conditions={"shift": range(200)}, generate=generate, methods=methods, truth=lambda shift: shift)
"""
MINUTES = 0.25


def audited(folder, replications):
    """The seconds of the whole command, and its certificate."""
    study = folder / str(replications)
    study.mkdir()
    (study / "protocol.toml").write_text(PROTOCOL.format(replications))
    (study / "study.py").write_text(STUDY)

    def prereg(*arguments):
        variables = os.environ | {"XDG_CONFIG_HOME": str(folder / "config")}
        subprocess.run([BIN / "prereg", *map(str, arguments)], check=True, capture_output=True, env=variables)

    prereg("sign", study)
    prereg("run", study)
    out = folder / f"{replications}.json"
    seconds, _ = timed(lambda: prereg("audit", study, "--minutes", MINUTES, "--jobs", 2, "--out", out), 1)
    return seconds, records.read("", out.read_bytes()).predicate


with tempfile.TemporaryDirectory() as scratch:
    (small, first), (large, second) = (audited(Path(scratch), size) for size in (100, 1000))
show("audit, 200 conditions x 1,000 replications", large, "x 100 replications", small, "0.8x")
for certificate in (first, second):
    spent = certificate.seconds
    print(
        f"  {certificate.verdict}: {certificate.extent}; replay {spent.replay} s, "
        f"start-up {spent.start_up} s, rebuilding and the rest {spent.other} s"
    )
