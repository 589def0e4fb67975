"""The flagship from signature to PDF, at a small size, and its analysis on planted results."""

import csv
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pypdf
import pytest
import tomli_w
from studies import CHECKOUT, PREREG, new_key, prereg, statement, wait_until, write

from prereg import protocol
from prereg.tables import Cell, Tables
from prereg.tables.checks import Assessment
from report import document
from report.citing import subject
from sim import engine
from sim.engine import Results, results
from sim.measures.performance import Measure
from sim.study import analysis, campaigns
from sim.study.analysis import challenge_tables, tables
from sim.study.analysis.superiority import largest_contrast
from sim.study.campaigns import random_mechanisms, round_trip
from sim.study.campaigns.blind import Blind
from sim.study.campaigns.outcome import Run
from sim.study.campaigns.summaries import Accuracy
from sim.study.campaigns.views import WithViews
from sim.study.model import study_settings

PROTOCOL = tomllib.loads((CHECKOUT / "protocol.toml").read_text())
FEW = {"noise_worlds": 12, "validation_worlds": 12, "copula_worlds": 12, "size_worlds": 12}
FRESH = {"replications": 60, "worlds": {"worlds": 30}, "plasmode": {"replications": 60}}
SMALL = {
    "analysis": {"resamples": 50},
    "confirmatory": {"replications": 12, "exploratory_replications": 4, "companion_replications": 4},
    "instruments": {"draws": 8, "replications": 4},
    "worlds": {"count": 18, "replications": 3, "noise_replications": [2, 4], "sizes": [200, 400, 800], **FEW},
    "beyond": {
        "structures": {"worlds": 10, "replications": 3, "confirmation_replications": 4},
        "estimators": {"worlds": 6},
        "remainder": {"large_size": 600, "large_replications": 2, "walk_replications": 2},
        "tuning": {"worlds": 6},
    },
    "revision": {"replications": 4, "plasmode": {"replications": 4}},
}


def small_flagship(folder, promise=""):
    shutil.copytree(CHECKOUT / "sim", folder / "sim", ignore=shutil.ignore_patterns("__pycache__"))
    study = study_settings.overlaid(
        study_settings.overlaid(PROTOCOL["study"], PROTOCOL["study"]["pilot"]), SMALL
    )
    write(folder, {"protocol.toml": tomli_w.dumps(PROTOCOL | {"study": study}) + promise})
    prereg("sign", folder)
    return folder


@pytest.mark.slow
def test_one_job_and_a_killed_run_resumed_on_two_give_the_same_bytes_and_a_sound_report(tmp_path):
    sealed, key = shutil.copy(CHECKOUT / "docs/challenge/mechanisms.toml", tmp_path), tmp_path / "challenger"
    challenger = new_key(key)
    promise = "\n".join(prereg("challenge", "seal", sealed, "--key", key).stdout.splitlines()[-2:])
    plain, killed = small_flagship(tmp_path / "plain", promise), tmp_path / "killed"
    shutil.copytree(plain, killed)
    prereg("challenge", "reveal", sealed, plain, "--key", key)
    given = "--challenge", tmp_path / "mechanisms.reveal.json"
    with subprocess.Popen([PREREG, "run", plain, "--jobs", "1", *given]) as steady:
        with subprocess.Popen([PREREG, "run", killed, "--jobs", "2", *given]) as victim:
            wait_until(
                lambda: len(list(killed.glob(".prereg/checkpoints/*/*/*"))) > 120 or victim.poll(), 300
            )
            victim.kill()
        assert not (killed / "signatures/run-001.json").exists()
        prereg("run", killed, "--jobs", 2)
    assert steady.returncode == 0
    outputs = statement(plain, "run-001.json")["subject"]
    assert len(outputs) > 40
    assert statement(killed, "run-002.json")["subject"] == outputs

    prereg("report", killed)
    front = " ".join(pypdf.PdfReader(killed / "results/report.pdf").pages[0].extract_text().split())
    for words in (
        "Fails in 1 of 5 (ordered grid [grid])",
        "2 attempts on record",
        "was run and published before",
    ):
        assert words in front
    saying = ["blind, on the challenger's word", "In the challenge “A demonstration"]
    assert (
        "could not be evaluated"
        not in prereg("verify", killed, "--challenger", challenger, saying=saying).output.lower()
    )
    new_key(tmp_path / "auditor")
    covered = ["replications, in 659 of 659 conditions", "every page, against"]
    options = "--minutes", 10, "--key", tmp_path / "auditor"
    prereg("audit", killed / "results/report.pdf", *options, saying=covered)
    with open(killed / "results/tables/failures.csv") as file:
        assert {row["failed"] for row in csv.DictReader(file) if row["campaign"] == "confirmatory"} == {"0"}


