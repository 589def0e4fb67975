"""Comparing replayed replications with the signed rows. This runs in the auditor's process, never in the author's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from prereg.run.replay import comparison, file_formats
from prereg.run.replay.comparison import Comparison, Difference
from prereg.run.replay.raw_rows import Block, Ints, RawRows, numeric
from prereg.verify.carrying import raw_path

_EXAMPLES = 10  # replications of a campaign that are kept, to be judged
_HELD = 1_000_000  # replayed rows, before they are compared


class RowCheck:
    """Takes one campaign's replayed rows, and finds the replications that differ beyond last digits."""

    def __init__(self, raw: RawRows, tolerance: float) -> None:
        self.raw, self._tolerance = raw, tolerance
        self.differing: set[int] = set()  # places
        self.examples: dict[int, tuple[pa.Table, pa.Table]] = {}  # by place: the signed rows, and ours
        self._held: list[pa.Table] = []
        # By column: the rows in which only last digits differ, and our values.
        self._rounded: dict[str, list[tuple[Ints, npt.NDArray[np.float64]]]] = defaultdict(list)

    def add(self, rows: pa.Table) -> None:
        self._held.append(rows)
        if sum(map(len, self._held)) > _HELD:
            self.settle()

    def settle(self) -> None:
        """Compare all that was added."""
        if not self._held:
            return
        ours, self._held = pa.concat_tables(self._held), []
        order = (places := self.raw.places(ours)).argsort(kind="stable")
        ours, places = ours.take(order), places[order]
        for block in self.raw.blocks():
            start, stop = places.searchsorted([block.places[0], block.places[-1] + 1])
            if start < stop:
                self._compare(block, ours[start:stop], places[start:stop])

    def for_rebuilding(self) -> Iterator[pa.Table]:
        """The signed rows, with our last digits wherever those differ. So a digit that tips a result shows."""
        rounded = {
            name: [np.concatenate(side) for side in zip(*parts, strict=True)]
            for name, parts in self._rounded.items()
        }
        for rows, _, start in self.raw.blocks():
            for name, (numbers, values) in rounded.items():
                is_here, column = (
                    (numbers >= start) & (numbers < start + len(rows)),
                    rows[name].to_numpy().copy(),
                )
                column[numbers[is_here] - start] = values[is_here]
                rows = rows.set_column(rows.column_names.index(name), name, pa.array(column))
            yield rows

    def difference(self) -> Difference:
        """Between the signed examples and ours."""
        signed, ours = zip(*self.examples.values(), strict=True)
        is_alike = all(len(a) == len(b) for a, b in self.examples.values())
        return (is_alike and self._between(signed, ours)) or Difference(raw_path(self.raw.name), "reshaped")

    def wobble(self, again: pa.Table) -> Difference | None:
        """Between our examples and a later replay of them."""
        places = self.raw.places(again)
        ours = [rows for _, rows in self.examples.values()]
        return self._between(ours, [again.filter(places == place) for place in self.examples])

    def _between(self, before: Sequence[pa.Table], after: Sequence[pa.Table]) -> Difference | None:
        name = raw_path(self.raw.name)
        old, new = (file_formats.of_arrow(pa.concat_tables(side)) for side in (before, after))
        found = comparison.of_values(name, old, new, self._tolerance, Comparison())
        labels = zip(new["condition"], new["replication"], new["method"], strict=True)
        names = [f"replication {number} of {condition}, {method}" for condition, number, method in labels]
        return found and replace(found, row_names=names)

    def _compare(self, block: Block, ours: pa.Table, places: Ints) -> None:
        first, count = block.places[0], block.places[-1] - block.places[0] + 1
        signed_rows, our_rows = (
            np.bincount(side - first, minlength=count) for side in (block.places, places)
        )
        is_alike = signed_rows == our_rows
        differs = ~is_alike & (our_rows > 0)
        numbers = np.flatnonzero(is_alike[block.places - first])
        signed, alike = block.rows.take(numbers), ours.filter(is_alike[places - first])

        is_apart, groups = np.zeros(len(numbers), bool), None
        for name in set(signed.column_names) - {"replication", *numeric(signed)}:
            both_absent = pc.and_(signed[name].is_null(), alike[name].is_null())
            is_apart |= ~pc.coalesce(pc.equal(signed[name], alike[name]), both_absent).to_numpy()
        for name in numeric(signed):
            a, b = signed[name].to_numpy(), alike[name].to_numpy()
            if (is_unequal := (a != b) & ~(np.isnan(a) & np.isnan(b))).any():
                groups = self.raw.groups(block) if groups is None else groups
                size = np.maximum(_usual_size(block.rows, name, groups)[numbers], np.abs(b))
                with np.errstate(all="ignore"):
                    is_close = np.isfinite(b) & (np.abs(a - b) <= self._tolerance * size)
                is_apart |= is_unequal & ~is_close
                is_rounded = is_unequal & is_close
                self._rounded[name].append((numbers[is_rounded] + block.start, b[is_rounded]))
        differs[block.places[numbers[is_apart]] - first] = True

        for place in (np.flatnonzero(differs) + first).tolist():
            self.differing.add(place)
            if len(self.examples) < _EXAMPLES:
                self.examples[place] = block.rows.filter(block.places == place), ours.filter(places == place)


def _usual_size(rows: pa.Table, column: str, groups: Ints) -> npt.NDArray[np.float64]:
    """The geometric mean of each value's group. An estimate that falls near zero keeps its neighbours' last digits.

    Failed rows do not count: no table reads their numbers, so huge ones there could widen the tolerance unseen.
    """
    values = np.where(rows["failure"].is_null().to_numpy(), rows[column].to_numpy(), np.nan)
    counts = np.bincount(groups, is_sized := np.isfinite(values) & (values != 0))
    logarithms = np.bincount(groups, np.log(np.where(is_sized, np.abs(values), 1)))
    return np.asarray(np.where(counts > 0, np.exp(logarithms / np.maximum(counts, 1)), 0)[groups], np.float64)
