"""Which keys of a --signer file are trusted, against ssh-keygen where it can answer."""

import os
import shutil
import subprocess

import pytest
from studies import make, new_key, prereg, write

from prereg.errors import BadInput
from prereg.evidence import keys
from prereg.folder import keyring

needs_ssh = pytest.mark.skipif(
    not shutil.which("ssh-keygen") and "CI" not in os.environ, reason="needs ssh-keygen"
)
OPTIONS = {
    "": True,
    'namespaces="prereg"': True,
    'NAMESPACES="git,pre*"': True,
    'namespaces="git"': False,
    'namespaces="*,!prer?g"': False,
    'namespaces="!git"': False,
    'namespaces="git, prereg"': False,
    'namespaces="[p]rereg"': False,
    'namespaces=""': False,
    "namespaces=prereg": False,
    'namespaces="prereg",namespaces="prereg"': False,
    'valid-before="20200101"': False,
    'valid-before="209901011200Z"': True,
    'valid-before="20991301"': False,
    'valid-before="soon"': False,
    'valid-after="20990101"': False,
    'valid-after="20200101120000",valid-before="20990101"': True,
    'namespaces="prereg",Valid-Before="20200101Z"': False,
    "cert-authority": False,
    "unheard-of": False,
}


@pytest.fixture
def key(tmp_path):
    printed = new_key(tmp_path / "id")
    (tmp_path / "id").chmod(0o600)
    return printed, " ".join((tmp_path / "id.pub").read_text().split()[:2])


def trusted(folder, text, *others):
    try:
        return keyring.named_fingerprints([str(write(folder, {"list": text}) / "list"), *others])
    except BadInput:
        return set()


@needs_ssh
def test_allowed_signers_are_judged_as_ssh_keygen_judges_them(tmp_path, key):
    printed, line = key
    write(tmp_path, {"message": "text"})
    subprocess.run(
        ["ssh-keygen", "-qY", "sign", "-n", "prereg", "-f", "id", "message"], cwd=tmp_path, check=True
    )
    lists = {f"ann@lab {options} {line} a comment\n": good for options, good in OPTIONS.items()}
    lists[f'ann@lab valid-before="20200101" {line}\n"ann@lab,bo@lab"\t{line}\n'] = True
    lists[f"  # ann@lab {line}\n"] = False
    for text, good in lists.items():
        ours = printed in trusted(tmp_path, text)
        verify = [
            "ssh-keygen",
            "-Y",
            "verify",
            "-f",
            "list",
            "-I",
            "ann@lab",
            "-n",
            "prereg",
            "-s",
            "message.sig",
        ]
        theirs = subprocess.run(verify, cwd=tmp_path, input=b"text", capture_output=True).returncode == 0
        assert ours == theirs == good, text


@pytest.mark.parametrize(
    ("text", "good"),
    [
        ("KEY cert-authority valid-before", True),
        ('restrict,command="echo \\"a, b\\" cert-authority",from="10.*" KEY', True),
        ('no-pty,expiry-time="20990101" KEY', True),
        ('no-pty,expiry-time="20200101" KEY', False),
        ("cert-authority KEY", False),
        ("cert-authority no-pty KEY", False),
        ('valid-before="20200101" KEY', False),
        ('command="echo KEY " ssh-rsa AAAA', False),
        ("ssh-rsa AAAA replaces KEY", False),
        ("lab.example,[lab]:22 KEY", True),
        ("|1|c2FsdA==|aGFzaA== KEY", True),
        ("@cert-authority *.example KEY", False),
        ("@withdrawn * KEY", False),
        ("KEY\n@revoked * KEY", False),
        ("@revoked KEY\r\nKEY\r\n", False),
        ("PRINTED Ann\r\n", True),
        ("KEY\n@revoked PRINTED", False),
        ("KEY\n@revoked * ssh-ed25519 AAAAC3", False),
        ("KEY\n@revoked * ssh-rsa AAAA", True),
    ],
)
def test_authorized_keys_and_known_hosts(tmp_path, key, text, good):
    printed, line = key
    assert (printed in trusted(tmp_path, text.replace("PRINTED", printed).replace("KEY", line))) == good


@needs_ssh
def test_revoking_a_certificate_revokes_its_key(tmp_path, key):
    subprocess.run(["ssh-keygen", "-q", "-s", "id", "-I", "ann", "id.pub"], cwd=tmp_path, check=True)
    other = new_key(tmp_path / "other")
    assert trusted(tmp_path, f"@revoked * {(tmp_path / 'id-cert.pub').read_text()}", key[0], other) == {other}


def test_a_revocation_outweighs_every_other_signer_and_never_falls_back_on_ones_own_key(tmp_path):
    study = make(tmp_path / "study")
    prereg("sign", study)
    own = keyring.default_path().with_suffix(".pub")
    line = own.read_text()
    write(tmp_path, {"revoked": f"@revoked * {line}", "old": f'ann valid-before="20200101" {line}'})
    revoked = ["--signer", tmp_path / "revoked"]
    for given in ([], ["--signer", own], ["--signer", keys.fingerprint(line)]):
        prereg("verify", study, *given, *revoked, expect=2, saying=["are revoked", "revoked:1"])
    prereg("verify", study, *revoked, "--signer", own, "--signer", new_key(tmp_path / "other"), expect=1)
    prereg("verify", study, "--signer", tmp_path / "old", expect=2, saying=["old:1", "expired on 2020-01-01"])