@pytest.mark.parametrize("pilot", [{}, {"PREREG_PILOT": "1"}])
def test_the_entry_point_refuses_to_start_outside_a_verified_run(tmp_path, pilot):
    small_flagship(tmp_path)
    signer = prereg("verify", tmp_path).output.split("  key  ")[1].split()[0]

    def start(**variables):
        command = [sys.executable, "-m", "sim.study"]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | pilot | variables, capture_output=True, text=True
        )
        assert done.returncode == 1
        return done.stderr

    assert "only after its signature verifies" in start(PREREG_SEED="1")
    assert "No run is under way" in start(PREREG_SIGNERS=signer)
    write(tmp_path, {"sim/extra.py": ""})
    assert "added: sim/extra.py" in start(PREREG_SIGNERS=signer)
    assert not (tmp_path / "results").exists()


class NoEffect:
    """Stands in for the integration of the truth."""

    def of(self, world, replications):
        return dict.fromkeys(("truth", "treated", "risk", "extreme"), Measure(0, 0))


def about_zero(summary):
    match summary:
        case WithViews(whole, views):
            own = {name: replace(view, summary=about_zero(view.summary)) for name, view in views.items()}
            return WithViews(about_zero(whole), own)
        case Accuracy(inner, reference):
            return Accuracy(about_zero(inner), reference)
    return summary and replace(summary, integrals=NoEffect())


def made_up(campaign, bias, rng, generator_sd=0.0):
    """Results about a truth of zero, whose bias is ``bias(campaign, condition, world, method)``."""
    shape, rows = (campaign.replications, len(campaign.methods)), []
    if "estimate" in campaign.outputs:
        campaign = replace(campaign, summarise=about_zero(campaign.summarise))
    for name, world in campaign.conditions.items():
        estimate = np.array([bias(campaign.name, name, world, method) for method in campaign.methods])
        estimate = estimate + 0.5 * rng.normal(size=(shape[0], 1)) + 0.02 * rng.normal(size=shape)
        estimate += rng.normal(0, generator_sd) if campaign.name.endswith("control") else 0
        outputs = {output: rng.uniform(0.4, 0.6, shape).ravel() for output in campaign.outputs}
        outputs |= {"estimate": estimate.ravel(), "reached": np.ones(estimate.size)}
        keys = {"method": list(campaign.methods) * shape[0], "failure": pa.nulls(estimate.size, pa.string())}
        rows.append(results.summarise(campaign, "1", name, [pa.table(keys | outputs)]))
    return Results(campaign, rows)


def assessed(folder, rows_by_table):
    paths = {}
    for name, rows in rows_by_table.items():
        paths[f"results/tables/{name}.csv"] = folder / f"{name}.csv"
        tables.write(folder / f"{name}.csv", rows)
    signed = Tables(
        paths, {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in paths.items()}
    )
    return Assessment(protocol.parse((CHECKOUT / "protocol.toml").read_bytes()), signed)


@np.errstate(invalid="ignore")  # as in a run: where nothing varies, a share of the variance is undefined
def planted(folder, bias, generator_sd=0.3):
    """Analyse made-up estimates, whose bias is ``bias(campaign, regime, pipeline)``."""
    sizes = {
        "analysis": {"resamples": 200},
        "confirmatory": {"replications": 400, "exploratory_replications": 50, "companion_replications": 100},
        "instruments": {"draws": 400},
        "worlds": {"count": 120, **dict.fromkeys(FEW, 120)},
        "revision": study_settings.overlaid(PROTOCOL["study"]["pilot"]["revision"], FRESH),
    }
    plan, rng = (
        study_settings.read(study_settings.overlaid(PROTOCOL["study"], sizes)),
        np.random.default_rng(0),
    )

    def own(campaign, condition, world, method):
        name, _, rule = method.partition("-")
        return bias(f"{campaign}/{rule}" if campaign == "fresh-conditions" else campaign, world.regime, name)

    needed = [
        c for c in campaigns.declare(plan, "1") if c.name not in (*campaigns.BEYOND, round_trip.CAMPAIGN)
    ]
    by_campaign = {c.name: made_up(c, own, rng, generator_sd) for c in needed}
    run = Run(plan, "1", by_campaign | round_trips())
    return assessed(
        folder,
        analysis.of_the_article_revisited(run)
        | planted_beyond()
        | challenge_tables.tables(run, Blind("", {})),
    )


