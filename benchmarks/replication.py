"""A whole replication (draw, five fits, g-formula, errors) beside NumPy and a library; and two cores beside one."""

import math
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import peers
from fit import PLAN
from scipy.special import expit
from threadpoolctl import threadpool_limits
from timing import show, timed

from sim import engine
from sim.study import campaigns
from sim.study.model import study_settings as settings
from sim.study.model.pipelines import Pipeline, Trial


def ours(world, seed):
    trial = Trial(PLAN.pipelines, world, np.random.default_rng(seed))
    return [
        (found["estimate"], found["se"]) for found in (Pipeline(name)(trial) for name in settings.PIPELINES)
    ]


def theirs(library, world, seed):
    """The draw and the designs' factors are ours, which are NumPy or faster."""
    trial, found, target = Trial(PLAN.pipelines, world, np.random.default_rng(seed)), [], math.inf
    for name in settings.PIPELINES:
        design = trial.design(name)
        x, y = peers.person_periods(design, *trial.outcome)
        if target < x.shape[1]:
            coef, information, inverse = peers.matched(library, x, y, target)[1]
        else:
            coef, information, inverse = peers.at_penalty(library(x, y), x, PLAN.pipelines.oracle_penalty)
        if name == settings.ORACLE:
            target = np.vdot(inverse, information)
        difference, gradient = 0, 0
        for arm, sign in ((1, 1), (0, -1)):
            subject = design.setting(1, arm).subject
            hazard = expit((subject * coef) @ design.period[:-1].T)
            alive = np.cumprod(1 - hazard, axis=1)
            slope = -hazard * alive[:, ::-1].cumsum(axis=1)[:, ::-1]
            difference += sign * alive.sum(axis=1)
            gradient += sign * (subject * (slope @ design.period[:-1])).mean(axis=0)
        variance = gradient @ inverse @ information @ inverse @ gradient + difference.var(ddof=1) / len(
            difference
        )
        found.append((world.width * difference.mean(), world.width * variance**0.5))
    return found


def main():
    for size in (300, 700, 5000):
        world, seeds = PLAN.world("multiple", "ZUMA-7", size), range(5)
        ours(world, 0)
        our_time, expected = timed(lambda world=world, seeds=seeds: [ours(world, seed) for seed in seeds], 9)
        times = {}
        for name, library in peers.LIBRARIES.items():
            times[name], found = timed(
                lambda f=library, w=world, seeds=seeds: [theirs(f, w, seed) for seed in seeds], 3
            )
            if not np.allclose(found, expected, atol=1e-3):
                sys.exit(f"{name} disagrees: {found} against {expected}.")
        best = min(times, key=times.get)
        show(
            f"a replication, n = {size}",
            our_time / len(seeds),
            f"NumPy and {best}",
            times[best] / len(seeds),
            75,
        )

    def campaign(jobs):
        declared = next(c for c in campaigns.declare(PLAN, "1") if c.name == "confirmatory")
        with tempfile.TemporaryDirectory() as folder:
            some = replace(declared, conditions=dict(list(declared.conditions.items())[::5]))
            return timed(lambda: engine.run([some], "1", Path(folder), jobs=jobs), 1)[0]

    show("12 confirmatory conditions, two cores", campaign(2), "one core", campaign(1), 1.8)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
