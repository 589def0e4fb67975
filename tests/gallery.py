"""Seeded designs from 2 conditions to 5,000, on which to look at the standard report.

    python tests/gallery.py FOLDER [NAME ...]

writes FOLDER/NAME.pdf for each design, and prints its pages and seconds. The measures come from a few replications
of made-up estimators, and say nothing about any real method.
"""

import hashlib
import itertools
import sys
import time
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pypdf

from prereg.protocol import Protocol
from prereg.tables import Tables
from report import document
from report.citing import subject
from report.typesetting import pdf
from sim.measures import comparison, paired
from sim.simulation import standard_tables

PROTOCOL = """
title = "A comparison of estimators under several designs"
seed = "1"
aims = "To compare the methods as the sample grows and the model departs from the truth."
data_generating_mechanisms = "Each factor shifts or scales the methods' errors."
estimands = "The average treatment effect."
methods = "Made-up estimators, which see the same data sets."

[[step]]
name = "simulate"
command = ["python", "study.py"]

[[check]]
id = "failures"
title = "Fewer than one replication in a hundred fails"
table = "failures"
rule = "failed < 0.01 * attempted"
by = ["method"]
consequence = "Its measures describe only the replications that succeeded."
marks = [
  { table = "performance", columns = ["value"], match = ["condition", "method"] },
  { table = "**/differences", columns = ["value"], match = ["condition", "method"] },
]
"""
LONG = "inverse probability weighting with stabilised weights, trimmed at both extreme centiles"
SIX = ["OLS", "IPW", "AIPW", "TMLE", "matching", "g-formula"]


@dataclass(frozen=True)
class Example:
    factors: dict
    methods: list
    kinds: dict = field(default_factory=lambda: {"": "estimate"})  # by estimand: estimate, test or outputs
    replications: int = 200
    diverges: bool = False  # the last method, in every third condition
    fails: bool = False  # the second method, in every fourth
    is_crossed: bool = True


EXAMPLES = {
    "two": Example({"n": [20, 200]}, ["mean", "median"]),
    "one": Example({"n": [50]}, SIX[:3], fails=True),
    "small": Example({"n": [10, 30, 100], "errors": ["normal", "skewed"]}, SIX[:3], fails=True),
    "test": Example({"n": [20, 50, 100], "shift": [0, 1 / 3, 2 / 3, 1]}, ["t", "Wilcoxon", "sign"], {"": "test"}),
    "outputs": Example({"n": [100, 200, 400, 800], "predictors": [5, 20]}, ["logistic", "ridge", "lasso"], {"": "outputs"}),
    "diverging": Example({"n": [50, 200, 1000], "rho": [0, 0.3, 0.6], "errors": ["normal", "t", "skewed"]}, SIX[:5], diverges=True, fails=True),
    "twenty": Example({"n": [50, 100, 200, 400], "errors": ["normal", "skewed"]}, [f"estimator {c}" for c in "ABCDEFGHIJKLMNOPQRST"], diverges=True),
    "long": Example(
        {f"the strength of the dependence between covariate {c} and the outcome": ["absent altogether, in both arms of the trial", "strong"] for c in "ABC"},
        [f"{LONG} ({c})" for c in "abcd"],
        fails=True,
    ),
    "eight": Example({name: [1, 2] for name in ("n", "p", "rho", "skew", "tails", "overlap", "noise")} | {"shift": [0, 0.5]}, SIX[:3], {"ATE": "estimate", "null": "test"}, 50, diverges=True),
    "usual": Example(
        {"n": [50, 100, 200, 400, 800], "shift": [0, 0.1, 0.2, 0.4, 0.8], "overlap": ["good", "poor"], "errors": ["normal", "skewed"], "rho": [0.2, 0.6]},
        SIX,
        {"ATE": "estimate", "ATT": "estimate", "no effect": "test"},
        50,
        fails=True,
    ),
    "scattered": Example({"n": range(20, 320), "rho": np.linspace(0, 0.9, 300).round(4), "p": range(300)}, SIX[:3], replications=30, is_crossed=False),
    "large": Example({"n": range(20, 520, 20), "rho": np.arange(10) / 10, "p": [1, 2, 5, 10, 20], "errors": ["normal", "t", "skewed", "mixed"]}, SIX[:2], replications=20, diverges=True),
}  # fmt: skip