@cache
def round_trips():
    with tempfile.TemporaryDirectory() as folder:
        return engine.run(
            [round_trip.declare(study_settings.read(PROTOCOL["study"], is_pilot=True))], "1", Path(folder)
        )


def bias_beyond(campaign, condition, world, method):
    """Axis leads hierarchical, which leads wide. Each campaign departs from that in one known way."""
    name, _, variant = method.partition("-")
    usual = {"oracle": 0, "axis": -2.0, "hierarchical": -2.2}.get(name, -2.5)
    if campaign == "structures" and (condition, name) in {
        ("mechanism-4", "axis"),
        ("mechanism-7", "hierarchical"),
    }:
        return usual - 1
    if campaign == "confirmation" and condition.startswith("mechanism-4/") and name == "axis":
        return usual - 0.7  # and the other was a fluke
    if campaign == "large" and name != "oracle":
        return {"none": -1.5 if (name, world.regime) == ("wide", "temporal") else -0.1}.get(
            variant, usual + 0.3
        )
    if campaign == "walk":
        return -2.5 if name in ("wide", "recode_time") else -2.0
    shifts = {
        ("estimators", "robust"): 1.5,
        ("tuning", "16"): 1.0,
        ("tuning", "validated"): 0.9 * (name == "wide"),
    }
    return usual + shifts.get((campaign, variant), 0)


@cache
def planted_beyond():
    sizes = {
        "analysis": {"resamples": 100},
        "confirmatory": {"replications": 200},
        "worlds": {"count": 24, **FEW},
        "beyond": {"structures": {"worlds": 10}, "estimators": {"worlds": 24}, "tuning": {"worlds": 24}},
    }
    plan, rng = (
        study_settings.read(study_settings.overlaid(PROTOCOL["study"], sizes)),
        np.random.default_rng(1),
    )
    needed = [
        c
        for c in campaigns.declare(plan, "1")
        if c.name in ("confirmatory", "worlds", "spectrum", *campaigns.BEYOND)
    ]
    by_campaign = {c.name: made_up(c, bias_beyond, rng) for c in needed}
    by_campaign["confirmation"] = made_up(
        random_mechanisms.confirmation(Run(plan, "1", by_campaign)), bias_beyond, rng
    )
    return analysis.of_open_questions(Run(plan, "1", by_campaign))


def said(assessment):
    """Less the signed words that stand in brackets behind the protocol's names."""
    return re.sub(
        r" \[[a-z_-]+\]", "", " ".join(assessment.plain(statement) for statement in assessment.statements)
    )


def cell(assessment, name, column, where):
    (row,) = assessment.tables[name].select(where)
    return Cell(assessment.tables[name], row, column)


def verdict(assessment, claim):
    return next(
        row["verdict"] for row in assessment.tables["replication"].rows if row["claim"].startswith(claim)
    )


@pytest.mark.parametrize("winner", study_settings.CONTENDERS)
def test_the_sentences_follow_whichever_pipeline_wins(tmp_path, winner):
    assessment = planted(tmp_path, lambda campaign, regime, name: {"oracle": 0, winner: -0.6}.get(name, -0.9))
    text = said(assessment)
    assert "could not be evaluated" not in text
    assert "exceeded in 6 of 9 contrasts" in text
    assert "6 keep their sign under a coding-invariant penalty and with no penalty" in text
    assert f"best of the three in most worlds: {assessment.names.get(winner, winner)}, in 100.0%" in text
    relation = {
        "axis": "has less absolute bias",
        "wide": "has more absolute bias",
        "hierarchical": "cannot be told apart",
    }
    assert [text.count(words) for words in relation.values()] == [3 * (name == winner) for name in relation]
    expected = {"axis": "holds", "wide": "does_not_hold", "hierarchical": "inconclusive"}
    assert verdict(assessment, "Axis has less absolute bias than wide, temporal") == expected[winner]
    assert verdict(assessment, "Axis is the best") == ("holds" if winner == "axis" else "does_not_hold")
    assert verdict(assessment, "The ordered grid never") == "does_not_hold"
    assert cell(assessment, "verdicts", "tipping", "margin == 'article'").number == pytest.approx(
        0.3, abs=0.005
    )


