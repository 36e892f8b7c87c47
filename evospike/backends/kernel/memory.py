"""Arrays as compiled code sees them. Under `NUMBA_BOUNDSCHECK=1` every access is checked."""

from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any, ClassVar, Self, TypeVar

import numba

from evospike.backends.kernel import code
from evospike.backends.kernel.code import FLAG, INT, Value, bits_of, emit, type_of, value, write
from evospike.model import ops

IS_CHECKED = bool(numba.config.BOUNDSCHECK)
OUT_OF_BOUNDS = -1  # What a function returns when a check fails.
MOST_WORDS = 48  # That describe a call: an address, and arguments.

Record = TypeVar("Record", bound=tuple[Any, ...])
View = TypeVar("View", bound="Memory")


class Memory:
    """A flat array, from some element on. Reading one integer gives it with 64 bits.

    Args:
        start: The address of element 0.
        limits: The addresses at which the whole array begins and ends.
    """

    kind: ClassVar[str]

    def __init__(self, start: Value, limits: tuple[Value, Value]) -> None:
        self.start, self.limits = start, limits

    @classmethod
    def over(cls, start: Value, size: Any) -> Self:
        """The `size` bytes from an address on."""
        return cls(start, (start, emit(f"getelementptr i8, {start}, {value(size)}")))

    @classmethod
    def local(cls, count: int) -> Self:
        """Room on the stack."""
        return cls.over(
            code.reserve(f"[{count} x {cls.kind}], align 64"), count * bits_of(cls.kind) // 8
        )

    @classmethod
    def constant(cls, numbers: Iterable[int]) -> Self:
        """A table that is part of the code."""
        items, listing = [f"{cls.kind} {number}" for number in numbers], code.listing.get()
        name, content = f"@table{next(listing.numbers)}", ", ".join(items)
        listing.definitions[
            f"{name} = private constant [{len(items)} x {cls.kind}] [{content}], align 64"
        ] = None
        return cls.over(Value(name, "ptr"), len(items) * bits_of(cls.kind) // 8)

    def at(self, index: Any) -> Self:
        """The rest of the array, from this element on."""
        start = emit(f"getelementptr {self.kind}, {self.start}, {value(index)}")
        return type(self)(start, self.limits)

    def pinned(self) -> Self:
        """The same array, at an address that LLVM must use as it is.

        In a loop it would otherwise keep a counter for every address that is derived from this one.
        """
        start = emit(f'call ptr asm "", "=r,0"({self.start}) nounwind memory(none) willreturn')
        return type(self)(start, self.limits)

    def view(self, other: type[View]) -> View:
        """The same bytes as another kind of array."""
        return other(self.start, self.limits)

    def __getitem__(self, index: Any) -> Value:
        return self.load(index, 1).to(INT if self.kind.startswith("i") else self.kind)

    def __setitem__(self, index: Any, new: Any) -> None:
        """Stores a number, or all lanes of a vector."""
        new = value(new, self.kind, getattr(new, "lanes", 1))
        write(f"store {new}, {self._address(index, new.lanes)}, align 1")

    def load(self, index: Any, lanes: int) -> Value:
        address = self._address(index, lanes)
        return emit(f"load {type_of(self.kind, lanes)}, {address}, align 1", self.kind, lanes)

    def load_some(self, index: Any, lanes: int, count: Value) -> Value:
        """A vector whose lanes from `count` on are zero, and are not read."""
        address = self._address(index, ops.minimum(count, lanes))
        used, zero = code.lane_numbers(lanes) < count.to(code.INT32), value(0, self.kind, lanes)
        function = f"{zero.type} @llvm.masked.load.v{lanes}f{bits_of(self.kind)}.p0"
        code.listing.get().definitions[f"declare {function}(ptr, {used.type}, {zero.type})"] = None
        return emit(f"call {function}({address}, {used}, {zero})", self.kind, lanes)

    def store_some(self, index: Any, vector: Value, count: Value) -> None:
        """Stores the lanes before `count`."""
        address = self._address(index, ops.minimum(count, vector.lanes))
        used = code.lane_numbers(vector.lanes) < count.to(code.INT32)
        function = f"void @llvm.masked.store.v{vector.lanes}f{bits_of(self.kind)}.p0"
        declaration = f"declare {function}({vector.type}, ptr, {used.type})"
        code.listing.get().definitions[declaration] = None
        write(f"call {function}({vector}, {address}, {used})")

    def gather(self, index: Any, lanes: int, pitch: Any) -> Value:
        """A vector of elements that lie `pitch` apart."""
        vector = value(0, self.kind, lanes)
        for lane in range(lanes):
            element = self.load(index + lane * pitch, 1)
            vector = emit(f"insertelement {vector}, {element}, i32 {lane}", self.kind, lanes)
        return vector

    def scatter(self, index: Any, vector: Value, pitch: Any) -> None:
        """The reverse of `gather`."""
        for lane in range(vector.lanes):
            self[index + lane * pitch] = emit(f"extractelement {vector}, i32 {lane}", vector.kind)

    def _address(self, index: Any, count: Any) -> Value:
        first = self.at(index)
        if IS_CHECKED:
            before = emit(f"icmp ult {first.start}, {self.limits[0].name}", FLAG)
            beyond = emit(f"icmp ugt {first.at(count).start}, {self.limits[1].name}", FLAG)
            with code.when(before | beyond):
                code.finish(OUT_OF_BOUNDS)
        return first.start


class Bytes(Memory):
    kind = code.BYTE


class Int32s(Memory):
    kind = code.INT32


class Ints(Memory):
    kind = INT

    def record(self, fields: Callable[..., Record], index: Any = 0) -> Record:
        """One row of a table of these named tuples."""
        size = len(fields._fields)  # type: ignore[attr-defined]
        return fields(*(self[index * size + position] for position in range(size)))

    def records(self, *kinds: Any) -> list[Any]:
        """Named tuples of these kinds, which follow one another."""
        starts = accumulate((len(kind._fields) for kind in kinds), initial=0)
        return [self.at(start).record(kind) for start, kind in zip(starts, kinds, strict=False)]

    def take_number(self) -> Value:
        """The first element, which is raised by one. Threads may do so at the same time."""
        return emit(f"atomicrmw add {self._address(0, 1)}, i64 1 acq_rel", INT)

    def latest(self) -> Value:
        """The first element, as any thread has left it."""
        return emit(f"load atomic i64, {self._address(0, 1)} acquire, align 8", INT)

    def publish(self, number: Any) -> None:
        """Sets the first element. A thread that sees it also sees what was written before."""
        write(f"store atomic {value(number)}, {self._address(0, 1)} release, align 8")


class Float32s(Memory):
    kind = code.FLOAT


class Doubles(Memory):
    kind = code.DOUBLE


def call_unchecked(address: Value, *words: Value) -> Value:
    """Calls any function of integers and addresses. It may ignore the last arguments."""
    function = emit(f"inttoptr {address} to ptr")
    return emit(f"call i64 {function.name}({', '.join(map(str, words))})", INT)


def call_words(words: Ints) -> Value:
    """Makes the call that `Function.words` describes, given room for `MOST_WORDS`."""
    return call_unchecked(*(words[number] for number in range(MOST_WORDS)))


def call(address: Value, *arguments: Memory | Value) -> Value:
    """Calls the compiled function at an address. It may ignore the last arguments."""
    passed = []
    for item in arguments:
        passed.append(item.start if isinstance(item, Memory) else item)
        if IS_CHECKED and isinstance(item, Memory):  # Each array is then followed by its size.
            start, end = (emit(f"ptrtoint {at} to i64", INT) for at in (item.start, item.limits[1]))
            passed.append(end - start)
    result = call_unchecked(address, *passed)
    if IS_CHECKED:
        with code.when(result == OUT_OF_BOUNDS):
            code.finish(OUT_OF_BOUNDS)
    return result
