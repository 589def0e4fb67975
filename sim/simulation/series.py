"""One condition's rows as they arrive, sorted into a series for each method and estimand, and kept on disk."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sim.arrays import Floats, Ints
from sim.engine import gathering
from sim.engine.campaign import Misuse

_log = logging.getLogger("sim.engine")


class Series(NamedTuple):
    function: str  # the name under ``methods``
    method: str
    estimand: str = ""

    @property
    def name(self) -> str:
        return f"{self.method} [{self.estimand}]" if self.estimand else self.method


class Sorted:
    """Each series' outputs by replication, with NaN where it has none; and each function's failures and warnings."""

    def __init__(self, condition: str, functions: Sequence[str], outputs: Sequence[str], size: int) -> None:
        self.failures: dict[Series | str, Counter[str]] = defaultdict(Counter)  # a str: of the whole function
        self.warnings: dict[str, Counter[str]] = defaultdict(Counter)
        self.warned: Counter[str] = Counter()  # replications
        self.seconds: dict[str, Floats] = {name: np.zeros(3) for name in functions}  # sums of 1, t and t²
        self._condition, self._functions, self._outputs, self._size = condition, functions, outputs, size
        self._slots: dict[Series, int] = {}
        self._file, self._done = gathering.NumberFile(), 0

    @property
    def series(self) -> list[Series]:
        """By function, and then in the order in which they first answered."""
        return sorted(self._slots, key=lambda one: self._functions.index(one.function))

    def add(self, rows: pa.Table) -> None:
        offsets = rows["replication"].to_numpy() - self._done
        span, owners = int(offsets[-1]) + 1, np.zeros(len(rows), np.int64)
        picks: dict[Series, Ints] = {}
        for (function, method, estimand), own in _groups(rows, ("function", "method", "estimand")):
            owners[own] = self._functions.index(function or method)
            if function:
                picks[Series(function, method, estimand or "")] = own
        for series in picks:
            if series not in self._slots:
                self._open(series)
        for place, name in enumerate(self._outputs):
            values = rows[name].to_numpy()
            for series in self._slots:
                column = np.full(span, math.nan)
                if series in picks:
                    column[offsets[picks[series]]] = values[picks[series]]
                self._file.write(self._start(series, place) + self._done, column)
        self._done += span

        # A function's warnings and seconds stand in each row of its answer, and count once.
        is_first = np.diff(offsets * len(self._functions) + owners, prepend=-1) != 0
        seconds = rows["run time"].to_numpy()
        for place, function in enumerate(self._functions):
            times = seconds[is_first & (owners == place) & ~np.isnan(seconds)]
            self.seconds[function] += len(times), times.sum(), (times**2).sum()
        self._count_failures(rows.filter(rows["failure"].is_valid()))
        if rows["warnings"].null_count < len(rows):
            firsts = rows.filter(is_first)
            self._count_warnings(firsts.filter(firsts["warnings"].is_valid()))

    def column(self, series: Series, output: str) -> Floats:
        start = self._start(series, self._outputs.index(output))
        return self._file.read(
            start, self._size, is_mapped=self._size * len(self._slots) > gathering.ROW_GROUP
        )

    def close(self) -> None:
        self._file.close()

    def _open(self, series: Series) -> None:
        for other in self._slots:
            if other.name == series.name:
                raise Misuse(
                    f"Both {other.function} and {series.function} answer as {series.name}. Give each its own "
                    "labels under `method`."
                )
        self._slots[series] = len(self._slots)
        for place in range(len(self._outputs)):
            self._file.write(self._start(series, place), np.full(self._done, math.nan))

    def _start(self, series: Series, output: int) -> int:
        return self._size * (self._slots[series] * len(self._outputs) + output)

    def _count_failures(self, rows: pa.Table) -> None:
        listed = (
            rows[name].to_pylist() for name in ("replication", "function", "method", "estimand", "failure")
        )
        for number, function, method, estimand, failure in zip(*listed, strict=True):
            series, kind = Series(function, method, estimand or ""), failure.partition(":")[0]
            counts = self.failures[series if function else method]
            if not counts[kind]:
                _log.info(
                    "%s failed in %s, first in replication %d: %s",
                    series.name,
                    self._condition,
                    number,
                    failure,
                )
            counts[kind] += 1

    def _count_warnings(self, rows: pa.Table) -> None:
        names = "replication", "function", "method", "warnings", "first_warning"
        for number, function, method, kinds, text in zip(*(rows[n].to_pylist() for n in names), strict=True):
            whose = function or method
            if any(not self.warnings[whose][kind] for kind in kinds.split()):
                _log.info(
                    "%s warned in %s, first in replication %d: %s", whose, self._condition, number, text
                )
            self.warnings[whose].update(kinds.split())
            self.warned[whose] += 1


def _groups(rows: pa.Table, names: Sequence[str]) -> list[tuple[tuple[str, ...], Ints]]:
    """Each combination of these columns' values with its rows, in the order in which they first occur."""
    codes = np.zeros(len(rows), np.int64)
    for name in names:
        encoded = rows[name].combine_chunks().dictionary_encode(null_encoding="encode")
        codes = codes * len(encoded.dictionary) + encoded.indices.to_numpy()
    order = codes.argsort(kind="stable")
    groups = sorted(np.split(order, np.flatnonzero(np.diff(codes[order])) + 1), key=lambda own: int(own[0]))
    return [(tuple(rows[name][int(own[0])].as_py() for name in names), own) for own in groups]
