"""What ``sign`` and ``verify`` tell their user."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from prereg.cli import author_summary, deviation_summary, verdicts
from prereg.errors import AlteredPages
from prereg.evidence import beacon
from prereg.evidence.grades import Audited, Claim
from prereg.evidence.records import Record, Registration
from prereg.folder import environment, pilot_log, privacy
from prereg.protocol import legibility
from prereg.protocol.questions import QUESTIONS
from prereg.verify import seeds
from prereg.verify.inspection import is_of_an_earlier_run
from prereg.verify.verification import Verified

if TYPE_CHECKING:
    from prereg.run.register import Signing

_SHOWN = 25
_OF_AN_AUDIT = {"contradictions", "conditions", "varying", "environments"}


def some(lines: Sequence[str], most: int = _SHOWN) -> Iterator[str]:
    """The first lines, indented, and a count of the rest."""
    yield from (f"  {line}" for line in lines[:most])
    if len(lines) > most:
        yield f"  and {len(lines) - most:,} more"


def _by_folder(names: Sequence[str]) -> Iterator[str]:
    """Each file, if there are few; otherwise a line for each folder that has several."""
    folders: dict[str, list[str]] = {}
    for name in sorted(names):
        folders.setdefault(name.rpartition("/")[0] if len(names) > _SHOWN else "", []).append(name)
    for folder, own in folders.items():
        if folder and own[1:]:
            endings = sorted({PurePosixPath(name).suffix or PurePosixPath(name).name for name in own})
            yield f"  {folder}/: {len(own):,} files ({', '.join(endings[:8])})"
        else:
            yield from some(own)


def of_carried(names: Sequence[str]) -> Iterator[str]:
    yield "It carries the signed records, any history of earlier versions and runs, and these files, for anyone to read:"
    yield from _by_folder(names)


def of_signing(signing: "Signing") -> Iterator[str]:
    record, study = signing.registration, signing.manifest
    if study is None:
        yield f"Already registered as it stands, in signatures/{record.name}."
    else:
        yield f"Signed {len(record.files)} files in signatures/{record.name}."
    yield f"  registration  {record.digest}"
    yield f"  key           {record.fingerprint}"
    if study is None:
        yield from of_unevaluated(record)
        return
    yield from author_summary.of_signing(signing)
    if change := record.predicate.amendment:
        yield "This amendment comes " + (
            "after a run had started." if change.after_a_run_started else "before any run."
        )
        kinds = (("changed", change.changed), ("added", change.added), ("removed", change.removed))
        yield from some([f"{verb}: {name}" for verb, names in kinds for name in names])
        if change.changed or change.removed:
            yield "Reports and plans will also carry the earlier text of each changed file that is not private."
    yield "The report will carry these files, for anyone to read:"
    yield from _by_folder(sorted(set(study.files).difference(study.hash_only)))
    if privacy.withheld_inputs(study.protocol, study.hash_only):
        yield "As some inputs stay private, so do all result tables but the standard ones and those under [files] publish_results."
    else:
        yield "It will also carry the result tables that it prints or checks."
    if study.hash_only:
        yield "It will carry only the names and hashes of these (to publish one, list it under [files] publish):"
        yield from some(study.hash_only)
    if left_out := [f"{name} ({why})" for name, why in study.listing.left_out.items() if why != "cache"]:
        yield 'Not signed, so the steps will not find these (to sign private data, add [files] inputs = ["data/"]):'
        yield from some(left_out)
    answers = study.protocol.ademp
    if unanswered := [q.key for q in QUESTIONS if q.is_expected and not answers[q.key]]:
        yield f"The protocol leaves these sections empty: {', '.join(unanswered)}."
    if number := record.predicate.beacon_round:
        due = beacon.time_of(number)
        told = (
            "Stamp the registration before then"
            if due > record.predicate.signed_at
            else "That is past, so the seed will count as your choice"
        )
        yield f"The seed is round {number} of the beacon, at {due:%Y-%m-%d %H:%M:%S} UTC. {told}."
    if not (change and change.after_a_run_started):
        yield "Before you run, deposit the PDF of `prereg plan`, or the digest above, where you cannot edit it. Readers can then check that the results come from this plan."
    yield from of_unevaluated(record)


def of_unevaluated(registration: Record[Registration]) -> Iterator[str]:
    """A warning, if a pilot found that the registered rules do not fit the study's tables."""
    if names := pilot_log.unevaluated(registration):
        yield (
            f"Warning: the pilot of these very files could not evaluate: {', '.join(names)}. The report would print "
            "that error on page 1. `prereg pilot` gives the cause. Mend it, and `prereg amend` before you run; "
            "after a run, the same change is marked as a deviation."
        )


