"""Computing some replications a second time, as the script's own process would, and refusing a difference.

A replication must depend on its seed alone. One that reads what an earlier one left behind would change with
the number of jobs, and one on a worker that lacks a setting of the script is not the study at all.
"""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from prereg.errors import BadInput
from sim.engine.campaign import Campaign, Chunk, Computed
from sim.engine.workers import Launcher, Task, Workers

_ABSENT = "absent"
_FEWEST = 3  # conditions of a campaign
_ONE_IN = 100  # replications, at most, where workers are not copies of the script
_SAME_MACHINE, _ANY_MACHINE = 1e-9, 1e-6  # relative tolerances; the second is an audit's

Values = Mapping[tuple[str, str], Any]  # of one replication, by method and output


class Unrepeatable(BadInput):
    """A replication's result depends on where it is computed."""


class SpotChecks:
    """Computes chosen replications again, and compares the results.

    ``launcher`` starts processes on this machine, and ``is_copy`` says that they are copies of the script.
    ``carried`` says that the workers under test are not, and were only sent its settings.
    """

    def __init__(
        self,
        campaigns: Sequence[Campaign],
        launcher: Launcher,
        timeout: float | None,
        *,
        is_copy: bool,
        carried: bool,
    ) -> None:
        self._launcher, self._timeout, self._is_copy, self._carried = launcher, timeout, is_copy, carried
        self._tolerance = _ANY_MACHINE if carried else _SAME_MACHINE
        self._chosen = dict.fromkeys(place for c in campaigns for place in _chosen(c, carried))
        self._workers = Workers(launcher)
        self._noisy: set[tuple[str, str]] = set()

    def check(self, chunk: Chunk, computed: Computed) -> None:
        place = chunk.campaign.name, chunk.condition, chunk.replications[-1]
        if place not in self._chosen:
            return
        if place == next(reversed(self._chosen)):  # a process that has met no other condition
            self._workers.close()
            self._workers = Workers(self._launcher)
        one = replace(chunk, replications=chunk.replications[-1:])
        theirs = _last(chunk, computed)
        ours = _last(one, self._compute(self._workers, one) if self._is_copy else _here(one))
        if not self._differing(theirs, ours):
            return
        # What differs even between two new processes, such as a timing, was left behind by nothing.
        first, second = self._afresh(one), self._afresh(one)
        self._noisy |= {key for key in first if repr(first[key]) != repr(second.get(key))}
        if differing := self._differing(theirs, ours):
            method, output = key = differing[0]
            raise Unrepeatable(
                f"Replication {place[2]} of {chunk.condition} depends on where it is computed: the {output} of "
                f"{method} is {theirs.get(key, _ABSENT)} in a worker, and {ours.get(key, _ABSENT)} in the script's own process.",
                list(self._causes()),
            )

    def close(self) -> None:
        self._workers.close()

    def _causes(self) -> Iterator[str]:
        yield (
            "A function may use what an earlier replication left behind, such as a counter, a warm start or a "
            "random generator that was made outside it. Have it use only its arguments."
        )
        if self._carried:
            yield (
                "Or the script changed a setting that cannot be sent to a worker. Make that change at the top "
                "of a module which the script imports, or inside the function."
            )

    def _compute(self, workers: Workers, chunk: Chunk) -> Computed:
        return workers.compute(Task.of(chunk, self._launcher.pack(chunk), self._timeout))

    def _afresh(self, chunk: Chunk) -> Values:
        workers = Workers(self._launcher)
        try:
            return _last(chunk, self._compute(workers, chunk))
        finally:
            workers.close()

    def _differing(self, theirs: Values, ours: Values) -> list[tuple[str, str]]:
        def agree(a: Any, b: Any) -> bool:
            if isinstance(a, str) or isinstance(b, str) or math.isnan(a):
                return str(a) == str(b)
            return math.isclose(a, b, rel_tol=self._tolerance, abs_tol=self._tolerance / 10)

        return [
            key
            for key in {**theirs, **ours}
            if key not in self._noisy and not agree(theirs.get(key, _ABSENT), ours.get(key, _ABSENT))
        ]


def _chosen(campaign: Campaign, carried: bool) -> Iterator[tuple[str, str, int]]:
    """The end of the first chunk, to refuse early; and the last replication of evenly spaced conditions."""
    names = list(campaign.conditions)
    count = max(_FEWEST, len(names) * campaign.replications // _ONE_IN) if carried else _FEWEST
    yield campaign.name, names[0], min(campaign.chunk, campaign.replications) - 1
    for place in np.linspace(0, len(names) - 1, min(count, len(names))).round().astype(int):
        yield campaign.name, names[place], campaign.replications - 1


def _last(chunk: Chunk, computed: Computed) -> Values:
    rows = chunk.read(computed)
    outcomes = {}
    for row in rows.filter(rows["replication"].to_numpy() == chunk.replications[-1]).to_pylist():
        whose = f"{row['method']} [{row['estimand']}]" if row.get("estimand") else row["method"]
        outcomes[whose, "failure"] = (row["failure"] or "none").partition(":")[0]
        outcomes |= {(whose, name): row[name] for name in chunk.campaign.outputs}
    return outcomes


def _here(chunk: Chunk) -> Computed:
    """Compute a chunk in the script's process itself, whose global generators are left as they were."""
    numpy: Any = np.random
    bits, state, python = numpy.get_bit_generator(), np.random.get_state(legacy=False), random.getstate()
    try:
        return chunk.compute()
    finally:
        numpy.set_bit_generator(bits)
        np.random.set_state(state)
        random.setstate(python)
