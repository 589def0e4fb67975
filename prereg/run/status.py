"""Where a study stands, for its author. Nothing is signed or changed in finding that out."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from prereg import files, protocol
from prereg.errors import BadInput, PreregError
from prereg.evidence import trust_rules
from prereg.evidence.chain import Chain
from prereg.evidence.seal import REPORT
from prereg.folder import history, keyring, manifest, store
from prereg.folder.selection import RESULTS, STATE
from prereg.protocol import Protocol
from prereg.run import late_inputs, open_attempts, runner, workspace
from prereg.run.execution import Resources
from prereg.run.reuse import foresight
from prereg.run.reuse.foresight import Foreseen
from prereg.tables.deviations import sources
from prereg.tables.deviations.rows import Version
from prereg.verify import verification
from prereg.verify.inspection import inspect_sources


@dataclass
class Status:
    chain: Chain | None = None  # None if the study is not registered
    plan: Protocol | None = None
    is_trusted: bool = True
    is_amended_by_user: bool = False  # whether a key that they trust signed the newest registration
    edits: list[str] = field(default_factory=list)  # since the newest registration
    obstacle: PreregError | None = None  # to signing, amending or running
    is_busy: bool = False
    is_open_to_shards: bool = False
    lost: list[str] = field(default_factory=list)  # outputs of the current run
    has_report: bool = False
    waits_for: list[str] = field(default_factory=list)  # options that the next run needs
    steps: list[Foreseen] = field(default_factory=list)  # of the next run, if one is due
    blurs_methods: bool = False  # whether that run has new code together with a new seed or size


def of(root: Path, trusted: trust_rules.Signers, key_file: Path | None, resources: Resources) -> Status:
    if not store.contents(root):
        if not (root / protocol.FILE).is_file():
            raise BadInput(
                f"{root} has no {protocol.FILE}. Name the study's folder, or start one with `prereg init`."
            )
        status = Status()
    else:
        chain = store.load(root)
        status = Status(chain, is_trusted=not trust_rules.untrusted_keys(chain.records, trusted))
        status.is_amended_by_user = chain.newest.fingerprint in trusted.fingerprints
        status.edits = inspect_sources(root, chain.newest).faults
        status.is_busy = _is_busy(root, chain)
        status.is_open_to_shards = open_attempts.find(root, chain) is not None
        if status.is_busy or not status.is_trusted:
            return status
    try:
        if status.chain is None:
            status.plan = manifest.build(root).protocol
        elif status.edits:
            _of_an_edited_study(root, status.chain, status, resources)
        else:
            _of_a_signed_study(root, trusted, key_file, status, resources)
    except PreregError as error:
        status.obstacle = error
    return status


def _of_an_edited_study(root: Path, chain: Chain, status: Status, resources: Resources) -> None:
    """No step is started, since nobody has signed these files."""
    study = manifest.build(root, chain.newest.predicate.folders)
    status.plan = plan = study.protocol
    status.blurs_methods = _blurs_methods(root, chain, plan, study.files)
    seed = plan.promised_seed[0]
    if seed is None and plan.promised_seed[1] == chain.newest.predicate.beacon_round:
        seed = _drawn(root, plan)
    with workspace.fresh(root, study.listing.paths, study.files, study.folders) as space:
        status.steps = foresight.foresee(space, chain, plan, seed, None, resources)


def _of_a_signed_study(
    root: Path, trusted: trust_rules.Signers, key_file: Path | None, status: Status, resources: Resources
) -> None:
    expected = verification.Expectations(trusted)
    study = verification.verify_before_a_run(root, expected)
    chain, plan, newest = study.chain, study.protocol, study.chain.newest
    status.plan, status.lost = plan, runner.lost_outputs(study)
    if chain.current_run and not status.lost:
        if (root / RESULTS / REPORT).exists():
            with contextlib.suppress(PreregError):
                status.has_report = verification.verify(root, expected).report is not None
        return
    runner.require_every_file(study)
    status.blurs_methods = _blurs_methods(root, chain, plan, newest.files)
    seed = study.witnesses.seed or _drawn(root, plan)
    if seed is None:
        status.waits_for.append("--beacon download")
    revealed = {one.commitment for one in study.witnesses.challenges.values()}
    if plan.challenge and plan.challenge.commitment not in revealed:
        status.waits_for.append("--challenge FILE")
    own = newest.predicate.signer if newest.fingerprint in keyring.own_fingerprints(key_file) else None
    with workspace.fresh(root, study.sources.paths, newest.files, newest.predicate.folders) as space:
        for step in plan.steps:
            space.command(step)
        space.copy_evidence(study.evidence, study.challenge)
        status.steps = foresight.foresee(space, chain, plan, seed, own, resources)


def _blurs_methods(root: Path, chain: Chain, plan: Protocol, digests: Mapping[str, str]) -> bool:
    """Whether the next run's tables could not show which methods the changed code has left alone."""
    complete = [attempt.registration for attempt in chain.attempts if attempt.outcome == "complete"]
    before = history.protocol_of(root, complete[-1]) if complete else None
    if not before or (before.seed, before.replications) == (plan.seed, plan.replications):
        return False
    signed = complete[-1].files
    changed = signed.items() ^ digests.items()
    texts = history.packed_texts(root, {digest for _, digest in changed})
    for name, digest in changed:
        places = [name] if digests.get(name) == digest else []
        if path := history.locate(root, digest, places, history.LARGEST_TEXT):
            texts[digest] = files.read(path, history.LARGEST_TEXT)
    return sources.code_changed(Version(1, before, "", signed, texts), Version(2, plan, "", digests, texts))


def _drawn(root: Path, plan: Protocol) -> str | None:
    """The seed from the promised round of the beacon, if an earlier run has stored that."""
    with contextlib.suppress(PreregError):
        if isinstance(plan.seed, protocol.Beacon):
            return late_inputs.take_round(root, plan.seed, None)[0]
    return None


def _is_busy(root: Path, chain: Chain) -> bool:
    """Whether the run that has no end yet is still going. The lock is held only for an instant."""
    if not chain.attempts or chain.attempts[-1].end or not (root / STATE).is_dir():
        return False
    try:
        with contextlib.suppress(OSError), store.locked_for_shards(root):
            pass
    except PreregError:
        return True
    return False
