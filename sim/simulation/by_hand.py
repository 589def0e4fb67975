"""A study's script, run by hand: a few replications in its own process, with nothing written."""

import os
import re
from typing import TYPE_CHECKING

import pyarrow as pa

from prereg.errors import BadInput
from prereg.terminal import say
from sim.engine.campaign import Chunk
from sim.engine.seeds import RERUN
from sim.simulation import standard_tables
from sim.simulation.answers import HAS_LIMITS
from sim.simulation.labelled_campaign import LabelledCampaign

if TYPE_CHECKING:
    import pandas as pd

SCRATCH = "scratch"  # a registered seed is digits, so it is never this
_FEW = 3


def is_rerun() -> bool:
    return bool(os.environ.get(RERUN))


def rows(campaign: LabelledCampaign) -> "pd.DataFrame":
    """Print and return the rows of a few replications on the scratch seed, or of the one that ``RERUN`` names."""
    names = list(campaign.conditions)
    if is_rerun():
        chunks = _named(campaign, os.environ[RERUN])
    else:
        places = sorted(standard_tables.zipped_among(len(names)))
        chunks = [Chunk(campaign, SCRATCH, names[place], range(_FEW)) for place in places]
        say(
            f"A trial by hand: {_FEW} replications in {len(chunks)} of {len(names)} conditions, on a scratch seed. "
            "Nothing is written. For the study itself, use `prereg pilot` or `prereg run`."
        )
    batches = [chunk.read(chunk.compute()) for chunk in chunks]
    table = pa.Table.from_batches(batches, campaign.schema).drop_columns(
        ["function", "warnings", HAS_LIMITS, "run time"]
    )
    frame: pd.DataFrame = table.to_pandas().rename(columns={"first_warning": "warning"})
    if chunks:
        for line in frame.dropna(axis="columns", how="all").to_string(index=False, na_rep="").splitlines():
            say(line)
    return frame


def _named(campaign: LabelledCampaign, address: str) -> list[Chunk]:
    if not (match := re.fullmatch(r"([^/]+)/([^/]+)/(.+)/(\d+)(?:/([^/]+))?", address)):
        raise BadInput(
            f"{RERUN} is {address!r}. Write it as SEED/SIMULATION/CONDITION/NUMBER, such as "
            f"'{SCRATCH}/{campaign.name}/{next(iter(campaign.conditions))}/0'."
        )
    seed, name, condition, number, method = match.groups()
    if name != campaign.name:
        say(f"The simulation {campaign.name} is passed over, since {RERUN} names {name}.")
        return []
    if condition not in campaign.conditions:
        raise BadInput(
            f"There is no condition {condition!r}. Choose one such as these:", list(campaign.conditions)[:10]
        )
    if method and method not in campaign.methods:
        raise BadInput(f"There is no method {method!r}. Choose one of these:", list(campaign.methods))
    return [
        Chunk(campaign, seed, condition, range(int(number), int(number) + 1), (method,) if method else ())
    ]
