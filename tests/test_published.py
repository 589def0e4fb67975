"""The published report is also the oldest stored evidence: every release must still verify and open it."""

import json
import re

from studies import CHECKOUT, prereg

REFERENCE = CHECKOUT / "signatures/reference"


def test_the_reference_report_verifies_under_its_pinned_key_and_opens(tmp_path):
    (pinned,) = re.findall(r"REFERENCE_SIGNER := (\S+)", (CHECKOUT / "Makefile").read_text())
    found = json.loads(prereg("verify", REFERENCE / "report.pdf", "--signer", pinned, "--json").stdout)
    assert [check["id"] for check in found["failed_checks"]] == [
        "trace",
        "coverage",
        "reference-coverage",
        "resampling",
    ]
    assert "exceeded in 8 of 9 contrasts" in found["findings"][0]
    assert not any("could not be evaluated" in finding for finding in found["findings"])

    signer = "--signer", REFERENCE / "signer.pub"
    prereg("extract", REFERENCE / "report.pdf", tmp_path / "study", *signer)
    prereg("explain", tmp_path / "study", "verdicts:1:exceeds", *signer, saying="= 8")
