"""The claims that are graded once a study verifies. Their absence is no fault, and nothing here refuses.

A. A third party's date needs a stamp under a trusted root, which the run's start record names.
B. An unpredictable seed needs that stamp to precede the beacon's round by the stamp's accuracy.
C. A challenge is blind if its reveal names the registration that produced the results, no run of another
   registration had any of its parts, no step names a file outside the study, and its key is one that the
   user names as a challenger's and that is no author's.
D. An audit counts if its key is one that the user trusts as an auditor's and that signed nothing in the
   study. It confirms a report only if it compared that report's pages. If a registration names that key as an
   author's, the audit can contradict, and cannot confirm.
E. An endorsement counts if the user names its key as an endorser's.
F. An audit confirms a package only if it was of that very package.
"""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from prereg import protocol
from prereg.evidence import beacon
from prereg.evidence.chain import Chain
from prereg.evidence.challenge import PREFIX, Opened, parts
from prereg.evidence.records import Certificate, Doubt, Endorsement, PackageSeal, Record, Verdict
from prereg.evidence.seal import REPORT
from prereg.evidence.trust_rules import Signers, Stamp
from prereg.evidence.trust_rules.packages import DISPLAYS, README
from prereg.protocol import legibility


@dataclass(frozen=True)
class Claim:
    id: str
    title: str
    proved: bool
    detail: str


@dataclass(frozen=True)
class Audited:
    """What a certificate establishes about the study and the report at hand."""

    certificate: Record[Certificate]
    verdict: Verdict
    doubts: tuple[Doubt, ...]
    has_pages: bool


def grade_bytes(chain: Chain, checked: int, not_checked: int) -> Claim:
    detail = f"{checked} files match their signed hashes"
    if not_checked:
        detail += f"; {not_checked} absent, not checked"
    if chain.graded is not chain.newest:
        detail += "; the code that produced the results has since been amended, and is not checked"
    return Claim("bytes_intact", "Bytes intact", True, detail)


def grade_signers(
    keys: Collection[str], to_name: Collection[str], unknown: Collection[str], signers: Signers
) -> Claim:
    """``keys`` are all that signed, and ``to_name`` those of them that no registration vouches for."""
    detail = "signed by a key that you named" if signers.named else "signed by you"
    if unknown:
        detail = "signed by a key that you have not named"
    if len(keys) > len(to_name):
        detail += ", and by co-authors whom the registrations name"
    if len(to_name) > 1:
        detail += "; the key changed along the way, and continuity is unproved"
    return Claim("signer_trusted", "Signer trusted", not unknown, detail)


def grade_dating(chain: Chain, stamps: Mapping[str, Stamp]) -> tuple[Claim, Claim]:
    """Grades A and B."""
    predicate, stamp = chain.graded.predicate, stamps.get(chain.graded.digest)
    date, by = f"self-dated {predicate.signed_at:%Y-%m-%d %H:%M %Z}", None
    if stamp and chain.attempts and not chain.is_plan and not chain.attempts[-1].start.predicate.stamp:
        date += "; its time stamp came after the run had started, and does not count"
    elif stamp and not stamp.authority:
        date += "; its time stamp does not verify under a root that you trust (see --tsa-root)"
    elif stamp:
        by = stamp.time + stamp.accuracy
        date = f"registered by {by:%Y-%m-%d %H:%M:%S} UTC, according to {stamp.authority}"

    seed, unpredictable = "the author's choice", False
    if predicate.beacon_round:
        due = beacon.time_of(predicate.beacon_round)
        unpredictable = by is not None and by < due
        proof = "after the trusted time stamp" if unpredictable else "but no trusted time stamp precedes it"
        seed = (
            f"round {predicate.beacon_round} of the quicknet beacon, at {due:%Y-%m-%d %H:%M:%S} UTC, {proof}"
        )
    return (
        Claim("third_party_date", "Dated by a third party", by is not None, date),
        Claim("seed_unpredictable", "Seed unpredictable", unpredictable, seed),
    )


def grade_challenge(
    chain: Chain,
    plan: protocol.Protocol,
    given: Mapping[int, Opened],
    authors: Collection[str],
    challengers: Collection[str],
) -> Claim:
    """Grade C. ``given`` holds the challenge of each run that had one."""
    opened = given.get(chain.current_run.predicate.number) if chain.current_run else None
    key = opened.record.fingerprint if opened else None
    if opened is None:
        fault = "no results of the newest registration come from a challenge"
    elif any(
        one.record.predicate.registration != chain.graded.digest
        or chain.attempts[run - 1].registration is not chain.graded
        for run, one in given.items()
        if parts(one.content) & parts(opened.content)
    ):
        fault = "it was revealed to another registration than the one that produced the results"
    elif any(
        name.startswith(PREFIX) and run.registration is not chain.graded
        for run in chain.other_runs
        for name in run.start.predicate.inputs
    ):
        fault = "a run of another registration, in another copy of the study, was given a challenge"
    elif any(word.startswith(("/", "../")) for step in plan.steps for word in step.command[1:]):
        fault = "a step names a file outside the study, which the registration did not freeze"
    elif key in authors or key in chain.named_keys:
        fault = "the challenge is signed by the author, and does not count"
    elif key not in challengers:
        fault = f"the challenge is signed by {key}; confirm whose key that is, and name it with --challenger"
    else:
        fault = None
    others = len({one.content for one in given.values()}) - 1
    granted = f"blind, on the challenger's word ({key})"
    if others > 0:
        granted += f"; other challenges run before: {others}"
    return Claim("blind", "Blind challenge", not fault, fault or granted)


