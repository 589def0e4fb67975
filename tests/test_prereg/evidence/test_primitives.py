"""The signatures on which libraries disagree. tests/browser/parity.py gives the same ones to a browser."""

import pytest
from edwards import KEYS

from prereg.evidence import primitives


@pytest.mark.parametrize("name", KEYS)
def test_only_canonical_signatures_by_keys_that_have_a_secret_hold(name):
    key, holds = KEYS[name]
    public, signature = key.public_bytes_raw(), key.sign(b"message")
    assert primitives.ed25519_holds(public, signature, b"message") is holds
    assert not primitives.ed25519_holds(public, signature, b"another")
    assert not primitives.ed25519_holds(public, signature + b"\0", b"message")
