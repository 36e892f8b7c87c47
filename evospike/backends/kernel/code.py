"""Writes LLVM's code by running Python: each operation on a `Value` adds an instruction.

Plain Python therefore runs once, while the code is written, and leaves no trace: `range` unrolls,
and `if` chooses what to write. What happens in the compiled code is said with `loop` and `when`.
"""

import math
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from evospike.model import ops
from evospike.model.ops import Symbol, operator

# The kinds of number. An operation on two of them gives the later one.
KINDS = FLAG, BYTE, _, INT32, INT, FLOAT, DOUBLE = [
    "i1",
    "i8",
    "i16",
    "i32",
    "i64",
    "float",
    "double",
]

_ON_INTEGERS = {"+": "add", "-": "sub", "*": "mul", "//": "udiv", "%": "urem"}
_ON_BITS = {"&": "and", "|": "or", "^": "xor", "<<": "shl", ">>": "lshr"}
_ON_FLOATS = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_COMPARISONS = {  # For integers, and for floats.
    "<": ("slt", "olt"),
    "<=": ("sle", "ole"),
    ">": ("sgt", "ogt"),
    ">=": ("sge", "oge"),
    "==": ("eq", "oeq"),
    "!=": ("ne", "une"),
}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor"}


@dataclass
class Listing:
    """The function that is being written."""

    definitions: dict[str, None] = field(default_factory=dict)  # Stand outside it, once each.
    variables: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=count)


listing: ContextVar[Listing] = ContextVar("the code that evospike is writing")


def write(line: str) -> None:
    listing.get().lines.append(line)


def emit(instruction: str, kind: str = "ptr", lanes: int = 1) -> "Value":
    """Writes an instruction, and gives its result."""
    result = Value(f"%v{next(listing.get().numbers)}", kind, lanes)
    write(f"{result.name} = {instruction}")
    return result