@pytest.mark.slow
def test_equal_pipelines_are_called_equivalent_and_the_template_still_builds(tmp_path):
    assessment = planted(tmp_path, lambda campaign, regime, name: 0.0)
    assert "are equivalent in bias: all 9 contrasts" in said(assessment)
    assert verdict(assessment, "Coverage collapses") == "does_not_hold"
    assert not {"coverage", "trace", "oracle-bias"} & {failure.check.id for failure in assessment.failures}
    plan = protocol.parse((CHECKOUT / "protocol.toml").read_bytes())
    template = (CHECKOUT / plan.report.template).read_text()
    works = (CHECKOUT / plan.report.bibliography).read_text()
    html = document.compose(
        subject.Subject(plan, "1", template, assessment.tables, None, bibliography=works)
    ).html
    assert "No pipeline is clearly the best" in html


def test_a_planted_reversal_is_flagged_beside_the_pooled_figure(tmp_path):
    def bias(campaign, regime, name):
        turned = (regime == "nonlinear") != (campaign == "penalty-none")
        return {"oracle": 0.3, "wide" if turned else "axis": -0.6}.get(name, -0.9)

    assessment = planted(tmp_path, bias)
    assert "beats wide in most: 66.7% ± 4.3% (contradicted by nonlinear)" in said(assessment)
    assert cell(assessment, "replication", "ours", "claim == 'Axis beats wide in most worlds'").note
    assert (
        cell(assessment, "contrasts", "sign", "regime == 'multiple' and pair == 'axis-wide'").raw
        == "reverses"
    )
    assert "0 [F1] keep their sign under a coding-invariant penalty" in said(assessment)
    assert assessment.marks(cell(assessment, "verdicts", "tipping", "margin == 'article'"))
    assert assessment.marks(cell(assessment, "replication", "ours", "number == 2"))
    assert not any(failure.obstacle for failure in assessment.failures)
    assert {"oracle-bias", "oracle-coverage", "coverage"} <= {
        failure.check.id for failure in assessment.failures
    }


def test_a_planted_effect_of_coding_changes_the_verdicts_that_rest_on_it(tmp_path):
    def bias(campaign, regime, name):
        usual = {"oracle": 0, "main": -0.1, "hierarchical": -0.5, "axis": -0.7, "lean": -0.8}.get(name, -0.9)
        return -0.1 if campaign.endswith("/free") else usual

    assessment = planted(tmp_path, bias)
    text = said(assessment)
    for words in (
        "The winner depends on coding. Hierarchical is the best of the three in 100%",
        "penalty and matching rule tried is 0; 3 clearly reverse under at least one, and 3 without",
        "With main effects unpenalised it holds: 0 of 9 survive",
        "With equal adjustment it fails: 9 of 9 survive",
        "main effects only beats all three matched contenders",
    ):
        assert words in text
    outcomes = {
        row["claim"]: (row["verdict"], row["recoding"]) for row in assessment.tables["replication"].rows
    }
    assert outcomes["Axis beats hierarchical in most worlds"] == ("does_not_hold", "changes")
    assert outcomes["Axis beats wide in most worlds"] == ("holds", "not_involved")
    assert outcomes["The verdict survives a much wider margin (tipping margin over δ)"] == (
        "holds",
        "survives",
    )
    assert outcomes["It rises in the multiple regime"][1] == "not_involved"
    assert verdict(assessment, "Given that it is, not universally") == "untestable"
    assert verdict(assessment, "The ranking of all three") == "holds"
    rmse = cell(
        assessment, "references", "rmse", "covariates == 'real' and pipeline == 'wide' and regime == 'pooled'"
    )
    assert rmse.number == pytest.approx(np.hypot(0.9, 0.5), abs=3 * rmse.error)


def test_a_ranking_that_turns_with_the_trace_is_seen_though_axis_always_beats_wide(tmp_path):
    def bias(campaign, regime, name):
        return {"oracle": 0, "axis": -0.7, "hierarchical": -0.8 if campaign == "complexity" else -0.5}.get(
            name, -0.9
        )

    assert verdict(planted(tmp_path, bias), "The ranking of all three") == "does_not_hold"


