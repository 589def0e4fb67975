"""Cohorts in continuous time with a known ΔRMST. Run this for the bias and coverage of ``prereg estimate``."""

import argparse
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
from scipy.integrate import fixed_quad
from scipy.special import expit
from threadpoolctl import threadpool_limits

from prereg.errors import BadInput
from sim import estimate

HORIZON, TURN, RATE = 24, 7, 0.035  # unless in SHAPES, hazards change only at the turn
COLUMNS = {
    "time": "time",
    "event": "event",
    "treatment": "arm",
    "covariates": list("vwxyz"),
    "horizon": HORIZON,
}


def linear(x):
    return 0.5 * x[0] + 0.4 * x[1] - 0.3 * x[2] + 0.5 * x[3] + 0.3 * x[4]


def bent(x):
    return 0.8 * (x[2] > 0.5) + 0.5 * x[0] * x[3]


def usual_arm(x):
    return 1.2 * linear(x) - 0.4


def usual_hazard(x, arm, is_late):
    return linear(x) - 0.5 * arm


def confounded(score, on_arm, on_hazard):
    return lambda x: on_arm * score(x), lambda x, arm, is_late: on_hazard * score(x) - 0.5 * arm


# The log-odds of treatment, and the log hazard ratio.
MECHANISMS = {
    "randomised": (lambda x: 0 * x[0], usual_hazard),
    "linear confounding": (usual_arm, usual_hazard),
    "curve, threshold and product": (
        lambda x: 0.4 * x[0] ** 2 + bent(x) - 0.8,
        lambda x, arm, is_late: 0.3 * x[0] ** 2 + bent(x) - 0.4 - 0.5 * arm,
    ),
    "effects that wane": (
        usual_arm,
        lambda x, arm, is_late: 0.2 * (linear(x) + arm) if is_late else 1.6 * linear(x) - arm,
    ),
    "effect varies by patient": (
        lambda x: usual_arm(x) - 0.8,
        lambda x, arm, is_late: linear(x) + arm * (0.6 * x[0] - 0.5 * x[3] - 0.5),
    ),
    "poor overlap": (lambda x: 2.5 * linear(x) - 0.8, usual_hazard),
    "censoring by arm and covariate": (usual_arm, usual_hazard),
    "two U shapes": confounded(lambda x: 0.35 * (x[0] ** 2 + x[2] ** 2 - 2) + 0.4 * x[3], 1.2, 0.7),
    "products alone": confounded(lambda x: 0.5 * x[0] * x[2] + 0.8 * x[3] * x[4] - 0.3, 1.2, 0.8),
    "curve mostly in treatment": confounded(lambda x: x[0] ** 2 - 1 + 0.5 * x[1], 0.9, 0.15),
    "plateau and logarithm": confounded(lambda x: 0.7 * np.tanh(2 * x[0]) + np.log(x[1] + 1.2), 1, 0.8),
    "curved effect of treatment": (
        usual_arm,
        lambda x, arm, is_late: linear(x) + arm * (0.35 * x[0] ** 2 - 0.9),
    ),
    # Those below had no part in choosing the rules for terms.
    "curve mostly in outcome": confounded(lambda x: x[2] ** 2 - 1 + 0.6 * x[0], 0.2, 0.45),
    "wave": confounded(lambda x: np.sin(2 * x[0]) + 0.5 * x[3] - 0.2, 0.9, 0.6),
    "V shape, falling hazard": confounded(lambda x: np.abs(x[2] - 0.3) + 0.4 * x[0] - 0.8, 1, 0.7),
    "two thresholds, rising hazard": confounded(lambda x: 1.0 * (x[0] > 1) + (x[2] < -0.4) - 0.5, 1.1, 0.8),
    "instruments": (
        lambda x: 1.2 * x[2] + 0.8 * x[1] * x[3] + 0.5 * x[0],
        lambda x, arm, is_late: 0.6 * x[0] + 0.5 * x[4] - 0.5 * arm,
    ),
    "fewer events, hinge": (
        lambda x: 1.2 * np.maximum(x[0], 0) + 0.5 * x[3] - 1,
        lambda x, arm, is_late: 0.9 * np.maximum(x[0], 0) + 0.4 * x[3] - 1.3 - 0.5 * arm,
    ),
}
# The power of time in the cumulative hazard, where it is not 1.
SHAPES = {"V shape, falling hazard": 0.6, "two thresholds, rising hazard": 1.6}


