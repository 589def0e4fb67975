"""A campaign's signed raw rows: whether they are complete, and which replications most deserve a replay.

A replication is known by its **place**: its condition's position, times the replications of a condition, plus its
own number. The rows are read in blocks, so memory does not grow with the file.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

Ints = npt.NDArray[np.int64]

BLOCK = 65_536  # rows
MOST_ROWS = 1_000_000_000
_MOST_SUSPECTS = 20  # of each kind, from one condition in one block
_LABELS = ("function", "method", "estimand")


class Unusable(Exception):
    """Single replications cannot be checked against these rows. The message says why, and quotes no value."""


class Block(NamedTuple):
    """The rows of whole replications."""

    rows: pa.Table
    places: Ints  # of each row
    start: int  # the first row's number in the file


class Suspect(NamedTuple):
    """Those with the lowest rank are replayed first."""

    rank: float
    campaign: str
    place: int


@dataclass(frozen=True)
class Suspects:
    irregular: list[Suspect]  # a method gives other rows or numbers in them than it usually gives
    influential: list[Suspect]  # those with the numbers that are furthest from their condition's mean
    failed: list[Suspect]  # at random, with the same weight for each method's each cause


@dataclass(frozen=True)
class RawRows:
    name: str
    path: str
    conditions: list[str]
    replications: int  # of each
    schema: pa.Schema

    @classmethod
    def open(cls, name: str, path: str) -> "RawRows":
        conditions: dict[str, None] = {}
        last = 0
        for rows in _read(name, path, ["condition", "replication"]):
            conditions |= dict.fromkeys(rows["condition"].unique().to_pylist())
            last = max(last, pc.max(rows["replication"]).as_py())
        with pq.ParquetFile(path) as file:
            if not 0 < len(conditions) * (last + 1) <= file.metadata.num_rows:
                raise Unusable(f"the raw rows of {name} lack replications")
        return cls(name, path, list(conditions), last + 1, next(_read(name, path)).schema)

    @property
    def size(self) -> int:
        return len(self.conditions) * self.replications

    def places(self, rows: pa.Table) -> Ints:
        """−1 for a row of no replication of this campaign."""
        conditions = pc.index_in(rows["condition"], self._condition_names).fill_null(-1).to_numpy()
        numbers = rows["replication"].to_numpy()
        is_known = (conditions >= 0) & (numbers >= 0) & (numbers < self.replications)
        return np.where(is_known, conditions.astype(np.int64) * self.replications + numbers, -1)

    def blocks(self) -> Iterator[Block]:
        """A condition is divided only if it is longer than a block. Raises unless every replication follows the last."""
        held, places, start, last = None, np.zeros(0, np.int64), 0, -1
        for rows in _read(self.name, self.path):
            new = self.places(rows)
            if new[0] < 0 or not np.isin(np.diff(new, prepend=last), (0, 1)).all():
                raise Unusable(
                    f"the raw rows of {self.name} lack a replication, or hold one out of its order"
                )
            held = rows if held is None else pa.concat_tables([held, rows])
            places, last = np.concatenate([places, new]), int(new[-1])
            if len(places) >= 2 * BLOCK:
                cut = int(
                    places.searchsorted(last - last % self.replications) or places.searchsorted(places[BLOCK])
                )
                if not cut:
                    raise Unusable(f"a replication of {self.name} has over {BLOCK:,} raw rows")
                yield Block(held[:cut].combine_chunks(), places[:cut], start)
                held, places, start = held[cut:], places[cut:], start + cut
        if held is None or last != self.size - 1:
            raise Unusable(f"the raw rows of {self.name} lack replications")
        yield Block(held.combine_chunks(), places, start)

    def groups(self, block: Block) -> Ints:
        """A number for each row, which is the same for one condition, method and estimand."""
        series = _series(block.rows)
        return _numbered(block.places // self.replications * (series.max() + 1) + series)

    @cached_property
    def _condition_names(self) -> pa.Array:
        return pa.array(self.conditions, pa.string())


def survey(raw: RawRows, rng: np.random.Generator) -> tuple[set[str], Suspects]:
    """The campaign's methods, and its suspects. Raises unless each method has its rows, once, in each replication."""
    methods: set[str] = set()
    counts, suspects = set(), Suspects([], [], [])
    for block in raw.blocks():
        rows, replications = block.rows, block.places - block.places[0]
        owners = pc.coalesce(*(rows[name] for name in _LABELS[:2] if name in raw.schema.names))
        methods.update(owners.unique().to_pylist())
        series, codes = _series(rows), _codes(owners)
        if len(_distinct(replications * (series.max() + 1) + series)) < len(rows):
            raise Unusable(f"the raw rows of {raw.name} hold a row twice")
        present = _distinct(replications * (codes.max() + 1) + codes) // (codes.max() + 1)
        counts.update(_distinct(np.bincount(present)).tolist())

        places = np.arange(block.places[0], block.places[-1] + 1)
        firsts = block.places.searchsorted(places)
        conditions = places // raw.replications - places[0] // raw.replications
        commonness = np.minimum.reduceat(_commonness_of_failures(rows, series), firsts)
        groups = raw.groups(block)
        usual = np.minimum(_usualness(block, raw.replications, codes, series), _usual_gaps(rows, groups))
        share = np.minimum.reduceat(usual, firsts)
        distance = np.maximum.reduceat(_distances(rows, groups), firsts)
        lots = rng.random(len(places))  # so that the author cannot know which of equals come first
        for found, picks, ranks in (  # these ranks are under 1, so each condition has its turn
            (suspects.irregular, share <= 0.5, share + lots * 1e-9),
            (suspects.influential, distance > 0, 1 / (2 + distance) + lots * 1e-9),
            (suspects.failed, commonness <= 1, lots * commonness),
        ):
            order = np.flatnonzero(picks)[np.lexsort((ranks[picks], conditions[picks]))]
            turns = np.arange(len(order)) - conditions[order].searchsorted(conditions[order])
            is_early = turns < _MOST_SUSPECTS
            for one, turn in zip(order[is_early], turns[is_early], strict=True):
                found.append(Suspect(float(turn + ranks[one]), raw.name, int(places[one])))
    if counts != {len(methods)}:
        raise Unusable(f"the raw rows of {raw.name} lack a method's row in some replications")
    return methods, suspects