def conditions(example, rng):
    levels = example.factors.values()
    rows = (
        itertools.product(*levels) if example.is_crossed else zip(*map(rng.permutation, levels), strict=True)
    )
    return [dict(zip(example.factors, row, strict=True)) for row in rows]


def answers(example, kind, levels, place, rank, common, rng):
    """One method's made-up answers. Its bias grows with its rank and with the factors after the first."""
    size = example.replications
    strain = np.mean(
        [list(own).index(levels[f]) / len(own) for f, own in example.factors.items()][1:] or [0.5]
    )
    se = (1 + rank / 8) / np.sqrt(levels.get("n", 100))
    error = se * (0.8 * common + 0.6 * rng.normal(size=size)) + 0.3 * strain * rank / len(example.methods)
    if example.diverges and rank == len(example.methods) - 1 and place % 3 == 0:
        error[0] = 1e20
    if example.fails and rank == 1 and place % 4 == 0:
        error[: size // 10] = np.nan
    worked = ~np.isnan(error)
    if kind == "test":
        p = np.exp(-np.minimum((levels["shift"] / se + (error - np.nanmedian(error)) / se) ** 2, 99) * 0.78)
        return comparison.Estimates.without_estimate(worked, p=p)
    if kind == "outputs":
        outputs = {"auc": 0.8 - se / 2 + error / 5, "slope": 1 - se + error}
        return comparison.Estimates.without_estimate(worked, outputs=outputs)
    return comparison.Estimates(error, np.zeros(size), np.full(size, se))


def write_tables(example, folder, seed=1):
    rng, results = np.random.default_rng(seed), []
    for place, levels in enumerate(conditions(example, rng)):
        labels = {f: level if isinstance(level, str) else f"{level:.10g}" for f, level in levels.items()}
        for estimand, kind in example.kinds.items():
            common = rng.normal(size=example.replications)
            every = [
                answers(example, kind, levels, place, n, common, rng) for n in range(len(example.methods))
            ]
            for method, own in zip(example.methods, every, strict=True):
                numbers = comparison.numbers(own, every[0], 0.95)
                if place < 2 and kind == "estimate":
                    numbers |= comparison.zipped(own, 0.95)
                failed = int((~own.usable).sum())
                results.append(
                    standard_tables.MethodResult(
                        labels,
                        method,
                        numbers,
                        example.replications,
                        f"NoConvergence ×{failed}" if failed else "",
                        {},
                        estimand,
                        differences={} if own is every[0] else paired.differences(own, every[0], 0.95),
                    )
                )
    folder.mkdir(parents=True, exist_ok=True)
    standard_tables.write(folder, results, 0.95, example.methods[0])
    return folder


def about(folder, extra="", template=None):
    """The subject of a report on the tables in this folder."""
    paths = {f"results/tables/{path.name}": path for path in folder.glob("*.csv")}
    digests = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in paths.items()}
    protocol = Protocol.model_validate(tomllib.loads(PROTOCOL + extra))
    if template is None:
        template = (subject.TEMPLATES / "default.html").read_text(encoding="utf-8")
    return subject.Subject(protocol, "1", template, Tables(paths, digests), None)


if __name__ == "__main__":
    out = Path(sys.argv[1])
    for name in sys.argv[2:] or EXAMPLES:
        if not (out / name).exists():
            write_tables(EXAMPLES[name], out / name)
        began = time.process_time()
        composed = document.compose(about(out / name))
        composing = time.process_time() - began
        (out / f"{name}.pdf").write_bytes(pdf.write(composed))
        pages, seconds = len(pypdf.PdfReader(out / f"{name}.pdf").pages), time.process_time() - began
        print(
            f"{name}: {pages} pages, {len(composed.illustrations)} figures, {seconds:.1f} s ({composing:.1f} before layout)",
            flush=True,
        )
