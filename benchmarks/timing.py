"""Timing two things side by side."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent


def timed(function, repeats, before=lambda: None):
    """The median time, and the last answer."""
    times = []
    for _ in range(repeats):
        before()
        began = time.perf_counter()
        answer = function()
        times.append(time.perf_counter() - began)
    return statistics.median(times), answer


def process(*command, repeats=5, before=lambda: None, **options):
    """The median time of a whole process, after one run to warm the file cache."""

    def run():
        subprocess.run([BIN / command[0], *map(str, command[1:])], check=True, capture_output=True, **options)

    timed(run, 1, before)
    return timed(run, repeats, before)[0]


def show(work, ours, beside, theirs, target):
    print(
        f"{work:<44}{ours:>9.3g} s   {beside:<26}{theirs:>8.3g} s {theirs / ours:>7.2f}x   target {target}",
        flush=True,
    )
