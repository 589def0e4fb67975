"""The exponential, and linear algebra on small tables.

A vector is a table of one row. ``width`` is the number of batches in a row, whose padding stays zero.
"""

import math

from sim.survival.solver.compiling import inlined, inner
from sim.survival.solver.lanes import REGISTERS, Lanes, as_exponent, batch_of, if_less, register_of, total
from sim.survival.solver.tables import Batches, Numbers

TILE = 3

_LOG2 = math.log(2.0)
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves the nearest whole number, plus 1023, in the last bits
_TAYLOR = tuple(1.0 / math.factorial(order) for order in range(11, -1, -1))


@inlined
def exp(x: Lanes) -> Lanes:
    """The exponential to 1e-13, of x clipped to [-200, 700]: a power of two times a Taylor series of the rest."""
    x = if_less(-200.0, x, x, -200.0)
    x = if_less(x, 700.0, x, 700.0)
    rounded = x * (1.0 / _LOG2) + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LOG2
    c11, c10, c9, c8, c7, c6, c5, c4, c3, c2, c1, c0 = _TAYLOR
    r2 = r * r
    even = c0 + r2 * (c2 + r2 * (c4 + r2 * (c6 + r2 * (c8 + r2 * c10))))
    odd = c1 + r2 * (c3 + r2 * (c5 + r2 * (c7 + r2 * (c9 + r2 * c11))))
    return as_exponent(rounded) * (even + r * odd)


@inner
def clear(table: Numbers, rows: int, width: int) -> None:
    for i in range(rows * width):
        table.batches[i] = 0.0


@inner
def add_scaled(out: Numbers, factor: float, vector: Numbers, width: int) -> None:
    for i in range(width):
        out.batches[i] += factor * vector.batches[i]


@inner
def dot(left: Numbers, right: Numbers, width: int) -> float:
    products = batch_of(0.0)
    for i in range(width):
        products += left.batches[i] * right.batches[i]
    return total(products)


@inner
def times(symmetric: Numbers, vector: Numbers, out: Numbers, size: int, width: int) -> None:
    for i in range(width):
        product = batch_of(0.0)
        for j in range(size):
            product += vector[j] * symmetric.batches[j, i]
        out.batches[i] = product


@inner
def add_tile(
    out: Numbers, row: int, column: int, strip: Batches, values: Batches, first: int, slot: int, count: int
) -> None:
    """Add nine dot products to ``out``: of the strip's three columns with three of ``values``, from ``slot`` on.

    They run over ``count`` rows of batches, which in ``values`` start at ``first``. Nine sums in registers
    need only six loads, which keeps the multipliers busy.
    """
    left, right, start = strip.registers, values.registers, slot * REGISTERS
    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = register_of(0.0)
    for b in range(count):
        for i in range(REGISTERS):
            a0, a1, a2 = left[b, i], left[b, i + REGISTERS], left[b, i + 2 * REGISTERS]
            x = right[first + b, start + i]
            s00, s10, s20 = s00 + a0 * x, s10 + a1 * x, s20 + a2 * x
            x = right[first + b, start + i + REGISTERS]
            s01, s11, s21 = s01 + a0 * x, s11 + a1 * x, s21 + a2 * x
            x = right[first + b, start + i + 2 * REGISTERS]
            s02, s12, s22 = s02 + a0 * x, s12 + a1 * x, s22 + a2 * x
    _add_three(out, row, column, s00, s01, s02)
    _add_three(out, row + 1, column, s10, s11, s12)
    _add_three(out, row + 2, column, s20, s21, s22)


@inlined
def _add_three(out: Numbers, row: int, column: int, first: Lanes, second: Lanes, third: Lanes) -> None:
    out[row, column] += total(first)
    out[row, column + 1] += total(second)
    out[row, column + 2] += total(third)


@inner
def invert(matrix: Numbers, size: int, width: int, spare: Numbers) -> int:
    """Invert a positive definite matrix in place, by Goodnight's sweep operator. ``spare`` has two rows.

    Returns -1, or the first column that the columns before it reproduce to rounding error.
    """
    rows = matrix.batches
    for j in range(size):
        spare[0, j] = matrix[j, j]
    for k in range(size):
        pivot = matrix[k, k]
        if not pivot > 1e-12 * spare[0, k]:
            return k
        scale = 1.0 / pivot
        for j in range(size):
            spare[1, j] = matrix[j, k]
        for i in range(width):
            pivot_row = rows[k, i] * scale
            for j in range(size):
                rows[j, i] -= spare[1, j] * pivot_row
            rows[k, i] = pivot_row
        for j in range(size):
            matrix[j, k] = -scale * spare[1, j]
        matrix[k, k] = scale
    return -1
