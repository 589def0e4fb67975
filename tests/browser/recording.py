"""A pytest plugin that keeps each PDF that the tests verify, with what its reader expected of it.

`make test` loads it, and `make test-page` gives the same files to a browser. So a new test of an altered PDF
tests the page too.
"""

import hashlib
import json
import os
from pathlib import Path

import pytest

_LARGEST = 128 << 20  # a larger file is refused unread, so only its size is kept


def pytest_addoption(parser):
    parser.addoption("--record-pdfs", type=Path, metavar="FOLDER", help="keep each PDF that is verified here")


def _keep(folder, pdf, expected, test):
    pin = expected.registration or ""
    texts = {
        "signer": " ".join(sorted(expected.signers.fingerprints)),
        "registration": "" if os.path.isfile(pin) else pin,
        "auditor": " ".join(sorted(expected.auditors.fingerprints)),
        "endorser": " ".join(sorted(expected.endorsers)),
        "challenger": " ".join(sorted(expected.challengers)),
    }
    places = {
        "report": [pdf],
        "plan": [Path(pin)],
        "certificate": [expected.certificate] if expected.certificate else [],
        "endorsement": [
            path for place in expected.endorsements for path in (place, *place.glob("*.endorsement.json"))
        ],
        "root": expected.tsa_roots,
    }
    files = {
        f"{field}-{number}{path.suffix}": path
        for field, paths in places.items()
        for number, path in enumerate(filter(Path.is_file, paths))
    }
    hashed = hashlib.sha256(json.dumps([texts, *files]).encode())
    contents = {
        name: path.read_bytes() if path.stat().st_size <= _LARGEST else b"" for name, path in files.items()
    }
    for content in contents.values():
        hashed.update(content)
    case = folder / hashed.hexdigest()[:16]
    case.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        (case / name).write_bytes(content)
        os.truncate(case / name, files[name].stat().st_size)
    (case / "case.json").write_text(json.dumps({"test": test, "texts": texts}))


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
