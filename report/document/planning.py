"""From a study's folder to results/plan.pdf."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from prereg import atomic, files
from prereg.errors import BadInput, PreregError
from prereg.evidence import keys, seal, trust_rules
from prereg.evidence.chain import Chain
from prereg.evidence.keys import SigningKey
from prereg.evidence.records import PlanSeal
from prereg.evidence.seal import PLAN
from prereg.folder import attachment, environment, keyring, manifest, pilot_log, store
from prereg.folder.selection import EARLIER, RESULTS, SIGNATURES
from prereg.verify import verification
from prereg.verify.inspection import inspect_sources
from prereg.verify.verification import Verified
from report.document import plan
from report.typesetting import pdf, toolchain


@dataclass(frozen=True)
class Written:
    chain: Chain | None  # None if the study is not signed
    changes: list[str]  # since it was signed; with any, the plan is a draft
    seal: PlanSeal | None
    replaced: Path | None  # where the file that stood in its place is kept


def write(root: Path, trusted: trust_rules.Signers, key_file: Path | None) -> Written:
    """Write results/plan.pdf: sealed if the study is as it was signed, and otherwise a draft."""
    with store.locked(root):
        chain = store.load(root) if store.contents(root) else None
        last = chain.attempts[-1].end if chain and chain.attempts else None
        if last and f"{RESULTS}/{PLAN}" in last.files:
            raise BadInput(f"The study's own steps write {RESULTS}/{PLAN}. Give that output another name.")
        changes = inspect_sources(root, chain.newest).faults if chain else []
        content = sealed(root, trusted, key_file) if chain and not changes else _draft(root, chain)
        replaced = _set_aside(root, content)
        atomic.write(root / RESULTS / PLAN, content)
    return Written(chain, changes, _seal_of(content), replaced)


def sealed(root: Path, trusted: trust_rules.Signers, key_file: Path | None) -> bytes:
    """The sealed plan of the newest registration. It takes no lock, and writes nothing in the study.

    Before that registration's first run, one key always gives the same bytes. Afterwards this returns the plan that
    was made in time, if it is still under results/; a new one says that a run had started.
    """
    study = verification.verify_registration(root, verification.Expectations(trusted))
    study.require_trust()
    runs_since = len(store.load(root).attempts) - len(study.chain.attempts)
    if runs_since and (earlier := _made_in_time(root, study.chain)):
        return earlier
    return _seal(study, runs_since, keyring.signing_key(key_file, root))


def pages(study: Verified, runs_since: int, sealer: str) -> pdf.Document:
    """Of a verified registration, for a seal by the key that has this fingerprint."""
    chain, registration = study.chain, study.chain.newest
    planned = plan.Planned(
        study.protocol,
        registration.files,
        study.sources.paths,
        registration.predicate.hash_only,
        None if registration.predicate.pilots is None else study.pilots,
        registration.predicate.signed_at,
        bool(runs_since) or chain.results_were_known(registration),
        study,
        chain.keys_to_name(sealer),
    )
    return plan.compose(planned)


def _seal(study: Verified, runs_since: int, key: SigningKey) -> bytes:
    chain, registration = study.chain, study.chain.newest
    signed, signer = registration.predicate, keys.public_line(key)
    predicate = PlanSeal(
        number=signed.number,
        previous=registration.digest,
        signer=signer,
        signed_at=signed.signed_at,
        withheld=(),
        product=environment.product_digest(),
        typesetting=toolchain.versions(),
        introductions=chain.introductions(keys.fingerprint(signer)),
        runs_since=runs_since,
    )
    document = pages(study, runs_since, keys.fingerprint(signer))
    return seal.apply(pdf.write(document, _archive(study)), predicate, key)


def _archive(study: Verified) -> bytes:
    """The signed files that travel, the records and their witnesses."""
    registration, paths = study.chain.newest, study.sources.paths
    names = registration.files.keys() - set(registration.predicate.hash_only)
    contents = {
        name: files.read_signed(Path(paths[name]), registration.files[name], attachment.LARGEST_UNPACKED)
        for name in names
    }
    contents |= {f"{SIGNATURES}/{name}": content for name, content in study.evidence.items()}
    return attachment.pack(contents, {name for name in names if os.stat(paths[name]).st_mode & 0o100})


def _draft(root: Path, chain: Chain | None) -> bytes:
    study = manifest.build(root, chain.newest.predicate.folders if chain else ())
    planned = plan.Planned(
        study.protocol,
        study.files,
        study.listing.paths,
        study.hash_only,
        pilot_log.logged(root),
        datetime.now(UTC).replace(microsecond=0),
        has_run=bool(chain and (chain.attempts or chain.other_runs)),
    )
    return pdf.write(plan.compose(planned))


def _made_in_time(root: Path, chain: Chain) -> bytes | None:
    """An author's plan of the newest registration from before its first run, in its place or set aside."""
    authors = {*chain.fingerprints, *map(keys.fingerprint, chain.newest.predicate.authors)}
    for path in (root / RESULTS / PLAN, *sorted((root / RESULTS / EARLIER).glob("plan-*.pdf"))):
        content = files.read(path, seal.LARGEST) if path.is_file() else b""
        own = _seal_of(content)
        is_in_time = own and (own.previous, own.runs_since) == (chain.newest.digest, 0)
        if own and is_in_time and keys.fingerprint(own.signer) in authors:
            return content
    return None


def _seal_of(content: bytes) -> PlanSeal | None:
    with suppress(PreregError):
        if isinstance(predicate := trust_rules.checked_seal(PLAN, content).predicate, PlanSeal):
            return predicate
    return None


def _set_aside(root: Path, new: bytes) -> Path | None:
    """Keep the file that is about to be replaced, since it may have been deposited. Only a draft is dropped."""
    path = root / RESULTS / PLAN
    old = files.read(path, seal.LARGEST) if path.exists() else new
    own = _seal_of(old)
    if old == new or seal.is_draft_plan(old):
        return None
    number = own.number if own else 0
    kept = root / RESULTS / EARLIER / f"plan-{number:03}-{hashlib.sha256(old).hexdigest()[:8]}.pdf"
    atomic.write(kept, old)
    return kept
