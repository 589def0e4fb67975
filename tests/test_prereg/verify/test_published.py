"""Every release must still verify and open what an earlier one published."""

import json
import re

import pytest
from studies import CHECKOUT, prereg

REFERENCE = CHECKOUT / "signatures/reference"
REPORTS = {
    "first": (CHECKOUT / "tests/released/first.pdf", CHECKOUT / "tests/released/first.pub"),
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


def test_the_reference_report_is_signed_by_the_pinned_key():
    (pinned,) = re.findall(r"REFERENCE_SIGNER := (\S+)", (CHECKOUT / "Makefile").read_text())
    prereg("verify", REFERENCE / "report.pdf", "--signer", pinned)