@pytest.mark.parametrize(
    ("generator_sd", "failing"), [(0.3, {"resampling"}), (0.05, {"resampling", "control"})]
)
def test_the_repair_finds_a_known_generator_variance_and_resampling_does_not(tmp_path, generator_sd, failing):
    assessment = planted(tmp_path, lambda campaign, regime, name: 0.0, generator_sd)
    assert {failure.check.id for failure in assessment.failures} & {
        "resampling",
        "repair",
        "control",
    } == failing
    excess = cell(assessment, "instruments", "excess", "instrument == 'repair' and generator == 'control'")
    assert excess.number == pytest.approx(generator_sd**2, abs=3 * excess.error)
    ratio = cell(assessment, "instruments", "ratio", "instrument == 'resampling' and generator == 'nominal'")
    assert ratio.number == pytest.approx(1, abs=3 * ratio.error)
    assert assessment.marks(ratio)


def test_a_strong_trend_in_the_trace_is_seen_and_equal_copulas_rarely_differ():
    plan, rng = (
        study_settings.read(PROTOCOL["study"]).analysis.model_copy(update={"resamples": 200}),
        np.random.default_rng(0),
    )
    rising = (rng.random((400, 1)) < np.linspace(0.25, 0.75, 5)).astype(float)
    assert largest_contrast(rising, np.delete(np.eye(5) - np.eye(5)[2], 2, 0), True, plan, rng)["lower"] > 0.1
    alike = (rng.normal(1, 1, (300, 150, 1)) + rng.normal(size=(300, 150, 6)) > 0).astype(float)
    kinder = [
        largest_contrast(won, np.eye(6)[1:] - np.eye(6)[0], False, plan, rng)["lower"] > 0 for won in alike
    ]
    assert np.mean(kinder) < 0.05


def test_beyond_the_replication_the_sentences_follow_planted_results(tmp_path):
    assessment = assessed(tmp_path, planted_beyond())
    text = said(assessment)
    for words in (
        "confirmed on fresh seeds, continuous axis falls behind hierarchical by 0.50",
        "For continuous axis against wide the reversal is confirmed (+0.20",
        "For hierarchical against wide it is refuted (−0.30",
        "Among all four, the estimator explains more than the representation",
        "Among the three matched, the estimator explains less than the representation",
        "With the doubly robust estimator it does, in 100%",
        "In the temporal regime it is not supported: cumulative power has no clear skill",
        "It fails for wide in the temporal regime, where approximation",
        "It fails for recoding periods as powers",
        "It holds for recoding bins as powers: +0.50",
        "Cross-validated, continuous axis has a larger error than wide",
    ):
        assert words in text
    assert text.count("outweighs shrinkage") == 1

    def near(name, column, where, expected):
        value = cell(assessment, name, column, where)
        return abs(value.number - expected) < 3.5 * value.error < 0.2

    assert cell(assessment, "confirmation", "mechanism", "pair == 'hierarchical-wide'").raw == "mechanism-7"
    for part, expected in {"approximation": -0.1, "shrinkage": -1.6, "finite_sample": -0.3}.items():
        assert near("decomposition", part, "pipeline == 'axis' and regime == 'multiple'", expected)
    by_estimator, by_representation = np.var([0, 0, 0, 1.5]), np.var([2.0, 2.2, 2.5])
    assert near("factors", "variance", "source == 'estimator' and regime == 'pooled'", by_estimator)
    assert near("factors", "variance", "source == 'representation' and regime == 'pooled'", by_representation)
    best = "tuning == 'hindsight' and pipeline == 'axis' and regime == 'pooled'"
    assert near("tuned", "rmse", best, np.hypot(1.0, 0.5))


def test_a_failed_check_beyond_the_replication_marks_its_own_campaign(tmp_path):
    own = planted_beyond()
    lossy = [{**row, "failed": 99 * (row["campaign"] == "tuning")} for row in own["beyond_failures"]]
    assessment = assessed(tmp_path, own | {"beyond_failures": lossy})

    def failed(name, column):
        marks = assessment.marks(Cell(assessment.tables[name], 0, column))
        return {assessment.failures[n - 1].check.id for n in marks if not assessment.failures[n - 1].obstacle}

    assert failed("tuned", "rmse") == {"beyond-fits"}
    assert failed("estimators", "rmse") == set()
    assert failed("walk", "change") == {"invariance"}  # the made-up rotations move the estimate
