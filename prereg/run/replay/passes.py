"""A pass: one running of a study's steps in a replay. In an audit each has a new workspace."""

import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from prereg.errors import BadInput, PreregError, StepFailed
from prereg.folder import environment, privacy
from prereg.protocol import Step
from prereg.run import execution, workspace
from prereg.run.execution import Resources
from prereg.run.replay.budget import OutOfTime
from prereg.run.replay.comparison import Outputs
from prereg.run.replay.stage import Isolation, Stage, prepared
from prereg.run.replay.stand_ins import StandIns
from prereg.step import Given, Progress, Watcher
from prereg.terminal import duration
from prereg.verify.verification import Verified


class Ran(NamedTuple):
    outputs: Outputs
    seconds: float
    failure: PreregError | None


@dataclass(frozen=True)
class Pass:
    space: workspace.Workspace
    steps: Sequence[Step]
    given: Given
    keep: Path  # where the outputs go
    watch: Watcher
    limit: float = math.inf  # seconds

    @cached_property
    def folder(self) -> Path:
        """The replay's folder, of which the steps are told."""
        return Path(tempfile.mkdtemp(dir=self.space.scratch))

    def run(
        self, check: Callable[[], None] = lambda: None, progress: Callable[[], Progress | None] = lambda: None
    ) -> Ran:
        """``check`` is called often, and stops the steps by raising ``StepFailed``."""
        began = time.monotonic()

        def watch(name: str, own: Progress | None) -> None:
            if time.monotonic() - began > self.limit:
                raise OutOfTime(f"the step {name} was stopped after {duration(self.limit)}")
            check()
            self.watch(name, progress() or own)

        made = Path(tempfile.mkdtemp(dir=self.keep)) / "results"
        checkpoints = Path(tempfile.mkdtemp(dir=self.space.scratch))
        given = replace(self.given, replay=self.folder)
        done = execution.execute(self.space, self.steps, given, checkpoints, made, watch)
        if done.failure and not isinstance(done.failure, StepFailed | BadInput):
            raise done.failure
        failure = done.failure if isinstance(done.failure, PreregError) else None
        return Ran(Outputs(*execution.outputs(made)), time.monotonic() - began, failure)


Passes = Callable[[], AbstractContextManager[Pass]]


@dataclass
class FreshPasses:
    """An audit's passes. Nothing that one of them saw or wrote is left where the next could read it."""

    study: Verified
    resources: Resources
    isolation: Isolation
    watch: Watcher
    keep: Path  # a folder outside every workspace
    limit: float  # seconds, for each

    needed: list[str] = field(default_factory=list)  # absent files that the steps read
    unsigned_libraries: list[str] = field(default_factory=list)
    latest: Stage | None = None

    @property
    def stage(self) -> Stage:
        """What the passes so far have shown of this machine."""
        assert self.latest
        return self.latest

    @contextmanager
    def __call__(self) -> Iterator[Pass]:
        """With a stand-in for each absent file, until one is read."""
        study, absent = self.study, [] if self.needed else self.study.sources.not_checked
        uses_r = environment.uses_r(study.protocol.steps, study.chain.newest.files)
        with prepared(study, self.resources, self.isolation) as staged:
            self.latest = staged
            stand_ins = StandIns(
                staged.space, absent, privacy.withheld_inputs(study.protocol, absent), uses_r
            )
            yield Pass(staged.space, staged.steps, staged.given, self.keep, self.watch, self.limit)
            self.needed += stand_ins.opened()
            self.unsigned_libraries = staged.space.unsigned_libraries()
