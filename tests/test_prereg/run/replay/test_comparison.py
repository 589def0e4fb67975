"""Comparing outputs by content, judging a difference by its Monte Carlo error, and what a sample can miss."""

import gzip
import io
import json
import subprocess
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import PROTOCOL, require

from prereg import protocol
from prereg.evidence.records import Circumstances
from prereg.folder import arithmetic
from prereg.run.replay import file_formats, judgement, monte_carlo, sampling
from prereg.run.replay.comparison import Difference


def written(write):
    write(out := io.BytesIO())
    return out.getvalue()


def workbook(value, stored):
    def write(out):
        with zipfile.ZipFile(out, "w") as archive:
            archive.writestr("docProps/core.xml", f"made on day {stored}")
            archive.writestr(zipfile.ZipInfo("xl/sheet.xml", (2020 + stored, 1, 1, 0, 0, 0)), str(value))

    return written(write)


def frame(value):
    return pd.DataFrame({"b": [np.nan, value], "method": ["t", "z"]})


FORMATS = {  # each stores a value in one of two ways
    "x.csv": lambda value, way: frame(value).to_csv(lineterminator="\r\n"[way:], quoting=way).encode(),
    "x.tsv.gz": lambda value, way: gzip.compress(frame(value).to_csv(sep="\t").encode(), mtime=way),
    "x.parquet": lambda value, way: written(
        lambda f: frame(value).to_parquet(f, compression=["zstd", None][way])
    ),
    "x.feather": lambda value, way: written(
        lambda f: frame(value).to_feather(f, compression=["zstd", "lz4"][way])
    ),
    "x.npz": lambda value, way: written(lambda f: [np.savez, np.savez_compressed][way](f, b=[np.nan, value])),
    "x.JSON": lambda value, way: json.dumps(
        {"z": [[1], [value]], "a": None}, indent=way, sort_keys=way
    ).encode(),
    "x.xlsx": workbook,
    "x.pdf": lambda value, way: f"%PDF /CreationDate (D:2027010{way}) {value}".encode(),
}


@pytest.mark.parametrize("name", FORMATS)
def test_content_is_told_from_how_it_is_stored(name):
    one, same, other = (FORMATS[name](*made) for made in ((1e-9, 0), (1e-9, 1), (2e-9, 1)))
    assert one != same
    assert file_formats.read(name, one) == file_formats.read(name, same) != file_formats.read(name, other)


def test_rs_files_are_compared_down_to_attributes_and_environments(tmp_path):
    require("Rscript")
    script = """
    make <- function(b = 1.5, level = "z", kept = 1) {
      e <- new.env(); e$self <- e; e$kept <- kept
      list(fit = data.frame(b = c(NA, b), m = factor(c("t", level)), i = 1:2), model = y ~ x, state = e)
    }
    one <- make(); one$model <- quote(y ~ x); saveRDS(one, "one.rds"); saveRDS(one, "same.rds", compress = "xz", version = 2)
    for (change in list(list(b = 1.25), list(level = "y"), list(kept = 2))) {
      other <- do.call(make, change); other$model <- one$model; saveRDS(other, paste0(names(change), ".rds"))
    }
    save(one, file = "one.RData")
    """
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True)
    read = {path.name: file_formats.read(path.name, path.read_bytes()) for path in tmp_path.iterdir()}
    assert read["one.rds"] == read["same.rds"]
    assert read["one.rds"]["fit.b"] == read["one.RData"]["fit.b"] == [None, 1.5]
    assert all(read[f"{change}.rds"] != read["one.rds"] for change in ("b", "level", "kept"))


@pytest.mark.parametrize("name", ["x.tex", "x.rds", "x.parquet", "x.png", "x.csv.gz"])
def test_a_file_that_is_not_what_its_name_says_is_unreadable(name):
    with pytest.raises(file_formats.Unreadable):
        file_formats.read(name, b"\xff not that")


def verdict_on(first, second):
    """Two runs' replications, as conditions by replications."""
    before, after = (
        {"nsim": [x.shape[1]] * len(x), "bias": [*x.mean(1)], "bias_mcse": [*stats.sem(x, axis=1)]}
        for x in (first, second)
    )
    name = "results/tables/t.csv"
    difference = Difference(name, "cells", "", before, after, {"bias": list(range(len(first)))})
    known = judgement.Explanations(machine=["cpu"])
    return judgement.judge(protocol.parse(PROTOCOL.encode()), {name: difference}, known)