def grade_audit(
    audit: Record[Certificate] | None,
    has_report: bool,
    authors: Collection[str],
    auditors: Signers,
    named: Collection[str] = (),
) -> tuple[Audited | None, tuple[Claim, ...]]:
    """Grade D: the audit if it counts, and its three claims. ``named`` are the keys that registrations name."""
    if audit is None:
        return None, _audit_claims(*[(False, "not audited")] * 3)
    if audit.fingerprint in authors:
        return None, _audit_claims(
            *[(False, "the certificate is signed by the author, and does not count")] * 3
        )
    if audit.fingerprint not in auditors.fingerprints:
        unnamed = f"the certificate is signed by {audit.fingerprint}; name it with --auditor"
        return None, _audit_claims(*[(False, unnamed)] * 3)

    predicate, has_pages = audit.predicate, has_report and REPORT in audit.files
    verdict, doubts = predicate.verdict, predicate.doubts
    if has_report and not has_pages:
        verdict = "inconclusive" if verdict == "confirmed" else verdict
        doubts += (
            Doubt(
                parts=("the pages",),
                why="the audit was of a folder that had no report",
                could_hide="anything on any page",
                remedy="audit this report",
            ),
        )

    is_an_authors = audit.fingerprint in named
    if is_an_authors:  # it still counts, or an author could be rid of an audit by naming the auditor
        verdict = "inconclusive" if verdict == "confirmed" else verdict
        doubts += (
            Doubt(
                parts=("the whole audit",),
                why="the study names the auditor's key as an author's",
                could_hide="anything",
                remedy="have someone else audit it",
            ),
        )

    def graded(is_confirmed: bool, what: str) -> tuple[bool, str]:
        is_confirmed = is_confirmed and not is_an_authors
        return is_confirmed, f"{what}, by {audit.fingerprint}" if is_confirmed else f"not confirmed ({what})"

    pages_confirmed = has_pages and predicate.pages_confirmed
    return Audited(audit, verdict, doubts, has_pages), _audit_claims(
        graded(predicate.results_confirmed, predicate.extent),
        graded(predicate.results_confirmed, f"{predicate.outputs_equal} equal"),
        graded(
            pages_confirmed,
            "every page" if pages_confirmed else "see the audit" if has_report else "no report",
        ),
    )


def _audit_claims(*grades: tuple[bool, str]) -> tuple[Claim, ...]:
    titles = ("Conditions replayed", "Tables rebuilt", "Pages compared")
    return tuple(
        Claim(title.lower().replace(" ", "_"), title, *grade)
        for title, grade in zip(titles, grades, strict=True)
    )


def grade_package(
    sealed: Record[PackageSeal], audit: Audited | None, named: Collection[str]
) -> tuple[Audited | None, tuple[Claim, ...]]:
    """Grade F: the audit as it stands for this package, and the package's two claims."""
    is_compared, detail = False, "its README and loose tables and figures are on the author's word"
    if audit and audit.certificate.files.get(sealed.name) != hashlib.sha256(sealed.content).hexdigest():
        doubt = Doubt(
            parts=("the package's README, tables and figures",),
            why="the audit was not of this package",
            could_hide="anything in them",
            remedy="audit this package",
        )
        verdict = "inconclusive" if audit.verdict == "confirmed" else audit.verdict
        audit = replace(audit, verdict=verdict, doubts=(*audit.doubts, doubt))
    elif audit and audit.certificate.fingerprint not in named:
        predicate = audit.certificate.predicate
        faulted = {*predicate.contradictions, *(part for doubt in predicate.doubts for part in doubt.parts)}
        own = {name for name in sealed.files if name == README or name.startswith(DISPLAYS)}
        is_compared = own <= set(predicate.remade) and not any(part.startswith(DISPLAYS) for part in faulted)
        detail = f"{len(predicate.remade)} of its {len(own)} loose files were made again, and are equal"
    return audit, (
        Claim(
            "package_intact", "Package intact", True, f"its {len(sealed.files)} files match its signed list"
        ),
        Claim("package_compared", "Package compared", is_compared, detail),
    )


def grade_endorsements(
    pdfs: Mapping[str, str],
    found: Collection[Record[Endorsement]],
    endorsers: Collection[str],
    authors: Collection[str],
) -> list[Claim]:
    """Grade E: a claim for each endorser and each PDF. ``pdfs`` gives the SHA-256 of each, by what it is."""
    claims = []
    for key in sorted(endorsers):
        who = f"{key}, an author" if key in authors else key
        for what, digest in (pdfs or {"report": ""}).items():
            own = [r.predicate for r in found if r.fingerprint == key and digest in r.files.values()]
            detail = f"no endorsement of these bytes by {who} is at hand"
            if newest := max(own, key=lambda predicate: predicate.signed_at, default=None):
                detail = f"by {who}, self-dated {newest.signed_at:%Y-%m-%d}"
                if newest.statement:
                    detail += f": {legibility.quoted(legibility.legible(newest.statement))}"
            claims.append(Claim(f"{what}_endorsed", f"{what.capitalize()} endorsed", bool(own), detail))
    return claims
