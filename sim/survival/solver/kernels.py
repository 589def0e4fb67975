"""Small compiled loops, shaped so that LLVM vectorises them.

They are plain loops because array expressions and ``np.linalg`` multiply numba's compile time, and a
registered run always compiles afresh.
"""

import math
from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np

from sim.arrays import Floats

F = TypeVar("F", bound=Callable[..., object])

# Sums may be reordered, but infinities and NaNs keep their meaning: the solver relies on them.
_OPTIONS = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy", "no_cfunc_wrapper": True}


def entry(function: F) -> F:
    """Compile a function that Python calls, and cache the machine code."""
    return cast(F, numba.jit(cache=True, nogil=True, **_OPTIONS)(function))  # type: ignore[call-overload]


def inner(function: F) -> F:
    """Compile a function that only compiled code calls."""
    return cast(F, numba.jit(no_cpython_wrapper=True, **_OPTIONS)(function))  # type: ignore[call-overload]


def leaf(function: F) -> F:
    """Compile an inner function that allocates nothing, and so need not count references."""
    options = {"_nrt": False, "no_cpython_wrapper": True, **_OPTIONS}
    return cast(F, numba.jit(**options)(function))  # type: ignore[call-overload]


_LOG2 = math.log(2.0)
_TAYLOR = tuple(1.0 / math.factorial(order) for order in range(12))


@leaf
def exponentiate(values: Floats, count: int) -> None:
    """Replace values by their exponentials, to 1e-13, after clipping them to [-200, 700].

    The C library's ``exp`` is a call, which stops vectorisation. This one writes exp(x) as a power of
    two, assembled from its bits, times a Taylor series of the remainder.
    """
    c = _TAYLOR
    for i in range(count):
        x = values[i]
        x = x if x > -200.0 else -200.0
        x = x if x < 700.0 else 700.0
        power = np.rint(x * (1.0 / _LOG2))
        r = x - power * _LOG2
        r2 = r * r
        low = (c[0] + c[1] * r) + r2 * (c[2] + c[3] * r)
        middle = (c[4] + c[5] * r) + r2 * (c[6] + c[7] * r)
        high = (c[8] + c[9] * r) + r2 * (c[10] + c[11] * r)
        scale = np.int64((np.int32(power) + 1023) << 52).view(np.float64)
        values[i] = scale * (low + (r2 * r2) * (middle + (r2 * r2) * high))


@leaf
def fill(out: Floats, value: float, count: int) -> None:
    for i in range(count):
        out[i] = value


@leaf
def add_scaled(out: Floats, factor: float, values: Floats, count: int) -> None:
    if factor != 0.0:
        for i in range(count):
            out[i] += factor * values[i]


@leaf
def dot(left: Floats, right: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


@leaf
def add_tile(out: Floats, left: Floats, row: int, right: Floats, column: int, count: int) -> None:
    """Add the nine dot products of three rows of ``left`` with three rows of ``right`` to ``out``.

    Nine sums in registers need six loads, which keeps the multipliers busy. All three arrays carry
    two spare rows, so a tile may overhang the rows that are wanted.
    """
    a0, a1, a2 = left[row], left[row + 1], left[row + 2]
    b0, b1, b2 = right[column], right[column + 1], right[column + 2]
    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
    for i in range(count):
        s00 += a0[i] * b0[i]
        s01 += a0[i] * b1[i]
        s02 += a0[i] * b2[i]
        s10 += a1[i] * b0[i]
        s11 += a1[i] * b1[i]
        s12 += a1[i] * b2[i]
        s20 += a2[i] * b0[i]
        s21 += a2[i] * b1[i]
        s22 += a2[i] * b2[i]
    for offset, sums in enumerate(((s00, s01, s02), (s10, s11, s12), (s20, s21, s22))):
        target = out[row + offset]
        target[column] += sums[0]
        target[column + 1] += sums[1]
        target[column + 2] += sums[2]


@leaf
def add_strip(out: Floats, left: Floats, right: Floats, column: int, count: int) -> None:
    """One row of a tile, for a last row that would otherwise pay for three."""
    b0, b1, b2 = right[column], right[column + 1], right[column + 2]
    s0 = s1 = s2 = 0.0
    for i in range(count):
        s0 += left[i] * b0[i]
        s1 += left[i] * b1[i]
        s2 += left[i] * b2[i]
    out[column] += s0
    out[column + 1] += s1
    out[column + 2] += s2


@leaf
def invert(matrix: Floats, size: int, pivot_row: Floats, diagonal: Floats) -> int:
    """Invert a positive definite matrix in place, by Goodnight's sweep operator.

    Returns -1, or the first column that the columns before it reproduce to rounding error. Rows may
    be padded with zeros; the last two arguments are scratch space of a row's length.
    """
    width = matrix.shape[1]
    for j in range(size):
        diagonal[j] = matrix[j, j]
    for k in range(size):
        pivot = matrix[k, k]
        if not pivot > 1e-12 * diagonal[k]:
            return k
        scale = 1.0 / pivot
        matrix[k, k] = 1.0
        for j in range(width):
            pivot_row[j] = matrix[k, j] * scale
        for i in range(size):
            factor = matrix[i, k]
            for j in range(width):
                matrix[i, j] -= factor * pivot_row[j]
            matrix[i, k] = -factor * scale  # after the row, whose loads would otherwise wait on this store
        for j in range(width):
            matrix[k, j] = pivot_row[j]
    return -1
