"""Round trips: known patients are published, reconstructed, and compared by their log hazard ratio.

    python benchmarks/reconstruct.py [TRIALS]

With PREREG_REFERENCE_DATA set, also the reference curves, beside IPDfromKM's recorded results. Its times
are from another, loaded machine; like ours, they are for both arms, in process, without reading files.
"""

import csv
import os
import statistics
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from prereg.errors import BadInput
from sim.curves.reconstruct import reconstruct
from sim.survival.cox import hazard_ratios
from sim.survival.patients import Curve, Patients
from sim.survival.published import publish
from sim.survival.reconstruction import reconstruct_arm
from sim.survival.reconstruction.digitised import from_top_corners

SEED = 20270103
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
    "censored at baseline, noise 0.001": {"baseline": 0.15, "noise": 0.001},
    "up to 95% censored at baseline": {"baseline": 0.95, "noise": 0.001},
    "dropout up to 30% a month": {"dropout": 0.3, "noise": 0.001},
    "axis 0.5% out, noise 0.001": {"skew": 0.005, "noise": 0.001},
    "traced, 600 by 400 pixels": {"columns": 600, "decimals": 9},
    "cut at the curve's end": {"accrual": 0},
    "cut, little dropout": {"accrual": 0, "dropout": 0.005},
    "cut, little dropout, noise 0.002": {"accrual": 0, "dropout": 0.005, "noise": 0.002},
    "entry within 6 months": {"accrual": 6},
    "top corners": {"corners": "top"},
    "no table": {"table": False},
    "no table, total": {"table": False, "total": True},
    "no table, noise 0.001": {"table": False, "noise": 0.001},
    "1,000 to 5,000 an arm": {"sizes": (1000, 5000)},
    "read at 40 times only": {"columns": 40, "decimals": 9},
    "up to 60% of steps skipped": {"skipped": 0.6},
    "the same, noise 0.001": {"skipped": 0.6, "noise": 0.001},
    "near steps merged, noise 0.001": {"merged": 0.01, "noise": 0.001},
    "every second step": {"every": 2},
    "no table, up to 60% skipped": {"table": False, "skipped": 0.6},
    "no table, the same, noise 0.001": {"table": False, "skipped": 0.6, "noise": 0.001},
    "no table, merged, noise 0.001": {"table": False, "merged": 0.01, "noise": 0.001},
    "no table, 1,000 to 5,000 an arm": {"table": False, "sizes": (1000, 5000)},
    "no table, every second step": {"table": False, "every": 2},
    "no table, every third step": {"table": False, "every": 3},
    "no table, read at 40 times only": {"table": False, "columns": 40, "decimals": 9},
}


def trial(
    rng,
    sizes=(30, 500),
    ties=False,
    table=True,
    baseline=0,
    skew=0,
    columns=0,
    skipped=0,
    merged=0,
    every=1,
    accrual=30,
    dropout=0.03,
    corners=None,
    **printing,
):
    """Two Weibull arms, with dropout and staggered entry, and what a paper would show of them."""
    size, shape = np.exp(rng.uniform(*np.log(sizes))), rng.uniform(0.7, 1.6)
    median, accrual, dropout = (
        rng.uniform(8, 40),
        rng.uniform(0, accrual) * (rng.random() < 0.75),
        rng.uniform(0, dropout),
    )
    risk_times = np.arange(0, 36, rng.choice([3, 6, 12])) if table else [0]
    arms = []
    for ratio in (1, rng.uniform(0.5, 1.1)):
        n = round(size * rng.uniform(0.8, 1.2))
        death = median * (rng.exponential(size=n) / (ratio * np.log(2))) ** (1 / shape)
        exit = np.minimum(36 - rng.uniform(0, accrual, n), rng.exponential(1 / dropout, n))
        exit[rng.random(n) < rng.uniform(0, baseline)] = 0.01
        followed = np.minimum(death, exit)
        arms.append(Patients(np.ceil(followed * 2) / 2 if ties else followed, death <= exit))
    shown = [replace(publish(arm, risk_times, rng=rng, **printing), corners=corners) for arm in arms]
    if skew:
        top, bottom = rng.uniform(-skew, skew, 2)
        shown = [
            replace(arm, survival=(arm.survival * (1 + top - bottom) + bottom).round(4)) for arm in shown
        ]
    if skipped or merged or every > 1:
        habit = rng.uniform(0, skipped), rng.uniform(0, merged), every
        shown = [click(arm, rng, *habit) for arm in shown]
    if corners:
        shown = [at_the_top(arm) for arm in shown]
    return arms, [trace(arm, columns) for arm in shown] if columns else shown