def covariates(size, rng):
    z = 0.85 * rng.normal(size=(5, size)) + 0.5 * rng.normal(size=size)
    return np.array([z[0], np.exp(0.6 * z[1]) - 1.2, z[2], z[3] > 0, z[4] > 0.6])


def rates(name, x, arm):
    return [RATE * np.exp(MECHANISMS[name][1](x, arm, is_late)) for is_late in (False, True)]


@cache
def truth(name):
    """The area between the arms' mean survival curves, by Gauss's rule on each side of the turn."""
    x, power = covariates(2_000_000, np.random.default_rng(1)), SHAPES.get(name, 1)
    (early1, late1), (early0, late0) = (rates(name, x, arm) for arm in (1, 0))

    def gap(times):
        clock = HORIZON * (times / HORIZON) ** power
        return [
            np.mean(np.exp(-early1 * before - late1 * after) - np.exp(-early0 * before - late0 * after))
            for before, after in zip(np.minimum(clock, TURN), np.maximum(clock - TURN, 0), strict=True)
        ]

    return fixed_quad(gap, 0, TURN, n=12)[0] + fixed_quad(gap, TURN, HORIZON, n=8)[0]


def draw(name, size, rng, irrelevant=0):
    x = covariates(size, rng)
    arm = 1 * (rng.random(size) < expit(MECHANISMS[name][0](x)))
    (early, late), fate = rates(name, x, arm), rng.exponential(size=size)
    death = np.where(fate < TURN * early, fate / early, TURN + (fate - TURN * early) / late)
    death = HORIZON * (death / HORIZON) ** (1 / SHAPES.get(name, 1))
    loss = rng.exponential(size=size) / (
        0.02 * np.exp((0.6 * x[0] + 0.5 * arm) * name.startswith("censoring"))
    )
    return pd.DataFrame(
        dict(zip("vwxyz", x, strict=True), arm=arm, time=np.minimum(death, loss), event=1 * (death <= loss))
    ).assign(**{f"n{j}": rng.normal(size=size) for j in range(irrelevant)})


def measure(name, size, irrelevant, replications, seed, pipelines):
    """For each pipeline, bias and coverage with their Monte Carlo errors. A refusal counts as a miss."""
    true, found = truth(name), []
    rng = np.random.default_rng([size, irrelevant, list(MECHANISMS).index(name), seed])
    options = COLUMNS | {"covariates": [*"vwxyz", *(f"n{j}" for j in range(irrelevant))]}
    if pipelines == ["unpenalised"]:
        options["edf"] = 2.5  # skips cross-validation, which the headline does not use
    for _ in range(replications):
        with suppress(BadInput):
            found.append(estimate(draw(name, size, rng, irrelevant), **options).pipelines)
    cells = [f"truth {true:.2f}", f"refused {replications - len(found)}"]
    for key in pipelines:
        errors = np.array([one[key].estimate - true for one in found])
        share = sum(one[key].lower <= true <= one[key].upper for one in found) / replications
        cells.append(
            f"{key} {errors.mean():+.2f} ({errors.std(ddof=1) / len(errors) ** 0.5:.2f}), "
            f"{share:.1%} ({100 * (share * (1 - share) / replications) ** 0.5:.1f})"
        )
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sizes", nargs="*", default=["200", "200+6", "400+15"], help="patients+irrelevant covariates"
    )
    parser.add_argument("--replications", type=int, default=400)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--pipelines", nargs="+", default=["unpenalised"])
    parser.add_argument("--mechanisms", nargs="+", default=list(MECHANISMS), choices=list(MECHANISMS))
    args = parser.parse_args()
    for name in args.mechanisms:
        for text in args.sizes:
            size, _, irrelevant = text.partition("+")
            cells = measure(
                name, int(size), int(irrelevant or 0), args.replications, args.seed, args.pipelines
            )
            print(f"{name:<32}{text:>7}", *cells, sep="   ", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