def type_of(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


def bits_of(kind: str) -> int:
    return {FLOAT: 32, DOUBLE: 64}.get(kind) or int(kind[1:])


class Value(Symbol):
    """A number in compiled code, or a vector of them. Numbers mix with vectors as in NumPy.

    Floats round after every operation, as torch's do. Doubles may fuse a product with a sum.
    """

    def __init__(self, name: str, kind: str, lanes: int = 1) -> None:
        self.name, self.kind, self.lanes = name, kind, lanes
        self.type = type_of(kind, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __floordiv__, __mod__, __xor__ = operator("//"), operator("%"), operator("^")
    __lshift__, __rlshift__ = operator("<<"), operator("<<", reflected=True)
    __rshift__ = operator(">>")

    def apply(self, name: str, *operands: Any) -> Any:
        if name == "where":
            lanes = max(getattr(operand, "lanes", 1) for operand in operands)
            flags, (a, b) = _flags(operands[0]), _alike(*operands[1:], lanes=lanes)
            return emit(f"select {flags}, {a}, {b}", a.kind, lanes)
        if name in _INTRINSICS:
            return intrinsic(_INTRINSICS[name], self)
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](self)
        a, b = _alike(*operands, least=FLAG if name in _ON_BITS else BYTE)
        is_float = a.kind in (FLOAT, DOUBLE)
        if name in _COMPARISONS:
            test = f"{'fcmp' if is_float else 'icmp'} {_COMPARISONS[name][is_float]}"
            return emit(f"{test} {a}, {b.name}", FLAG, a.lanes)
        instruction = _ON_FLOATS[name] if is_float else (_ON_INTEGERS | _ON_BITS)[name]
        return emit(
            f"{instruction}{' contract' * (a.kind == DOUBLE)} {a}, {b.name}", a.kind, a.lanes
        )

    def to(self, kind: str) -> "Value":
        """The same number as another kind. Short integers have no sign."""
        if kind == self.kind:
            return self
        is_wider = KINDS.index(kind) > KINDS.index(self.kind)
        match self.kind in (FLOAT, DOUBLE), kind in (FLOAT, DOUBLE):
            case True, True:
                instruction = "fpext" if is_wider else "fptrunc"
            case True, False:
                instruction = "fptosi"
            case False, True:
                instruction = "uitofp" if self.kind == FLAG else "sitofp"
            case _:
                instruction = "zext" if is_wider else "trunc"
        return emit(f"{instruction} {self} to {type_of(kind, self.lanes)}", kind, self.lanes)

    def reinterpret(self, kind: str, lanes: int) -> "Value":
        """The same bits as another type."""
        return emit(f"bitcast {self} to {type_of(kind, lanes)}", kind, lanes)

    def packed(self) -> "Value":
        """Flags as an integer, with lane i in bit i."""
        return self.reinterpret(f"i{self.lanes}", 1).to(INT)

    def unpacked(self, lanes: int) -> "Value":
        """The reverse of `packed`."""
        return self.to(f"i{lanes}").reinterpret(FLAG, lanes)


def value(number: Any, kind: str = INT, lanes: int = 1) -> Value:
    """A Python number or a `Value`, as that kind, in every lane."""
    if isinstance(number, Value):
        number = number.to(kind)
        if number.lanes == lanes:
            return number
        vector = type_of(kind, lanes)
        first = emit(f"insertelement {vector} poison, {number}, i32 0", kind, lanes)
        return emit(f"shufflevector {first}, {first}, <{lanes} x i32> zeroinitializer", kind, lanes)
    if kind in (FLOAT, DOUBLE):
        text = "0x" + struct.pack(">d", np.float32(number) if kind == FLOAT else number).hex()
    else:
        text = str(int(number))
    return Value(text if lanes == 1 else f"splat ({kind} {text})", kind, lanes)


def lane_numbers(lanes: int) -> Value:
    """0, 1, 2 and so on."""
    numbers = ", ".join(f"i32 {lane}" for lane in range(lanes))
    return Value(f"<{numbers}>" if lanes > 1 else "0", INT32, lanes)


def transposed(vectors: list[Value]) -> list[Value]:
    """The columns of a square whose rows are these vectors. Their number is a power of 2."""
    size = len(vectors)

    def zipped(a: Value, b: Value, first: int) -> Value:
        order = ", ".join(f"i32 {first + lane // 2 + lane % 2 * size}" for lane in range(size))
        return emit(f"shufflevector {a}, {b}, <{size} x i32> <{order}>", a.kind, size)

    for _ in range(size.bit_length() - 1):
        pairs = zip(vectors[: size // 2], vectors[size // 2 :], strict=True)
        vectors = [zipped(a, b, first) for a, b in pairs for first in (0, size // 2)]
    return vectors


def _alike(*operands: Any, lanes: int = 1, least: str = FLAG) -> list[Value]:
    """Python numbers take the type of the values beside them, where it can hold them."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    kind = max((item.kind for item in values), key=KINDS.index, default=INT)
    if KINDS.index(kind) < KINDS.index(least):
        kind = INT
    if kind != FLOAT and any(isinstance(operand, float) for operand in operands):
        kind = DOUBLE
    lanes = max([lanes, *(item.lanes for item in values)])
    return [value(operand, kind, lanes) for operand in operands]


def _flags(condition: Any) -> Value:
    if not isinstance(condition, Value):
        return value(bool(condition), FLAG)
    return condition if condition.kind == FLAG else condition != 0


def intrinsic(name: str, *operands: Value) -> Value:
    """Calls one of LLVM's own functions, whose result is of its first operand's type."""
    first = operands[0]
    element = f"f{bits_of(first.kind)}" if first.kind in (FLOAT, DOUBLE) else first.kind
    function = f"{first.type} @llvm.{name}.{f'v{first.lanes}' * (first.lanes > 1)}{element}"
    listing.get().definitions[f"declare {function}({', '.join(o.type for o in operands)})"] = None
    return emit(f"call {function}({', '.join(map(str, operands))})", first.kind, first.lanes)


def multiply_add(a: Any, b: Any, c: Any) -> Value:
    """a * b + c, fused where the processor can."""
    return intrinsic("fmuladd", *_alike(a, b, c))


def _exp(x: Value) -> Value:
    """2 to a whole power, times a short series for what is left. It is off by a few roundings."""
    is_double = x.kind == DOUBLE
    integer, fraction, bias, terms = (INT, 52, 1023, 14) if is_double else (INT32, 23, 127, 8)
    x = ops.clip(x, -1.3 * bias, 1.3 * bias)  # Beyond, it is 0 or infinite.
    power = ops.floor(x * math.log2(math.e) + 0.5)
    rest = x - power * 0.693359375 + power * 2.1219444005469057e-4  # The two parts of ln 2.
    result: Any = 1 / math.factorial(terms - 1)
    for k in reversed(range(terms - 1)):
        result = multiply_add(result, rest, 1 / math.factorial(k))
    exponents = ops.where(power == power, power + 2 * bias, 0).to(INT32).to(integer)
    for exponent in (exponents >> 1, exponents - (exponents >> 1)):  # Neither half overflows.
        result *= (exponent << fraction).reinterpret(x.kind, x.lanes)
    return result


def _tanh(x: Value) -> Value:
    square = x * x  # Near zero, the usual formula would lose its digits.
    series = x + x * square * (
        -1 / 3 + square * (2 / 15 + square * (square * (62 / 2835) - 17 / 315))
    )
    return ops.where(square < 0.06, series, 1 - 2 / (_exp(2 * x) + 1))


_FUNCTIONS: dict[str, Callable[[Value], Value]] = {
    "exp": _exp,
    "tanh": _tanh,
    "fire": lambda x: (x > 0).to(x.kind),
}


class Variable:
    """A `Value` that loops and branches may change."""

    def __init__(self, first: Any) -> None:
        self._like = first if isinstance(first, Value) else value(first)
        self._place = reserve(self._like.type)
        self.value = first

    @property
    def value(self) -> Value:
        return emit(f"load {self._like.type}, {self._place}", self._like.kind, self._like.lanes)

    @value.setter
    def value(self, new: Any) -> None:
        write(f"store {value(new, self._like.kind, self._like.lanes)}, {self._place}")


def reserve(type: str) -> Value:
    """The address of room on the stack."""
    place = Value(f"%v{next(listing.get().numbers)}", "ptr")
    listing.get().variables.append(f"{place.name} = alloca {type}")
    return place


def _label() -> str:
    return f"b{next(listing.get().numbers)}"


@contextmanager
def when(condition: Any) -> Iterator[None]:
    """The compiled `if`."""
    inside, after = _label(), _label()
    write(f"br {_flags(condition)}, label %{inside}, label %{after}\n{inside}:")
    yield
    write(f"br label %{after}\n{after}:")


@contextmanager
def forever() -> Iterator[None]:
    """The compiled `while True`. Only `finish` ends it."""
    top = _label()
    write(f"br label %{top}\n{top}:")
    yield
    write(f"br label %{top}\n{_label()}:")


@contextmanager
def until(condition: Callable[[], Any]) -> Iterator[None]:
    """The compiled `while not condition()`."""
    top = _label()
    write(f"br label %{top}\n{top}:")
    with when(condition() == 0):
        yield
        write(f"br label %{top}\n{_label()}:")


def loop(start: Any, stop: Any = None, step: Any = 1) -> Iterator[Any]:
    """The compiled `range`, whose body is written once. Where no code is written, a plain one."""
    start, stop = (0, start) if stop is None else (start, stop)
    if listing.get(None) is None:
        yield from range(start, stop, step)
        return
    counter, top = Variable(start), _label()
    write(f"br label %{top}\n{top}:")
    index = counter.value
    with when(index < stop):
        yield index
        counter.value = index + step
        write(f"br label %{top}\n{_label()}:")


def finish(result: Any = 0) -> None:
    """The compiled `return`, of an integer."""
    write(f"ret {value(result)}\n{_label()}:")
