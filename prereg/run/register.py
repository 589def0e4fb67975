"""Registering a study, and amending it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from prereg import atomic
from prereg.errors import BadInput, BrokenEvidence
from prereg.evidence import changes, keys, records
from prereg.evidence.chain import Chain
from prereg.evidence.records import Predicate, Record, Registration, RunStart
from prereg.folder import environment, history, keyring, manifest, pilot_log, store
from prereg.folder.selection import SIGNATURES
from prereg.protocol.authors import Author
from prereg.verify.inspection import inspect_sources


@dataclass(frozen=True)
class Signing:
    registration: Record[Registration]
    manifest: manifest.Manifest | None  # None if the study was already registered as it stands
    # Whether readers must now name one more key, since no registration vouched for it.
    is_new_key: bool = False
    newly_named: tuple[Author, ...] = ()  # others, whose keys it vouches for and the last one did not


def sign(root: Path, key_file: Path | None = None) -> Signing:
    with store.locked(root):
        if not store.contents(root):
            return _register(root, key_file, None, "")
        chain = store.load(root)
        if faults := inspect_sources(root, chain.newest).faults:
            raise BrokenEvidence(
                "The study has changed since it was registered. Undo these changes, or disclose them with "
                '`prereg amend -m "REASON"`:',
                faults,
            )
        return Signing(chain.newest, None)


def amend(root: Path, reason: str, key_file: Path | None = None) -> Signing:
    reason = checked_reason(reason)
    with store.locked(root):
        return _register(root, key_file, store.load(root), reason)


def checked_reason(reason: str) -> str:
    if not reason.strip():
        raise BadInput("An amendment needs a reason. Give one with -m.")
    if not "".join(reason.split()).isprintable():  # it would stay in the chain, and no report could print it
        raise BadInput("The reason holds a control character, or bytes that are not text. Type it again.")
    return reason.strip()


def _register(root: Path, key_file: Path | None, chain: Chain | None, reason: str) -> Signing:
    signing = prepare(root, key_file, chain, reason, pilot_log.logged(root))
    assert signing.manifest is not None
    history.keep_registration(root, signing.manifest, signing.registration)
    store.add(root, signing.registration)
    list_signers(root, [*(chain.records if chain else ()), signing.registration])
    return signing


def prepare(
    root: Path,
    key_file: Path | None,
    chain: Chain | None,
    reason: str,
    pilots: Iterable[pilot_log.LoggedPilot],
    joined: Sequence[Record[Predicate]] = (),
) -> Signing:
    """Sign the study as it stands, after this chain. Nothing is written."""
    study = manifest.build(root, chain.newest.predicate.folders if chain else ())
    key = keyring.signing_key(key_file, root)
    signer = keys.public_line(key)
    last = chain.newest if chain else None
    if (
        last
        and not joined
        and (study.files, study.folders, signer)
        == (
            last.files,
            last.predicate.folders,
            last.predicate.signer,
        )
    ):
        raise BadInput("Nothing has changed since the last registration, so there is nothing to amend.")
    has_run = bool(chain and (chain.attempts or chain.other_runs)) or any(
        isinstance(record.predicate, RunStart) for record in joined
    )
    predicate = Registration(
        number=len(chain.registrations) + 1 if chain else 1,
        previous=chain.records[-1].digest if chain else None,
        signer=signer,
        authors=study.protocol.author_keys,
        pilots=pilot_log.as_bytes(pilots).decode(),
        joined=tuple(record.text for record in joined),
        hash_only=study.hash_only,
        title=study.protocol.title,
        seed=study.protocol.promised_seed[0],
        beacon_round=study.protocol.promised_seed[1],
        selection=study.rule,
        folders=study.folders,
        environment=environment.at_signing(root, study.protocol.steps, study.files),
        amendment=changes.amendment(reason, last.files, study.files, has_run) if last else None,
    )
    record = records.sign(predicate, study.files, key)
    is_new_key = chain is not None and chain.keys_to_name(record.fingerprint) != chain.keys_to_name()
    known = {None, signer, *(last.predicate.authors if last else ())}
    newly_named = tuple(author for author in study.protocol.authors if author.key not in known)
    return Signing(record, study, is_new_key, newly_named)


def list_signers(root: Path, signed: Iterable[Record[Predicate]]) -> None:
    signers = dict.fromkeys(record.predicate.signer for record in signed)
    atomic.write(root / SIGNATURES / "signer.pub", "".join(f"{line}\n" for line in signers).encode())
