"""An audit's verdict in words, alike for the auditor and for whoever is given the certificate."""

from collections.abc import Iterator, Mapping, Sequence

from prereg.errors import BrokenEvidence, Inconclusive
from prereg.evidence.records import Certificate, Doubt, Verdict
from prereg.evidence.records.audits import Seconds
from prereg.protocol import legibility

_MEANING = {
    "confirmed": "Confirmed: everything that the report rests on was compared, and is equal.",
    "contradicted": "Contradicted: there is a difference that neither the machine nor chance explains.",
    "inconclusive": "Inconclusive: nothing contradicts the study, but not all of it could be confirmed.",
}
_BY_SAMPLE = (
    "Confirmed by a sample: every table follows from the signed rows, and all that were replayed are equal."
)
_SHOWN = 12


def as_text(
    predicate: Certificate,
    verdict: Verdict,
    doubts: Sequence[Doubt],
    details: Mapping[tuple[str, str], str] | None = None,
) -> Iterator[str]:
    """Only the auditor has ``details``, which quote values. They go by the reason ("" if it contradicts) and the part."""
    yield headline(predicate, verdict)
    if predicate.contradictions:
        yield "Contradicted:"
        yield from _parts(predicate.contradictions, "", details or {})
    for doubt in doubts:
        yield "Not confirmed:"
        yield from _parts(doubt.parts, doubt.why, details or {})
        yield f"    Why: {doubt.why}."
        yield f"    What could hide there: {doubt.could_hide}."
        yield f"    What would settle it: {doubt.remedy}."
    yield "Compared:"
    yield from (f"  {line}" for line in compared(predicate))
    for heading, sentences in (
        ("What the sample proves:", predicate.proves),
        ("What the audit cannot see:", predicate.cannot_see),
    ):
        if sentences:
            yield heading
            yield from (f"  {sentence}" for sentence in sentences)
    if predicate.varying:
        yield f"Registered as varying, and so not compared: {'; '.join(predicate.varying)}."
    if predicate.seconds:
        yield time(predicate.seconds)
    if predicate.confinement:
        yield f"Sandbox: {predicate.confinement}."
    if verdict != "confirmed":
        yield from _environments(predicate.environments)


def headline(predicate: Certificate, verdict: Verdict) -> str:
    return _BY_SAMPLE if verdict == "confirmed" and predicate.is_sampled else _MEANING[verdict]


def compared(predicate: Certificate) -> Iterator[str]:
    if predicate.conditions:
        yield f"{predicate.extent}, replayed from their seeds"
    elif predicate.outputs_equal:
        yield "every step, run again whole"
    yield f"tables and other outputs: {predicate.outputs_equal:,} equal, to a relative tolerance of {predicate.tolerance:g}"
    if predicate.pages_confirmed:
        yield "every page, against a fresh rendering"
    if predicate.remade:
        yield f"the package's README, tables and figures: {len(predicate.remade):,} files made again, and equal"


def time(seconds: Seconds) -> str:
    budget = f" of a budget of {seconds.budget:,g} s" if seconds.budget else ""
    if seconds.start_up is None:
        return f"Time: {seconds.replay:,.1f} s{budget} in the replay, with its start-up; {seconds.other:,.1f} s in the rest."
    return (
        f"Time: {seconds.replay:,.1f} s{budget} in the replay; {seconds.start_up:,.1f} s in start-up and compilation; "
        f"{seconds.other:,.1f} s in rebuilding the tables and the rest."
    )


def _parts(parts: Sequence[str], why: str, details: Mapping[tuple[str, str], str]) -> Iterator[str]:
    for part in parts[:_SHOWN]:
        yield f"  {part}: {detail}" if (detail := details.get((why, part))) else f"  {part}"
    if parts[_SHOWN:]:
        yield f"  and {len(parts) - _SHOWN:,} more, which the certificate lists"


def _environments(changes: Sequence[tuple[str, str, str]]) -> Iterator[str]:
    if not changes:
        yield "The two environments do not differ in anything that is recorded. Fonts, variables and system libraries are not."
        return
    yield "How the two environments differ (the author's, then the auditor's):"
    yield from (
        f"  {legibility.bounded(name, 60)}: {_short(a)}; {_short(b)}"
        for name, a, b in changes
        if "absent" not in (a, b)
    )
    for whose, other in (("author's", 2), ("auditor's", 1)):
        if only := [f"{change[0]} {change[3 - other]}" for change in changes if change[other] == "absent"]:
            yield f"  only in the {whose}: {', '.join(only)}"


def _short(value: str) -> str:
    return value[:12] if len(value) == 64 and value.isalnum() else legibility.bounded(value, 60) or "none"


def require_confirmed(verdict: Verdict) -> None:
    if verdict == "contradicted":
        raise BrokenEvidence("The audit contradicts this study. Ask the author about the differences above.")
    if verdict == "inconclusive":
        raise Inconclusive(
            "The audit is inconclusive. That accuses nobody; what would settle it is said above."
        )
