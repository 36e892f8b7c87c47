"""Explicit vectors for Numba. LLVM lowers them to AVX2, AVX-512 or NEON.

Offsets are flat, in elements. Under `NUMBA_BOUNDSCHECK=1` both ends of every access are checked.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from evospike.checks import Floats

LANES = 8  # Layers are padded to a multiple of this, so one vector's spikes fill one byte.
CACHE_LINE = 16  # In floats.

_I1, _I8, _I32, _I64 = map(ir.IntType, (1, 8, 32, 64))
_ELEMENTS = {"float": ir.FloatType(), "flag": _I1, "count": _I8}


def aligned_zeros(rows: int, columns: int) -> Floats:
    """A matrix whose rows start on cache lines, and may be a little longer than asked."""
    columns = round_up(columns, CACHE_LINE)
    flat = np.zeros(rows * columns + CACHE_LINE, np.float32)
    start = -flat.ctypes.data // flat.itemsize % CACHE_LINE
    return flat[start : start + rows * columns].reshape(rows, columns)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class _Vector(types.Type):
    def __init__(self, element: str, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"{element}x{lanes}")

    @property
    def llvm(self) -> Any:
        return ir.VectorType(_ELEMENTS[self.element], self.lanes)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    """The address of a vector, from a call that begins with an array and an offset."""
    array, offset = context.make_array(signature.args[0])(context, builder, args[0]), args[1]
    if context.enable_boundscheck:
        for end in (offset, builder.add(offset, offset.type(vector.count - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """The floats at an offset. `lanes` is a constant."""
    vector = _Vector("float", lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, vector.llvm), align=4)

    return vector(array, types.intp, lanes), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args, vector.llvm), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """`value` in every lane. `lanes` is a constant."""
    vector = _Vector("float", lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(vector.llvm(None), args[0], _I32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_I32, vector.lanes)(None))

    return vector(types.float32, lanes), emit


def _arithmetic(instruction: str) -> Any:
    """Rounds after every operation, as torch does."""

    def typed(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda _, builder, __, args: getattr(builder, instruction)(*args)

    return intrinsic(typed)


add, subtract, multiply = _arithmetic("fadd"), _arithmetic("fsub"), _arithmetic("fmul")


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the processor can."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(args[0], args[1], flags=["contract"])
        return builder.fadd(product, args[2], flags=["contract"])

    return a(a, a, a), emit


@intrinsic
def above(_: Any, a: Any, b: Any) -> Any:
    """Flags for the lanes where a > b."""
    flags = _Vector("flag", a.lanes)
    return flags(a, a), lambda _, builder, __, args: builder.fcmp_ordered(">", *args)


@intrinsic
def where(_: Any, flags: Any, a: Any, b: Any) -> Any:
    return a(flags, a, a), lambda _, builder, __, args: builder.select(*args)


@intrinsic
def store_flags(_: Any, array: Any, offset: Any, flags: Any) -> Any:
    """Stores flags in an array of bytes, lane i in bit i."""
    packed = ir.VectorType(_I8, flags.lanes // 8)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, signature, args, packed)
        builder.store(builder.bitcast(args[2], packed), pointer, align=1)

    return types.void(array, types.intp, flags), emit


@intrinsic(prefer_literal=True)
def no_counts(_: Any, lanes: Any) -> Any:
    counts = _Vector("count", lanes.literal_value)
    return counts(lanes), lambda *_: counts.llvm(None)


@intrinsic
def count(_: Any, counts: Any, flags: Any) -> Any:
    """`counts`, with one more in each flagged lane. A lane holds up to 255."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.add(args[0], builder.zext(args[1], counts.llvm))

    return counts(counts, flags), emit


@intrinsic
def tally(_: Any, totals: Any, offset: Any, counts: Any) -> Any:
    """Adds `counts` to an int64 array."""
    wide = ir.VectorType(_I64, counts.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, signature, args, wide)
        total = builder.add(builder.load(pointer, align=8), builder.zext(args[2], wide))
        builder.store(total, pointer, align=8)

    return types.void(totals, types.intp, counts), emit


@intrinsic
def load_bits(_: Any, array: Any, offset: Any) -> Any:
    """The two floats at an offset, as 64 bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, signature, args, ir.VectorType(_I32, 2))
        return builder.bitcast(builder.load(pointer, align=4), _I64)

    return types.int64(array, types.intp), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The index of the lowest set bit of a non-zero integer."""
    return bits(bits), lambda _, builder, __, args: builder.cttz(args[0], _I1(1))
