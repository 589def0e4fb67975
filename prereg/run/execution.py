"""Taking a protocol's steps through a workspace, alike for a run, a pilot and an audit."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from prereg import files
from prereg.errors import BadInput, StepFailed
from prereg.evidence.records import Outcome, StepOutcome
from prereg.folder import selection, source, step_inputs
from prereg.folder.selection import EARLIER, PILOT, RESULTS
from prereg.protocol import Step
from prereg.run import collecting, hiding, workspace
from prereg.run.leaving_the_copy import Lookout
from prereg.run.reuse.keeping import Keeper
from prereg.step import Given, Watcher

_SHOWN = 10  # paths in a message


@dataclass
class Execution:
    steps: list[StepOutcome] = field(default_factory=list)
    outcome: Outcome = "complete"
    failure: BaseException | None = None
    places: dict[str, str] = field(default_factory=dict)  # each output's name -> where it is in the workspace

    def fail(self, failure: BaseException) -> None:
        """Only the first failure counts."""
        if not self.failure:
            self.failure = failure
            self.outcome = "interrupted" if isinstance(failure, KeyboardInterrupt) else "failed"


@dataclass(frozen=True)
class Resources:
    """Choices that change how a study is computed, and none of its results."""

    jobs: int | None = None
    timeout: float | None = None
    scheduler: str | None = None

    @property
    def cores(self) -> int:
        """Those asked for, or all that this process may use. Not every Slurm confines a job to what it allots."""
        if self.jobs:
            return self.jobs
        every = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        allotted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
        return min(every, int(allotted) or every) if allotted.isdecimal() else every

    def given(self, seed: str, replications: int | None, signers: Iterable[str]) -> Given:
        """What every step of a run is told."""
        return Given(
            seed=seed,
            replications=replications,
            signers=tuple(signers),
            jobs=self.cores,
            timeout=self.timeout,
            scheduler=self.scheduler,
        )


def execute(
    space: workspace.Workspace,
    steps: Iterable[Step],
    given: Given,
    checkpoints: Path,
    results: Path,
    watch: Watcher,
) -> Execution:
    """Run steps until one fails, and move what they made to ``results``. A failure is returned."""
    done = run_steps(space, steps, given, checkpoints, results, watch)
    try:
        collecting.deliver(done.places, results)
    except (OSError, KeyboardInterrupt) as failure:
        done.fail(failure)
    return done


def run_steps(
    space: workspace.Workspace,
    steps: Iterable[Step],
    given: Given,
    checkpoints: Path,
    results: Path,
    watch: Watcher,
    advice: str = "",
    keeper: Keeper | None = None,
) -> Execution:
    """As ``execute``, but only the logs go to ``results``. ``advice`` follows the news that a step failed.

    With a ``keeper``, a step that has finished before need not run.
    """
    done = Execution()
    lookout = Lookout(
        space.root,
        space.scratch,
        {name: str(space.folder / name) for name in space.signed},
        owns_results=results.resolve() == (space.root / RESULTS).resolve(),
    )
    try:
        for step in steps:
            log = results / "logs" / f"{step.name}.log"
            if keeper and (kept := keeper.restore(step, log)):
                done.steps.append(kept)
                continue
            own = replace(given, checkpoint=_made(checkpoints / step.name))
            if given.cells:
                own = replace(own, cells=_made(given.cells / step.name))
            outcome = run_step(space, step, own, log, watch, lookout, keeper)
            done.steps.append(outcome)
            require_success(step, outcome, space, lookout, log, advice)
            if keeper:
                keeper.keep(step, log)
    except (StepFailed, BadInput, OSError, KeyboardInterrupt) as failure:
        done.fail(failure)

    try:
        made = space.made(results)
    except (BadInput, OSError) as failure:
        done.fail(failure)
        return done
    done.places = made.places
    if made.refused:
        done.fail(
            StepFailed(
                "These folders cannot be kept as outputs. Have the step write plain files:", made.refused
            )
        )
    if not made.places and not done.failure:
        done.fail(
            StepFailed(
                "The steps made no output: they wrote no file in the folder that they started in. "
                f"Write results by a relative path, such as results/tables/NAME.csv. {advice}".rstrip(),
                [
                    f"changed meanwhile, and no output: {space.root / name}"
                    for name in lookout.changed()[:_SHOWN]
                ],
            )
        )
    return done


def run_step(
    space: workspace.Workspace,
    step: Step,
    given: Given,
    log: Path,
    watch: Watcher,
    lookout: Lookout,
    keeper: Keeper | None,
) -> StepOutcome:
    """Run one step, which sees only its inputs if it declares any."""
    if step.inputs and not given.replay:  # a replay may lack private files, and raw rows
        present = [name for name, _ in hiding.entries(space.folder) if not hiding.is_folder(name)]
        if faults := step_inputs.unmatched(step, present):
            raise StepFailed(
                f"The step {step.name} lists `inputs` that are neither signed nor made by an earlier step. "
                "Correct them:",
                faults,
            )
    with hiding.only_inputs(space.folder, step):
        return (keeper or space).run(step, given, log, watch, lookout)


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def require_success(
    step: Step, outcome: StepOutcome, space: workspace.Workspace, lookout: Lookout, log: Path, advice: str
) -> None:
    advice = f"{advice} " if advice else ""
    require_conduct(step, space, lookout, advice)
    if outcome.exit_code != 0:
        if step.inputs is not None:
            is_seen, said = step_inputs.sees(step), "\n".join(_tail(log))
            names = (name for name, _ in hiding.entries(space.folder) if not hiding.is_folder(name))
            missed = [
                n for n in names if not is_seen(n) and source.mentions(said, Path(n).name.removesuffix(".py"))
            ]
            if missed:
                advice = f"It cannot see {', '.join(missed[:_SHOWN])}, which its `inputs` leave out. {advice}"
        raise StepFailed(
            f"The step {step.name} failed with exit code {outcome.exit_code}. {advice}The end of {log}:",
            _tail(log),
        )


def require_conduct(step: Step, space: workspace.Workspace, lookout: Lookout, advice: str = "") -> None:
    """Raise if a step altered a signed file, or left its copy of the study."""
    if changed := space.altered():
        raise StepFailed(
            f"The step {step.name} altered signed files. If they are its outputs, move them out of the study or list them under [files] exclude:",
            changed,
        )
    if evidence := lookout.evidence(step.command):
        raise StepFailed(
            f"The step {step.name} left its verified copy for the study's own folder, where nothing is "
            "verified or collected. Remove any setwd(), os.chdir() or cd to that folder, and use relative "
            f"paths. {advice}What it wrote there is left in place:",
            evidence[:_SHOWN],
        )


def _tail(log: Path) -> list[str]:
    if not log.exists():
        return []
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 4000))
        return file.read().decode(errors="replace").splitlines()[-12:]


def outputs(folder: Path, *skip: str) -> tuple[dict[str, str], dict[str, str]]:
    """Paths and hashes, under the names that a run record gives them."""
    listing = selection.outputs(folder, skip=(PILOT, EARLIER, *skip))
    paths = {f"{RESULTS}/{name}": path for name, path in listing.paths.items()}
    return paths, files.digests(paths)
