"""An auditor's certificate."""

from typing import Any, Literal

from pydantic import model_validator

from prereg.evidence.records.common import Predicate, Value

Verdict = Literal["confirmed", "contradicted", "inconclusive"]


class Doubt(Value):
    """Parts that an audit could neither confirm nor contradict, all for one reason."""

    parts: tuple[str, ...]
    why: str
    could_hide: str
    remedy: str


class Certificate(Predicate):
    """What an auditor found. Its subject is the whole report or, if there is none, the protocol.

    It names files and columns, and quotes no value, since that may be private.
    """

    kind = "audit"
    file_name = "audit"

    verdict: Verdict
    tolerance: float
    conditions: dict[str, tuple[int, int]]  # campaign -> replayed, of all
    outputs_equal: int
    results_confirmed: bool
    pages_confirmed: bool
    contradictions: tuple[str, ...]
    doubts: tuple[Doubt, ...]
    varying: tuple[str, ...]  # what the protocol leaves out of every comparison
    environments: tuple[tuple[str, str, str], ...]  # what differs: its name, the author's, the auditor's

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
