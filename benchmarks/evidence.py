"""Signing and verifying beside in-toto, and starting up beside importing statsmodels. All are whole processes."""

import os
import shutil
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from timing import CHECKOUT, process, show

PROTOCOL = 'title = "Files"\nseed = "1"\n[[step]]\nname = "none"\ncommand = ["true"]\n'


def signing(label, count, size):
    with tempfile.TemporaryDirectory() as scratch:
        folder, study = Path(scratch), Path(scratch, "study")
        for number in range(count):
            path = study / "data" / str(number // 200) / f"{number}.bin"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.urandom(size))
        (study / "protocol.toml").write_text(PROTOCOL)
        secret = Ed25519PrivateKey.generate().private_bytes(
            formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.NoEncryption()
        )
        (folder / "key.pem").write_bytes(secret)
        there = {"cwd": study, "env": os.environ | {"XDG_CONFIG_HOME": scratch}}
        ours = process(
            "prereg", "sign", before=lambda: shutil.rmtree(study / "signatures", ignore_errors=True), **there
        )
        checked = process("prereg", "verify", **there)
        shutil.rmtree(study / "signatures")
        theirs = process(
            "in-toto-run",
            "-n",
            "sign",
            "--signing-key",
            "../key.pem",
            "-p",
            "data",
            "-d",
            "..",
            "-x",
            **there,
        )
        show(f"sign, {label}", ours, "in-toto-run", theirs, "1.5 to 2")
        # It hashes each file once and checks no signature, where in-toto-verify would hash each twice.
        theirs = process("in-toto-match-products", "-l", next(folder.glob("*.link")), "-p", "data", **there)
        show(f"verify, {label}", checked, "in-toto-match-products", theirs, "1.5 to 2")


def main():
    signing("20,000 files of 2 KB", 20_000, 2000)
    signing("4 files of 250 MB", 4, 250_000_000)
    reference, importing = (
        CHECKOUT / "signatures/reference",
        process("python", "-c", "import statsmodels.api"),
    )
    verifying = process("prereg", "verify", reference / "report.pdf", "--signer", reference / "signer.pub")
    show("verify, the reference report", verifying, "import statsmodels.api", importing, 2)
    show("prereg --help", process("prereg", "--help"), "import statsmodels.api", importing, 6)


if __name__ == "__main__":
    main()
