"""The study's code. Its seed and its number of replications are in protocol.toml.

`python study.py` tries a few replications and prints them. `prereg pilot` and `prereg run` run the study.
"""

import numpy as np
from scipy import stats

from sim import simulate


def generate(rng, n, errors):
    """One data set, with a mean of one. A function gets `rng` and the factors by naming them."""
    return rng.normal(1, 1, n) if errors == "normal" else rng.exponential(1, n)


def student(data, n):
    estimate, se = data.mean(), data.std(ddof=1) / np.sqrt(n)
    half = stats.t.ppf(0.975, n - 1) * se
    return {"estimate": estimate, "se": se, "lower": estimate - half, "upper": estimate + half}


def bootstrap(data, rng, n):
    means = rng.choice(data, (499, n)).mean(axis=1)
    lower, upper = np.quantile(means, [0.025, 0.975])
    return {"estimate": data.mean(), "se": means.std(ddof=1), "lower": lower, "upper": upper}


def median(data, n):
    """With an estimate and its standard error alone, the interval is the normal one."""
    return np.median(data), np.sqrt(np.pi / 2 / n) * data.std(ddof=1)


if __name__ == "__main__":
    simulate(
        conditions={"errors": ["normal", "exponential"], "n": [10, 30, 100]},
        generate=generate,
        methods={"t": student, "bootstrap": bootstrap, "median": median},
        truth=1,
    )
