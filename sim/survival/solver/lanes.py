"""Lanes: several numbers on which compiled code does the same arithmetic at once.

The processor's vector instructions do that. LLVM can find them in a plain loop, but it is slow to compile
one, and the checks that it puts round a short loop take longer than the loop. Lanes come in two lengths: a
*register*, and a *batch* of four registers, which gives the processor four sums to work on while each waits.
"""

import operator
from typing import Any, Protocol

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import codegen, types
from numba.extending import models, register_model

from sim.survival.solver.compiling import define

_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
_OFFERED = (codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES).split(",")
REGISTER = 8 if "+avx512f" in _OFFERED else 4 if "+avx" in _OFFERED else 2
REGISTERS = 4
BATCH = REGISTERS * REGISTER


class Lanes(Protocol):
    """A number on either side of an operator stands for that number in every lane."""

    def __add__(self, other: "Lanes | float") -> "Lanes": ...
    def __sub__(self, other: "Lanes | float") -> "Lanes": ...
    def __mul__(self, other: "Lanes | float") -> "Lanes": ...
    def __truediv__(self, other: "Lanes | float") -> "Lanes": ...
    def __radd__(self, other: float) -> "Lanes": ...
    def __rsub__(self, other: float) -> "Lanes": ...
    def __rmul__(self, other: float) -> "Lanes": ...
    def __rtruediv__(self, other: float) -> "Lanes": ...


def batch_of(value: float) -> Lanes:
    """A batch with this value in every lane."""
    raise NotImplementedError("only compiled code has lanes")


def register_of(value: float) -> Lanes:
    """A register with this value in every lane."""
    raise NotImplementedError("only compiled code has lanes")


def positions() -> Lanes:
    """The batch 0, 1, 2, and so on."""
    raise NotImplementedError("only compiled code has lanes")


def if_less(
    left: Lanes | float, right: Lanes | float, then: Lanes | float, otherwise: Lanes | float
) -> Lanes:
    """Lane by lane, ``then if left < right else otherwise``."""
    raise NotImplementedError("only compiled code has lanes")


def total(lanes: Lanes) -> float:
    """The sum of the lanes."""
    raise NotImplementedError("only compiled code has lanes")


def as_exponent(lanes: Lanes) -> Lanes:
    """Move the last twelve bits of each number to the front, where a float keeps its sign and exponent."""
    raise NotImplementedError("only compiled code has lanes")


class LanesType(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes{count}")


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.count))  # type: ignore[no-untyped-call]


BATCH_TYPE, REGISTER_TYPE = LanesType(BATCH), LanesType(REGISTER)
POSITIONS = ir.VectorType(ir.DoubleType(), BATCH)([float(i) for i in range(BATCH)])


def converted(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    """Emit a cast, in which a number may become lanes."""
    if not isinstance(wanted, LanesType) or kind == wanted:
        return context.cast(builder, value, kind, wanted)
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(context.get_value_type(wanted)(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), wanted.count)(None))


def _shared_type(*kinds: Any) -> Any:
    others = {kind for kind in kinds if not isinstance(kind, types.Number)}
    return others.pop() if others in ({BATCH_TYPE}, {REGISTER_TYPE}) else None


def _on_lanes(instructions: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return instructions(builder, *(converted(context, builder, *p, signature.return_type) for p in pairs))

    return emit


def _select(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


def _shift(builder: Any, lanes: Any) -> Any:
    bits = ir.VectorType(ir.IntType(64), lanes.type.count)
    return builder.bitcast(builder.shl(builder.bitcast(lanes, bits), bits([52] * bits.count)), lanes.type)


def _add_halves(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    (lanes,) = args
    while half := lanes.type.count // 2:
        places = ir.VectorType(ir.IntType(32), half)
        low, high = (builder.shuffle_vector(lanes, lanes, places([*range(i, i + half)])) for i in (0, half))
        lanes = builder.fadd(low, high)
    return builder.extract_element(lanes, ir.IntType(32)(0))


_OPERANDS = (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        define(_operator, _shared_type, _on_lanes(getattr(ir.IRBuilder, _instruction)), *_OPERANDS)
define(batch_of, lambda value: BATCH_TYPE, _on_lanes(lambda builder, lanes: lanes))
define(register_of, lambda value: REGISTER_TYPE, _on_lanes(lambda builder, lanes: lanes))
define(positions, lambda: BATCH_TYPE, lambda *_: POSITIONS)
define(if_less, _shared_type, _on_lanes(_select))
define(as_exponent, _shared_type, _on_lanes(_shift))
define(total, lambda lanes: types.float64, _add_halves)
