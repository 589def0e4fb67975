"""Standard scores and rank bins of rows of numbers. They are compiled, since every replication needs them."""

import math

import numpy as np

from sim.arrays import Floats
from sim.survival.solver.compiling import entry
from sim.survival.solver.lanes import batch_of, if_less, total
from sim.survival.solver.tables import batches_in, present, read_batch, table_of, write_batch


def standard_scores(rows: Floats) -> Floats:
    """Each row less its mean, over its standard deviation; zero if it is constant."""
    scores = np.empty(rows.shape)
    _write_scores(np.ascontiguousarray(rows, np.float64), scores)
    return scores


def rank_bins(values: Floats, bins: int) -> Floats:
    """Quantile bins along the last axis, counted from zero. Tied values share a bin."""
    rows = np.ascontiguousarray(values, np.float64).reshape(-1, values.shape[-1])
    ordered, levels = rows.copy(), np.empty(rows.shape)
    ordered.sort()
    _write_bins(rows, ordered, bins, levels)
    return levels.reshape(values.shape)


@entry
def _write_scores(rows: Floats, out: Floats) -> None:
    table, n = table_of(rows), rows.shape[1]
    for row in range(len(rows)):
        sums = squares = batch_of(0.0)
        for b in range(batches_in(n)):
            sums += read_batch(table, row, b, n)
        mean = total(sums) / n
        for b in range(batches_in(n)):
            centred = (read_batch(table, row, b, n) - mean) * present(b, n)
            squares += centred * centred
        spread = math.sqrt(total(squares) / n)
        scale = 0.0 if spread < 1e-12 else 1.0 / spread
        for b in range(batches_in(n)):
            write_batch(table_of(out), row, b, n, (read_batch(table, row, b, n) - mean) * scale)


@entry
def _write_bins(rows: Floats, ordered: Floats, bins: int, out: Floats) -> None:
    n = rows.shape[1]
    for row in range(len(rows)):
        for b in range(batches_in(n)):
            values, level = read_batch(table_of(rows), row, b, n), batch_of(0.0)
            for cut in range(1, bins):
                level += if_less(table_of(ordered)[row, (n * cut - 1) // bins], values, 1.0, 0.0)
            write_batch(table_of(out), row, b, n, level)
