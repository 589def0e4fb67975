"""Random streams by address."""

import hashlib
import json

import numpy as np


def generator(seed: str, *address: str | int) -> np.random.Generator:
    """The stream at an address such as (campaign, condition, replication).

    The whole address is hashed into the generator's seed, so neighbouring seeds share no stream, and adding a
    condition or a replication changes no other.
    """
    digest = hashlib.sha256(json.dumps([seed, *address]).encode()).digest()
    return np.random.Generator(np.random.PCG64(int.from_bytes(digest, "little")))
