"""Running a study's steps again, whole or for a sample of its conditions, for a pilot and for an audit."""

import csv
import io
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from prereg.errors import PreregError
from prereg.protocol import Protocol, Step
from prereg.rules import RuleError
from prereg.run import workspace
from prereg.run.replay import comparison, sampling
from prereg.run.replay.budget import OutOfTime
from prereg.run.replay.comparison import Comparison, Outputs
from prereg.run.replay.passes import Pass, Passes
from prereg.step import Given, SignedRows, Watcher
from prereg.tables import BY_CONDITION, Table, Tables
from prereg.verify.carrying import raw_path

Rows = Mapping[str, set[int]]  # by campaign


@dataclass(frozen=True)
class Replay:
    # For each campaign: the conditions made from raw rows, and all of them.
    sampled: dict[str, tuple[int, int]]
    outputs: Outputs
    seconds: float
    failure: PreregError | None
    again: "Callable[[], Replay]"
    given_raw: Collection[str] = ()  # campaigns whose raw rows the steps were given

    @property
    def is_partial(self) -> bool:
        return any(replayed < size for replayed, size in self.sampled.values())


class ConditionReplayer:
    """``sim.engine`` is given the first run's rows, less those that it is asked for. Any other step runs whole."""

    def __init__(self, passes: Passes, plan: Protocol, first: Outputs, tolerance: float) -> None:
        self.plan, self.first = plan, first
        self.may_replay_all = True  # when a sample does not settle the matter
        self._passes, self._tolerance = passes, tolerance
        self._campaigns: dict[str, Table] = {}
        signed = Tables(*first)
        for name in (name for name in signed.names if name.startswith(f"{BY_CONDITION}/")):
            try:
                self._campaigns[name.removeprefix(f"{BY_CONDITION}/")] = signed[name]
            except RuleError:
                continue  # none of its rows is given, so all are replayed

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(table.rows) for name, table in self._campaigns.items()}

    def sample(self, count: int | None, by_share: bool = False) -> Replay:
        """Replay this many conditions, or all. A step that fails on a sample may need the raw rows of all."""
        sizes = self.sizes
        done = self.run(rows := sampling.draw(sizes, count, by_share))
        if done.is_partial and not done.failure and done.sampled.keys() != sizes.keys():
            # Tables that are no campaign's had a share of the sample, so it is drawn again without them.
            self._campaigns = {name: self._campaigns[name] for name in done.sampled}
            return self.sample(count, by_share)
        has_failed = done.failure and not isinstance(done.failure, OutOfTime)
        if has_failed and self.may_replay_all and any(len(rows[name]) < size for name, size in sizes.items()):
            return self.sample(None)
        return done

    def rebuild(self) -> Replay:
        """Replay no condition: make the other outputs from the first run's rows."""
        return self.run({name: set() for name in self._campaigns})

    def remade_without_raw_rows(self, done: Replay) -> list[str]:
        """The outputs of a replay that come out the same from its own tables by condition alone."""
        own = ConditionReplayer(self._passes, self.plan, done.outputs, self._tolerance)
        rebuilt = own.rebuild()
        return [] if rebuilt.failure else own.compare(rebuilt).equal

    def run(self, rows: Rows) -> Replay:
        with self._passes() as one:
            offered = SignedRows(one.folder)
            for name in rows:
                offered.offer(name, _without(self._campaigns[name], rows[name]))
            ran = one.run()
            taken = [name for name in rows if offered.was_taken(name) and not ran.failure]
        sampled = {name: (len(rows[name]), len(self._campaigns[name].rows)) for name in taken}
        return Replay(sampled, *ran, lambda: self.run(rows))

    def compare(self, done: Replay, before: Outputs | None = None) -> Comparison:
        """With the first run, or with another replay. Raw rows that are a sample's, or were given, are passed over."""
        raw = set(map(raw_path, done.sampled if done.is_partial else done.given_raw))
        first, second = (
            Outputs(side.paths, {k: v for k, v in side.digests.items() if k not in raw})
            for side in (before or self.first, done.outputs)
        )
        return comparison.compare(self.plan, first, second, self._tolerance)


class Replayer(ConditionReplayer):
    """For a pilot, whose code is the user's own: every pass runs in the same workspace."""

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
        @contextmanager
        def passes() -> Iterator[Pass]:
            space.tidy()
            yield Pass(space, steps, given, space.scratch, watch)

        super().__init__(passes, plan, first, tolerance)


def _without(table: Table, rows: set[int]) -> bytes:
    text = io.StringIO()
    kept = (row.values() for place, row in enumerate(table.rows) if place not in rows)
    csv.writer(text).writerows([table.columns, *kept])
    return text.getvalue().encode()
