"""An auditor's certificate."""

from typing import Any, Literal

from pydantic import Field, model_validator

from prereg.evidence.records.common import Predicate, Value

Verdict = Literal["confirmed", "contradicted", "inconclusive"]

CONFIDENCE = 0.95
BAR = 0.01  # a sample confirms only if it shows that less than this share of each campaign is forged


class Doubt(Value):
    """Parts that an audit could neither confirm nor contradict, all for one reason."""

    parts: tuple[str, ...]
    why: str
    could_hide: str
    remedy: str


class Sample(Value):
    """The single replications of one campaign that an audit replayed."""

    replications: int = Field(ge=1)  # all that were signed, over all conditions
    replayed: int
    at_random: int  # of those, the ones on which the bound rests
    could_hide: int  # the most forged replications that so many would miss more than one time in twenty


class Seconds(Value):
    """Where an audit's time went, in running the steps."""

    budget: float | None  # None if the auditor set none
    start_up: float | None  # with compilation; None where it cannot be told from the replay
    replay: float
    other: float  # reading the rows, rebuilding the tables, and any further passes


class Certificate(Predicate):
    """What an auditor found. Its subject is the whole report or, if there is none, the protocol; and any package's list.

    It names files and columns, and quotes no value, since that may be private.
    """

    kind = "audit"
    file_name = "audit"

    verdict: Verdict
    tolerance: float
    conditions: dict[str, tuple[int, int]]  # campaign -> replayed (in part, if it has a sample), of all
    outputs_equal: int
    results_confirmed: bool
    pages_confirmed: bool
    contradictions: tuple[str, ...]
    doubts: tuple[Doubt, ...]
    varying: tuple[str, ...]  # what the protocol leaves out of every comparison
    environments: tuple[tuple[str, str, str], ...]  # what differs: its name, the author's, the auditor's
    samples: dict[str, Sample] = Field(default_factory=dict)  # by campaign, in an audit by replication
    proves: tuple[str, ...] = ()  # sentences, where a sample stands for the rest
    cannot_see: tuple[str, ...] = ()
    seconds: Seconds | None = None
    confinement: str | None = None  # of the author's code, in a few words
    remade: tuple[str, ...] = ()  # a package's own files that were made again, and are equal

    @property
    def is_sampled(self) -> bool:
        """Whether some replications were taken as signed."""
        return any(sample.replayed < sample.replications for sample in self.samples.values())

    @property
    def extent(self) -> str:
        """How much was replayed, in words."""
        conditions = "{:,} of {:,} conditions".format(*self.replayed)
        if not self.samples:
            return conditions if self.conditions else "every step, whole"
        replayed = sum(sample.replayed for sample in self.samples.values())
        signed = sum(sample.replications for sample in self.samples.values())
        return f"{replayed:,} of {signed:,} replications, in {conditions}"

    @property
    def replayed(self) -> tuple[int, int]:
        counts = self.conditions.values()
        return sum(done for done, _ in counts), sum(of for _, of in counts)


class FirstCertificate(Certificate):
    """Format v1, read as inconclusive: its audit could both miss a forgery and blame a machine's doing."""

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, old: dict[str, Any]) -> dict[str, Any]:
        listed = ", ".join(old["mismatches"]) or "nothing"
        doubt = Doubt(
            parts=("the whole audit",),
            why=f"an earlier release made it, which could miss a forgery or blame an honest author (it lists {listed} as differing)",
            could_hide="anything",
            remedy="audit again",
        )
        kept = {name: old[name] for name in (*Predicate.model_fields, "tolerance", "conditions")}
        return kept | {
            "verdict": "inconclusive",
            "outputs_equal": old["outputs_rebuilt"],
            "results_confirmed": False,
            "pages_confirmed": False,
            "contradictions": (),
            "doubts": (doubt,),
            "varying": (),
            "environments": (),
        }
