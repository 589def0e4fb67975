"""Signing with a key that ssh-agent holds, so that neither the key nor its passphrase comes here."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

from prereg.errors import PreregError
from prereg.evidence import primitives
from prereg.evidence.key_lists import WIRE_PREFIX
from prereg.evidence.keys import SigningKey

LARGEST = (256 << 10) - 64  # bytes; OpenSSH's agent takes no longer request


@dataclass(frozen=True)
class AgentKey:
    """It connects anew for each signature, since a week may pass between the two records of a run."""

    raw: bytes  # the public half
    otherwise: Callable[[], SigningKey] | None = None  # unlocks the key's file, if the agent will not sign

    def public_key(self) -> Self:
        return self

    def public_bytes_raw(self) -> bytes:
        return self.raw

    def sign(self, data: bytes) -> bytes:
        signature = b""
        if len(data) <= LARGEST:
            with suppress(ConnectionError), _in_the_agent(self.raw) as key:
                signature = key.sign_ssh_data(data)[-64:] if key else b""
        if primitives.ed25519_holds(self.raw, signature, data):
            return signature
        if self.otherwise:
            return self.otherwise().sign(data)
        if len(data) > LARGEST:
            raise PreregError(
                f"This record has {len(data) >> 10} KB, and ssh-agent signs at most 256 KB, which is about 2,000 "
                "files. Name the private key's own file with --key."
            )
        raise PreregError(
            "ssh-agent did not sign: it has ended, is locked, no longer holds the key, or was refused your "
            "consent. Check with `ssh-add -l`, and run the command again."
        )


def holds(raw: bytes) -> bool:
    if os.environ.get("SSH_AUTH_SOCK") or os.name != "posix":
        with suppress(ConnectionError), _in_the_agent(raw) as key:
            return key is not None
    return False


@contextmanager
def _in_the_agent(raw: bytes) -> Iterator[Any]:
    """The agent's handle on the key, or None. Any failure of the agent is a ConnectionError."""
    from paramiko import Agent, SSHException

    try:
        with closing(Agent()) as agent:
            yield next((key for key in agent.get_keys() if key.asbytes() == WIRE_PREFIX + raw), None)
    except (SSHException, OSError) as error:
        raise ConnectionError from error
