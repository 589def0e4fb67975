"""A trivial replication in R, under `prereg run` and under SimDesign; and memory as the replications grow.

It needs an R that has SimDesign first on the PATH: micromamba create -p DIR -c conda-forge r-simdesign
A replication's cost is the difference in processor time between a long run and a short one,
so neither side pays for starting.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from timing import BIN, show

FUNCTIONS = """
Design <- data.frame(n = c(10, 30))
Generate <- function(condition, fixed_objects) rnorm(condition$n, 2)
Analyse <- function(condition, dat, fixed_objects) c(estimate = mean(dat))
"""
OURS = "preregsim::simulate_study(Design, Generate, list(mean = Analyse), truth = 2)"
THEIRS = """
Summarise <- function(condition, results, fixed_objects) c(bias = mean(results$estimate) - 2)
invisible(SimDesign::runSimulation(Design, {replications}, Generate, Analyse, Summarise, verbose = FALSE, save = FALSE))
"""
PROTOCOL = """title = "A mean"
seed = "1"
replications = {replications}

[[step]]
name = "simulate"
command = ["Rscript", "study.R"]
"""
CONDITIONS = 2


def measured(command, **options):
    """The processor seconds of all of a command's processes; and the most megabytes that they held, and R alone."""
    seconds, whole, in_r = {}, 0, 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                seconds |= {one.pid: sum(one.cpu_times()[:2]) for one in family}
                sizes = [(one.name(), one.memory_info().rss) for one in family]
                whole = max(whole, sum(size for _, size in sizes))
                in_r = max(in_r, sum(size for name, size in sizes if name == "R"))
            time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{command[0]} failed.")
    return sum(seconds.values()), whole / 1e6, in_r / 1e6


def ours(replications):
    with tempfile.TemporaryDirectory() as home:
        study, variables = Path(home, "study"), os.environ | {"XDG_CONFIG_HOME": home}
        study.mkdir()
        (study / "study.R").write_text(FUNCTIONS + OURS)
        (study / "protocol.toml").write_text(PROTOCOL.format(replications=replications))
        subprocess.run([BIN / "prereg", "sign", study], env=variables, check=True, capture_output=True)
        return measured([BIN / "prereg", "run", study, "--jobs", "1"], env=variables)


def theirs(replications):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.R").write_text(FUNCTIONS + THEIRS.format(replications=replications))
        return measured(["Rscript", "study.R"], cwd=folder)


def each(run, few, many):
    short, long = run(few), run(many)
    return (long[0] - short[0]) / (CONDITIONS * (many - few)), short, long


def main():
    if subprocess.run(["Rscript", "-e", "library(SimDesign)"], capture_output=True).returncode:
        sys.exit(__doc__.splitlines()[2])
    few, many = 20_000, 200_000
    our_time, short, long = each(ours, few, many)
    show("a trivial replication in R", our_time, "SimDesign", each(theirs, 2_000, 20_000)[0], 4)
    for replications, (seconds, whole, in_r) in ((few, short), (many, long)):
        print(
            f"{CONDITIONS} × {replications:,} replications: {seconds:.1f} s, {whole:.0f} MB, of which R {in_r:.0f} MB"
        )


if __name__ == "__main__":
    main()
