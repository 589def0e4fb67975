"""The replications and the measures of a study whose functions are R's."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise, product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from prereg.folder import access_times
from sim.engine.reach import ANYTHING, Reach, Reaches, Walker, mentions
from sim.r import streams, wire, worker
from sim.simulation.answers import labelled
from sim.simulation.sources import DRAWING, IDLE, Answer, Asked, Replication, Truth, Watch

_AT_ONCE = 500  # replications whose answers R holds
_QUICK = 2e-4  # seconds for a replication
_PATIENCE = 2  # seconds for replications that have been quick
_BAD_TRUTH = "BadTruth: return one number, or numbers named by estimand"
_DIGITS = re.compile(r"\d+")

# A process serves one study, so it keeps one R. A forked copy must not speak to its parent's.
_workers: dict[int, worker.Worker] = {}
_is_quick: dict[tuple[object, ...], bool] = {}  # by process, condition and methods
_recurring: set[str] = set()  # the warnings, less their digits, that have come twice on one data set


@dataclass(frozen=True)
class Session:
    """The script's R session, as preregsim saved it: in a file, or as its bytes for other machines."""

    rscript: str
    linked: str  # its LD_LIBRARY_PATH
    saved: Path | bytes

    def worker(self) -> worker.Worker:
        if os.getpid() not in _workers:
            saved = self.saved if isinstance(self.saved, bytes) else self.saved.read_bytes()
            _workers[os.getpid()] = worker.Worker(self.rscript, self.linked, saved)
        return _workers[os.getpid()]


@dataclass(frozen=True)
class RSource:
    session: Session
    conditions: Mapping[str, int]  # each one's place in R's list, from 1
    truth: Truth  # unless a function gives it, for each replication
    found: Mapping[str, Any] | None = None  # by preregsim/R/reach.R

    def only(self, condition: str) -> "RSource":
        return replace(self, conditions={condition: self.conditions[condition]}, found=None)

    def reaches(self, walker: Walker, methods: Sequence[str]) -> Reaches:
        if not self.found:
            unknown = Reach("", frozenset({ANYTHING}))
            return Reaches(unknown, dict.fromkeys(self.conditions, unknown), dict.fromkeys(methods, unknown))
        # A package sets its own options as it loads. They matter only if the study names them, to change them.
        scripts = (
            path for path in Path(walker.folder).rglob("*") if path.name.lower().endswith((".r", ".rprofile"))
        )
        code = b"".join(access_times.read(path) for path in scripts if path.is_file())
        options = [
            found
            for name, found in sorted(self.found["options"].items())
            if name.isalnum() or name == "na.action" or name.encode() in code
        ]
        return Reaches(
            _reach(self.found["shared"], *options),
            dict(zip(self.conditions, map(_reach, self.found["conditions"]), strict=True)),
            dict(zip(methods, map(_reach, self.found["methods"]), strict=True)),
        )

    def __call__(self, asked: Asked, place: Watch) -> Iterator[Replication]:
        numbers = asked.replications
        # The first goes alone. The forecast leaves out the wait for it, which may include the start of R.
        for start, stop in pairwise([0, *range(1, len(numbers), _AT_ONCE), len(numbers)]):
            # R must see two at once to notice a `generate` that sets a seed.
            first = 0 if len(numbers) == 2 else start
            computed, has_warned = self._computed(asked._replace(replications=numbers[first:stop]), place)
            if not has_warned:
                yield from computed[start - first :]
                continue
            for number, done in zip(numbers[start:stop], computed[start - first :], strict=True):
                # What a process says only once, as of a deprecated function, would be counted once for each
                # core. So a warning counts only if it comes again on the same data.
                if not _warnings_of(done) <= _recurring:
                    (done,), _ = self._computed(asked._replace(replications=range(number, number + 1)), place)
                    _recurring.update(_warnings_of(done))
                yield done

    def _computed(self, asked: Asked, place: Watch) -> tuple[list[Replication], bool]:
        """The replications, and whether any gave a warning."""
        sent, values, seconds, failed, causes, warned, texts = self._answer_of_r(asked, place)
        count, methods = len(asked.replications), len(asked.methods)
        failures = {
            divmod(int(stage) - 1, 1 + methods): cause for stage, cause in zip(failed, causes, strict=True)
        }
        warnings: dict[tuple[int, int], list[str]] = {}
        for stage, text in zip(warned, texts, strict=True):
            warnings.setdefault(divmod(int(stage) - 1, 1 + methods), []).append(text)

        answers = list(map(_answer, values))
        for row, stage in product(range(count), range(1, 1 + methods)) if seconds else {*failures, *warnings}:
            if stage:
                value, unread, *_ = answers[at := row * methods + stage - 1]
                took = seconds[row * (1 + methods) + stage] if seconds else 0.0
                answers[at] = value, failures.get((row, stage), unread), warnings.get((row, stage), ()), took
        done: list[Replication] = [
            (self.truth, answers[first : first + methods], None) for first in range(0, len(answers), methods)
        ]
        for row, value in enumerate(sent or ()):
            truth = None
            with suppress(TypeError, ValueError):
                truth = as_truth(value)
            done[row] = (None, (), _BAD_TRUTH) if truth is None else (truth, done[row][1], None)
        for (row, stage), cause in failures.items():
            if not stage:
                done[row] = None, (), cause
        return done, bool(warnings)

    def _answer_of_r(self, asked: Asked, place: Watch) -> Any:
        """Ask R, and keep ``place`` at where it is.

        For that R marks each stage, which adds a quarter to a simple replication. So where replications have been
        quick, it marks none; and if it then stalls or ends, a new R is asked again, with marks.
        """
        numbers, methods = asked.replications, asked.methods

        def watch(begun: int) -> None:
            replication, stage = divmod(begun - 1, 1 + len(methods))
            place[0], place[1] = numbers[replication], methods[stage - 1] if stage else DRAWING

        def request(is_marked: bool) -> bytes:
            head = worker.COMPUTE, self.conditions[asked.condition], is_marked, asked.is_timed, len(methods)
            states = streams.states(asked.seed, asked.stream, asked.condition, numbers)
            return wire.integers(*head, *(position + 1 for position in methods), len(numbers)) + states

        work = os.getpid(), asked.condition, methods
        if _is_quick.get(work):
            place[0] = IDLE
            try:
                return self.session.worker().ask(request(False), patience=_PATIENCE)
            except (worker.Ended, TimeoutError):
                _is_quick[work] = False
                _workers.pop(os.getpid()).stop()
        process, began = self.session.worker(), time.perf_counter()
        try:
            answer = process.ask(request(True), watch)
        except worker.Ended as end:
            worker.end_likewise(end.code)
        if len(numbers) > _AT_ONCE / 10 and time.perf_counter() - began < _QUICK * len(numbers):
            _is_quick.setdefault(work, True)
        return answer


