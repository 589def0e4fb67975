"""Running a study: a registered run between two signed records, or a pilot."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from prereg import (
    atomic,
    beacon,
    environment,
    files,
    keys,
    manifest,
    patterns,
    records,
    selection,
    store,
    trust,
    verification,
    witnesses,
    workspace,
)
from prereg.errors import BadInput, StepFailed
from prereg.protocol import FILE, Protocol, Step
from prereg.records import Outcome, PilotPermit, Record, RunEnd, RunStart, StepOutcome
from prereg.selection import EARLIER, PILOT, RESULTS, SIGNATURES, STATE
from prereg.tables import Tables


@dataclass(frozen=True)
class Run:
    record: Record[RunEnd]
    was_complete: bool


@dataclass(frozen=True)
class Pilot:
    manifest: manifest.Manifest
    seed: str
    folder: Path
    tables: Tables


@dataclass
class Execution:
    steps: list[StepOutcome] = field(default_factory=list)
    outcome: Outcome = "complete"
    failure: BaseException | None = None


def every_core() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _unwatched(step: str, progress: str) -> None:
    """For callers that show no progress."""


def run(
    root: Path,
    trusted: trust.Signers,
    key_file: Path | None = None,
    jobs: int | None = None,
    watch: workspace.Watcher = _unwatched,
    beacon_source: str | None = None,
) -> Run:
    with store.locked(root):
        study = verification.verify(root, verification.Expectations(trusted), "run")
        study.require_trust()
        chain, plan, registration = study.chain, study.protocol, study.chain.newest
        if chain.current_run and all(
            name in study.results.paths or name.startswith(f"{RESULTS}/logs/")
            for name in chain.current_run.files
        ):
            return Run(chain.current_run, was_complete=True)
        if study.sources.not_checked:
            raise StepFailed("A run needs every signed file. Put these back:", study.sources.not_checked)

        seed, inputs = _seed(root, plan, beacon_source)
        key = keys.signing_key(key_file, root)
        signer, number = keys.public_line(key), len(chain.attempts) + 1
        machine = environment.describe(plan.steps)
        with workspace.fresh(root, study.sources.paths, registration.files) as space:
            for step in plan.steps:
                space.command(step)  # a missing program should not cost an attempt
            _set_aside(root / RESULTS, number - 1)
            start = records.sign(
                RunStart(
                    number=number,
                    previous=chain.records[-1].digest,
                    signer=signer,
                    registration=registration.digest,
                    environment=machine,
                    stamp=study.witnesses.digest(witnesses.stamp_name(registration)),
                    inputs={name: hashlib.sha256(content).hexdigest() for name, content in inputs.items()},
                ),
                {FILE: registration.files[FILE]},
                key,
            )
            late = {f"{witnesses.INPUTS}/{name}": content for name, content in inputs.items()}
            for name, content in late.items():
                atomic.write(root / SIGNATURES / name, content)
            store.add(root, start)
            space.lend(study.evidence | late | {start.name: start.content})

            # Named through the key, so that checkpoints which came with someone else's copy are never used.
            secret = key.sign(
                f"prereg checkpoints {registration.digest} {machine.model_dump_json()}".encode()
            )
            checkpoints = root.resolve() / STATE / "checkpoints" / hashlib.sha256(secret).hexdigest()[:32]
            given = variables(seed, jobs, False, [*chain.fingerprints, start.fingerprint])
            done = execute(space, plan.steps, given, checkpoints, root / RESULTS, watch)

        made = outputs(root / RESULTS)[1]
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
        store.add(root, end)
        if done.failure:
            raise done.failure
        shutil.rmtree(checkpoints.parent, ignore_errors=True)
        return Run(end, was_complete=False)


def _seed(root: Path, plan: Protocol, beacon_source: str | None) -> tuple[str, dict[str, bytes]]:
    """The seed, and the late inputs that gave it."""
    if isinstance(plan.seed, str):
        if beacon_source:
            raise BadInput(
                "The protocol fixes its own seed, and names no round of the beacon. Leave out --beacon."
            )
        return plan.seed, {}
    seed, content = witnesses.take_round(root, plan.seed, beacon_source)
    return seed, {beacon.file_name(plan.seed.round): content}


def pilot(root: Path, jobs: int | None = None, watch: workspace.Watcher = _unwatched) -> Pilot:
    """Run the study as it stands, unregistered, on a seed of its own. The caller holds the lock."""
    study = manifest.build(root)
    plan, key = study.protocol, Ed25519PrivateKey.generate()
    seed = pilot_seed(plan)
    permit = records.sign(
        PilotPermit(
            number=1,
            previous=None,
            signer=keys.public_line(key),
            title=plan.title,
            seed=seed,
            selection=study.rule,
            environment=environment.describe(plan.steps),
        ),
        study.files,
        key,
    )
    folder = root / RESULTS / PILOT
    with workspace.fresh(root, study.listing.paths, study.files) as space:
        space.lend({permit.name: permit.content})
        if folder.exists():
            if not (folder / "PILOT.txt").exists() and any(folder.iterdir()):
                raise BadInput(
                    f"{folder} holds files that no pilot made. Move them, since a pilot replaces it."
                )
            shutil.rmtree(folder)
        atomic.write(
            folder / "PILOT.txt", f"A pilot on seed {seed}: unregistered, small, and no evidence.\n".encode()
        )
        given = variables(seed, jobs, True, [permit.fingerprint])
        done = execute(space, plan.steps, given, space.scratch / "checkpoints", folder, watch)
    if done.failure:
        raise done.failure
    return Pilot(study, seed, folder, Tables(*outputs(folder)))


def pilot_seed(plan: Protocol) -> str:
    """Never the registered seed, and small enough for R's ``set.seed``."""
    registered = plan.promised_seed[0] or "0"
    seed = int.from_bytes(hashlib.sha256(f"pilot {registered}".encode()).digest()[:4]) >> 2
    return str(seed + (seed == int(registered)))


