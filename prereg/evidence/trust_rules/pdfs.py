"""Rules 9 to 11, 13 and 14: a report, a plan, and what others sign about them."""

from collections.abc import Collection

from prereg.errors import AlteredPages, BrokenEvidence
from prereg.evidence import seal
from prereg.evidence.chain import Chain
from prereg.evidence.records import (
    Certificate,
    Endorsement,
    PlanSeal,
    Record,
    Seal,
    Verdict,
)
from prereg.evidence.trust_rules.linking import is_table
from prereg.evidence.trust_rules.refusing import RESTORE, require


def checked_seal(name: str, content: bytes) -> Record[Seal]:
    """Rule 9: the seal, if it covers every byte of the PDF."""
    try:
        sealed = seal.find(name, content)
        require(sealed.is_intact, f"{name} has changed since it was sealed.")
        require(sealed.original == content, f"{name} has bytes added or changed after its seal.")
    except BrokenEvidence as fault:
        raise AlteredPages(fault.message.removesuffix(RESTORE).strip()) from None
    return sealed.record


def check_report(chain: Chain, sealed: Record[Seal]) -> None:
    """Rule 9."""
    end = chain.attempts[-1].end if chain.attempts else None
    require(
        end
        and end.predicate.outcome == "complete"
        and not isinstance(sealed.predicate, PlanSeal)
        and sealed.predicate.previous == end.digest,
        "results/report.pdf is the report of another run or study. Get the right one.",
    )


def check_withheld(withheld: Collection[str], absent: Collection[str], rested_on: Collection[str]) -> None:
    """Rule 9. ``rested_on`` are the tables of checks and findings, by their paths."""
    require(
        all(map(is_table, withheld)),
        "results/report.pdf withholds results that the protocol publishes. Ask the author.",
    )
    hidden = sorted(set(rested_on).intersection(absent))
    require(
        not hidden, "The report withholds tables that its checks or findings rest on. Ask for these:", hidden
    )


def check_carries_study(name: str, carried: Collection[str]) -> None:
    """Rule 10, before the files are read."""
    has_records = any(path.startswith("signatures/") for path in carried)
    takes_reports_place = any(
        f"{path}/".startswith(f"results/{seal.REPORT}/") or path == "results" for path in carried
    )
    require(
        has_records and not takes_reports_place,
        f"{name} does not carry a registered study. Ask the author for a sound report.",
    )


def check_carried(name: str, carried: Collection[str], chain: Chain, evidence: Collection[str]) -> None:
    """Rule 10. ``evidence`` names the records and witnesses under signatures/ that have verified."""
    run = chain.current_run
    require(
        run or chain.is_plan,
        f"{name} carries records that come after its own run, or no complete run. Ask the author.",
    )
    signed = {*chain.newest.files, *(run.files if run else ()), *(f"signatures/{path}" for path in evidence)}
    extra = sorted(set(carried) - signed)
    require(not extra, f"{name} carries files that no record signs. Ask the author:", extra)


def verdict(contradictions: Collection[object], doubts: Collection[object]) -> Verdict:
    return "contradicted" if contradictions else "inconclusive" if doubts else "confirmed"


def check_certificate(chain: Chain, report: str | None, audit: Record[Certificate]) -> None:
    """Rule 11. ``report`` is the SHA-256 of the whole PDF, if there is one."""
    predicate, run = audit.predicate, chain.current_run
    other = "The certificate is of another run or another report. Give the one for this report."
    require(run and predicate.previous == run.digest, other)
    require(not report or audit.files.get(seal.REPORT, report) == report, other)
    require(
        predicate.verdict == verdict(predicate.contradictions, predicate.doubts),
        "The certificate's verdict does not follow from what it lists. Ask the auditor.",
    )


def check_plan(name: str, chain: Chain, sealed: Record[Seal]) -> None:
    """Rule 13."""
    require(
        sealed.predicate.previous == chain.records[-1].digest == chain.newest.digest,
        f"{name} is the plan of another registration than the one that ends its records. Ask the author.",
    )


def check_endorsement(name: str, endorsement: Record[Endorsement], pdfs: Collection[str]) -> None:
    """Rule 14. ``pdfs`` are the SHA-256 of the whole PDF at hand, and of the pinned plan."""
    require(
        not set(endorsement.files.values()).isdisjoint(pdfs),
        f"{name} endorses another file, or another version of this one. Give the endorsement of this file.",
    )
