"""A study of tests and estimands, from its pilot to its audited report and its export."""

import pypdf
from studies import PROTOCOL, prereg, rows, write

STUDY = """
import warnings
from sim import simulate

def fit(data):
    if data[0] > 1:
        warnings.warn("slow")
    return [{"estimand": "centre", "estimate": data.mean()}, {"estimand": "sign", "p": 0.01 if data[0] > 0 else 1}]

def choosy(data):
    if abs(data.mean()) > 0.2:
        raise ArithmeticError
    return [{"estimand": "centre", "estimate": 1.2 * data.mean()}, {"estimand": "sign", "p": 0.5}]

simulate(
    conditions={"n": [5]}, generate=lambda rng, n: rng.normal(size=n), methods={"fit": fit, "choosy": choosy},
    truth={"centre": 0},
)
"""


def test_each_estimand_is_named_and_has_only_its_own_measures(tmp_path):
    protocol = f'replications = 40\n{PROTOCOL}\n[[varying]]\ntable = "**/timing"\n'
    study = write(tmp_path / "study", {"protocol.toml": protocol, "study.py": STUDY})
    prereg(
        "pilot",
        study,
        saying=["Estimands: centre, sign.", "in rejection at the 0.05 level for sign", "with a warning: fit"],
    )
    for command in ("sign", "run", "report"):
        prereg(command, study)
    report = study / "results/report.pdf"
    text = " ".join(" ".join(page.extract_text() for page in pypdf.PdfReader(report).pages).split())
    results, _, appendix = text.partition("Appendix: full tables")
    centre, _, sign = results.partition("Estimand: sign")
    assert "Bias" in centre
    assert "the answer is used unless the method also failed" in text
    assert "Rejection rate" not in centre
    assert "Empirical SE, Mean squared error." in centre  # the measures whose ranking changes
    assert "Rejection rate at 0.05" in sign
    assert "mean run time" in appendix
    assert "Bias" not in sign
    assert "Coverage" not in text.partition("Results")[2]
    prereg("audit", report, "--sample", "all", "--out", tmp_path / "certificate.json", saying="Confirmed")

    prereg("export", report, "--to", tmp_path / "export")
    exported = {row["key"]: row["value"] for row in rows(tmp_path / "export/numbers.csv")}
    (signed,) = (
        row["value"]
        for row in rows(study / "results/tables/performance.csv")
        if (row["method"], row["measure"]) == ("fit", "reject")
    )
    assert exported["performance/n=5/sign/fit/reject"] == signed
    assert {"differences/n=5/centre/choosy/mse", "sensitivity/n=5/centre/fit/common/mse"} <= exported.keys()
