"""Getting an attempt under way: signing the start of a new one, or joining one that is open to shards."""

import hashlib
import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from prereg import atomic
from prereg.errors import BadInput, StepFailed
from prereg.evidence import beacon, keys, records, trust_rules
from prereg.evidence.chain import Chain
from prereg.evidence.challenge import Opened
from prereg.evidence.keys import SigningKey
from prereg.evidence.records import Record, RunStart
from prereg.folder import environment, keyring, pilot_log, privacy, source, store
from prereg.folder.selection import EARLIER, RESULTS, SIGNATURES
from prereg.protocol import FILE, Beacon, Protocol
from prereg.run import checkpoint_folders, ending, late_inputs, open_attempts, scheduler, workspace
from prereg.run.checkpoint_folders import Machine
from prereg.run.execution import Resources
from prereg.run.open_attempts import OpenAttempt
from prereg.run.reuse import cell_folders, receipts
from prereg.run.reuse.dependence import Situation
from prereg.run.reuse.keeping import Keeper
from prereg.step import Given
from prereg.verify.inspection import no_outputs
from prereg.verify.verification import Verified


@dataclass(frozen=True)
class Request:
    """What the user gave to ``prereg run``."""

    root: Path
    trusted: trust_rules.Signers
    key_file: Path | None
    resources: Resources
    beacon_source: str | None = None
    challenge_source: Path | None = None
    fresh: bool = False  # reuse nothing


@dataclass(frozen=True)
class UnderWay:
    """An attempt whose start is stored, and all that its steps need on this machine."""

    start: Record[RunStart]
    space: workspace.Workspace
    given: Given
    checkpoints: Path
    challenge: Opened | None
    situation: Situation


class OtherSoftware(StepFailed):
    """This machine's software is not that with which an attempt started."""


@contextmanager
def new_attempt(
    request: Request, study: Verified, *, for_shards: bool = False
) -> Iterator[tuple[UnderWay, SigningKey]]:
    """Sign and store a start record. Whatever can be refused without costing an attempt is refused first."""
    root, resources = request.root, request.resources
    chain, plan, registration = study.chain, study.protocol, study.chain.newest
    is_standard = source.writes_standard_tables(source.text_of(study.sources.paths))
    privacy.require_may_travel(plan, registration.predicate.hash_only, (), is_standard)

    seed, inputs = _seed(root, plan, request.beacon_source)
    key, number = _key(request, for_shards), len(chain.attempts) + 1
    if opened := late_inputs.take_challenge(plan, study.witnesses, request.challenge_source):
        inputs[opened.input_name] = opened.record.content
    if log := pilot_log.as_bytes([*study.pilots, *pilot_log.logged(root)]):
        inputs[trust_rules.pilots_name(number)] = log
    with _prepared(request, study) as (space, machine):
        if request.fresh:
            for clear in (receipts.clear, cell_folders.clear, checkpoint_folders.clear):
                clear(root)
        now = situation(space, plan, seed, machine, resources)
        inherits = takes_from_a_cluster(space, chain, now)
        checkpoints, on_a_cluster = checkpoint_folders.choose(
            root,
            key,
            registration.digest,
            machine,
            on_a_cluster=for_shards or bool(resources.scheduler) or inherits,
        )
        now = now.on_a_cluster() if on_a_cluster else now
        cells = cell_folders.make(root, chain, key, machine, on_a_cluster=on_a_cluster)
        start = records.sign(
            RunStart(
                number=number,
                previous=chain.records[-1].digest,
                signer=keys.public_line(key),
                registration=registration.digest,
                environment=machine.environment,
                circumstances=now.circumstances,
                stamp=study.witnesses.digest(trust_rules.stamp_name(registration)),
                inputs={name: hashlib.sha256(content).hexdigest() for name, content in inputs.items()},
            ),
            {FILE: registration.files[FILE]},
            key,
        )
        if not store.is_next(root, start):
            raise StepFailed("Another prereg command added a record meanwhile. Wait for it to end.")
        _set_aside(root / RESULTS, number - 1, no_outputs(chain))
        if for_shards:  # before the record, so that no shard sees the one without the other
            open_attempts.announce(root, start, checkpoints)
        else:
            ending.remember(root, space.scratch)
        late = {f"{trust_rules.INPUTS}/{name}": content for name, content in inputs.items()}
        for name, content in late.items():
            atomic.write(root / SIGNATURES / name, content)
        store.add(root, start)
        space.copy_evidence(study.evidence | late | {start.name: start.content}, opened)
        given = resources.given(seed, plan.replications, [*chain.fingerprints, start.fingerprint])
        yield UnderWay(start, space, replace(given, run=number, cells=cells), checkpoints, opened, now), key


