"""Round trips: known patients, published, reconstructed, and compared by the log hazard ratio."""

import sys
import time

import numpy as np

from sim.survival.cox import hazard_ratios
from sim.survival.patients import Patients
from sim.survival.published import publish
from sim.survival.reconstruction import reconstruct_arm

METHODS = ("search", "guyot")
SETTINGS = {
    "3 decimals": {},
    "3 decimals, total": {"total": True},
    "2 decimals": {"decimals": 2},
    "5 decimals": {"decimals": 5},
    "tied times": {"ties": True},
    "noise 0.001": {"noise": 0.001},
    "noise 0.001, total": {"noise": 0.001, "total": True},
    "noise 0.003": {"noise": 0.003},
    "no table": {"table": False},
    "no table, total": {"table": False, "total": True},
    "no table, noise 0.001": {"table": False, "noise": 0.001},
    "1,000 to 5,000 an arm": {"sizes": (1000, 5000)},
}


def trial(rng, sizes=(30, 500), ties=False, table=True, **printing):
    """Two Weibull arms, with dropout and staggered entry, and what a paper would show of them."""
    size, shape = np.exp(rng.uniform(*np.log(sizes))), rng.uniform(0.7, 1.6)
    median, accrual, dropout = rng.uniform(8, 40), rng.uniform(0, 30) * (rng.random() < 0.75), rng.uniform(0, 0.03)
    risk_times = np.arange(0, 36, rng.choice([3, 6, 12])) if table else [0]
    arms = []
    for ratio in (1, rng.uniform(0.5, 1.1)):
        n = round(size * rng.uniform(0.8, 1.2))
        death = median * (rng.exponential(size=n) / (ratio * np.log(2))) ** (1 / shape)
        exit = np.minimum(36 - rng.uniform(0, accrual, n), rng.exponential(1 / dropout, n))
        followed = np.minimum(death, exit)
        arms.append(Patients(np.ceil(followed * 2) / 2 if ties else followed, death <= exit))
    return arms, [publish(arm, risk_times, rng=rng, **printing) for arm in arms]
