"""What an environment holds, as plain values that can be compared.

A used environment that holds just what a new one does has forgotten its earlier episodes. Unlike
any trial, this also finds a counter whose effect would show only after a thousand of them.
"""

import gc
import random
import sys
from collections import Counter, deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from operator import attrgetter
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from zlib import crc32

import numpy as np

from evospike.checks import as_array

Attribute = tuple[type, str]

_PLAIN = frozenset({type(None), bool, int, float, complex, str, range})
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_INERT = {  # By package, the classes that hold nothing that an episode depends on.
    "gymnasium": {"Space", "EnvSpec"},
    "mujoco": {"MjData"},  # Each reset wipes it.
    "mpe2": {"Action"},  # Each step overwrites it.
    "pygame": {"Surface", "Font", "Clock"},
    "logging": {"Logger"},
    "evospike": {"Task"},  # What a curriculum changes there, the run keeps track of.
    "_thread": {"lock", "RLock"},
}
_PETTINGZOO_NOTE = "_skip_agent_selection"  # A first game adds it; None means the same as none.
_BYTES_PER_VALUE = 256  # Reading this much of an array takes about as long as one Python value.
_known_names: dict[tuple[type, int], tuple[str, ...]] = {}  # By class and count.


class Contents:
    """A deep reading of an environment's attributes and wrappers.

    Args:
        skipped: Attributes of which at most the length is read.

    Attributes:
        value: Equal for environments that hold the same. If a part cannot be read, as the world of
            a physics engine often cannot, it equals no other reading.
    """

    def __init__(self, environment: Any, skipped: Collection[Attribute] = ()) -> None:
        self._skipped, self._size = skipped, 0
        self._visited: dict[int, tuple[int, Any]] = {}  # Holds each, so that its id is not reused.
        self.value = self._read(environment)

    def _read(self, value: Any) -> Any:
        kind: type = type(value)
        read, can_change = _reader(kind)
        if read is None:
            return None
        if can_change:
            if id(value) in self._visited:
                return kind, self._visited[id(value)][0]
            self._visited[id(value)] = len(self._visited), value
        try:
            return read(self, value)
        except Exception:  # Any library's object may refuse, each in its own way.
            return object()

    def _items(self, values: Any) -> list[Any]:
        self._size += len(values)
        return [item if type(item) in _PLAIN else self._read(item) for item in values]

    def _dict(self, value: dict[Any, Any]) -> Any:
        return self._items([*value, *value.values()])

    def _bytes(self, value: Any) -> int:
        self._size += len(value) // _BYTES_PER_VALUE
        return crc32(value)

    def _array(self, value: Any) -> Any:
        array = value if type(value) is np.ndarray else as_array(value, "an attribute")
        if array.dtype.hasobject:
            return self._items(array.ravel())
        return array.shape, self._bytes(array.ravel().view(np.uint8))

    def _generator(self, value: np.random.Generator) -> Any:
        bits = value.bit_generator  # The usual kind's state has no arrays, and compares as it is.
        return bits.state if type(bits) is np.random.PCG64 else self._read(bits.state)

    def _function(self, function: FunctionType) -> Any:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        return function.__code__, self._items([*cells, function.__defaults__, vars(function)])

    def _object(self, owner: Any, found: dict[str, Any] | None = None) -> Any:
        kind, found = type(owner), _attributes(owner) if found is None else found
        if found.get(_PETTINGZOO_NOTE, ...) is None:
            del found[_PETTINGZOO_NOTE]
        for name, item in found.items():
            if type(item) not in _PLAIN:
                found[name] = self._attribute((kind, name), item)
        return kind, found

    def _attribute(self, attribute: Attribute, item: Any) -> Any:
        if attribute in self._skipped:  # It is not read by way of any other attribute either.
            self._visited.setdefault(id(item), (len(self._visited), item))
            return len(item) if isinstance(item, list | dict | set | deque) else None
        return self._read(item)

    def _native(self, value: Any) -> Any:
        """An object that keeps something outside a `__dict__` shows it as it does to pickle."""
        parts = [list(x) if isinstance(x, Iterator) else x for x in value.__reduce_ex__(4)[1:]]
        return self._object(value, dict(getattr(value, "__dict__", ()))), self._items(parts)


