"""An audit with the signed raw rows: replay single replications, and rebuild every table from all the rows.

The steps run once. Each time that they call the engine, it is first asked for replications of that call's
campaigns, and only after its last answer is it given their rows. So a later campaign can use earlier results, and
yet no code has seen a row, or anything made from it, while it can still be asked for that row. The steps never see
a signed table. A later pass has a new workspace, and can only excuse a difference, never undo it.
"""

import math
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from prereg.folder.outputs import steady
from prereg.run.replay import raw_rows
from prereg.run.replay.comparison import Difference
from prereg.run.replay.conversation import Conversation, Unanswered
from prereg.run.replay.drawing import Draws, Pick, Sampler
from prereg.run.replay.passes import Passes
from prereg.run.replay.raw_rows import RawRows, Unusable
from prereg.run.replay.replayer import Replay
from prereg.run.replay.row_checks import RowCheck
from prereg.step import Announced, Progress
from prereg.verify import carrying
from prereg.verify.carrying import raw_path
from prereg.verify.verification import Verified

_GRACE = 30  # seconds by which an answer may be late, at the least


def can_converse(study: Verified) -> bool:
    """A study may bring its own copy of the engine, from before it answered for single replications."""
    files = study.chain.newest.files
    return "sim/engine/schedule.py" not in files or "sim/engine/audited.py" in files


def has_rows(study: Verified) -> bool:
    """Whether every campaign's raw rows are at hand, and none is registered as varying."""
    paths = set(map(raw_path, carrying.campaigns(study)))
    return (
        bool(paths)
        and paths <= study.results.paths.keys()
        and len(steady(study.protocol, paths)) == len(paths)
    )


@dataclass(frozen=True)
class Sampled:
    """What the first pass found."""

    done: Replay
    fault: Exception | None  # for which it was stopped, or its rows cannot be relied on
    start_up: float  # seconds


class _Finished(Exception):
    """The pass has given all that was wanted of it."""