def of_verification(study: Verified, altered: AlteredPages | None = None) -> dict[str, Any]:
    """The document that ``verify --json`` prints, and from which the text is made."""
    chain = study.chain
    assessed = deviation_summary.assessed(study) if chain.current_run else None
    moved = (
        environment.differences(
            chain.graded.predicate.environment, chain.attempts[-1].start.predicate.environment
        )
        if chain.attempts and not study.plan
        else []
    )
    audit = study.audit
    return {
        "verified": not (study.untrusted_keys or altered or (audit and audit.verdict == "contradicted")),
        **({"error": altered.message, "details": []} if altered else {}),
        "pages_altered": altered is not None,
        "signers_trusted": not study.untrusted_keys,
        "audit": _of_audit(audit) if audit else None,
        "title": chain.graded.predicate.title,
        "registration": chain.graded.digest,
        "signers": study.authors,
        "report": study.report.digest if study.report and not altered else None,
        "has_results": assessed is not None,
        "state": _state(study),
        "claims": [asdict(claim) for claim in _claims(study, is_altered=altered is not None)],
        "amendments": [
            {
                "number": r.predicate.number,
                "digest": r.digest,
                "results_known": version.known,
                **r.predicate.amendment.model_dump(),
            }
            for r, version in zip(chain.registrations, study.past.versions, strict=True)
            if r.predicate.amendment
        ],
        **deviation_summary.of(study),
        **author_summary.of(study, is_altered=altered is not None),
        "attempts": [
            {"number": a.number, "registration": a.registration.digest, "outcome": a.outcome}
            for a in chain.attempts
        ],
        "pilots": [pilot.model_dump(mode="json") for pilot in study.pilots],
        "seed_caveats": seeds.caveats(study),
        "varying": [entry.label for entry in study.protocol.varying],
        "unchecked": assessed.unchecked if assessed else [],
        "not_checked": study.not_checked + author_summary.unchecked_plan(study),
        "environment_differences": [name for name, _, _ in moved],
        "findings": [assessed.plain(s) for s in assessed.statements if s.finding.headline]
        if assessed
        else [],
        "failed_checks": [
            {
                "id": failure.check.id,
                "title": failure.check.title,
                "extent": assessed.extent(failure),
                "rule": failure.rule,
            }
            for failure in assessed.failures
        ]
        if assessed
        else [],
    }


def _of_audit(audit: Audited) -> dict[str, Any]:
    return audit.certificate.predicate.model_dump(mode="json", include=_OF_AN_AUDIT) | {
        "verdict": audit.verdict,
        "doubts": [doubt.model_dump() for doubt in audit.doubts],
        "auditor": audit.certificate.fingerprint,
    }


def _claims(study: Verified, is_altered: bool) -> list[Claim]:
    """Altered pages take away the claim that the bytes are intact, and every endorsement."""
    if not is_altered:
        return list(study.claims)
    intact, *others = study.claims
    why = "not graded, since the pages were altered"
    return [
        replace(
            intact, proved=False, detail=f"the report's pages are not the author's; otherwise {intact.detail}"
        ),
        *(replace(c, proved=False, detail=why) if c.id.endswith("_endorsed") else c for c in others),
    ]


