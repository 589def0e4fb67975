"""The trace-matched fit beside the faster of scikit-learn and glum: one thread each, the same data, the same λ.

The peers' rows are built outside the clock. Each of our timings includes making the Design.
"""

import math
import sys
import tomllib
from dataclasses import replace

import numpy as np
import peers
from threadpoolctl import threadpool_limits
from timing import CHECKOUT, timed

from sim import Design, fit_hazard
from sim.study.model import study_settings as settings
from sim.study.model.pipelines import Trial

PLAN = settings.read(tomllib.loads((CHECKOUT / "protocol.toml").read_text())["study"])
SIZES = ((200, 12), (500, 12), (5000, 12), (50_000, 12), (200, 6), (5000, 6), (500, 120), (1500, 120))


def compare(trial, name, repeats):
    design, (followed, event), target = trial.design(name), trial.outcome, trial.oracle.edf
    x, y = peers.person_periods(design, followed, event)

    def ours():
        return fit_hazard(
            Design(design.subject, design.period, design.penalised), followed, event, edf=target
        )

    our_time, fit = timed(ours, 7 * repeats)
    times = []
    for library in peers.LIBRARIES.values():
        time, (penalty, _) = timed(lambda library=library: peers.matched(library, x, y, target), repeats)
        if abs(fit.penalty / penalty - 1) > 1e-4:
            sys.exit(f"The two disagree: λ = {fit.penalty} against {penalty}.")
        times.append(time)
    return our_time, *times, min(times) / our_time


def main():
    print("patients  periods  design        ours, ms  scikit-learn      glum   ratio")
    for size, periods in SIZES:
        world = replace(PLAN.world("temporal", "TRANSFORM", size), periods=periods, width=24 / periods)
        world = world.with_parameters(baseline=world.parameters.baseline + math.log(12 / periods))
        is_small = size * periods < 100_000
        trials = [
            Trial(PLAN.pipelines, world, np.random.default_rng(seed)) for seed in range(5 if is_small else 1)
        ]
        for name in settings.CONTENDERS:
            *times, ratio = np.median(
                [compare(trial, name, 3 if is_small else 1) for trial in trials], axis=0
            )
            ours, first, second = 1e3 * np.array(times)
            print(
                f"{size:>8}{periods:>9}  {name:<13}{ours:>9.2f}{first:>14.0f}{second:>10.0f}{ratio:>8.0f}",
                flush=True,
            )
    print("The target is 100 at 500 and 5,000 patients with 12 periods, and 60 everywhere.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