def click(arm, rng, skipped, merged, every):
    """Pass over a share of the steps, those within ``merged`` of the axis of the next, or all but every so many."""
    kept = (rng.random(len(arm.time)) >= skipped) & (np.arange(len(arm.time)) % every == 0)
    if merged:
        kept &= np.diff(arm.time, append=np.inf) > merged * arm.time[-1] * rng.random(len(kept))
    kept[[0, -1]] = True
    return replace(arm, time=arm.time[kept], survival=arm.survival[kept])


def at_the_top(arm):
    """Each point at the height from which its step falls."""
    return replace(arm, survival=np.append(arm.survival[0], arm.survival[:-1]))


def trace(arm, columns):
    """The line's height, in pixels, at evenly spaced times: what an automatic digitiser gives."""
    width = 36 / columns
    times = np.arange(0, arm.time[-1], width)
    heights = Curve(arm.time, arm.survival).at(times + width / 2)
    return replace(arm, time=times, survival=np.round(heights * 400) / 400)


def rebuild(shown, method="search"):
    began = time.perf_counter()
    arms = [reconstruct_arm(arm, method) for arm in shown]
    return arms, time.perf_counter() - began


def round_trip(rng, setting):
    """For each method: the errors in the log hazard ratio and in events, a missed count, and the time."""
    arms, shown = trial(rng, **setting)
    truth = hazard_ratios(arms)[0].log
    for method in METHODS:
        rebuilt, seconds = rebuild(shown, method)
        patients = [arm.patients for arm in rebuilt]
        lost = np.abs([new.event.sum() - old.event.sum() for new, old in zip(patients, arms, strict=True)])
        missed = any(arm.table_errors.any() for arm in rebuilt) or (setting.get("total") and lost.any())
        yield abs(hazard_ratios(patients)[0].log - truth), lost.mean(), bool(missed), seconds * 1e3


