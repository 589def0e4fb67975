"""Giving up a run in which no method ever succeeds, before the long work."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from prereg.errors import StepFailed
from sim.engine import executors
from sim.engine.campaign import Campaign
from sim.engine.checkpoints import Checkpoints
from sim.engine.ordering import in_order

_TRIED = 200  # replications in all


def require_a_success(
    first_rows: pa.RecordBatch, campaigns: Sequence[Campaign], seed: str, place: executors.Place
) -> None:
    """Raise unless a method succeeds in the first chunk's rows, or in the first replications of some condition.

    Every condition is tried, since some may be too hard for any method.
    """
    if first_rows["failure"].null_count:
        return
    each = max(2, math.ceil(_TRIED / sum(len(campaign.conditions) for campaign in campaigns)))
    shortened = (replace(c, replications=min(each, c.replications)) for c in campaigns)
    chunks = (chunk for campaign in shortened for chunk in campaign.chunks(seed))
    causes: dict[tuple[str, str], str] = {}
    tried = 0
    with closing(in_order(chunks, Checkpoints(None), place.unchecked)) as finished:
        for chunk, computed in finished:
            tried += len(chunk.replications)
            for row in chunk.read(computed).to_pylist():
                if row["failure"] is None:
                    return
                example = f"{row['method']}, in {row['condition']}: {row['failure']}"
                causes.setdefault((row["method"], row["failure"].partition(":")[0]), example)
    raise StepFailed(
        f"Every method failed in each of the first {tried:,} replications, taken from all conditions. "
        "Correct the cause:",
        list(causes.values())[:10],
    )
