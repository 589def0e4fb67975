"""The ``[study.beyond]`` table of the flagship's protocol."""

from typing import Annotated, Literal

from pydantic import Field

from prereg import protocol
from prereg.errors import BadInput
from prereg.protocol import Section
from sim.study.settings import Count, Settings

Kind = Literal["step", "square", "curve", "product", "decay", "onset", "trend"]
Range = tuple[float, float]
Chance = Annotated[float, Field(ge=0, le=1)]


class Grammar(Section):
    """How a mechanism's terms are drawn. The protocol explains each key."""

    terms: tuple[int, int]
    families: dict[str, Annotated[tuple[Kind, ...], Field(min_length=1)]] = Field(min_length=1)
    sizes: dict[Kind, Range] = Field(min_length=7)
    thresholds: Range
    rates: Range
    months: Range
    linear_share: Chance
    linear_sizes: Range
    agreement: Chance


class Sample(Section):
    """So many replications of each of so many worlds."""

    worlds: Count
    replications: Count


class Structures(Sample):
    confirmation_replications: Count
    grammar: Grammar


class Estimators(Sample):
    replications: int = Field(ge=4)  # each half needs two
    roughness_steps: Count
    propensity_trace: float = Field(gt=1)


class Remainder(Section):
    large_size: Count
    large_replications: Count
    walk_replications: Count
    invariance_replications: int = Field(ge=1)


class Beyond(Section):
    hypotheses: dict[str, str]
    structures: Structures
    estimators: Estimators
    remainder: Remainder
    challenge_replications: Count
    tuning: Sample


def read(settings: Settings) -> Beyond:
    plan = protocol.validate(Beyond, settings.beyond, ("study", "beyond"))
    if max(plan.estimators.worlds, plan.tuning.worlds) > settings.worlds.count:
        raise BadInput(
            "study.beyond reuses more worlds than study.worlds.count. Lower one, or raise the other."
        )
    return plan
