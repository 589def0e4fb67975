"""The auditor's end of ``step.Line``: asking the running engine for replications, and giving it rows afterwards.

The other end is the author's code, so nothing that comes from it is trusted to be well formed, or to come at all.
"""

import json
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from prereg.errors import StepFailed
from prereg.run.replay import raw_rows
from prereg.run.replay.drawing import Pick
from prereg.run.replay.passes import Pass, Ran
from prereg.run.replay.raw_rows import RawRows
from prereg.step import Announced, Line, Progress

_CHUNK = 50  # consecutive replications, at most, that one worker gets at once
_ANNOUNCEMENT = TypeAdapter(list[Announced])


class Unanswered(Exception):
    """The engine did not give what it was asked for. The message says how, as a clause."""


class _Ended(Exception):
    """The steps have ended."""


class Conversation:
    """One pass in which the auditor speaks with each call of the engine."""

    def __init__(self, one: Pass) -> None:
        self.progress: Progress | None = None
        self.fault: Exception | None = None  # for which the steps were stopped
        self.is_cut_short = False  # the steps ended in the middle of a call
        self._pass, self._ended, self._due = one, threading.Event(), math.inf
        self._had_ended = False
        for name in (Line.TO_AUDITOR, Line.TO_ENGINE):
            os.mkfifo(one.folder / name)
        self._line = Line(one.folder / Line.TO_AUDITOR, one.folder / Line.TO_ENGINE, self._waiting)

    def hold(self, attend: Callable[[list[Announced]], None], *faults: type[Exception]) -> Ran:
        """Run the steps. ``attend`` takes each call's campaigns, and stops the steps by raising one of the ``faults``."""

        def check() -> None:
            if talk.done():
                raise StepFailed("The audit stopped the step.")

        with closing(self._line), ThreadPoolExecutor(1) as thread:
            talk = thread.submit(self._talk, attend, (Unanswered, *faults))
            try:
                ran = self._pass.run(check, lambda: self.progress)
            finally:
                self._ended.set()
            talk.result()
        return ran

    def compute(self, runs: Sequence[tuple[str, int, int, int]], due: float = math.inf) -> list[bytes]:
        """Each campaign's answer. A run is a campaign, a condition's place, and a range of its replications."""
        self._due = time.monotonic() + due
        self._line.send(json.dumps({"compute": runs}).encode())
        answers = [self._receive() for _ in {run[0] for run in runs}]
        self._due = math.inf
        return answers

    def ask(self, raws: Mapping[str, RawRows], picks: Iterable[Pick], due: float) -> dict[str, pa.Table]:
        """The rows of exactly these replications, by campaign."""
        asked: dict[str, list[int]] = {}
        runs: list[tuple[str, int, int, int]] = []
        for name, place in sorted(picks):
            asked.setdefault(name, []).append(place)
            condition, number = divmod(place, raws[name].replications)
            if runs and runs[-1][:2] == (name, condition) and runs[-1][3] == number and number % _CHUNK:
                runs[-1] = name, condition, runs[-1][2], number + 1
            else:
                runs.append((name, condition, number, number + 1))
        answers = self.compute(runs, due)
        return {
            name: _rows(raws[name], asked[name], answer) for name, answer in zip(asked, answers, strict=True)
        }

    def give(self, campaigns: Mapping[str, Iterable[pa.Table]]) -> dict[str, str]:
        """End the requests, and send these rows. Returns the hash of each raw file, as the engine wrote it."""
        self._line.send(json.dumps({"give": list(campaigns)}).encode())
        written = {}
        for name, blocks in campaigns.items():
            for rows in blocks:
                stream = pa.BufferOutputStream()
                with pa.ipc.new_stream(stream, rows.schema) as writer:
                    writer.write_table(rows)
                self._line.send(stream.getvalue().to_pybytes())
            self._line.send(b"")
            written[name] = self._receive().decode(errors="replace")
        return written

    def _talk(self, attend: Callable[[list[Announced]], None], faults: tuple[type[Exception], ...]) -> None:
        is_in_a_call = False
        try:
            while True:
                message, is_in_a_call = self._receive(), True
                try:
                    announced = _ANNOUNCEMENT.validate_json(message)
                except ValueError:
                    raise Unanswered("the engine did not describe its campaigns") from None
                attend(announced)
                is_in_a_call = False
        except _Ended:
            self.is_cut_short = is_in_a_call
        except faults as fault:
            self.fault = fault

    def _receive(self) -> bytes:
        try:
            return self._line.receive()
        except ValueError:
            raise Unanswered("the engine's answer cannot be read") from None

    def _waiting(self) -> None:
        if self._had_ended:
            raise _Ended
        self._had_ended = self._ended.is_set()  # one more look, for what the steps sent just before their end
        if time.monotonic() > self._due:
            raise Unanswered("a replication that was asked for did not come in time")


def _rows(raw: RawRows, asked: list[int], answer: bytes) -> pa.Table:
    try:
        rows = pa.ipc.open_stream(answer).read_all()
        rows.validate(full=True)
        rows = raw_rows.plain(rows)
    except (pa.ArrowException, ValueError, OSError):
        raise Unanswered("the engine's answer cannot be read") from None
    if rows.schema != raw.schema:
        raise Unanswered("the engine answered with other columns than the signed ones")
    if not np.array_equal(np.unique(raw.places(rows)), asked):
        raise Unanswered("the engine answered with other replications than it was asked for")
    return rows
