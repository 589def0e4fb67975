"""The trace-matched fit beside scikit-learn's: one thread each, the same data, the same λ.

The peer gets every fair help: its rows are built outside the clock, its fits start from the last one,
Brent's method works on log λ in a bracket of two decades to each side of the mean information, and it
stops at five digits of λ, where ours goes on to eight. Each of our timings includes making the Design.
"""

import statistics
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from sim import Design, fit_hazard
from sim.study import settings
from sim.study.pipelines import Trial

TARGET_RATIO = 50
DATA_SETS = 7
UNPENALISED = 1e4  # scikit-learn penalises every column, so the treatment's is made too large to feel it


def peer(x, y, target):
    model = LogisticRegression(solver="newton-cholesky", warm_start=True, tol=1e-7)
    penalty = np.diag(np.arange(x.shape[1]) > 1)
    features = np.ascontiguousarray(x[:, 1:])

    def gap(log_penalty):
        model.set_params(C=np.exp(-log_penalty)).fit(features, y)
        mean = expit(features @ model.coef_[0] + model.intercept_[0])
        root = x * np.sqrt(mean * (1 - mean))[:, None]
        information = root.T @ root
        return np.trace(np.linalg.solve(information + np.exp(log_penalty) * penalty, information)) - target

    centre = np.log(y.sum())
    return np.exp(brentq(gap, centre - np.log(100), centre + np.log(100), xtol=1e-5))


def timed(function, repeats):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        answer = function()
        times.append(time.perf_counter() - began)
    return statistics.median(times), answer


def compare(trial, name):
    design, (followed, event), target = trial.design(name), trial.outcome, trial.oracle.edf
    x, y = design.rows(followed), np.zeros(followed.sum())
    x[:, 1] *= UNPENALISED
    y[np.cumsum(followed) - 1] = event

    def ours():
        return fit_hazard(
            Design(design.subject, design.period, design.penalised), followed, event, edf=target
        ).penalty

    (our_time, our_penalty), (peer_time, peer_penalty) = timed(ours, 21), timed(lambda: peer(x, y, target), 3)
    if abs(our_penalty / peer_penalty - 1) > 5e-5:
        sys.exit(f"The two disagree: λ = {our_penalty} against {peer_penalty}.")
    return our_time, peer_time, peer_time / our_time


def main():
    plan = settings.read(tomllib.loads((Path(__file__).parent.parent / "protocol.toml").read_text())["study"])
    print(f"{'patients':>8}  {'design':<13}{'ours, ms':>9}{'scikit-learn, ms':>18}{'ratio':>7}")
    ratios = []
    for size in (500, 5000):
        world = plan.world("temporal", "TRANSFORM", size)
        trials = [Trial(plan.pipelines, world, np.random.default_rng(seed)) for seed in range(DATA_SETS)]
        for name in settings.CONTENDERS:
            ours, theirs, ratio = np.median([compare(trial, name) for trial in trials], axis=0)
            ratios.append(ratio)
            print(f"{size:>8}  {name:<13}{ours * 1e3:>9.2f}{theirs * 1e3:>18.1f}{ratio:>7.0f}")
    print(f"The least ratio is {min(ratios):.0f}; the target is {TARGET_RATIO}.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
