"""The replications and the measures of a study whose functions are R's."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from sim.r import streams, wire, worker
from sim.simulation.answers import labelled
from sim.simulation.sources import DRAWING, Answer, Replication, Truth, Watch

_AT_ONCE = 500  # replications whose answers R holds
_DIGITS = re.compile(r"\d+")

# A process serves one study, so it keeps one R. A forked copy must not speak to its parent's.
_workers: dict[int, worker.Worker] = {}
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
    methods: int
    has_truth: bool

    def only(self, condition: str) -> "RSource":
        return replace(self, conditions={condition: self.conditions[condition]})

    def __call__(
        self, seed: str, stream: str, condition: str, replications: range, place: Watch
    ) -> Iterator[Replication]:
        # The first goes alone. The forecast leaves out the wait for it, which may include the start of R.
        for start, stop in pairwise([0, *range(1, len(replications), _AT_ONCE), len(replications)]):
            # R must see two at once to notice a `generate` that sets a seed.
            asked = replications if len(replications) == 2 and start else replications[start:stop]
            computed = dict(zip(asked, self._computed(seed, stream, condition, asked, place), strict=True))
            for number in replications[start:stop]:
                done = computed[number]
                # What a process says only once, as of a deprecated function, would be counted once for each
                # core. So a warning counts only if it comes again on the same data.
                if not _warnings_of(done) <= _recurring:
                    (done,) = self._computed(seed, stream, condition, range(number, number + 1), place)
                    _recurring.update(_warnings_of(done))
                yield done

    def _computed(
        self, seed: str, stream: str, condition: str, numbers: range, place: Watch
    ) -> Iterator[Replication]:
        width = 1 + self.methods

        def watch(begun: int) -> None:
            replication, stage = divmod(begun - 1, width)
            place[0], place[1] = numbers[replication], stage - 1 if stage else DRAWING

        request = wire.integers(worker.COMPUTE, self.conditions[condition], len(numbers))
        try:
            values, seconds, failed, causes, warned, texts = self.session.worker().ask(
                request + streams.states(seed, stream, condition, numbers), watch
            )
        except worker.Ended as end:
            worker.end_likewise(end.code)
        failures = {int(stage) - 1: cause for stage, cause in zip(failed, causes, strict=True)}
        warnings: dict[int, list[str]] = {}
        for stage, text in zip(warned, texts, strict=True):
            warnings.setdefault(int(stage) - 1, []).append(text)
        for first in range(0, len(values), width):
            if first in failures:
                yield Replication(failure=failures[first])
                continue
            try:
                truth = _truth(values[first]) if self.has_truth else None
            except (TypeError, ValueError):
                yield Replication(failure="BadTruth: return one number, or numbers named by estimand")
                continue
            answers = [
                Answer(*_answer(values[stage], failures.get(stage)), warnings.get(stage, ()), seconds[stage])
                for stage in range(first + 1, first + width)
            ]
            yield Replication(truth, answers)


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


def _warnings_of(replication: Replication) -> set[str]:
    return {_DIGITS.sub("", text) for answer in replication.answers for text in answer.warnings}


def _truth(value: Any) -> Truth:
    if not isinstance(value, dict):
        return float(value)
    return {estimand: None if one is None else float(one) for estimand, one in labelled(value).items()}


def _answer(value: Any, failure: str | None) -> tuple[Any, str | None]:
    """A method's value as Python would spell it, and its failure."""
    if type(value) is dict:
        return _rows(value), None
    if failure or type(value) is float or (type(value) is list and all(type(row) is dict for row in value)):
        return value, failure
    what = value.what if isinstance(value, wire.Other) else "NULL" if value is None else "value with no names"
    return None, f"BadAnswer: it is a {what}; return the estimate, a named list or vector, or a data frame"


def _rows(answer: dict[str, Any]) -> Any:
    """An answer, with a data frame's columns turned into rows. A column of one value goes to every row."""
    if list not in map(type, answer.values()):
        return answer
    sizes = {len(column) for column in answer.values() if type(column) is list}
    if len(sizes) > 1:
        return answer
    return [
        {name: column[row] if type(column) is list else column for name, column in answer.items()}
        for row in range(sizes.pop())
    ]
