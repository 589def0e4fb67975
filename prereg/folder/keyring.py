"""Key files: the user's own private key, and the public keys that they choose to trust."""

import base64
import contextlib
import functools
import getpass
import os
import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from prereg import atomic, files
from prereg.errors import BadInput
from prereg.evidence import key_lists
from prereg.evidence.key_lists import FINGERPRINT, WIRE_PREFIX
from prereg.evidence.keys import SigningKey, fingerprint, line_of, public_key, public_line
from prereg.folder import agent
from prereg.protocol.authors import PUBLIC_KEY

_LARGEST = 1 << 20


def default_path() -> Path:
    from platformdirs import user_config_path

    folder = os.environ.get("XDG_CONFIG_HOME", "")
    return (Path(folder, "prereg") if os.path.isabs(folder) else user_config_path("prereg")) / "id_ed25519"


def signing_key(path: Path | None, study: Path | None) -> SigningKey:
    """The given key, or the user's default one, which is made on first use.

    ssh-agent signs if the file is a public key, or if it has a passphrase and the agent holds it.
    """
    chosen = path or default_path()
    if path and _is_public(content := files.read(path, _LARGEST)):
        return agent.AgentKey(_held_by_the_agent(path, content))
    if study and chosen.resolve().is_relative_to(study.resolve()):
        raise BadInput(
            f"The key {chosen} would lie inside the study, and could be published with it. "
            "Keep it elsewhere, and name it with --key."
        )
    if path is None:
        _make_default()
    content = files.read(chosen, _LARGEST)
    try:
        return _private(chosen, content, None)
    except TypeError:
        unlocked = functools.cache(lambda: _private(chosen, content, _passphrase(chosen)))
        raw = _public_half(chosen, content)
        return agent.AgentKey(raw, unlocked) if agent.holds(raw) else unlocked()


def _make_default() -> None:
    from cryptography.hazmat.primitives import serialization as formats
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    path = default_path()
    if not path.exists():
        new = Ed25519PrivateKey.generate()
        secret = new.private_bytes(
            formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption()
        )
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):  # another process made one first: use that
            atomic.write(path, secret, mode=0o600, replace=False)
            atomic.write(path.with_suffix(".pub"), f"{public_line(new)}\n".encode())


def _private(path: Path, content: bytes, passphrase: bytes | None) -> SigningKey:
    """Raises TypeError if the key needs a passphrase and is given none."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_ssh_private_key

    with contextlib.suppress(ValueError, UnsupportedAlgorithm):
        if passphrase != b"" and isinstance(
            key := load_ssh_private_key(content, passphrase), Ed25519PrivateKey
        ):
            return key
    raise BadInput(
        f"{path} is not an OpenSSH Ed25519 private key, or its passphrase is wrong. "
        "Make one with `ssh-keygen -t ed25519`."
    )


def _passphrase(path: Path) -> bytes:
    if not sys.stdin.isatty():
        raise BadInput(
            f"{path} has a passphrase. Run the command in a terminal, where it can be asked for, "
            "or give the key to ssh-agent with `ssh-add`."
        )
    return getpass.getpass(f"Passphrase for {path}: ").encode()


def _is_public(content: bytes) -> bool:
    return re.match(PUBLIC_KEY.encode(), content) is not None


def _held_by_the_agent(path: Path, content: bytes) -> bytes:
    raw = _public_half(path, content)
    if not agent.holds(raw):
        raise BadInput(
            f"{path} is a public key, and no ssh-agent here holds its private half. If it is yours, add that with "
            "`ssh-add`, or name the private file. Another's public key goes to --signer."
        )
    return raw


def _public_half(path: Path, content: bytes) -> bytes:
    """Of a public key file or a private one, in which it needs no passphrase."""
    if _is_public(content):
        return public_key(content[:80].decode())
    body = b"".join(line for line in content.splitlines() if b"-----" not in line)
    with contextlib.suppress(ValueError):
        body = base64.b64decode(body)
    raw = body.partition(WIRE_PREFIX)[2][:32]
    if not body.startswith(b"openssh-key-v1\0") or len(raw) != 32:
        raise BadInput(
            f"{path} is not an OpenSSH Ed25519 private key. Make one with `ssh-keygen -t ed25519`."
        )
    return raw


def public_line_of(path: Path | None) -> str:
    """The public half of the given key, or of the user's default one, which is made on first use."""
    if path is None:
        _make_default()
    chosen = path or default_path()
    return line_of(_public_half(chosen, files.read(chosen, _LARGEST)))


def own_fingerprints(path: Path | None = None) -> frozenset[str]:
    """The user's default key, if it exists, and the given one. Needs no passphrase, and makes no key."""
    default = default_path()
    fingerprints = set()
    for own in ([default] if default.exists() else []) + ([path] if path else []):
        content = files.read(own, _LARGEST)
        raw = _held_by_the_agent(own, content) if _is_public(content) else _public_half(own, content)
        fingerprints.add(fingerprint(line_of(raw)))
    return frozenset(fingerprints)


def named_fingerprints(signers: Iterable[str]) -> frozenset[str]:
    return named_and_revoked(signers)[0]


def named_and_revoked(signers: Iterable[str]) -> tuple[frozenset[str], frozenset[str]]:
    """Resolve ``--signer`` values: fingerprints, or files that list public keys or fingerprints.

    A key is trusted if one of them admits it and none revokes it. None is trusted only if none was given.
    """
    admitted: set[str] = set()
    revoked: dict[str, str] = {}  # fingerprint -> the line that revokes it
    for signer in signers:
        if not signer.startswith("SHA256:"):
            listed, withdrawn = _listed(signer)
            admitted |= listed
            revoked |= withdrawn
        elif FINGERPRINT.fullmatch(printed := signer.strip().rstrip("=")):
            admitted.add(printed)
        else:
            raise BadInput(f"{signer} is not a whole fingerprint. Give all 43 characters after SHA256:.")
    if revoked and admitted <= revoked.keys():
        raise BadInput(
            "No key is left to trust, since these are revoked. Ask the signer for their present key:",
            list(revoked.values()),
        )
    return frozenset(admitted - revoked.keys()), frozenset(revoked)


def _listed(file: str) -> tuple[set[str], dict[str, str]]:
    """The fingerprints that a file admits today, and those that it revokes."""
    text = files.read(Path(file), _LARGEST).decode("utf-8-sig", "replace")
    if text.startswith("SSHKRL\n"):
        raise BadInput(
            f"{file} is a binary revocation list. Give its keys on lines `@revoked * KEY` instead."
        )
    admitted, revoked, objections = set(), {}, []
    for entry in key_lists.entries(text, datetime.now(UTC).replace(microsecond=0)):
        place = f"{file}:{entry.line}"
        printed = fingerprint(line_of(entry.key)) if isinstance(entry.key, bytes) else entry.key
        if printed is None:
            if entry.revoked:
                raise BadInput(f"{place} revokes a key that cannot be read. Correct the line.")
            objections.append(f"{place}: the key is damaged")
        elif entry.revoked:
            revoked[printed] = f"{place}: {printed}"
        elif entry.objection:
            objections.append(f"{place}: {printed} {entry.objection}")
        else:
            admitted.add(printed)
    if objections and not admitted:
        raise BadInput(
            f"{file} lists no key that can be trusted. Ask for a current list, or give a fingerprint that you "
            "have confirmed:",
            objections,
        )
    if not admitted and not revoked:
        raise BadInput(f"{file} holds no Ed25519 public key. Give a UTF-8 .pub file or a fingerprint.")
    return admitted, revoked