def numeric(rows: pa.Table) -> list[str]:
    return [field.name for field in rows.schema if field.type == pa.float64()]


def plain(rows: pa.Table) -> pa.Table:
    """The values alone, in the engine's types, whatever program stored them. Raises ``ValueError`` for other types."""
    columns: dict[str, Any] = {}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if name in ("condition", "replication") and column.null_count:
            raise ValueError(f"a {name} is missing")
        if name == "replication":
            columns[name] = column.cast(pa.int64())
        elif pa.types.is_floating(column.type):
            columns[name] = column.cast(pa.float64()).fill_null(np.nan)
        elif pa.types.is_nested(column.type) or (
            pa.types.is_primitive(column.type) and column.type != pa.null()
        ):
            raise ValueError("a column is neither of text nor of real numbers")
        else:
            columns[name] = column.cast(pa.string())
    return pa.table(columns)


def _read(name: str, path: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    try:
        with pq.ParquetFile(path) as file:
            schema = file.schema_arrow
            if file.metadata.num_rows > MOST_ROWS:
                raise Unusable(f"{name} has over {MOST_ROWS:,} raw rows")
            if len(set(schema.names)) < len(schema) or not {
                "condition",
                "replication",
                "method",
                "failure",
            } <= set(schema.names):
                raise ValueError("other columns")
            if any(
                pa.types.is_floating(f.type) for f in schema if f.name in ("condition", "failure", *_LABELS)
            ):
                raise ValueError("numbers in place of text")
            for batch in file.iter_batches(BLOCK, columns=columns, use_threads=False):
                if len(batch):
                    yield plain(pa.Table.from_batches([batch]))
    except (pa.ArrowException, ValueError, OSError):
        raise Unusable(f"the raw rows of {name} are not in the engine's form") from None


def _codes(texts: pa.ChunkedArray) -> Ints:
    encoded = texts.combine_chunks().dictionary_encode(null_encoding="encode")
    return np.asarray(encoded.indices.to_numpy(), np.int64)


def _series(rows: pa.Table) -> Ints:
    series = np.zeros(len(rows), np.int64)
    for codes in (_codes(rows[name]) for name in _LABELS if name in rows.column_names):
        series = series * (codes.max() + 1) + codes
    return _numbered(series)


def _numbered(values: Ints) -> Ints:
    """Equal values get equal numbers, from 0."""
    return np.asarray(pa.array(values).dictionary_encode().indices.to_numpy(), np.int64)


def _distinct(values: Ints) -> Ints:
    return np.asarray(pa.array(values).unique().to_numpy(), np.int64)


def _usualness(block: Block, replications: int, owners: Ints, series: Ints) -> npt.NDArray[np.float64]:
    """For each row: the share of its condition's replications in which its method gives the same set of rows.

    It is 1 where the method failed as a whole, which leaves a single row.
    """
    answers = _numbered((block.places - block.places[0]) * (owners.max() + 1) + owners)
    marks = np.random.default_rng(0).integers(1 << 30, size=series.max() + 1)
    whose = np.zeros(answers.max() + 1, np.int64)
    whose[answers] = _numbered(block.places // replications * (owners.max() + 1) + owners)
    alike = _numbered(_numbered(np.bincount(answers, marks[series]).astype(np.int64)) * len(whose) + whose)
    share = (np.bincount(alike)[alike] / np.bincount(whose)[whose])[answers]
    is_alone = np.bincount(answers)[answers] == 1
    return np.where(is_alone & block.rows["failure"].is_valid().to_numpy(), 1, share)


def _usual_gaps(rows: pa.Table, groups: Ints) -> npt.NDArray[np.float64]:
    """For each row: the share of its group that lacks a number where it does, or has one where it does, at the least.

    A blanked estimate drops a replication, and a lone standard error makes failures of all the others.
    Rows that are marked as failed do not count, and get 1.
    """
    has_worked = rows["failure"].is_null().to_numpy()
    sizes = np.maximum(np.bincount(groups, has_worked), 1)
    least = np.ones(len(rows))
    for name in numeric(rows):
        is_finite = np.isfinite(rows[name].to_numpy())
        finite = (np.bincount(groups, is_finite & has_worked) / sizes)[groups]
        least = np.minimum(least, np.where(is_finite, finite, 1 - finite))
    return np.where(has_worked, least, 1)


def _commonness_of_failures(rows: pa.Table, series: Ints) -> npt.NDArray[np.float64]:
    """For each failed row: the share of rows in which its method failed for its cause. Infinite for the others.

    A single failure for want of an interval says that the method gives one, and so fails all its other replications.
    """
    causes = _codes(pc.list_element(pc.split_pattern(rows["failure"], ":", max_splits=1), 0))
    kinds = _numbered(series * (causes.max() + 1) + causes)
    return np.where(rows["failure"].is_valid().to_numpy(), np.bincount(kinds)[kinds] / len(rows), np.inf)


def _distances(rows: pa.Table, groups: Ints) -> npt.NDArray[np.float64]:
    """For each row: how many standard deviations its furthest number lies from its group's mean."""
    furthest = np.zeros(len(rows))
    for name in numeric(rows):
        values = rows[name].to_numpy()
        is_finite = np.isfinite(values)
        values = np.where(is_finite, values.clip(-1e150, 1e150), 0)
        counts = np.maximum(np.bincount(groups, is_finite), 1)
        squares = ((values - (np.bincount(groups, values) / counts)[groups]) * is_finite) ** 2
        variances = (np.bincount(groups, squares) / counts)[groups]
        furthest = np.maximum(
            furthest, np.divide(squares, variances, np.zeros(len(rows)), where=variances > 0)
        )
    return np.sqrt(furthest)