def _state(study: Verified) -> str:
    chain = study.chain
    if study.plan:
        return author_summary.state_of_plan(study)
    if not chain.attempts:
        return "the registration only; no run is recorded, so no result is vouched for"
    last = chain.attempts[-1]
    if chain.graded is not chain.newest:
        return (
            f"run {last.number} ({last.outcome}) belongs to registration {chain.graded.predicate.number}; "
            f"registration {chain.newest.predicate.number} supersedes it and has not been run"
        )
    if last.outcome != "complete":
        return f"the registration only; run {last.number} is not complete ({last.outcome})"
    return f"registration {chain.graded.predicate.number} and the results of run {last.number}"


def _headline(document: dict[str, Any], audit: Audited | None) -> str:
    if document["pages_altered"]:
        trusted = "intact" if document["signers_trusted"] else "intact but not trusted"
        return (
            f"The pages are not the author's, so do not rely on them. The study that they carry is {trusted}"
        )
    if not document["signers_trusted"]:
        return "Intact, but not trusted"
    if audit and audit.verdict == "contradicted":
        return "Intact, but contradicted by its audit"
    return f"Verified, and its audit is {audit.verdict}" if audit else "Verified"


def as_text(document: dict[str, Any], audit: Audited | None) -> Iterator[str]:
    yield f"{_headline(document, audit)}: {document['state']}."
    yield f"  title         {legibility.quoted(document['title'], legibility.LONGEST_TITLE)}"
    yield f"  registration  {document['registration']}"
    yield from (f"  key           {key}" for key in document["signers"])
    yield from author_summary.heading(document)
    if document["report"]:
        yield f"  report        {document['report']}"
    yield ""
    for claim in document["claims"]:
        yield f"  {'yes' if claim['proved'] else 'no ':3}  {claim['title']}: {claim['detail']}"
    yield ""
    outcomes = ", ".join(attempt["outcome"] for attempt in document["attempts"])
    count = len(document["attempts"])
    yield f"{count} attempt{'' if count == 1 else 's'} disclosed" + (f": {outcomes}." if outcomes else ".")
    yield from author_summary.as_text(document)
    if pilots := document["pilots"]:
        late = sum(pilot["after_registering"] for pilot in pilots)
        yield f"{len(pilots)} pilot{'' if len(pilots) == 1 else 's'} disclosed, {late} of them after registering."
    yield from document["seed_caveats"]
    if document["varying"]:
        yield f"Registered as varying, so that no audit compares them: {'; '.join(document['varying'])}."
    yield from deviation_summary.as_text(document)
    if document["environment_differences"]:
        yield f"Differed between signing and running: {', '.join(legibility.quoted(name, 40) for name in document['environment_differences'])}."
    if document["not_checked"]:
        yield "Not checked, since they are not here or no record signs them:"
        present = [name for name in document["not_checked"] if not is_of_an_earlier_run(name)]
        yield from some(present)
        if earlier := len(document["not_checked"]) - len(present):
            yield f"  results/runs/: {earlier:,} of the outputs of earlier runs"
    if document["findings"]:
        yield "Findings:"
        yield from (f"  - {finding}" for finding in document["findings"])
    if document["failed_checks"]:
        yield "Declared failures:"
        for number, failure in enumerate(document["failed_checks"], 1):
            yield f"  F{number}  {legibility.quoted(failure['title'])}. {failure['extent']} The rule: {failure['rule']}"
    yield from document["unchecked"]
    if document["verified"] and document["has_results"] and not audit:
        yield "Nothing has changed since it was signed. Whether the code gives these results is for `prereg audit` to test."
    if audit:
        yield ""
        yield f"The audit by {audit.certificate.fingerprint}:"
        yield from verdicts.as_text(audit.certificate.predicate, audit.verdict, audit.doubts)
