"""Tables: the arrays of compiled code, which can be read as numbers or as lanes.

A table is an address and the distance between its rows, and nothing more. It has no shape and no negative
indices, and no index is checked. That makes it several times quicker to compile than a NumPy array.
"""

import operator
from typing import Any, Protocol, TypeVar

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model
from numpy.typing import NDArray

from sim.survival.solver.compiling import define, inlined, inner
from sim.survival.solver.lanes import (
    BATCH,
    BATCH_TYPE,
    POSITIONS,
    REGISTER_TYPE,
    Lanes,
    converted,
    if_less,
    positions,
)

T = TypeVar("T")


class Table(Protocol[T]):
    """``table[row, column]`` is a cell, and ``table[column]`` a cell of the first row.

    The attributes are the same memory, with another kind of cell.
    """

    numbers: "Table[float]"
    integers: "Table[int]"
    batches: "Table[Lanes]"
    registers: "Table[Lanes]"

    def __getitem__(self, index: int | tuple[int, int]) -> T: ...
    def __setitem__(self, index: int | tuple[int, int], value: T | float) -> None: ...


Numbers = Table[float]
Integers = Table[int]
Batches = Table[Lanes]
Pool = Integers


def table_of(array: NDArray[Any]) -> Table[Any]:
    """The memory of a C-contiguous array."""
    raise NotImplementedError("only compiled code has tables")


def read_batch(table: Numbers, row: int, b: int, length: int) -> Lanes:
    """Batch b of a row that is not padded. Lanes after the row's ``length`` numbers hold zero."""
    raise NotImplementedError("only compiled code has tables")


def write_batch(table: Numbers, row: int, b: int, length: int, lanes: Lanes) -> None:
    """Write batch b of a row that is not padded, as far as its ``length`` numbers reach."""
    raise NotImplementedError("only compiled code has tables")


def _table_at(address: int, stride: int) -> Integers:
    raise NotImplementedError("only compiled code has tables")


class _TableType(types.Type):
    def __init__(self, cell: Any) -> None:
        self.cell = cell
        super().__init__(f"Table({cell})")


_WORD, _BYTE = ir.IntType(64), ir.IntType(8)
_PARTS = ir.LiteralStructType([_BYTE.as_pointer(), _WORD])
_CELLS = {
    "numbers": types.float64,
    "integers": types.int64,
    "batches": BATCH_TYPE,
    "registers": REGISTER_TYPE,
}


@register_model(_TableType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _TableType) -> None:
        super().__init__(manager, kind, _PARTS)  # type: ignore[no-untyped-call]


@infer_getattr
class _Views(AttributeTemplate):
    key = _TableType

    def generic_resolve(self, table: _TableType, name: str) -> Any:  # type: ignore[override]
        return _TableType(_CELLS[name]) if name in _CELLS else None


def _join(builder: Any, pointer: Any, stride: Any) -> Any:
    return builder.insert_value(builder.insert_value(_PARTS(ir.Undefined), pointer, 0), stride, 1)


