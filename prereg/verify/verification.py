"""Verifying a folder: gather what is on disk, and put it to the rules in ``trust_rules``."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from prereg import atomic, files, protocol
from prereg.errors import AlteredPages, BadInput, BrokenEvidence, PreregError, UntrustedSigner
from prereg.evidence import grades, records, seal, trust_rules
from prereg.evidence.chain import Chain
from prereg.evidence.challenge import Opened
from prereg.evidence.records import Certificate, PackageSeal, PlanSeal, Record, Registration, RunEnd, Seal
from prereg.evidence.seal import PLAN, REPORT
from prereg.folder import keyring, pilot_log, store
from prereg.folder.selection import RESULTS, SIGNATURES
from prereg.tables import Tables, names_among, path_of
from prereg.verify import endorsements, past, witnesses
from prereg.verify.inspection import Inspection, inspect_results, inspect_sources, is_of_an_earlier_run

# Under signatures/ in a study that was recovered with no seal, or from a plan: the tables that the PDF did not carry.
ABSENT = "absent.txt"
_NOBODY = trust_rules.Signers(frozenset(), named=False)


@dataclass(frozen=True)
class Expectations:
    """What the person who verifies brings from outside the study."""

    signers: trust_rules.Signers
    registration: str | None = None  # its digest, or the path of its plan
    tsa_roots: tuple[Path, ...] = ()
    certificate: Path | None = None
    auditors: trust_rules.Signers = _NOBODY
    challengers: frozenset[str] = frozenset()
    endorsers: frozenset[str] = frozenset()
    endorsements: tuple[Path, ...] = ()  # files, which must fit; or folders, in which any that fit are taken
    accepted: str | None = None  # the digest of a later registration, to which the pinned one may be amended


@dataclass(frozen=True)
class SealedReport:
    """A report or a plan, whose seal covers all its bytes."""

    digest: str  # of the whole file
    seal: Record[Seal]


@dataclass(frozen=True)
class Package:
    """A package whose files are those of its signed list."""

    seal: Record[PackageSeal]
    folder: Path  # where they are unpacked
    plan: Record[Seal] | None = None  # the seal of its plan, once that has verified


@dataclass(frozen=True)
class Verified:
    """A study whose evidence is intact. It is trusted only if ``untrusted_keys`` is empty."""

    root: Path
    chain: Chain
    protocol: protocol.Protocol
    sources: Inspection
    results: Inspection
    witnesses: witnesses.Witnesses
    past: past.Past
    report: SealedReport | None
    authors: tuple[str, ...]  # the keys of the records and of the seal
    untrusted_keys: tuple[str, ...]
    claims: tuple[grades.Claim, ...]
    audit: grades.Audited | None  # if a certificate was given, and counts
    plan: SealedReport | None = None  # if the study came out of a plan.pdf
    package: Package | None = None  # if it came out of one

    @property
    def not_checked(self) -> list[str]:
        return self.sources.not_checked + self.results.not_checked

    @property
    def run(self) -> Record[RunEnd]:
        if self.plan:
            raise BadInput("This PDF is a plan, and holds no results. Give the study's report.")
        if self.chain.current_run is None:
            raise PreregError(
                "The newest registration has no complete run. If the study is yours, run `prereg run` first."
            )
        return self.chain.current_run

    @property
    def tables(self) -> Tables:
        return Tables(self.results.paths, self.run.files, self.protocol.varying)

    @property
    def evidence(self) -> dict[str, bytes]:
        """The verified content of signatures/, by name."""
        return (
            {record.name: record.content for record in self.chain.records}
            | self.witnesses.files
            | self.past.files
        )

    @property
    def challenge(self) -> Opened | None:
        """What the newest run was given."""
        return self.witnesses.challenges.get(len(self.chain.attempts))

    @property
    def pilots(self) -> list[pilot_log.LoggedPilot]:
        return pilot_log.disclosed(self.chain.registrations, self.witnesses.files)

    def require_trust(self) -> None:
        if self.untrusted_keys:
            raise UntrustedSigner(
                "The study is intact, but signed by a key that is not yours, so nothing further is done with it. Confirm the fingerprint with the "
                "author, by a channel other than this study, and pass it to --signer:",
                self.untrusted_keys,
            )


def signers(named: Iterable[str], own_key: Path | None = None) -> trust_rules.Signers:
    chosen, revoked = keyring.named_and_revoked(named)
    if chosen:
        return trust_rules.Signers(chosen, named=True, revoked=revoked)
    return trust_rules.Signers(keyring.own_fingerprints(own_key), named=False)


def verify(root: Path, expected: Expectations, package: Package | None = None) -> Verified:
    """Raise unless the records, the files, the results and the report are all intact."""
    chain = store.load(root)
    report = _report(root, chain)
    return _verified(root, chain, expected, _intact(root, chain, report), report, package)


def verify_carried(
    name: str,
    pdf: bytes,
    root: Path,
    carried: Collection[str],
    expected: Expectations,
    package: Package | None = None,
) -> Verified:
    """A sealed PDF, whose files have been unpacked into ``root``."""
    sealed = _sealed(name, pdf)
    if isinstance(sealed.seal.predicate, PlanSeal):
        chain = store.load(root)
        trust_rules.check_plan(name, chain, sealed.seal)
        study = _registration(root, chain, expected, sealed)
    else:
        atomic.write(root / RESULTS / REPORT, pdf)
        study = verify(root, expected, package)
    trust_rules.check_carried(name, carried, study.chain, study.evidence)
    if study.plan:
        atomic.write(root / RESULTS / PLAN, pdf)
        end = study.chain.attempts[-1].end if study.chain.attempts else None
        # With this list, the unpacked folder verifies too.
        if absent := sorted(filter(trust_rules.is_table, end.files if end else ())):
            atomic.write(root / SIGNATURES / ABSENT, "\n".join([*absent, ""]).encode())
    return study


def verify_registration(root: Path, expected: Expectations) -> Verified:
    """The study as a plan carries it: the records up to its newest registration, and no results."""
    chain = store.load(root)
    kept = chain.records[: chain.records.index(chain.newest) + 1]
    return _registration(root, trust_rules.link({r.name: r.content for r in kept}), expected, None)


def _registration(root: Path, chain: Chain, expected: Expectations, plan: SealedReport | None) -> Verified:
    sources = inspect_sources(root, chain.newest)
    trust_rules.check_files(sources.faults, [])
    at_hand = _Files(sources, Inspection(), read_protocol(sources, chain.newest))
    return _verified(root, replace(chain, is_plan=True), expected, at_hand, plan)


def require_trusted_seal(name: str, pdf: bytes, expected: Expectations) -> None:
    """Before any file in the PDF is parsed."""
    if seal.is_draft_plan(pdf):
        raise BrokenEvidence(
            f"{name} is the draft of a plan: it is not signed, and is no evidence. Its author gets a sealed one "
            "with `prereg sign` or `prereg amend`, and then `prereg plan`."
        )
    trust_rules.check_sealer(trust_rules.checked_seal(name, pdf), expected.signers)


def verify_all_but_the_report(root: Path, expected: Expectations) -> Verified:
    """For a report that is about to be replaced, or that was altered."""
    chain = store.load(root)
    return _verified(root, chain, expected, _intact(root, chain, _report_if_sound(root, chain)), None)


def verify_before_a_run(root: Path, expected: Expectations) -> Verified:
    """Results that are missing, or that no complete run signs, are no fault: the run makes them again."""
    chain = store.load(root)
    sources, results = inspect_sources(root, chain.newest), inspect_results(root, chain, ())
    trust_rules.check_files(sources.faults, results.altered if chain.current_run else [])
    return _verified(
        root, chain, expected, _Files(sources, results, read_protocol(sources, chain.newest)), None
    )


class _Files(NamedTuple):
    sources: Inspection
    results: Inspection
    protocol: protocol.Protocol


def _intact(root: Path, chain: Chain, report: SealedReport | None) -> _Files:
    withheld = [*(report.seal.predicate.withheld if report else ()), *_listed_as_absent(root)]
    sources, results = inspect_sources(root, chain.newest), inspect_results(root, chain, withheld)
    trust_rules.check_files(sources.faults, results.faults)
    plan = read_protocol(sources, chain.newest)
    made = names_among(chain.current_run.files) if chain.current_run else []
    trust_rules.check_withheld(withheld, results.not_checked, [path_of(name) for name in plan.rests_on(made)])
    return _Files(sources, results, plan)


def _verified(
    root: Path,
    chain: Chain,
    expected: Expectations,
    at_hand: _Files,
    pdf: SealedReport | None,
    package: Package | None = None,
) -> Verified:
    sources, results, plan = at_hand
    trust_rules.check_protocol(chain, plan)
    witnessed = witnesses.gather(root, chain, plan, expected.tsa_roots)
    report = None if chain.is_plan else pdf

    signed = [*chain.records, *([pdf.seal] if pdf else [])]
    if package:
        signed += filter(None, (package.plan, package.seal))
    authors = tuple(dict.fromkeys(record.fingerprint for record in signed))
    untrusted_keys = trust_rules.untrusted_keys(signed, expected.signers)
    pinned = _pinned(root, chain, plan, expected) if expected.registration is not None else None
    if pinned:
        digests = [record.digest for record in chain.records]
        before = chain.records[: digests.index(str(pinned.seal.predicate.previous)) + 1]
        untrusted_keys += trust_rules.untrusted_keys([*before, pinned.seal], expected.signers)
    certificate = None
    if path := expected.certificate:
        certificate = records.read_as(Certificate, str(path), files.read(path, store.LARGEST_RECORD))
        trust_rules.check_certificate(chain, report.digest if report else None, certificate)

    sealers = [record.fingerprint for record in signed[len(chain.records) :]]
    to_name = set(chain.keys_to_name()).union(*map(chain.keys_to_name, sealers))
    claims = [
        grades.grade_bytes(
            chain,
            sources.checked + results.checked + bool(pdf),
            sum(not is_of_an_earlier_run(name) for name in sources.not_checked + results.not_checked),
        ),
        grades.grade_signers(authors, to_name, untrusted_keys, expected.signers),
        *grades.grade_dating(chain, witnessed.stamps),
    ]
    if plan.challenge or witnessed.challenges or expected.challengers:
        claims.append(
            grades.grade_challenge(chain, plan, witnessed.challenges, authors, expected.challengers)
        )
    if expected.endorsers:
        pdfs = {one.seal.predicate.kind: one.digest for one in (pinned, pdf) if one}
        found = endorsements.gather(expected.endorsements, pdfs.values())
        claims += grades.grade_endorsements(pdfs, found, expected.endorsers, {*authors, *chain.named_keys})
    audit, of_audit = grades.grade_audit(
        certificate, report is not None, authors, expected.auditors, chain.named_keys
    )
    if package:
        audit, of_package = grades.grade_package(package.seal, audit, chain.named_keys)
        of_audit += of_package
    return Verified(
        root,
        chain,
        plan,
        sources,
        results,
        witnessed,
        past.gather(root, chain, plan),
        report,
        authors,
        tuple(dict.fromkeys(untrusted_keys)),
        (*claims, *(() if chain.is_plan else of_audit)),
        audit,
        pdf if chain.is_plan else None,
        package,
    )


def _report(root: Path, chain: Chain) -> SealedReport | None:
    path = root / RESULTS / REPORT
    if not path.exists():
        return None
    report = _sealed(f"{RESULTS}/{REPORT}", files.read(path, seal.LARGEST))
    trust_rules.check_report(chain, report.seal)
    return report


def _sealed(name: str, content: bytes) -> SealedReport:
    return SealedReport(hashlib.sha256(content).hexdigest(), trust_rules.checked_seal(name, content))


def _report_if_sound(root: Path, chain: Chain) -> SealedReport | None:
    try:
        return _report(root, chain)
    except BrokenEvidence:
        return None


def _listed_as_absent(root: Path) -> list[str]:
    path = root / SIGNATURES / ABSENT
    return files.read(path, seal.LARGEST).decode(errors="replace").splitlines() if path.is_file() else []


def _pinned(
    root: Path, chain: Chain, registered: protocol.Protocol, expected: Expectations
) -> SealedReport | None:
    """Hold the study to ``--registration``, and return the plan if that names one."""
    pin = str(expected.registration)
    digest, accepted = _bare(pin), None if expected.accepted is None else _bare(expected.accepted)
    if re.fullmatch(r"[0-9a-f]{64}", digest):
        past.check_pin(root, chain, registered, digest, accepted)
        return None
    if not os.path.isfile(pin):
        raise BadInput(
            f"{pin!r} is not a registration's digest, nor a file. Give all 64 hexadecimal digits, or the plan.pdf."
        )
    try:
        plan = _sealed(pin, files.read(Path(pin), seal.LARGEST))
    except AlteredPages as fault:  # of the pin, so the study's own report must not be blamed
        raise BadInput(
            f"{fault.cause} It pins nothing. Give the plan as it was deposited, not a draft."
        ) from None
    if not isinstance(plan.seal.predicate, PlanSeal):
        raise BadInput(
            f"{pin} is a report, and pins nothing. Give the plan that was deposited before the run."
        )
    past.check_pin(root, chain, registered, str(plan.seal.predicate.previous), accepted)
    return plan


def _bare(digest: str) -> str:
    return digest.strip().lower().removeprefix("sha256:")


def read_protocol(sources: Inspection, registration: Record[Registration]) -> protocol.Protocol:
    path, digest = Path(sources.paths[protocol.FILE]), registration.files[protocol.FILE]
    return protocol.parse(files.read_signed(path, digest, protocol.LARGEST))
