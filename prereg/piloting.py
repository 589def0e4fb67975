"""A pilot: the study as it stands, small and unregistered, and then again to see whether it repeats."""

import shutil
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from prereg import atomic, environment, keys, manifest, pilots, records, store, workspace
from prereg.comparison import TOLERANCE, Outputs
from prereg.errors import BadInput
from prereg.execution import Resources, execute, outputs, variables
from prereg.records import PilotPermit, StepOutcome
from prereg.repetition import Repetition, repeat
from prereg.replay import Replayer
from prereg.selection import PILOT, RESULTS
from prereg.tables import Tables


@dataclass(frozen=True)
class Options:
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
    forecasts: dict[str, str]  # what each step wrote to PREREG_FORECAST
    repetition: Repetition | None


def pilot(root: Path, options: Options, watch: workspace.Watcher) -> Pilot:
    """The caller holds the lock."""
    study = manifest.build(root)
    plan, key, folder = study.protocol, Ed25519PrivateKey.generate(), root / RESULTS / PILOT
    seed, size = pilots.seed_for(plan), plan.replications and min(plan.replications, options.replications)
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
    entry = pilots.Pilot(
        began=datetime.now(UTC),
        seed=seed,
        replications=size,
        files=pilots.digest(study.files),
        after_registering=bool(store.contents(root)),
        outcome="unfinished",
    )

    def log(outcome: str) -> None:
        pilots.note(root, entry.model_copy(update={"outcome": outcome}))

    def given(resources: Resources) -> dict[str, str]:
        return variables(seed, size, resources, [permit.fingerprint]) | {"PREREG_PILOT": "1"}

    with workspace.fresh(root, study.listing.paths, study.files, study.folders) as space:
        for step in plan.steps:
            space.command(step)
        space.lend({permit.name: permit.content})
        _clear(folder, seed)
        log("unfinished")
        done = execute(space, plan.steps, given(options.resources), space.scratch / "first", folder, watch)
        if done.failure:
            log("failed")
            raise done.failure
        forecasts = {step.name: space.forecast(step).read_text(errors="replace") for step in plan.steps}
        paths, digests = outputs(folder)
        del digests[f"{RESULTS}/PILOT.txt"]
        entry = entry.model_copy(update={"results": pilots.results_digest(plan, digests)})
        log("complete")
        first, repeated = Outputs(paths, digests), None
        if options.repeat:
            other = replace(options.resources, jobs=1 if options.resources.cores > 1 else 2)
            repeated = repeat(Replayer(space, plan, plan.steps, given(other), first, TOLERANCE, watch))
            log("repeatable" if repeated.holds else "not repeatable")
    return Pilot(
        study, seed, size, folder, Tables(paths, digests, plan.varying), done.steps, forecasts, repeated
    )


def _clear(folder: Path, seed: str) -> None:
    if folder.exists():
        if not (folder / "PILOT.txt").exists() and any(folder.iterdir()):
            raise BadInput(f"{folder} holds files that no pilot made. Move them, since a pilot replaces it.")
        shutil.rmtree(folder)
    atomic.write(
        folder / "PILOT.txt", f"A pilot on seed {seed}: unregistered, small, and no evidence.\n".encode()
    )
