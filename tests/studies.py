"""Small studies to bend, and the command line to put them to."""

import base64
import csv
import json
import os
import shutil
import sys
import time
from pathlib import Path

import pypdf
import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from prereg.cli import main
from prereg.evidence import envelope, keys
from prereg.folder import keyring

PREREG = str(Path(sys.executable).with_name("prereg"))
CHECKOUT = Path(__file__).parent.parent

PROTOCOL = """\
title = "Coverage of the t interval"
seed = "20270102"

[[step]]
name = "simulate"
command = ["python", "study.py"]
"""
SCRIPT = """\
import os, pathlib
pathlib.Path("results/tables/cover.csv").write_text("method,cover,cover_mcse\\nt,0.951,0.007\\nz,0.88,0.01\\n")
pathlib.Path("seed.txt").write_text(os.environ["PREREG_SEED"])
"""
CHECK = """
[[check]]
id = "cover"
title = "Intervals cover"
table = "cover"
rule = "cover >= 0.95 - 3 * cover_mcse"
by = ["method"]
marks = [{ table = "cover", columns = ["cover"], match = ["method"] }]

[[finding]]
id = "cover"
table = "cover"
case = [
  { when = "cover >= 0.93", text = "The {method} interval covers: {cover:.1%}." },
  { text = "The {method} interval undercovers: {cover:.1%}." },
]
"""


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def make(folder, extra="", script=SCRIPT, files=()):
    return write(folder, {"protocol.toml": PROTOCOL + extra, "study.py": script, **dict(files)})


def prereg(*arguments, expect=0, saying=()):
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == expect, result.output
    for words in [saying] if isinstance(saying, str) else saying:
        assert words in result.output, result.output
    return result


def finished(folder, *arguments, **options):
    make(folder, *arguments, **options)
    prereg("sign", folder)
    prereg("run", folder)
    return folder


def new_key(path, passphrase=None):
    """Writes the private key and its .pub, and returns the fingerprint."""
    key = Ed25519PrivateKey.generate()
    lock = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
    path.write_bytes(key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, lock))
    path.with_suffix(".pub").write_text(keys.public_line(key) + " someone@somewhere\n")
    return keys.fingerprint(keys.public_line(key))


def statement(folder, name="registration-001.json"):
    return json.loads(base64.b64decode(json.loads((folder / "signatures" / name).read_text())["payload"]))


def subjects(folder, name="registration-001.json"):
    return {subject["name"] for subject in statement(folder, name)["subject"]}


def rewrite(folder, name, change, resign=False):
    """Edit a record's statement: leaving its signature stale, or as its author could, with the real key."""
    path, content = folder / "signatures" / name, statement(folder, name)
    change(content)
    payload = json.dumps(content).encode()
    if resign:
        path.write_bytes(envelope.seal(payload, keyring.signing_key(None, folder)).encode(""))
    else:
        path.write_text(
            json.dumps(json.loads(path.read_text()) | {"payload": base64.b64encode(payload).decode()})
        )


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def outputs(folder, run=1):
    """The hashes of all that a run made, less its logs."""
    made = statement(folder, f"run-{run:03}.json")["subject"]
    return {one["name"]: one["digest"]["sha256"] for one in made if "/logs/" not in one["name"]}


def pages(path):
    return [" ".join(page.extract_text().split()) for page in pypdf.PdfReader(path).pages]


def needs(*programs):
    """A mark that skips where a program is missing. In CI it does not, so the test fails."""
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing) and "CI" not in os.environ, reason=f"needs {', '.join(missing)}")


def require(program):
    """The same, from inside a test."""
    if needs(program).args[0]:
        pytest.skip(f"needs {program}")


needs_r = needs("Rscript")
