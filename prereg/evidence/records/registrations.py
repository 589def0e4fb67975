"""The records that sign a study before it runs."""

from pydantic import Field

from prereg.evidence.records.common import Environment, Predicate, PublicKey, Value


class Selection(Value):
    """Which files belong to the study. It is signed, so that a later change cannot hide a file."""

    names: dict[str, tuple[str, ...]]  # reason -> file or folder names, left out wherever they stand
    gitignore: dict[str, tuple[str, ...]]  # folder -> its patterns when the study was signed
    exclude: tuple[str, ...]
    include: tuple[str, ...]


class Amendment(Value):
    reason: str = Field(pattern=r"\S")
    changed: tuple[str, ...]
    added: tuple[str, ...]
    removed: tuple[str, ...]
    after_a_run_started: bool


class Registration(Predicate):
    """Its subjects are the study's files."""

    kind = "registration"
    file_name = "registration-{:03}.json"

    title: str
    seed: str | None  # None if a round of the beacon is promised instead
    beacon_round: int | None = Field(default=None, ge=1, le=2**33)
    selection: Selection
    folders: tuple[str, ...] = ()  # those that hold no signed file; a step finds them there, empty
    environment: Environment
    amendment: Amendment | None = None
    authors: tuple[PublicKey, ...] = ()  # the protocol's, so that the records alone show who may sign next
    pilots: str | None = None  # their log as it stood; None in format v1
    joined: tuple[str, ...] = ()  # whole envelopes: the records of another copy, in their order


class PilotPermit(Registration):
    """Admits a pilot to its scratch folder, under a key that is thrown away. It is never evidence."""

    kind = "pilot"
    file_name = "pilot-{:03}.json"