@contextmanager
def joined(request: Request, study: Verified, attempt: OpenAttempt, checkpoints: Path) -> Iterator[UnderWay]:
    """Take part in an open attempt, with the seed and the challenge that its start record names."""
    plan, seed = study.protocol, study.witnesses.seed
    assert seed is not None  # a start record names the promised round, or the study does not verify
    _require_beacon_promised(plan, request.beacon_source)
    late_inputs.take_challenge(plan, study.witnesses, request.challenge_source)  # refuses another one
    with _prepared(request, study) as (space, machine):
        if changes := attempt.machine.other_software(machine):
            raise OtherSoftware(
                f"Run {attempt.number} started with other software than this machine has, and one run cannot mix "
                "the two. Use the same software here. Or give up what its shards computed, and begin a new "
                "attempt with `prereg run --start-shards`. These differ:",
                [f"{name}: {before} at the start, {after} here" for name, before, after in changes],
            )
        space.copy_evidence(study.evidence, study.challenge)
        given = request.resources.given(seed, plan.replications, study.chain.fingerprints)
        cells = cell_folders.find(request.root, study.chain, machine, on_a_cluster=True)
        given = replace(given, run=attempt.number, cells=cells)
        now = situation(space, plan, seed, machine, request.resources).on_a_cluster()
        yield UnderWay(attempt.start, space, given, checkpoints, study.challenge, now)


def machine_of(space: workspace.Workspace, plan: Protocol) -> Machine:
    setting = space.environment()
    described = environment.describe(plan.steps, space.signed, setting, for_run=True)
    return Machine(described, environment.circumstances(setting, 1).locale)


def situation(
    space: workspace.Workspace, plan: Protocol, seed: str | None, machine: Machine, resources: Resources
) -> Situation:
    circumstances = environment.circumstances(space.environment(), resources.cores)
    return Situation(space.root, plan, seed, machine.environment, circumstances)


def takes_from_a_cluster(space: workspace.Workspace, chain: Chain, now: Situation) -> bool:
    """Whether a run may reuse a step or a cell that a cluster computed. Its start record then says so."""
    machine = Machine(now.environment, now.circumstances.locale)
    if cell_folders.are_of_a_cluster(now.root, chain, machine):
        return True
    made_under = (
        prospect.finished.start.predicate.circumstances
        for prospect in Keeper(space, chain, now.on_a_cluster()).prospects()
        if prospect.finished and not prospect.reasons
    )
    return any(circumstances and circumstances.on_a_cluster for circumstances in made_under)


@contextmanager
def _prepared(request: Request, study: Verified) -> Iterator[tuple[workspace.Workspace, Machine]]:
    steps, registration = study.protocol.steps, study.chain.newest
    if request.resources.scheduler:
        scheduler.require_ready(request.resources.scheduler)
    with workspace.fresh(
        request.root, study.sources.paths, registration.files, registration.predicate.folders
    ) as space:
        for step in steps:
            space.command(step)  # a missing program should not cost an attempt
        yield space, machine_of(space, study.protocol)  # nor should a start-up file that R cannot get through


def _key(request: Request, for_shards: bool) -> SigningKey:
    try:
        return keyring.signing_key(request.key_file, request.root)
    except BadInput as error:
        if not for_shards:
            raise
        advice = "Shards need no key once `prereg run --start-shards` has signed the start of their attempt."
        raise BadInput(error.message, [*error.details, advice]) from None


def _require_beacon_promised(plan: Protocol, beacon_source: str | None) -> None:
    if beacon_source and not isinstance(plan.seed, Beacon):
        raise BadInput(
            "The protocol fixes its own seed, and names no round of the beacon. Leave out --beacon."
        )


def _seed(root: Path, plan: Protocol, beacon_source: str | None) -> tuple[str, dict[str, bytes]]:
    """The seed, and the late inputs that gave it."""
    _require_beacon_promised(plan, beacon_source)
    if isinstance(plan.seed, str):
        return plan.seed, {}
    seed, content = late_inputs.take_round(root, plan.seed, beacon_source)
    return seed, {beacon.file_name(plan.seed.round): content}


def _set_aside(results: Path, number: int, staying: Collection[str]) -> None:
    """Move what lies in results/ to that of the run that left it; run 000 is whatever came before the first."""
    archive = results / EARLIER / f"{number:03}"
    for entry in sorted(results.glob("*")):
        if entry.name not in staying:
            archive.mkdir(parents=True, exist_ok=True)
            taken = os.path.lexists(archive / entry.name)
            place = Path(tempfile.mkdtemp(prefix="later-", dir=archive)) if taken else archive
            with suppress(FileNotFoundError):  # a shard on another machine has moved it
                entry.rename(place / entry.name)
