"""Verifying a folder: gather what is on disk, and put it to the rules in ``trust_rules``."""

import hashlib
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from prereg import atomic, files, protocol
from prereg.errors import BadInput, BrokenEvidence, PreregError, UntrustedSigner
from prereg.evidence import grades, records, seal, trust_rules
from prereg.evidence.chain import Chain
from prereg.evidence.challenge import Opened
from prereg.evidence.records import Certificate, Record, Registration, RunEnd, Seal
from prereg.evidence.seal import REPORT
from prereg.folder import keyring, pilot_log, store
from prereg.folder.selection import RESULTS, SIGNATURES
from prereg.tables import Tables, names_among, path_of
from prereg.verify import past, witnesses
from prereg.verify.inspection import Inspection, inspect_results, inspect_sources

# Under signatures/ in a study that was recovered with no seal: the tables that its report did not carry.
ABSENT = "absent.txt"
_NOBODY = trust_rules.Signers(frozenset(), named=False)


@dataclass(frozen=True)
class Expectations:
    """What the person who verifies brings from outside the study."""

    signers: trust_rules.Signers
    registration: str | None = None
    tsa_roots: tuple[Path, ...] = ()
    certificate: Path | None = None
    auditors: trust_rules.Signers = _NOBODY
    challengers: frozenset[str] = frozenset()


@dataclass(frozen=True)
class SealedReport:
    digest: str  # of the whole file
    seal: Record[Seal]


@dataclass(frozen=True)
class Verified:
    """A study whose evidence is intact. It is trusted only if ``strangers`` is empty."""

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

    @property
    def not_checked(self) -> list[str]:
        return self.sources.not_checked + self.results.not_checked

    @property
    def run(self) -> Record[RunEnd]:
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
        return pilot_log.disclosed(self.witnesses.files)

    def require_trust(self) -> None:
        if self.untrusted_keys:
            raise UntrustedSigner(
                "The study is intact, but signed by a key that is not yours, so nothing further is done with it. Confirm the fingerprint with the "
                "author, by a channel other than this study, and pass it to --signer:",
                self.untrusted_keys,
            )


def signers(named: Iterable[str], own_key: Path | None = None) -> trust_rules.Signers:
    if chosen := keyring.named_fingerprints(named):
        return trust_rules.Signers(chosen, named=True)
    return trust_rules.Signers(keyring.own_fingerprints(own_key), named=False)


def verify(root: Path, expected: Expectations) -> Verified:
    """Raise unless the records, the files, the results and the report are all intact."""
    chain = store.load(root)
    report = _report(root, chain)
    return _verified(root, chain, expected, _intact(root, chain, report), report)


def verify_carried(
    name: str, pdf: bytes, root: Path, carried: Collection[str], expected: Expectations
) -> Verified:
    """A sealed PDF, whose files have been unpacked into ``root``."""
    atomic.write(root / RESULTS / REPORT, pdf)
    study = verify(root, expected)
    trust_rules.check_carried(name, carried, study.chain, study.evidence)
    return study


def require_trusted_seal(name: str, pdf: bytes, expected: Expectations) -> None:
    """Before any file in the PDF is parsed."""
    trust_rules.untrusted_keys([trust_rules.checked_seal(name, pdf)], expected.signers)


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
    root: Path, chain: Chain, expected: Expectations, at_hand: _Files, report: SealedReport | None
) -> Verified:
    sources, results, plan = at_hand
    trust_rules.check_protocol(chain, plan)
    witnessed = witnesses.gather(root, chain, plan, expected.tsa_roots)
    if expected.registration is not None:
        trust_rules.check_pin(chain, _digest(expected.registration))

    signed = [*chain.records, *([report.seal] if report else [])]
    authors = tuple(dict.fromkeys(record.fingerprint for record in signed))
    untrusted_keys = tuple(trust_rules.untrusted_keys(signed, expected.signers))
    certificate = None
    if path := expected.certificate:
        certificate = records.read_as(Certificate, str(path), files.read(path, store.LARGEST_RECORD))
        trust_rules.check_certificate(chain, report.digest if report else None, certificate)

    claims = [
        grades.grade_bytes(
            chain,
            sources.checked + results.checked + bool(report),
            len(sources.not_checked + results.not_checked),
        ),
        grades.grade_signers(authors, untrusted_keys, expected.signers),
        *grades.grade_dating(chain, witnessed.stamps),
    ]
    if plan.challenge or witnessed.challenges or expected.challengers:
        claims.append(
            grades.grade_challenge(chain, plan, witnessed.challenges, authors, expected.challengers)
        )
    audit, of_audit = grades.grade_audit(certificate, report is not None, authors, expected.auditors)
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
        untrusted_keys,
        (*claims, *of_audit),
        audit,
    )


def _report(root: Path, chain: Chain) -> SealedReport | None:
    path = root / RESULTS / REPORT
    if not path.exists():
        return None
    content = files.read(path, seal.LARGEST)
    sealed = trust_rules.checked_seal(f"{RESULTS}/{REPORT}", content)
    trust_rules.check_report(chain, sealed)
    return SealedReport(hashlib.sha256(content).hexdigest(), sealed)


def _report_if_sound(root: Path, chain: Chain) -> SealedReport | None:
    try:
        return _report(root, chain)
    except BrokenEvidence:
        return None


def _listed_as_absent(root: Path) -> list[str]:
    path = root / SIGNATURES / ABSENT
    return files.read(path, seal.LARGEST).decode(errors="replace").splitlines() if path.is_file() else []


def _digest(pin: str) -> str:
    digest = pin.strip().lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise BadInput(f"{pin!r} is not a registration's digest. Give all 64 hexadecimal digits.")
    return digest


def read_protocol(sources: Inspection, registration: Record[Registration]) -> protocol.Protocol:
    path, digest = Path(sources.paths[protocol.FILE]), registration.files[protocol.FILE]
    return protocol.parse(files.read_signed(path, digest, protocol.LARGEST))