class Inventory(Contents):
    """`Contents` that also lists each attribute that is no plain number or text.

    Attributes:
        values: Its value in each object that has it.
        sizes: About how many values it holds, without those in attributes of their own.
        generators: The attributes that are random generators.
    """

    def __init__(self, environment: Any) -> None:
        self.values: dict[Attribute, list[Any]] = {}
        self.sizes: Counter[Attribute] = Counter()
        self.generators: list[Attribute] = []
        super().__init__(environment)

    def shared_state(self) -> dict[str, Any]:
        """The numbers, generators and collections' sizes in its classes and in their modules."""
        classes = {base for kind, _ in self.values for base in kind.__mro__}
        modules = {sys.modules.get(kind.__module__) for kind in classes}
        return {
            f"{owner.__name__}.{name}": len(x) if isinstance(x, Collection) else Contents(x).value
            for owner in filter(None, classes | modules)
            for name, x in vars(owner).copy().items()
            if issubclass(type(x), (int, float, list, dict, set, deque, *_GENERATORS))
            and not name.startswith("__")
        }

    def _attribute(self, attribute: Attribute, item: Any) -> Any:
        outer, self._size = self._size, 0
        value = self._read(item)
        self.values.setdefault(attribute, []).append(value)
        self.sizes[attribute] += self._size
        self._size = outer
        if isinstance(item, _GENERATORS):
            self.generators.append(attribute)
        return value


def _attributes(owner: Any) -> dict[str, Any]:
    """A copy of `vars(owner)`, read by the names that another of its class had.

    CPython builds an object's `__dict__` only when it is asked for, and from then on reads its
    attributes more slowly: a step of CartPole takes a seventh longer.
    """
    count = len(gc.get_referents(owner)) - 1  # Its attributes, or else its dict; and its class.
    if count > 1 and (names := _known_names.get((type(owner), count))):
        with suppress(AttributeError):
            return dict(zip(names, attrgetter(*names)(owner), strict=True))
    found = dict(getattr(owner, "__dict__", ()))
    _known_names[type(owner), len(found)] = tuple(found)
    return found


class _OnlyDict:
    """An instance of any larger class keeps something outside its `__dict__`."""


@cache
def _reader(kind: type) -> tuple[Any, bool]:
    """How `Contents` reads a kind of value, and whether it can change, so that sharing matters."""
    if any(x.__name__ in _INERT.get(x.__module__.partition(".")[0], ()) for x in kind.__mro__):
        return None, False
    if kind.__name__ == "PassiveEnvChecker":  # It remembers only which checks it has made.
        return lambda contents, value: contents._read(value.env), False
    if kind in _PLAIN or issubclass(kind, type | ModuleType | CodeType):
        return lambda _, value: value, False
    if issubclass(kind, np.generic):
        return lambda _, value: value.tobytes(), False
    if kind is MethodType:
        return lambda contents, value: contents._items([value.__func__, value.__self__]), False
    if kind is np.random.Generator:
        return Contents._generator, True
    exact = {
        tuple: (Contents._items, False),
        bytes: (Contents._bytes, False),
        list: (Contents._items, True),
        dict: (Contents._dict, True),
        FunctionType: (Contents._function, True),
    }
    if kind in exact:
        return exact[kind]
    if hasattr(kind, "__array__"):
        return Contents._array, True
    has_only_dict = kind.__dictoffset__ and kind.__basicsize__ <= _OnlyDict.__basicsize__
    return Contents._object if has_only_dict else Contents._native, True