class ReplicationReplayer:
    """Raises ``Unusable`` if the signed rows are not as the engine writes them."""

    def __init__(self, study: Verified, passes: Passes, seconds: float, cores: int, tolerance: float) -> None:
        rng = np.random.default_rng(secrets.randbits(128))
        self._raws = {
            name: RawRows.open(name, study.results.paths[raw_path(name)])
            for name in carrying.campaigns(study)
        }
        surveys = {name: raw_rows.survey(raw, rng) for name, raw in self._raws.items()}
        self._methods = {name: methods for name, (methods, _) in surveys.items()}
        self._passes = passes
        draws = {
            name: Draws(name, len(raw.conditions), raw.replications, rng) for name, raw in self._raws.items()
        }
        self.sampler = Sampler(
            draws, [found for _, found in surveys.values()], seconds, cores, rng, time.monotonic
        )
        self.checks = {name: RowCheck(raw, tolerance) for name, raw in self._raws.items()}
        self.met: list[str] = []  # the campaigns that the engine announced

    def sample(self) -> Sampled:
        sampler, start_up = self.sampler, 0.0

        def question(talk: Conversation, names: Sequence[str], waited: float) -> None:
            def ask(picks: list[Pick], left: float) -> None:
                due = _due(left, sampler.budget, sampler.calls[-1].warm_up)
                for name, rows in talk.ask(self._raws, picks, due).items():
                    self.checks[name].add(rows)
                talk.progress = Progress(round(sampler.used), math.ceil(sampler.budget), "replaying")

            nonlocal start_up
            start_up += 0 if self.met else waited
            self.met += names
            sampler.replay(names, ask)
            talk.progress = None

        done, fault = self._run(question)
        for check in self.checks.values():
            check.settle()
        return Sampled(done, fault, start_up + sum(call.warm_up for call in sampler.calls))

    def rebuild(self) -> Replay:
        return self._run(lambda talk, names, waited: None)[0]

    def wobble(self) -> list[Difference]:
        """Replay the examples that differ twice more, and say how they differ from their first replay.

        The first time, each follows the replications that it followed in the author's run, since a careless study
        may keep something from them.
        """
        waiting = {name for name, check in self.checks.items() if check.examples}
        found: list[Difference] = []

        def question(talk: Conversation, names: Sequence[str], waited: float) -> None:
            own = waiting.intersection(names)
            examples = {(name, place) for name in own for place in self.checks[name].examples}
            before = {(name, max(0, place - 1)) for name, place in examples} | {(name, 0) for name in names}
            before |= {(name, place - place % self._raws[name].replications) for name, place in examples}
            for picks in (before | examples, examples) if own else ():
                answers = talk.ask(self._raws, picks, math.inf)
                found.extend(filter(None, (self.checks[name].wobble(answers[name]) for name in own)))
            waiting.difference_update(own)
            if not waiting:
                raise _Finished

        self._run(question)
        return found + [Difference(raw_path(name), "reshaped") for name in waiting]

    def _run(
        self, question: Callable[[Conversation, Sequence[str], float], None]
    ) -> tuple[Replay, Exception | None]:
        """One pass. ``question`` is told each call's campaigns, and the seconds since the pass began."""
        written: dict[str, str] = {}

        def attend(announced: list[Announced]) -> None:
            names = [one.name for one in announced if one.name in self._raws]  # it computes any other itself
            if len({*names, *written}) < len(names) + len(written):
                raise Unusable("the steps run two campaigns of one name")
            for one in announced:
                self._require_same(one)
            if names:
                question(talk, names, time.monotonic() - began)
            for name in names:
                self.checks[name].settle()
            written.update(talk.give({name: self.checks[name].for_rebuilding() for name in names}))

        with self._passes() as one:
            talk, began = Conversation(one), time.monotonic()
            ran = talk.hold(attend, Unusable, _Finished)
        fault = talk.fault
        if not fault and not ran.failure:
            if talk.is_cut_short:
                fault = Unanswered("the steps went on without giving what they were asked for")
            elif any(ran.outputs.digests.get(raw_path(name)) != digest for name, digest in written.items()):
                fault = Unusable("a step changes the raw rows after the engine has written them")
        sizes = {name: (len(self._raws[name].conditions),) * 2 for name in written}
        return Replay(sizes, *ran, self.rebuild, tuple(written)), fault

    def _require_same(self, one: Announced) -> None:
        if raw := self._raws.get(one.name):
            for what, signed, declared in (
                ("conditions", raw.conditions, one.conditions),
                ("replications", raw.replications, one.replications),
                ("methods", self._methods[one.name], set(one.methods)),
                ("columns", raw.schema.names, one.columns),
            ):
                if signed != declared:
                    raise Unusable(f"the raw rows of {one.name} have other {what} than the code declares")


def _due(left: float, budget: float, warm_up: float) -> float:
    """The seconds after which an answer is given up. The first replications showed how long one may take."""
    return left + max(_GRACE, budget, 2 * warm_up)


def timed(passes: Passes, cores: int, seconds: float) -> float | None:
    """About how many seconds the first call's conditions take each, from replaying a little of a few of them."""
    each: float | None = None

    def attend(announced: list[Announced]) -> None:
        nonlocal each
        every = [(one, place) for one in announced for place in range(len(one.conditions))]
        drawn = secrets.SystemRandom().choices(every, k=2 * cores) if every else []
        drawn.sort(key=lambda pair: pair[0].name)
        for size in (1, *(4**n for n in range(8))) if drawn else ():  # the first is for start-up
            runs = [(one.name, place, 0, min(size, one.replications)) for one, place in drawn]
            began = time.monotonic()
            talk.compute(runs)
            took, is_first = time.monotonic() - began, each is None
            share = sum(run[3] for run in runs) / max(1, sum(one.replications for one, _ in drawn))
            each = took / len(runs) / share if share > 0 else 0.0
            if not is_first and (took > seconds / 4 or share >= 1):
                break
        raise _Finished

    with passes() as one:
        talk = Conversation(one)
        talk.hold(attend, _Finished)
    return each
