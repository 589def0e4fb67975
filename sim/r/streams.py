"""R's random streams by address. ``preregsim/R/streams.R`` makes the same ones for a script that is run by hand."""

import hashlib
from collections.abc import Iterable

import numpy as np


def states(seed: str, stream: str, condition: str, replications: Iterable[int]) -> bytes:
    """Each replication's L'Ecuyer-CMRG state: six words from 1 to 2³¹ − 1, from the hash of its whole address."""
    digests = b"".join(
        hashlib.sha256(f"{seed}\n{stream}\n{condition}\n{number}".encode()).digest()[:24]
        for number in replications
    )
    return bytes((np.frombuffer(digests, ">u4") % (2**31 - 1) + 1).astype("<i4"))
