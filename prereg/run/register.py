"""Registering a study, and amending it."""

from dataclasses import dataclass
from pathlib import Path

from prereg import atomic
from prereg.errors import BadInput, BrokenEvidence
from prereg.evidence import changes, keys, records
from prereg.evidence.chain import Chain
from prereg.evidence.records import Record, Registration
from prereg.folder import environment, history, keyring, manifest, store
from prereg.folder.selection import SIGNATURES
from prereg.verify.inspection import inspect_sources


@dataclass(frozen=True)
class Signing:
    registration: Record[Registration]
    manifest: manifest.Manifest | None  # None if the study was already registered as it stands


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
    if not reason.strip():
        raise BadInput("An amendment needs a reason. Give one with -m.")
    if not "".join(reason.split()).isprintable():  # it would stay in the chain, and no report could print it
        raise BadInput("The reason holds a control character, or bytes that are not text. Type it again.")
    with store.locked(root):
        return _register(root, key_file, store.load(root), reason.strip())


def _register(root: Path, key_file: Path | None, chain: Chain | None, reason: str) -> Signing:
    study = manifest.build(root, chain.newest.predicate.folders if chain else ())
    key = keyring.signing_key(key_file, root)
    signer = keys.public_line(key)
    last = chain.newest if chain else None
    if last and (study.files, study.folders, signer) == (
        last.files,
        last.predicate.folders,
        last.predicate.signer,
    ):
        raise BadInput("Nothing has changed since the last registration, so there is nothing to amend.")
    predicate = Registration(
        number=len(chain.registrations) + 1 if chain else 1,
        previous=chain.records[-1].digest if chain else None,
        signer=signer,
        hash_only=study.hash_only,
        title=study.protocol.title,
        seed=study.protocol.promised_seed[0],
        beacon_round=study.protocol.promised_seed[1],
        selection=study.rule,
        folders=study.folders,
        environment=environment.at_signing(root, study.protocol.steps, study.files),
        amendment=changes.amendment(reason, chain.newest.files, study.files, bool(chain.attempts))
        if chain
        else None,
    )
    record = records.sign(predicate, study.files, key)
    history.keep_registration(root, study, record)
    store.add(root, record)
    signers = dict.fromkeys(
        [*(earlier.predicate.signer for earlier in (chain.records if chain else ())), signer]
    )
    atomic.write(root / SIGNATURES / "signer.pub", "".join(f"{line}\n" for line in signers).encode())
    return Signing(record, study)
