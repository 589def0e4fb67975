"""A pilot: the study as it stands, small and unregistered, and then again to see whether it repeats."""

import shutil
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from prereg import atomic
from prereg.errors import BadInput
from prereg.evidence import keys, records
from prereg.evidence.records import PilotPermit, StepOutcome
from prereg.folder import environment, manifest, pilot_log, store
from prereg.folder.selection import PILOT, RESULTS
from prereg.run import workspace
from prereg.run.execution import Resources, execute, outputs
from prereg.run.replay.comparison import TOLERANCE, Outputs
from prereg.run.replay.repetition import Repetition, repeat
from prereg.run.replay.replayer import Replayer
from prereg.step import Forecast, Given, Watcher
from prereg.tables import Tables
from prereg.tables.checks import Assessment

_MOST_LOGGED = 20  # checks and findings


@dataclass(frozen=True)
class PilotOptions:
    resources: Resources
    replications: int = 100  # or the protocol's, if those are fewer
    repeat: bool = True


@dataclass(frozen=True)
class Pilot:
    manifest: manifest.Manifest
    seed: str
    replications: int | None
    folder: Path
    tables: Tables
    steps: list[StepOutcome]
    forecasts: dict[str, list[Forecast]]  # by step
    repetition: Repetition | None


def pilot(root: Path, options: PilotOptions, watch: Watcher) -> Pilot:
    """The caller holds the lock."""
    study = manifest.build(root)
    plan, key, folder = study.protocol, Ed25519PrivateKey.generate(), root / RESULTS / PILOT
    seed, size = pilot_log.seed_for(plan), plan.replications and min(plan.replications, options.replications)
    permit = records.sign(
        PilotPermit(
            number=1,
            previous=None,
            signer=keys.public_line(key),
            title=plan.title,
            seed=seed,
            selection=study.rule,
            environment=environment.describe((), (), {}),
        ),
        study.files,
        key,
    )
    entry = pilot_log.LoggedPilot(
        began=datetime.now(UTC),
        seed=seed,
        replications=size,
        files=pilot_log.digest(study.files),
        after_registering=bool(store.contents(root)),
        outcome="unfinished",
    )

    def log(outcome: str) -> None:
        pilot_log.note(root, entry.model_copy(update={"outcome": outcome}))

    def given(resources: Resources) -> Given:
        return replace(resources.given(seed, size, [permit.fingerprint]), pilot=True)

    with workspace.fresh(root, study.listing.paths, study.files, study.folders) as space:
        for step in plan.steps:
            space.command(step)
        space.copy_evidence({permit.name: permit.content})
        _clear(folder, seed)
        log("unfinished")
        done = execute(space, plan.steps, given(options.resources), space.scratch / "first", folder, watch)
        if done.failure:
            log("failed")
            raise done.failure
        forecasts = {step.name: Forecast.read(space.forecast(step)) for step in plan.steps}
        paths, digests = outputs(folder)
        del digests[f"{RESULTS}/PILOT.txt"]
        tables = Tables(paths, digests, plan.varying)
        entry = entry.model_copy(
            update={
                "results": pilot_log.results_digest(plan, digests),
                "unevaluated": _unevaluated(Assessment(plan, tables)),
            }
        )
        log("complete")
        first, repeated = Outputs(paths, digests), None
        if options.repeat:
            other = replace(options.resources, jobs=1 if options.resources.cores > 1 else 2)
            repeated = repeat(Replayer(space, plan, plan.steps, given(other), first, TOLERANCE, watch))
            log("repeatable" if repeated.holds else "not repeatable")
    return Pilot(study, seed, size, folder, tables, done.steps, forecasts, repeated)


def _unevaluated(assessed: Assessment) -> tuple[str, ...]:
    checks = (f"check {failure.check.id}" for failure in assessed.failures if failure.obstacle)
    findings = (f"finding {said.finding.id}" for said in assessed.statements if not said.is_evaluated)
    return tuple(dict.fromkeys((*checks, *findings)))[:_MOST_LOGGED]


def _clear(folder: Path, seed: str) -> None:
    if folder.exists():
        if not (folder / "PILOT.txt").exists() and any(folder.iterdir()):
            raise BadInput(f"{folder} holds files that no pilot made. Move them, since a pilot replaces it.")
        shutil.rmtree(folder)
    atomic.write(
        folder / "PILOT.txt", f"A pilot on seed {seed}: unregistered, small, and no evidence.\n".encode()
    )
