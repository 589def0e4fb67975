"""Verifying a folder: gather what is on disk, and put it to the rules in ``trust``."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from prereg import files, keys, pilots, protocol, records, seal, store, trust, witnesses
from prereg.challenge import Opened
from prereg.errors import BadInput, BrokenEvidence, PreregError, UntrustedSigner
from prereg.inspection import Inspection, inspect_results, inspect_sources
from prereg.records import Certificate, Record, Registration, RunEnd, Seal
from prereg.seal import REPORT
from prereg.selection import RESULTS
from prereg.tables import Tables, names_among, path_of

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
    chain: trust.Chain
    protocol: protocol.Protocol
    sources: Inspection
    results: Inspection
    witnesses: witnesses.Witnesses
    report: Report | None
    authors: tuple[str, ...]  # the keys of the records and of the seal
    strangers: tuple[str, ...]
    claims: tuple[trust.Claim, ...]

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
    if chosen := keys.named_fingerprints(named):
        return trust.Signers(chosen, named=True)
    return trust.Signers(keys.own_fingerprints(own_key), named=False)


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
    sources = inspect_sources(root, chain.newest)
    results = inspect_results(root, chain, report.seal.says.withheld if report else ())
    _require_intact(
        sources, results.faults if purpose != "run" else results.altered if chain.current_run else []
    )

    plan = read_protocol(sources, chain.newest)
    _require_consistent(chain, plan, results if purpose != "run" else None)
    found = witnesses.gather(root, chain, plan, expected.tsa_roots)
    if expected.registration is not None:
        trust.check_pin(chain, _digest(expected.registration))

    signed = [*chain.records, *([report.seal] if report and purpose == "verify" else [])]
    authors = tuple(dict.fromkeys(record.fingerprint for record in signed))
    strangers = tuple(trust.strangers(signed, expected.signers))
    audit = None
    if path := expected.certificate:
        audit = records.read_as(Certificate, str(path), files.read(path, store.LARGEST_RECORD))
    has_challenge = bool(plan.challenge or found.challenges or expected.challengers)
    claims = (
        trust.grade_bytes(
            chain,
            sources.checked + results.checked + bool(report),
            len(sources.not_checked + results.not_checked),
        ),
        trust.grade_signers(authors, strangers, expected.signers),
        *trust.grade_dating(chain, found.stamps),
        *[trust.grade_challenge(chain, plan, found.challenges, authors, expected.challengers)]
        * has_challenge,
        *trust.grade_audit(chain, report.digest if report else None, authors, audit, expected.auditors),
    )
    return Verified(root, chain, plan, sources, results, found, report, authors, strangers, claims)


def _report(root: Path, chain: trust.Chain) -> Report | None:
    path = root / RESULTS / REPORT
    if not path.exists():
        return None
    content = files.read(path, seal.LARGEST)
    sealed = seal.read(content, f"{RESULTS}/{REPORT}")
    trust.check_seal(chain, sealed)
    return Report(hashlib.sha256(content).hexdigest(), sealed)


def _require_intact(sources: Inspection, result_faults: list[str]) -> None:
    if faults := sources.faults + result_faults:
        advice = "move them away and make the results again with `prereg run`"
        if sources.faults:
            advice = 'disclose a change with `prereg amend -m "REASON"`'
        raise BrokenEvidence(
            f"The study differs from what was signed. Restore these files; the author can {advice}:", faults
        )


def _require_consistent(chain: trust.Chain, plan: protocol.Protocol, results: Inspection | None) -> None:
    """The records must say what the signed protocol says."""
    says, run = chain.newest.says, chain.current_run
    if (plan.title, *plan.promised_seed) != (says.title, says.seed, says.beacon_round):
        raise BrokenEvidence(
            f"signatures/{chain.newest.name} misstates its protocol's title or seed. Ask the author."
        )
    if run and [step.name for step in run.says.steps] != [step.name for step in plan.steps]:
        raise BrokenEvidence(f"signatures/{run.name} did not run the protocol's steps. Ask the author.")
    if (
        run
        and results
        and (
            hidden := sorted(
                set(map(path_of, plan.rests_on(names_among(run.files)))).intersection(results.not_checked)
            )
        )
    ):
        raise BrokenEvidence(
            "The report withholds tables that its checks or findings rest on. Ask for these:", hidden
        )


def _digest(pin: str) -> str:
    digest = pin.strip().lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise BadInput(f"{pin!r} is not a registration's digest. Give all 64 hexadecimal digits.")
    return digest


def read_protocol(sources: Inspection, registration: Record[Registration]) -> protocol.Protocol:
    path, digest = Path(sources.paths[protocol.FILE]), registration.files[protocol.FILE]
    return protocol.parse(files.read_signed(path, digest, protocol.LARGEST))