@pytest.mark.parametrize("replications", [5, 30, 500])
def test_chance_alone_contradicts_no_table_whatever_its_distribution(replications):
    rng, shape = np.random.default_rng(replications), (2, 3000, replications)
    for draws in (
        rng.normal(size=shape),
        rng.standard_cauchy(shape),
        rng.lognormal(0, 3, shape),
        rng.random(shape) < 0.97,
    ):
        assert not verdict_on(*draws.astype(float)).contradictions


def test_one_shifted_condition_among_thousands_is_contradicted_beyond_the_stated_reach():
    first, second = np.random.default_rng(1).normal(size=(2, 3000, 500))
    (doubt,) = verdict_on(first, second).doubts
    assert "about 10 Monte Carlo errors" in doubt.could_hide
    first[7] += 15 / np.sqrt(500)
    assert "row 8, bias" in verdict_on(first, second).contradictions["results/tables/t.csv (bias)"]


@pytest.mark.parametrize(("comparisons", "replications"), [(1, 20), (100, 50), (10**5, 2000)])
def test_the_limit_is_wider_than_bonferronis_for_normal_data(comparisons, replications):
    exact = stats.t.isf(monte_carlo.FALSE_ALARM / 2 / comparisons, 2 * replications - 2)
    assert exact < monte_carlo.limit(comparisons, replications) < 1.6 * exact


def test_samples_are_even_unforeseeable_and_touch_every_campaign():
    sizes = {"small": 2, "middle": 60, "large": 4000}
    first, second = sampling.draw(sizes, 30), sampling.draw(sizes, 30)
    assert {name: len(rows) for name, rows in first.items()} == {"small": 2, "middle": 14, "large": 14}
    assert first != second
    assert all(sampling.draw(sizes | {f"decoy{n}": 1 for n in range(500)}, 5).values())


def test_a_sample_within_a_budget_takes_no_more_than_its_share_of_a_small_costly_campaign():
    drawn = sampling.draw({"tiny": 2, "costly": 60, "cheap": 4000}, 406, by_share=True)
    assert {name: len(rows) for name, rows in drawn.items()} == {"tiny": 1, "costly": 6, "cheap": 399}


@pytest.mark.parametrize(("replayed", "conditions"), [(1, 4), (12, 60), (5, 4000), (59, 60)])
def test_what_a_sample_could_miss_is_hypergeometric(replayed, conditions):
    forged = sampling.could_hide(replayed, conditions)
    missed = stats.hypergeom.pmf(0, conditions, [forged, forged + 1], replayed)
    assert missed[0] > 0.05 >= missed[1]
    assert sampling.chance_of_missing(forged, replayed, conditions) == pytest.approx(missed[0])


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [("Sandybridge", {"OPENBLAS_CORETYPE": "Sandybridge"}), ("Haswell", {}), ("SkylakeX", {}), ("a; b", {})],
)
def test_the_recorded_kernel_is_asked_for_if_this_processor_can_run_it(monkeypatch, kernel, expected):
    def probe(variables, prober):
        chosen = variables.get("OPENBLAS_CORETYPE", "Haswell")
        facts = {arithmetic.KERNEL: chosen, arithmetic.INSTRUCTIONS: ""}
        return None if chosen == "SkylakeX" else arithmetic.Arithmetic(facts, 1, "C")

    monkeypatch.setattr(arithmetic, "probe", probe)
    run = Circumstances(jobs=1, threads=1, locale="C", time_zone="UTC", on_a_cluster=False)
    assert arithmetic.imitation({arithmetic.KERNEL: kernel}, run, {}) == expected


def test_a_measure_is_judged_by_the_replications_behind_its_own_row():
    table = {
        "condition": ["all"] * 7,
        "estimand": ["ATE", "ATE", "ATE", "ATE", "ATT", "ATT", "ATT"],
        "method": ["ipw"] * 7,
        "basis": ["common", "common", "fallback", "fallback", "fallback", "fallback", "fallback"],
        "measure": ["nsim", "bias", "nsim", "bias", "nsim", "bias", "auc"],
        "value": [4, 0.1, 900, 0.1, 1000, 0.1, 0.7],
        "value_note": [""] * 6 + ["leaves out 997 with no value"],
    }
    errors = monte_carlo.Errors(Difference("t.csv", "cells", "", table, table, {}), planned=1000)
    assert [errors.replications("value", row) for row in (1, 3, 5, 6)] == [4, 900, 1000, 3]
