"""Taking a protocol's steps through a workspace, alike for a run, a pilot and an audit."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from prereg import files, selection, workspace
from prereg.errors import BadInput, StepFailed
from prereg.protocol import Step
from prereg.records import Outcome, StepOutcome
from prereg.selection import EARLIER, PILOT, RESULTS


@dataclass
class Execution:
    steps: list[StepOutcome] = field(default_factory=list)
    outcome: Outcome = "complete"
    failure: BaseException | None = None


def every_core() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
