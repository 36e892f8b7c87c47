"""Explicit vectors for Numba. LLVM lowers them to AVX2, AVX-512 or NEON.

Vectors take `+`, `-`, `*`, `/` and `>`, and round after every operation, as torch does. Offsets are
flat, in elements. Under `NUMBA_BOUNDSCHECK=1` both ends of every access are checked.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from evospike.checks import Floats

LANES = 8  # Layers are padded to a multiple of this, so one vector's spikes fill one byte.
CACHE_LINE = 16  # In floats.

_I1, _I8, _I32, _I64 = map(ir.IntType, (1, 8, 32, 64))
_ELEMENTS = {"float": ir.FloatType(), "flag": _I1, "count": _I32}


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


@intrinsic(prefer_literal=True)
def load_each(_: Any, array: Any, offset: Any, pitch: Any, count: Any, lanes: Any) -> Any:
    """A tuple of `count` vectors, each `pitch` further on. `count` and `lanes` are constants."""
    vectors = types.UniTuple(_Vector("float", lanes.literal_value), count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        offsets = (builder.add(args[1], builder.mul(args[2], _I64(n))) for n in range(len(vectors)))
        places = (
            _pointer(context, builder, signature, (args[0], at), vectors.dtype.llvm)
            for at in offsets
        )
        return context.make_tuple(builder, vectors, [builder.load(at, align=4) for at in places])

    return vectors(array, types.intp, types.intp, count, lanes), emit


@intrinsic
def load_some(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Up to `LANES` floats or doubles at an offset, as floats. Lanes from `count` on are zero."""
    vector = _Vector("float", LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_data_type(array.dtype)
        used = builder.select(builder.icmp_signed("<", args[2], _I64(LANES)), args[2], _I64(LANES))
        last = builder.add(args[1], builder.sub(used, _I64(1)))
        _pointer(context, builder, signature, (args[0], last), ir.VectorType(element, 1))
        first = _pointer(context, builder, signature, args, ir.VectorType(element, 1))
        wide, lanes = ir.VectorType(element, LANES), _Vector("count", LANES)
        limit = _spread(builder, builder.trunc(used, _I32), lanes)
        mask = builder.icmp_signed("<", lanes.llvm(list(range(LANES))), limit)
        operands = [builder.bitcast(first, wide.as_pointer()), _I32(4), mask, wide(None)]
        kind = ir.FunctionType(wide, [operand.type for operand in operands])
        name = f"llvm.masked.load.v{LANES}{element.intrinsic_name}.p0"
        loaded = builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)
        return loaded if wide == vector.llvm else builder.fptrunc(loaded, vector.llvm)

    return vector(array, types.intp, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args, vector.llvm), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """`value` in every lane. `lanes` is a constant."""
    vector = _Vector("float", lanes.literal_value)
    return vector(types.float32, lanes), lambda _, builder, __, args: _spread(
        builder, args[0], vector
    )


def _spread(builder: Any, value: Any, vector: _Vector) -> Any:
    first = builder.insert_element(vector.llvm(None), value, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, vector.lanes)(None))


def _define(operators: list[Any], instruction: str) -> None:
    """Lets the operators take two equal vectors, or floats and a number for every lane."""

    def result_type(a: Any, b: Any) -> Any:
        vectors = {side for side in (a, b) if not isinstance(side, types.Number)}
        if len(vectors) != 1 or not isinstance(vector := vectors.pop(), _Vector):
            return None
        return _Vector("flag", vector.lanes) if instruction == ">" else vector

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = next(side for side in signature.args if isinstance(side, _Vector))
        a, b = (
            value
            if side == vector
            else _spread(builder, context.cast(builder, value, side, types.float32), vector)
            for side, value in zip(signature.args, args, strict=True)
        )
        if instruction == ">":
            return builder.fcmp_ordered(">", a, b)
        return getattr(builder, "f" * (vector.element == "float") + instruction)(a, b)

    for function in operators:
        type_callable(function)(lambda _: result_type)
        for sides in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
            lower_builtin(function, *sides)(emit)


_define([operator.add, operator.iadd], "add")
_define([operator.sub, operator.isub], "sub")
_define([operator.mul], "mul")
_define([operator.truediv], "div")
_define([operator.gt], ">")


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the processor can."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(args[0], args[1], flags=["contract"])
        return builder.fadd(product, args[2], flags=["contract"])

    return a(a, a, a), emit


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


@intrinsic
def to_counts(_: Any, floats: Any) -> Any:
    """The whole part of each lane."""
    counts = _Vector("count", floats.lanes)
    return counts(floats), lambda _, builder, __, args: builder.fptosi(args[0], counts.llvm)


@intrinsic
def to_floats(_: Any, counts: Any) -> Any:
    floats = _Vector("float", counts.lanes)
    return floats(counts), lambda _, builder, __, args: builder.sitofp(args[0], floats.llvm)


@intrinsic
def count(_: Any, counts: Any, flags: Any) -> Any:
    """`counts`, with one more in each flagged lane."""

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


@intrinsic(prefer_literal=True)
def load_bits(_: Any, array: Any, offset: Any, floats: Any) -> Any:
    """The bits of one or two floats at an offset, as an integer. `floats` is a constant."""
    words, bits = ir.VectorType(_I32, floats.literal_value), ir.IntType(32 * floats.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(
            _pointer(context, builder, signature, args, words), bits.as_pointer()
        )
        return builder.zext(builder.load(pointer, align=4), _I64)

    return types.int64(array, types.intp, floats), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The index of the lowest set bit of a non-zero integer."""
    return bits(bits), lambda _, builder, __, args: builder.cttz(args[0], _I1(1))
