"""Verifying a folder: gather what is on disk, and put it to the rules in ``trust``."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from prereg import files, keys, protocol, selection, store, trust
from prereg.errors import BadInput, BrokenEvidence, UntrustedSigner
from prereg.records import Record, Registration
from prereg.selection import RESULTS
from prereg.tables import Tables

REPORT, PILOT, EARLIER = "report.pdf", "pilot", "runs"


@dataclass
class Inspection:
    """A set of signed files, as found on disk."""

    paths: dict[str, str] = field(default_factory=dict)
    altered: list[str] = field(default_factory=list)  # changed or added, each as a line for the user
    missing: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    checked: int = 0

    @property
    def faults(self) -> list[str]:
        return self.altered + [f"missing: {name}" for name in self.missing]


@dataclass(frozen=True)
class Verified:
    """A study whose evidence is intact. It is trusted only if ``strangers`` is empty."""

    root: Path
    chain: trust.Chain
    protocol: protocol.Protocol
    sources: Inspection
    results: Inspection
    strangers: tuple[str, ...]
    claims: tuple[trust.Claim, ...]

    @property
    def not_checked(self) -> list[str]:
        return self.sources.not_checked + self.results.not_checked

    @property
    def tables(self) -> Tables | None:
        run = self.chain.current_run
        return Tables(self.results.paths, run.files) if run else None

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


def verify(root: Path, trusted: trust.Signers, pin: str | None = None, *, for_run: bool = False) -> Verified:
    """Raise unless the evidence is intact. A run may go ahead where results are only missing or unsigned."""
    chain = store.load(root)
    sources, results = inspect_sources(root, chain.newest), _inspect_results(root, chain)
    faults = sources.faults
    if not for_run:
        faults += results.faults
    elif chain.current_run:
        faults += results.altered
    if faults:
        advice = "Restore these files"
        if sources.faults:
            advice += '; the author can disclose a change with `prereg amend -m "REASON"`'
        else:
            advice += "; the author can move them away and make the results again with `prereg run`"
        raise BrokenEvidence(f"The study differs from what was signed. {advice}:", faults)

    plan = read_protocol(sources, chain.newest)
    if (plan.title, plan.seed) != (chain.newest.says.title, chain.newest.says.seed):
        raise BrokenEvidence(
            f"signatures/{chain.newest.name} misstates its protocol's title or seed. Ask the author."
        )
    run = chain.current_run
    if run and [step.name for step in run.says.steps] != [step.name for step in plan.steps]:
        raise BrokenEvidence(f"signatures/{run.name} did not run the protocol's steps. Ask the author.")
    if pin is not None:
        trust.check_pin(chain, _digest(pin))
    absent = len(sources.not_checked) + len(results.not_checked)
    claims = trust.grade(chain, trusted, sources.checked + results.checked, absent)
    return Verified(root, chain, plan, sources, results, tuple(trust.strangers(chain, trusted)), claims)


def _digest(pin: str) -> str:
    digest = pin.strip().lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise BadInput(f"{pin!r} is not a registration's digest. Give all 64 hexadecimal digits.")
    return digest


def read_protocol(sources: Inspection, registration: Record[Registration]) -> protocol.Protocol:
    path, digest = Path(sources.paths[protocol.FILE]), registration.files[protocol.FILE]
    return protocol.parse(files.read_signed(path, digest, protocol.LARGEST))


def inspect_sources(root: Path, registration: Record[Registration]) -> Inspection:
    listing = selection.apply(root, registration.says.selection, registration.files)
    return _inspect(listing, "", registration.files, registration.says.hash_only, Inspection())


def _inspect_results(root: Path, chain: trust.Chain) -> Inspection:
    found = Inspection()
    latest = chain.attempts[-1] if chain.attempts else None
    listing = selection.outputs(root / RESULTS, skip=(REPORT, PILOT, EARLIER))
    if latest and latest.end:
        _inspect(listing, f"{RESULTS}/", latest.end.files, latest.end.says.hash_only, found)
    else:
        # No record signs these. What could pass for the study's findings fails; a log or an old file does not.
        names = [*listing.paths, *listing.refused, *([REPORT] if (root / RESULTS / REPORT).exists() else [])]
        for name in names:
            if not name.startswith("logs/") if latest else name == REPORT or name.startswith("tables/"):
                found.altered.append(f"added: {RESULTS}/{name} (no run record signs it)")
            else:
                found.not_checked.append(f"{RESULTS}/{name}")
    for attempt in chain.attempts[:-1]:
        if attempt.end:
            folder = f"{RESULTS}/{EARLIER}/{attempt.number:03}/"
            signed = {folder + name.removeprefix(f"{RESULTS}/"): d for name, d in attempt.end.files.items()}
            kept = selection.outputs(root / folder)
            # Whatever else was lying in results/ was set aside with them, and was never claimed as signed.
            kept.paths = {name: path for name, path in kept.paths.items() if folder + name in signed}
            kept.refused = {name: fault for name, fault in kept.refused.items() if folder + name in signed}
            _inspect(kept, folder, signed, signed, found)
    return found


def _inspect(
    listing: selection.Listing,
    prefix: str,
    signed: Mapping[str, str],
    optional: Collection[str],
    into: Inspection,
) -> Inspection:
    paths = {prefix + name: path for name, path in listing.paths.items()}
    refused = {prefix + name: fault for name, fault in listing.refused.items()}
    hashed = files.digests({name: path for name, path in paths.items() if name in signed})
    outcome = trust.compare(signed, dict.fromkeys(paths, "") | hashed | dict.fromkeys(refused, ""), optional)
    for verb, names in (("changed", outcome.changed), ("added", outcome.added)):
        for name in names:
            note = refused.get(name)
            if not note and name in signed and files.differs_only_in_line_endings(paths[name], signed[name]):
                note = "only its line endings differ; put `* -text` in .gitattributes and check it out again"
            into.altered.append(f"{verb}: {name} ({note})" if note else f"{verb}: {name}")
    into.paths |= paths
    into.missing += outcome.missing
    into.not_checked += outcome.not_checked
    into.checked += len(hashed)
    return into