@dataclass(frozen=True)
class RMeasure:
    """One of the author's own measures. R gets the results as a data frame."""

    session: Session
    place: int  # in R's list, from 1

    def __call__(self, results: SimpleNamespace) -> Any:
        columns = vars(results)
        names, numbers = "\n".join(columns).encode(), np.array(list(columns.values()), "<f8")
        request = [
            wire.integers(worker.MEASURE, self.place),
            streams.states("", "measure", "", [self.place]),  # so that one which draws numbers repeats
            wire.integers(len(names)) + names,
            wire.integers(numbers.size) + numbers.tobytes(),
        ]
        return self.session.worker().ask(b"".join(request))[0]


def _reach(*found: Mapping[str, Any]) -> Reach:
    texts = (text for one in found for text in one["texts"])
    is_open = any(one["is_open"] for one in found)
    return Reach(
        "".join(one["digest"] for one in found), mentions(texts) | ({ANYTHING} if is_open else set())
    )


def _warnings_of(replication: Replication) -> set[str]:
    return {_DIGITS.sub("", text) for _, _, warnings, _ in replication[1] for text in warnings}


def as_truth(value: Any) -> Truth:
    if not isinstance(value, dict):
        return None if value is None else float(value)
    return {estimand: None if one is None else float(one) for estimand, one in labelled(value).items()}


def _answer(value: Any) -> Answer:
    """A method's value as Python would spell it, or else a failure."""
    if type(value) is dict:
        return _rows(value) if list in map(type, value.values()) else value, None, (), 0.0
    if type(value) is float or (type(value) is list and all(type(row) is dict for row in value)):
        return value, None, (), 0.0
    what = value.what if isinstance(value, wire.Other) else "NULL" if value is None else "value with no names"
    return (
        None,
        f"BadAnswer: it is a {what}; return the estimate, a named list or vector, or a data frame",
        (),
        0.0,
    )


def _rows(answer: dict[str, Any]) -> Any:
    """An answer, with a data frame's columns turned into rows. A column of one value goes to every row."""
    sizes = {len(column) for column in answer.values() if type(column) is list}
    if len(sizes) > 1:
        return answer
    return [
        {name: column[row] if type(column) is list else column for name, column in answer.items()}
        for row in range(sizes.pop())
    ]