def own_round_trips(trials):
    print(
        "Means over trials, with Monte Carlo errors; in each pair, search and then guyot. Trials that are refused, or have no ratio, are left out."
    )
    print(
        f"{'':34}{'trials':>7}{'error in log HR':>36}{'ratio':>7}{'in events':>14}{'missed counts':>15}{'ms':>9}"
    )
    for number, (name, setting) in enumerate(SETTINGS.items()):
        seeds = range(trials // 5 if "sizes" in setting else trials)
        done = []
        for seed in seeds:
            with suppress(BadInput):  # a skipped step can make the curve contradict the table
                done.append(list(round_trip(np.random.default_rng([SEED, number, seed]), setting)))
        rows = np.array([row for row in done if not np.isnan(row).any()])
        (error, events, missed, ms), mcse = (
            rows.mean(axis=0).T,
            rows[..., 0].std(axis=0, ddof=1) / len(rows) ** 0.5,
        )
        print(
            f"{name:34}{len(rows):>7}{error[0]:>9.4f} ± {mcse[0]:.4f}{error[1]:>9.4f} ± {mcse[1]:.4f}"
            f"{error[0] / error[1]:>7.2f}{events[0]:>7.2f}{events[1]:>7.2f}{missed[0]:>8.0%}{missed[1]:>7.0%}"
            f"{ms[0]:>5.0f}{ms[1]:>4.0f}",
            flush=True,
        )


def taken(arms):
    """The reconstructions of the arms that are not refused."""
    rebuilt = []
    for arm in arms:
        with suppress(BadInput):
            rebuilt.append(reconstruct_arm(arm))
    return rebuilt


def refusals(trials):
    print("\nArms refused: as published; with a digit added to the first count; and clicked at top corners.")
    print(
        "Then the top corners that were taken for feet, and the mean shift of their RMST, as a share of the axis."
    )
    print(f"{'':34}{'arms':>7}{'true':>7}{'typo':>7}{'top':>7}{'missed':>7}{'shift':>7}")
    for number, (name, setting) in enumerate(SETTINGS.items()):
        if "corners" in setting:
            continue
        seeds = range(trials // 5 if "sizes" in setting else trials)
        arms = [
            arm for seed in seeds for arm in trial(np.random.default_rng([SEED, number, seed]), **setting)[1]
        ]
        typos = [replace(arm, at_risk=np.append(10 * arm.at_risk[0], arm.at_risk[1:])) for arm in arms]
        line = f"{name:34}{len(arms):>7}{len(arms) - len(taken(arms)):>7}{len(arms) - len(taken(typos)):>7}"
        if "columns" not in setting:  # a traced curve has no corners
            tops = taken(map(at_the_top, arms))
            missed = [arm.curve for arm in tops if arm.corners == "foot"]
            shifts = [(c.rmst(c.end) - from_top_corners(c).rmst(c.end)) / c.end for c in missed]
            line += f"{len(arms) - len(tops):>7}{len(missed):>7}{np.mean(shifts or 0):>7.1%}"
        print(line, flush=True)


def reference_cases(folder):
    """A title, the arguments of ``reconstruct``, the ratio to be met, and the peer's row."""

    def rows(name):
        return list(csv.DictReader((folder / name).read_text().splitlines()))

    truth = {row["dataset"]: row for row in rows("round-trip/truth.csv")}
    for row in rows("round-trip/ipdfromkm_results.csv"):
        home, told = folder / "round-trip" / row["dataset"], row["total_events_given"] == "TRUE"
        ending = "_corners" * (row["curve"] == "both_corners")
        arms = {arm: home / f"{arm}{ending}.csv" for arm in ("control", "treated")}
        events = {arm: int(truth[row["dataset"]][f"events_{arm}"]) for arm in arms if told}
        yield (
            f"{row['dataset']}{ending}{', total' * told}",
            arms,
            home / "at_risk.csv",
            events,
            row["true_hr"],
            row,
        )
    for row in rows("digitised/peer_results.csv"):
        if row["peer"].startswith("IPDfromKM"):
            home, variant = folder / "digitised" / row["trial"], row["variant"]
            control = "control_digitizeit_dense" if variant == "dense_control" else "control"
            arms = {"control": home / f"{control}.csv", "treated": home / "treated.csv"}
            table = home / f"{variant if variant.startswith('at_risk') else 'at_risk'}.csv"
            yield f"{row['trial']}, {variant}", arms, table, {}, row["published_hr"], row


def beside_the_peer(folder):
    print("\nHazard ratios, errors in their logarithm against the true or published one, and times.")
    heads = ("target", "search", "guyot", "peer", "error", "peer's", "ms", "peer's", "ratio")
    print(f"{'':32}" + "".join(f"{head:>8}" for head in heads))
    errors = []
    for title, arms, table, events, target, peer in reference_cases(folder):
        trials = [reconstruct(arms, table, events=events, method=method) for method in METHODS]
        ratios = np.array(
            [target, *(t.hazard_ratios["treated"].ratio for t in trials), peer["hr"]], dtype=float
        )
        _, ours, _, theirs = np.abs(np.log(ratios / ratios[0]))
        shown = [arm.published for arm in trials[0].arms.values()]
        seconds, recorded = statistics.median(rebuild(shown)[1] for _ in range(7)), float(peer["seconds"])
        print(
            f"{title:32}" + "".join(f"{value:>8.4f}" for value in (*ratios, ours, theirs)),
            f"{seconds * 1e3:>7.0f}{recorded * 1e3:>8.0f}{recorded / seconds:>8.1f}",
        )
        if "true_hr" in peer:
            errors.append((ours, theirs))
    ours, theirs = np.mean(errors, axis=0)
    print(
        f"Against the truth, the mean error is {ours:.4f} and the peer's {theirs:.4f}: a ratio of {ours / theirs:.2f}."
    )


if __name__ == "__main__":
    trials = max(10, int(sys.argv[1])) if sys.argv[1:] else 50
    own_round_trips(trials)
    refusals(trials // 3)
    if reference := os.environ.get("PREREG_REFERENCE_DATA"):
        beside_the_peer(Path(reference) / "km")
