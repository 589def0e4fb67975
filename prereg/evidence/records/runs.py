"""The records that open and close a run."""

from typing import Annotated, Literal

from pydantic import Field

from prereg.evidence.records.common import Digest, Environment, Predicate, Value


class Circumstances(Value):
    """How a run was started. None of it should change a result, but in a careless study it does."""

    jobs: int = Field(ge=1)
    threads: int = Field(ge=1)
    locale: str
    time_zone: str
    # Other machines may compute replications, or did so for an attempt that this one resumes.
    on_a_cluster: bool


class Origin(Value):
    """How many of one method's replications, over all conditions, one run computed."""

    campaign: str
    method: str
    run: int = Field(ge=1)
    replications: int = Field(ge=1)


class StepOutcome(Value):
    name: str
    exit_code: int
    seconds: float  # of the run in which it ran
    kept_from: int | None = None  # the earlier run that made its outputs, if it did not run again
    resumed: bool = False  # it was killed, and went on from its own temporary files
    origins: tuple[Origin, ...] = ()  # of what the engine gave it


class RunStart(Predicate):
    """Its subject is the protocol."""

    kind = "run-start"
    file_name = "run-{:03}.start.json"

    registration: Digest
    environment: Environment
    circumstances: Circumstances | None = None
    stamp: Digest | None = None  # the SHA-256 of the registration's time stamp, if it had one by then
    inputs: dict[Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]*$")], Digest] = Field(
        default_factory=dict
    )


Outcome = Literal["complete", "failed", "interrupted"]


class RunEnd(Predicate):
    """Its subjects are the outputs, by their path in the study."""

    kind = "run"
    file_name = "run-{:03}.json"

    registration: Digest
    outcome: Outcome
    steps: tuple[StepOutcome, ...]
