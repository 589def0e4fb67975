"""A pytest plugin that keeps each PDF that the tests verify, with what its reader expected of it.

`make test` loads it, and `make test-page` gives the same files to a browser. So a new test of an altered PDF
tests the page too.
"""

import hashlib
import json
import os
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--record-pdfs", type=Path, metavar="FOLDER", help="keep each PDF that is verified here")


def _keep(folder, pdf, expected, test):
    from prereg.evidence import seal

    size = pdf.stat().st_size
    given = {"report.pdf": pdf.read_bytes() if size <= seal.LARGEST else b""}
    if expected.certificate and expected.certificate.is_file():
        given["certificate.json"] = expected.certificate.read_bytes()
    fields = {
        "signer": " ".join(sorted(expected.signers.fingerprints)),
        "registration": expected.registration or "",
        "auditor": " ".join(sorted(expected.auditors.fingerprints)),
        "challenger": " ".join(sorted(expected.challengers)),
    }
    case = folder / hashlib.sha256(b"".join([*given.values(), json.dumps(fields).encode()])).hexdigest()[:16]
    case.mkdir(parents=True, exist_ok=True)
    for name, content in given.items():
        (case / name).write_bytes(content)
    os.truncate(case / "report.pdf", size)
    (case / "case.json").write_text(json.dumps({"test": test, "fields": fields}))


@pytest.fixture(scope="session", autouse=True)
def _record_pdfs(pytestconfig):
    from prereg.verify import published

    folder, opened = pytestconfig.rootpath / pytestconfig.getoption("record_pdfs"), published.opened

    def recording(target, expected, *more, **options):
        if target.is_file():
            _keep(folder, target, expected, os.environ["PYTEST_CURRENT_TEST"].split("::")[-1])
        return opened(target, expected, *more, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(published, "opened", recording)
        yield
