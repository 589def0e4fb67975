"""Random streams by address."""

import hashlib
import json
from collections.abc import Iterator

import numpy as np

RERUN = "SIM_REPLICATION"  # the variable that names one replication, for a script that is run by hand


def generator(seed: str, *address: str | int) -> np.random.Generator:
    """The stream at an address such as (campaign, condition, replication).

    The whole address is hashed into the generator's seed, so neighbouring seeds share no stream, and adding a
    condition or a replication changes no other.
    """
    digest = hashlib.sha256(json.dumps([seed, *address]).encode()).digest()
    return np.random.Generator(np.random.PCG64(np.frombuffer(digest, "<u4")))


def generators(
    seed: str, address: tuple[str, ...], numbers: range
) -> Iterator[tuple[int, np.random.Generator]]:
    """Each number with its stream.

    They are made a few at a time, which takes half as long as making each between two replications.
    """
    for start in range(0, len(numbers), 64):
        yield from [(number, generator(seed, *address, number)) for number in numbers[start : start + 64]]