def variables(seed: str, jobs: int | None, is_pilot: bool, signers: Iterable[str]) -> dict[str, str]:
    given = {
        "PREREG_SEED": seed,
        "PREREG_JOBS": str(jobs or every_core()),
        "PREREG_SIGNERS": " ".join(signers),
    }
    return given | ({"PREREG_PILOT": "1"} if is_pilot else {})


def execute(
    space: workspace.Workspace,
    steps: Iterable[Step],
    variables: Mapping[str, str],
    checkpoints: Path,
    results: Path,
    watch: workspace.Watcher,
) -> Execution:
    """Run steps until one fails, and keep what they made. A failure is returned, to be signed first."""
    done = Execution()
    try:
        try:
            for step in steps:
                log = results / "logs" / f"{step.name}.log"
                (checkpoints / step.name).mkdir(parents=True, exist_ok=True)
                outcome = space.run(
                    step, {**variables, "PREREG_CHECKPOINT": str(checkpoints / step.name)}, log, watch
                )
                done.steps.append(outcome)
                if outcome.exit_code != 0:
                    raise StepFailed(
                        f"The step {step.name} failed with exit code {outcome.exit_code}. Run it again to resume; "
                        f"a change to a registered study needs `prereg amend`. The end of {log}:",
                        _tail(log),
                    )
                if changed := space.altered():
                    raise StepFailed(
                        f"The step {step.name} altered signed files. Have it write new ones:", changed
                    )
        finally:
            space.collect(results)
    except (StepFailed, BadInput, OSError) as failure:
        done.outcome, done.failure = "failed", failure
    except KeyboardInterrupt as interruption:
        done.outcome, done.failure = "interrupted", interruption
    return done


def _tail(log: Path) -> list[str]:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 4000))
        return file.read().decode(errors="replace").splitlines()[-12:]


def outputs(folder: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Paths and hashes, under the names that a run record gives them."""
    listing = selection.outputs(folder, skip=(PILOT, EARLIER))
    paths = {f"{RESULTS}/{name}": path for name, path in listing.paths.items()}
    return paths, files.digests(paths)


def _private(plan: Protocol, outputs: Iterable[str]) -> tuple[str, ...]:
    published = patterns.within(plan.files.publish_results)
    public = {name for name in outputs if trust.is_table(name) or published(name.removeprefix(f"{RESULTS}/"))}
    return tuple(sorted(set(outputs) - public))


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
