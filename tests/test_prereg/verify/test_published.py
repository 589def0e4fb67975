"""Every release must still verify and open what an earlier one published."""

import json
import re

import pytest
from studies import CHECKOUT, new_key, prereg, statement, write

REFERENCE = CHECKOUT / "signatures/reference"
REPORTS = {
    "first": (CHECKOUT / "tests/released/first.pdf", CHECKOUT / "tests/released/first.pub"),
    "second": (CHECKOUT / "tests/released/second.pdf", CHECKOUT / "tests/released/second.pub"),
    "current": (REFERENCE / "report.pdf", REFERENCE / "signer.pub"),
}


@pytest.mark.parametrize("release", REPORTS)
def test_a_published_report_verifies_and_opens(tmp_path, release):
    report, key = REPORTS[release]
    found = json.loads(prereg("verify", report, "--signer", key, "--json").stdout)
    assert [check["id"] for check in found["failed_checks"]] == [
        "trace",
        "coverage",
        "reference-coverage",
        "resampling",
    ]
    assert "exceeded in 8 of 9 contrasts" in found["findings"][0]
    assert not any("could not be evaluated" in finding for finding in found["findings"])

    prereg("extract", report, tmp_path / "study", "--signer", key)
    prereg("explain", tmp_path / "study", "verdicts:1:exceeds", "--signer", key, saying="= 8")


def test_the_reference_report_is_signed_by_the_pinned_keys():
    (pinned,) = re.findall(r"REFERENCE_SIGNERS := (.+)", (CHECKOUT / "Makefile").read_text())
    prereg("verify", REFERENCE / "report.pdf", *(f"--signer={key}" for key in pinned.split()))


def test_a_study_of_format_v1_replays_and_takes_an_amendment(tmp_path):
    report, key, study = (
        CHECKOUT / "tests/released/small.pdf",
        CHECKOUT / "tests/released/small.pub",
        tmp_path / "s",
    )
    told = prereg(
        "audit", report, "--signer", key, "--out", tmp_path / "c.json", expect=4, saying="2 of 2 conditions"
    )
    assert "results/tables/" not in told.output
    assert "other software laid them out" in told.output

    prereg("extract", report, study, "--signer", key)
    ours = new_key(tmp_path / "key")
    both = "--key", tmp_path / "key", "--signer", key, "--signer", ours
    before = (study / "results/tables/performance.csv").read_bytes()
    prereg("amend", write(study, {"notes.md": ""}), "-m", "Notes", "--key", tmp_path / "key")
    for command in ("run", "report"):
        prereg(command, study, *both)
    assert (study / "results/tables/performance.csv").read_bytes() == before
    prereg(
        "verify",
        study / "results/report.pdf",
        *both,
        saying=["registration 2 and the results of run 2", "1 pilot"],
    )
    assert [statement(study, f"registration-00{n}.json")["predicateType"][-2:] for n in (1, 2)] == [
        "v1",
        "v2",
    ]
