"""Running a registered study, between two signed records."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from prereg import atomic, files
from prereg.errors import BadInput, StepFailed
from prereg.evidence import beacon, keys, records, trust_rules
from prereg.evidence.challenge import Opened
from prereg.evidence.records import Record, RunEnd, RunStart
from prereg.folder import environment, keyring, patterns, pilot_log, privacy, source, store
from prereg.folder.selection import EARLIER, PILOT, RESULTS, SIGNATURES, STATE
from prereg.protocol import FILE, Protocol
from prereg.run import ending, late_inputs, scheduler, workspace
from prereg.run.execution import Resources, outputs, run_steps
from prereg.step import Watcher
from prereg.verify import verification

_ADVICE = "`prereg run` tries again; a change to a registered study needs `prereg amend`."


@dataclass(frozen=True)
class FinishedRun:
    record: Record[RunEnd]
    was_complete: bool
    is_unblinded: bool = False


def run(
    root: Path,
    trusted: trust_rules.Signers,
    key_file: Path | None,
    resources: Resources,
    watch: Watcher,
    beacon_source: str | None,
    challenge_source: Path | None = None,
) -> FinishedRun:
    with store.locked(root):
        study = verification.verify_before_a_run(root, verification.Expectations(trusted))
        study.require_trust()
        last = study.chain.attempts[-1] if study.chain.attempts else None
        if last and not last.end and (held := ending.resume(root, last.start)):
            if held.predicate.outcome == "complete":
                return _completed(root, held, study.challenge)
            study = verification.verify_before_a_run(root, verification.Expectations(trusted))
        chain, plan, registration = study.chain, study.protocol, study.chain.newest
        if chain.current_run and all(
            name in study.results.paths or name.startswith(f"{RESULTS}/logs/")
            for name in chain.current_run.files
        ):
            return FinishedRun(chain.current_run, was_complete=True)
        if study.sources.not_checked:
            raise StepFailed("A run needs every signed file. Put these back:", study.sources.not_checked)

        is_standard = source.writes_standard_tables(source.text_of(study.sources.paths))
        privacy.require_may_travel(plan, registration.predicate.hash_only, (), is_standard)

        seed, inputs = _seed(root, plan, beacon_source)
        key = keyring.signing_key(key_file, root)
        signer, number = keys.public_line(key), len(chain.attempts) + 1
        if opened := late_inputs.take_challenge(plan, study.witnesses, challenge_source):
            inputs[opened.input_name] = opened.record.content
        if log := pilot_log.as_bytes([*study.pilots, *pilot_log.logged(root)]):
            inputs[trust_rules.pilots_name(number)] = log
        if resources.scheduler:
            scheduler.require_ready(resources.scheduler)
        with workspace.fresh(
            root, study.sources.paths, registration.files, registration.predicate.folders
        ) as space:
            for step in plan.steps:
                space.command(step)  # a missing program should not cost an attempt
            setting = space.environment()  # nor should a start-up file that R cannot get through
            machine = environment.describe(plan.steps, registration.files, setting, for_run=True)
            start = records.sign(
                RunStart(
                    number=number,
                    previous=chain.records[-1].digest,
                    signer=signer,
                    registration=registration.digest,
                    environment=machine,
                    circumstances=environment.circumstances(
                        setting, resources.cores, bool(resources.scheduler)
                    ),
                    stamp=study.witnesses.digest(trust_rules.stamp_name(registration)),
                    inputs={name: hashlib.sha256(content).hexdigest() for name, content in inputs.items()},
                ),
                {FILE: registration.files[FILE]},
                key,
            )
            if not store.is_next(root, start):
                raise StepFailed("Another prereg command added a record meanwhile. Wait for it to end.")
            _set_aside(root / RESULTS, number - 1)
            ending.remember(root, space.scratch)
            late = {f"{trust_rules.INPUTS}/{name}": content for name, content in inputs.items()}
            for name, content in late.items():
                atomic.write(root / SIGNATURES / name, content)
            store.add(root, start)
            space.copy_evidence(study.evidence | late | {start.name: start.content}, opened)

            # Named through the key, so that checkpoints which came with someone else's copy are never used.
            secret = key.sign(
                f"prereg checkpoints {registration.digest} {machine.model_dump_json()}".encode()
            )
            checkpoints = root.resolve() / STATE / "checkpoints" / hashlib.sha256(secret).hexdigest()[:32]
            given = resources.given(seed, plan.replications, [*chain.fingerprints, start.fingerprint])
            done = run_steps(space, plan.steps, given, checkpoints, root / RESULTS, watch, _ADVICE)

            space.hold()
            waiting = {f"{RESULTS}/{name}": path for name, path in done.places.items()}
            made = outputs(root / RESULTS)[1] | files.digests(waiting)
            end = records.sign(
                RunEnd(
                    number=number,
                    previous=start.digest,
                    signer=signer,
                    hash_only=_private(plan, made),
                    registration=registration.digest,
                    outcome=done.outcome,
                    steps=tuple(done.steps),
                ),
                made,
                key,
            )
            ending.finish(root, space.scratch, end, done.places)
        if done.failure:
            raise done.failure
        return _completed(root, end, opened)


def _completed(root: Path, end: Record[RunEnd], challenge: Opened | None) -> FinishedRun:
    shutil.rmtree(root / STATE / "checkpoints", ignore_errors=True)
    is_unblinded = bool(challenge and challenge.record.predicate.registration != end.predicate.registration)
    return FinishedRun(end, was_complete=False, is_unblinded=is_unblinded)


def _seed(root: Path, plan: Protocol, beacon_source: str | None) -> tuple[str, dict[str, bytes]]:
    """The seed, and the late inputs that gave it."""
    if isinstance(plan.seed, str):
        if beacon_source:
            raise BadInput(
                "The protocol fixes its own seed, and names no round of the beacon. Leave out --beacon."
            )
        return plan.seed, {}
    seed, content = late_inputs.take_round(root, plan.seed, beacon_source)
    return seed, {beacon.file_name(plan.seed.round): content}


def _private(plan: Protocol, made: Iterable[str]) -> tuple[str, ...]:
    published = patterns.within(plan.files.publish_results)
    public = {
        name for name in made if trust_rules.is_table(name) or published(name.removeprefix(f"{RESULTS}/"))
    }
    return tuple(sorted(set(made) - public))


def _set_aside(results: Path, number: int) -> None:
    """Move what lies in results/ to that of the run that left it; run 000 is whatever came before the first."""
    archive = results / EARLIER / f"{number:03}"
    for entry in sorted(results.glob("*")):
        if entry.name not in (PILOT, EARLIER):
            archive.mkdir(parents=True, exist_ok=True)
            taken = os.path.lexists(archive / entry.name)
            entry.rename(
                Path(tempfile.mkdtemp(prefix="later-", dir=archive) if taken else archive, entry.name)
            )
