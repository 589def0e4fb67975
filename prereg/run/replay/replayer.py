"""Running a study's steps again, whole or for a sample of its conditions, for a pilot and for an audit."""

import csv
import io
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from prereg.errors import BadInput, PreregError, StepFailed
from prereg.folder.selection import RESULTS
from prereg.protocol import Protocol, Step
from prereg.rules import RuleError
from prereg.run import execution, workspace
from prereg.run.replay import comparison, sampling
from prereg.run.replay.comparison import Comparison, Outputs
from prereg.step import Given, SignedRows, Watcher
from prereg.tables import BY_CONDITION, Table, Tables

Rows = Mapping[str, set[int]]  # by campaign


@dataclass(frozen=True)
class Replay:
    rows: Rows  # those that the steps were not given
    sampled: dict[str, tuple[int, int]]  # for each campaign: the conditions replayed, and all of them
    outputs: Outputs
    seconds: float
    failure: PreregError | None

    @property
    def is_partial(self) -> bool:
        return any(replayed < size for replayed, size in self.sampled.values())


class Replayer:
    """``sim.engine`` is given the first run's rows, less those that it is asked for. Any other step runs whole."""

    def __init__(
        self,
        space: workspace.Workspace,
        plan: Protocol,
        steps: Sequence[Step],
        given: Given,
        first: Outputs,
        tolerance: float,
        watch: Watcher,
    ) -> None:
        self.plan, self.first = plan, first
        self._space, self._steps, self._given = space, steps, given
        self._tolerance, self._watch = tolerance, watch
        self._campaigns: dict[str, Table] = {}
        signed = Tables(*first)
        for name in (name for name in signed.names if name.startswith(f"{BY_CONDITION}/")):
            try:
                self._campaigns[name.removeprefix(f"{BY_CONDITION}/")] = signed[name]
            except RuleError:
                continue  # none of its rows is given, so all are replayed

    def sample(self, count: int | None) -> Replay:
        """Replay this many conditions, or all. A step that fails on a sample may need the raw rows of all."""
        sizes = {name: len(table.rows) for name, table in self._campaigns.items()}
        done = self.run(sampling.draw(sizes, count))
        if done.is_partial and not done.failure and done.sampled.keys() != sizes.keys():
            # Tables that are no campaign's had a share of the sample, so it is drawn again without them.
            self._campaigns = {name: self._campaigns[name] for name in done.sampled}
            return self.sample(count)
        if done.failure and any(len(done.rows[name]) < size for name, size in sizes.items()):
            return self.sample(None)
        return done

    def rebuild(self) -> Replay:
        """Replay no condition: make the other outputs from the first run's rows."""
        return self.run({name: set() for name in self._campaigns})

    def run(self, rows: Rows) -> Replay:
        space = self._space
        space.tidy()
        scratch = Path(tempfile.mkdtemp(dir=space.scratch))
        offered = SignedRows(scratch / "replay")
        for name in rows:
            offered.offer(name, _without(self._campaigns[name], rows[name]))
        given = replace(self._given, replay=offered.folder)
        made = scratch / "results"
        done = execution.execute(space, self._steps, given, scratch / "checkpoints", made, self._watch)
        if done.failure and not isinstance(done.failure, StepFailed | BadInput):
            raise done.failure
        taken = [name for name in rows if offered.was_taken(name) and not done.failure]
        return Replay(
            rows,
            {name: (len(rows[name]), len(self._campaigns[name].rows)) for name in taken},
            Outputs(*execution.outputs(made)),
            sum(step.seconds for step in done.steps),
            done.failure if isinstance(done.failure, PreregError) else None,
        )

    def compare(self, done: Replay, before: Outputs | None = None) -> Comparison:
        """With the first run, or with another replay. A sample leaves only its own raw rows, which are passed over."""
        sides = [before or self.first, done.outputs]
        if done.is_partial:
            raw = {f"{RESULTS}/raw/{name}.parquet" for name in done.sampled}
            sides = [
                Outputs(side.paths, {k: v for k, v in side.digests.items() if k not in raw}) for side in sides
            ]
        return comparison.compare(self.plan, sides[0], sides[1], self._tolerance)


def _without(table: Table, rows: set[int]) -> bytes:
    text = io.StringIO()
    kept = (row.values() for place, row in enumerate(table.rows) if place not in rows)
    csv.writer(text).writerows([table.columns, *kept])
    return text.getvalue().encode()
