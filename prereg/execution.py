"""Taking a protocol's steps through a workspace, alike for a run, a pilot and an audit."""

import importlib.util
import os
import subprocess
import sys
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


@dataclass(frozen=True)
class Resources:
    """Choices that change how a study is computed, and none of its results."""

    jobs: int | None = None
    timeout: float | None = None
    scheduler: str | None = None

    @property
    def cores(self) -> int:
        every = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.jobs or every or 1

    def require_reachable(self) -> None:
        if not self.scheduler:
            return
        if not importlib.util.find_spec("distributed"):
            raise BadInput(
                '--scheduler needs Dask. In the clone of prereg-verifier, run `pip install ".[dask]"`.'
            )
        # In a process of its own, which keeps Dask and its logging out of the one that holds the key.
        probe = "import sys, distributed; distributed.Client(sys.argv[1], timeout=10).close()"
        answer = subprocess.run(
            [sys.executable, "-Pc", probe, self.scheduler], capture_output=True, text=True
        )
        if answer.returncode:
            raise BadInput(
                f"No Dask scheduler answers at {self.scheduler}. Start it, or correct the address:",
                answer.stderr.splitlines()[-1:],
            )


def variables(
    seed: str, replications: int | None, resources: Resources, signers: Iterable[str]
) -> dict[str, str]:
    given = {
        "PREREG_SEED": seed,
        "PREREG_REPLICATIONS": replications,
        "PREREG_JOBS": resources.cores,
        "PREREG_TIMEOUT": resources.timeout,
        "PREREG_SCHEDULER": resources.scheduler,
        "PREREG_SIGNERS": " ".join(signers),
    }
    return {name: str(value) for name, value in given.items() if value is not None}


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
                        f"The step {step.name} altered signed files. If they are its outputs, move them out of the study or list them under [files] exclude:",
                        changed,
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
