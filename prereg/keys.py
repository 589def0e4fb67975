"""OpenSSH Ed25519 keys: the author's own, and those that a verifier chooses to trust."""

import base64
import contextlib
import getpass
import hashlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from prereg import atomic, files
from prereg.errors import BadInput

_LARGEST = 1 << 20
# The wire form of a public key is this prefix and 32 bytes. It stands in the clear in a private key too.
_WIRE_PREFIX = b"\0\0\0\x0bssh-ed25519\0\0\0\x20"
PUBLIC_KEY = r"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-P][A-Za-z0-9+/]{42}"
_FINGERPRINT = re.compile(r"SHA256:[A-Za-z0-9+/]{43}")


def public_line(key: Ed25519PrivateKey) -> str:
    """The public key as OpenSSH writes it, with no comment."""
    return _line(key.public_key().public_bytes_raw())


def _line(raw: bytes) -> str:
    return "ssh-ed25519 " + base64.b64encode(_WIRE_PREFIX + raw).decode()


def public_key(line: str) -> Ed25519PublicKey:
    return Ed25519PublicKey.from_public_bytes(base64.b64decode(line.split()[1])[-32:])


def fingerprint(line: str) -> str:
    """What ``ssh-keygen -l`` prints."""
    digest = hashlib.sha256(base64.b64decode(line.split()[1])).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def default_path() -> Path:
    from platformdirs import user_config_path

    folder = os.environ.get("XDG_CONFIG_HOME", "")
    return (Path(folder, "prereg") if os.path.isabs(folder) else user_config_path("prereg")) / "id_ed25519"


def signing_key(path: Path | None, study: Path | None) -> Ed25519PrivateKey:
    """Load the given key, or the user's default one, which is made on first use."""
    from cryptography.hazmat.primitives import serialization as formats

    chosen = path or default_path()
    if study and chosen.resolve().is_relative_to(study.resolve()):
        raise BadInput(
            f"The key {chosen} would lie inside the study, and could be published with it. "
            "Keep it elsewhere, and name it with --key."
        )
    if path is None and not chosen.exists():
        new = Ed25519PrivateKey.generate()
        secret = new.private_bytes(
            formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption()
        )
        chosen.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):  # another process made one first: use that
            atomic.write(chosen, secret, mode=0o600, replace=False)
            atomic.write(chosen.with_suffix(".pub"), f"{public_line(new)}\n".encode())

    content = files.read(chosen, _LARGEST)
    try:
        try:
            key = formats.load_ssh_private_key(content, None)
        except TypeError:
            key = formats.load_ssh_private_key(content, _passphrase(chosen))
    except (TypeError, ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise BadInput(
            f"{chosen} is not an OpenSSH Ed25519 private key, or its passphrase is wrong. "
            "Make one with `ssh-keygen -t ed25519`."
        )
    return key


def _passphrase(path: Path) -> bytes:
    if not sys.stdin.isatty():
        raise BadInput(f"{path} has a passphrase. Run the command in a terminal, where it can be asked for.")
    return getpass.getpass(f"Passphrase for {path}: ").encode()


def own_fingerprints(path: Path | None = None) -> frozenset[str]:
    """The user's default key, if it exists, and the given one. Needs no passphrase, and makes no key."""
    default = default_path()
    found = set()
    for own in ([default] if default.exists() else []) + ([path] if path else []):
        body = b"".join(line for line in files.read(own, _LARGEST).splitlines() if b"-----" not in line)
        with contextlib.suppress(ValueError):
            body = base64.b64decode(body)
        raw = body.partition(_WIRE_PREFIX)[2][:32]
        if not body.startswith(b"openssh-key-v1\0") or len(raw) != 32:
            raise BadInput(f"{own} is not an OpenSSH Ed25519 private key. A public key goes to --signer.")
        found.add(fingerprint(_line(raw)))
    return frozenset(found)


def named_fingerprints(signers: Iterable[str]) -> frozenset[str]:
    """Resolve ``--signer`` values: fingerprints, or files that list public keys or fingerprints."""
    found = set()
    for signer in signers:
        if signer.startswith("SHA256:"):
            if not _FINGERPRINT.fullmatch(signer.strip().rstrip("=")):
                raise BadInput(f"{signer} is not a whole fingerprint. Give all 43 characters after SHA256:.")
            found.add(signer.strip().rstrip("="))
            continue
        listed = set()
        for line in files.read(Path(signer), _LARGEST).decode("utf-8-sig", "replace").splitlines():
            line = line.strip()
            if line.startswith(("#", "@revoked")):
                continue
            if key := re.search(PUBLIC_KEY, line):
                listed.add(fingerprint(key[0]))
            elif printed := _FINGERPRINT.match(line):
                listed.add(printed[0])
        if not listed:
            raise BadInput(f"{signer} holds no Ed25519 public key. Give a UTF-8 .pub file or a fingerprint.")
        found |= listed
    return frozenset(found)
