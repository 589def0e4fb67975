"""Verifying a folder: gather what is on disk, and put it to the rules in ``trust``."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from prereg import files, grades, keyring, pilots, protocol, records, seal, store, trust, witnesses
from prereg.chain import Chain
from prereg.challenge import Opened
from prereg.errors import BadInput, BrokenEvidence, PreregError, UntrustedSigner
from prereg.inspection import Inspection, inspect_results, inspect_sources
from prereg.records import Certificate, Record, Registration, RunEnd, Seal
from prereg.seal import REPORT
from prereg.selection import RESULTS, SIGNATURES
from prereg.tables import Tables, names_among, path_of

# Under signatures/ in a study that was recovered with no seal: the tables that its report did not carry.
ABSENT = "absent.txt"
_NOBODY = trust.Signers(frozenset(), named=False)


@dataclass(frozen=True)
class Expectations:
    """What the person who verifies brings from outside the study."""

    signers: trust.Signers
    registration: str | None = None
    tsa_roots: tuple[Path, ...] = ()
    certificate: Path | None = None
    auditors: trust.Signers = _NOBODY
    challengers: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Report:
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
    report: Report | None
    authors: tuple[str, ...]  # the keys of the records and of the seal
    strangers: tuple[str, ...]
    claims: tuple[grades.Claim, ...]
    audit: grades.Audited | None  # if a certificate was given, and counts

    @property
    def not_checked(self) -> list[str]:
        return self.sources.not_checked + self.results.not_checked

    @property
    def run(self) -> Record[RunEnd]:
        if self.chain.current_run is None:
            raise PreregError(
                "The newest registration has no complete run. Its author runs `prereg run` first."
            )
        return self.chain.current_run

    @property
    def tables(self) -> Tables:
        return Tables(self.results.paths, self.run.files, self.protocol.varying)

    @property
    def evidence(self) -> dict[str, bytes]:
        """The verified content of signatures/, by name."""
        return {record.name: record.content for record in self.chain.records} | self.witnesses.files

    @property
    def challenge(self) -> Opened | None:
        """What the newest run was given."""
        return self.witnesses.challenges.get(len(self.chain.attempts))

    @property
    def pilots(self) -> list[pilots.Pilot]:
        return pilots.disclosed(self.witnesses.files)

    def require_trust(self) -> None:
        if self.strangers:
            raise UntrustedSigner(
                "The study is intact, but signed by a key that is not yours. Confirm the fingerprint with the "
                "author, by a channel other than this study, and pass it to --signer:",
                self.strangers,
            )


def signers(named: Iterable[str], own_key: Path | None = None) -> trust.Signers:
    if chosen := keyring.named_fingerprints(named):
        return trust.Signers(chosen, named=True)
    return trust.Signers(keyring.own_fingerprints(own_key), named=False)


def verify(
    root: Path, expected: Expectations, purpose: Literal["verify", "report", "run"] = "verify"
) -> Verified:
    """Raise unless the evidence is intact.

    A report that is about to be replaced need not hold, and a run may go ahead where results are only
    missing or unsigned.
    """
    chain = store.load(root)
    try:
        report = _report(root, chain)
    except BrokenEvidence:
        if purpose == "verify":
            raise
        report = None
    withheld = [*(report.seal.says.withheld if report else ()), *_listed_as_absent(root)]
    sources, results = inspect_sources(root, chain.newest), inspect_results(root, chain, withheld)
    trust.check_files(
        sources.faults, results.faults if purpose != "run" else results.altered if chain.current_run else []
    )

    plan = read_protocol(sources, chain.newest)
    trust.check_protocol(chain, plan)
    if purpose != "run":
        made = names_among(chain.current_run.files) if chain.current_run else []
        trust.check_withheld(withheld, results.not_checked, [path_of(name) for name in plan.rests_on(made)])
    witnessed = witnesses.gather(root, chain, plan, expected.tsa_roots)
    if expected.registration is not None:
        trust.check_pin(chain, _digest(expected.registration))

    signed = [*chain.records, *([report.seal] if report and purpose == "verify" else [])]
    authors = tuple(dict.fromkeys(record.fingerprint for record in signed))
    strangers = tuple(trust.strangers(signed, expected.signers))
    certificate = None
    if path := expected.certificate:
        certificate = records.read_as(Certificate, str(path), files.read(path, store.LARGEST_RECORD))
        trust.check_certificate(chain, report.digest if report else None, certificate)

    claims = [
        grades.grade_bytes(
            chain,
            sources.checked + results.checked + bool(report),
            len(sources.not_checked + results.not_checked),
        ),
        grades.grade_signers(authors, strangers, expected.signers),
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
        report,
        authors,
        strangers,
        (*claims, *of_audit),
        audit,
    )


def _report(root: Path, chain: Chain) -> Report | None:
    path = root / RESULTS / REPORT
    if not path.exists():
        return None
    content = files.read(path, seal.LARGEST)
    sealed = trust.checked_seal(f"{RESULTS}/{REPORT}", content)
    trust.check_report(chain, sealed)
    return Report(hashlib.sha256(content).hexdigest(), sealed)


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