def _from_array(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    pointer = builder.bitcast(array.data, _BYTE.as_pointer())
    return _join(builder, pointer, builder.extract_value(array.strides, 0))


def _from_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _join(builder, builder.inttoptr(args[0], _BYTE.as_pointer()), args[1])


def _cell_type(table: Any, index: Any) -> Any:
    is_indexed = isinstance(table, _TableType) and index in (types.int64, types.UniTuple(types.int64, 2))
    return table.cell if is_indexed else None


def _cell(builder: Any, kind: Any, table: Any, row: Any, column: Any) -> Any:
    """Emit the address of a cell of this LLVM type."""
    offset = builder.mul(row, builder.extract_value(table, 1))
    start = builder.gep(builder.extract_value(table, 0), [offset], inbounds=True)
    return builder.gep(builder.bitcast(start, kind.as_pointer()), [column], inbounds=True)


def _indexed(context: Any, builder: Any, signature: Any, table: Any, index: Any) -> Any:
    place = (_WORD(0), index) if index.type == _WORD else cgutils.unpack_tuple(builder, index)
    return _cell(builder, context.get_data_type(signature.args[0].cell), table, *place)


def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = _indexed(context, builder, signature, *args)
    return context.data_model_manager[signature.return_type].from_data(
        builder, builder.load(pointer, align=1)
    )


def _write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer = _indexed(context, builder, signature, *args[:2])
    cell = signature.args[0].cell
    value = converted(context, builder, args[2], signature.args[2], cell)
    builder.store(context.data_model_manager[cell].as_data(builder, value), pointer, align=1)
    return context.get_dummy_value()


def _masked(builder: Any, action: str, returned: Any, *args: Any) -> Any:
    kind = ir.FunctionType(returned, [argument.type for argument in args])
    name = f"llvm.masked.{action}.v{BATCH}f64.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _unpadded(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit ``read_batch`` or ``write_batch``. Only a row's last batch pays for a mask."""
    table, row, b, length, *written = args
    kind = context.get_data_type(BATCH_TYPE)
    pointer, left = _cell(builder, kind, table, row, b), builder.sub(length, builder.mul(b, _WORD(BATCH)))
    read = cgutils.alloca_once(builder, kind)
    with builder.if_else(builder.icmp_signed(">=", left, _WORD(BATCH)), likely=True) as (whole, part):
        with whole:
            if written:
                builder.store(*written, pointer, align=1)
            else:
                builder.store(builder.load(pointer, align=1), read)
        with part:
            count = converted(context, builder, left, types.int64, BATCH_TYPE)
            mask = builder.fcmp_ordered("<", POSITIONS, count)
            where = pointer, ir.IntType(32)(1), mask
            if written:
                _masked(builder, "store", ir.VoidType(), *written, *where)
            else:
                builder.store(_masked(builder, "load", kind, *where, kind(None)), read)
    return context.get_dummy_value() if written else builder.load(read)


lower_getattr_generic(_TableType)(lambda context, builder, kind, table, name: table)
define(table_of, lambda array: _TableType(array.dtype) if array.layout == "C" else None, _from_array)
define(_table_at, lambda address, stride: _TableType(types.int64), _from_address)
define(read_batch, lambda *args: BATCH_TYPE, _unpadded)
define(write_batch, lambda *args: types.none, _unpadded)
define(operator.getitem, _cell_type, _read, (_TableType, types.Any))
define(
    operator.setitem,
    lambda table, index, value: None if _cell_type(table, index) is None else types.none,
    _write,
    (_TableType, types.Any, types.Any),
)

_allocate: Any = types.ExternalFunction("PyMem_RawCalloc", types.int64(types.int64, types.int64))
_free: Any = types.ExternalFunction("PyMem_RawFree", types.none(types.int64))
_LINE = 64  # bytes in a line of the cache, on which every row starts
_CHUNK = 16_384  # the least that is asked of the system at a time
_NEWEST, _FREE, _END = range(3)  # a pool's cells. Each allocation starts with the address of the one before.

# glibc returns free memory to the system once it exceeds twice the largest block that has been freed. Each
# replication would then fault the same pages in again. Freeing one large block, untouched, raises that limit.
np.empty(16 << 20, np.uint8)


@inner
def batches_in(count: int) -> int:
    """How many batches hold so many numbers."""
    return (count + (BATCH - 1)) // BATCH


@inlined
def present(b: int, length: int) -> Lanes:
    """One in the lanes of batch b that hold one of ``length`` numbers, and zero after them."""
    return if_less(positions(), length - b * BATCH, 1.0, 0.0)


@inner
def _zero_bytes(count: int) -> int:
    address: int = _allocate(count, 1)
    if address == 0:
        raise MemoryError
    return address


@inner
def new_pool() -> Pool:
    """The owner of the tables that ``zeros`` makes. Release it when the last of them has been read."""
    address = _zero_bytes(32)
    pool = _table_at(address + 8, 0)
    pool[_NEWEST] = address  # the pool is its own oldest allocation
    return pool


@inner
def zeros(pool: Pool, rows: int, columns: int) -> Numbers:
    """A table whose rows are padded to whole batches."""
    stride = batches_in(columns) * (8 * BATCH)
    if pool[_FREE] + rows * stride > pool[_END]:
        length = max(rows * stride, _CHUNK) + _LINE
        address = _zero_bytes(length)
        _table_at(address, 0)[0] = pool[_NEWEST]
        pool[_NEWEST], pool[_FREE], pool[_END] = address, (address + _LINE) & -_LINE, address + length
    start = pool[_FREE]
    pool[_FREE] += rows * stride
    return _table_at(start, stride).numbers


@inner
def release(pool: Pool) -> None:
    address = pool[_NEWEST]
    while address != 0:
        older = _table_at(address, 0)[0]
        _free(address)
        address = older
