"""What an environment holds, as plain values that can be compared.

A used environment that holds just what a new one does has forgotten its earlier episodes. Unlike
any trial, this also finds a counter whose effect would show only after a thousand of them.
"""

import gc
import random
import sys
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from functools import cache, lru_cache
from operator import attrgetter
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from zlib import crc32

import numpy as np

from evospike.support.checks import as_array
from evospike.support.introspection import is_users, package_of

Attribute = tuple[type, str]
Names = tuple[str, ...]
Reader = Callable[["Contents", Any], Any]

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
_known_names: dict[tuple[type, int], tuple[Names, Any]] = {}  # By class and count, with a getter.


class Contents:
    """A deep reading of an environment's attributes and wrappers.

    Args:
        skipped: Attributes of which at most the length is read.

    Attributes:
        value: Equal for environments that hold the same. If a part cannot be read, as the world of
            a physics engine often cannot, it equals no other reading.
    """

    def __init__(self, environment: Any, skipped: frozenset[Attribute] = frozenset()) -> None:
        self._skipped, self._size = skipped, 0
        self._visited: dict[int, tuple[int, Any]] = {}  # Holds each, so that its id is not reused.
        while type(environment).__name__ == "RecordEpisodeStatistics":  # No wrapper reads them.
            environment = environment.env
        self.value = self._read(environment)

    def _read(self, value: Any) -> Any:
        kind: type = type(value)
        return _reader(kind)(self, value)

    def _items(self, values: Any) -> Any:
        self._size += len(values)
        if _PLAIN.issuperset(map(type, values)):
            return tuple(values)
        return [item if type(item) in _PLAIN else self._read(item) for item in values]

    def _dict(self, value: dict[Any, Any]) -> Any:
        return self._items([*value, *value.values()])

    def _array(self, value: Any) -> Any:
        array = value if type(value) is np.ndarray else as_array(value, "an attribute")
        if array.dtype.hasobject:
            return self._items(array.ravel())
        if array.nbytes < _BYTES_PER_VALUE:
            return array.shape, array.tobytes()
        self._size += array.nbytes // _BYTES_PER_VALUE
        return array.shape, crc32(array.ravel().view(np.uint8).data)

    def _generator(self, value: np.random.Generator) -> Any:
        bits = value.bit_generator  # The usual kind's state has no arrays, and compares as it is.
        return bits.state if type(bits) is np.random.PCG64 else self._read(bits.state)

    def _function(self, function: FunctionType) -> Any:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        return function.__code__, self._items([*cells, function.__defaults__, vars(function)])

    def _object(self, owner: Any) -> Any:
        kind: type = type(owner)
        names, values = _attributes(owner)
        for place, read in _plan(kind, names, tuple(map(type, values)), self._skipped):
            values[place] = read(self, values[place])
        return kind, names, values

    def _length(self, value: Any) -> int | None:
        """Of a skipped attribute, which is then not read by way of any other either."""
        self._visited.setdefault(id(value), (len(self._visited), value))
        return len(value) if isinstance(value, (list, dict, set, deque)) else None

    def _native(self, value: Any) -> Any:
        """An object that keeps something outside a `__dict__` shows it as it does to pickle."""
        parts = [list(x) if isinstance(x, Iterator) else x for x in value.__reduce_ex__(4)[1:]]
        return self._object(value), self._items(parts)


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

    def _object(self, owner: Any) -> Any:
        kind, (names, values) = type(owner), _attributes(owner)
        pairs = zip(names, values, strict=True)
        return kind, names, [self._attribute((kind, name), item) for name, item in pairs]

    def _attribute(self, attribute: Attribute, item: Any) -> Any:
        if type(item) in _PLAIN:
            return item
        outer, self._size = self._size, 0
        value = self._read(item)
        self.values.setdefault(attribute, []).append(value)
        self.sizes[attribute] += self._size
        self._size = outer
        if isinstance(item, _GENERATORS):
            self.generators.append(attribute)
        return value


def library_constants(environment: Any) -> dict[str, str]:
    """The numbers in its installed classes and their modules, which no snapshot of state sees."""
    classes = [kind for kind in type(environment.unwrapped).__mro__[:-1] if not is_users(kind)]
    return {
        f"{owner.__name__}.{name}": repr(x)
        for kind in classes
        for owner in (kind, sys.modules[kind.__module__])
        for name, x in vars(owner).items()
        if isinstance(x, int | float)
    }


def _attributes(owner: Any) -> tuple[Names, list[Any]]:
    """The names and values of `vars(owner)`, read by the names that another of its class had.

    CPython builds an object's `__dict__` only when it is asked for, and from then on reads its
    attributes more slowly: a step of CartPole takes a seventh longer.
    """
    count = len(gc.get_referents(owner)) - 1  # Its attributes, or else its dict; and its class.
    try:
        names, getter = _known_names[type(owner), count]
        values = list(getter(owner))
    except (KeyError, AttributeError):
        found = getattr(owner, "__dict__", {})
        names = _in_order(tuple(found))
        values = [*map(found.get, names)]
        if len(names) > 1 and type(owner).__basicsize__ <= _OnlyDict.__basicsize__:
            _known_names[type(owner), len(names)] = names, attrgetter(*names)
    if names and names[-1] == _PETTINGZOO_NOTE and values[-1] is None:
        return names[:-1], values[:-1]
    return names, values


@lru_cache(1024)
def _in_order(names: Names) -> Names:
    return tuple(sorted(names, key=lambda name: (name == _PETTINGZOO_NOTE, str(name))))


@lru_cache(1024)
def _plan(
    kind: type, names: Names, types: tuple[type, ...], skipped: frozenset[Attribute]
) -> list[tuple[int, Reader]]:
    """The place and the reader of each attribute that is no plain number or text."""
    return [
        (place, Contents._length if (kind, name) in skipped else _reader(held))
        for place, (name, held) in enumerate(zip(names, types, strict=True))
        if held not in _PLAIN
    ]


class _OnlyDict:
    """An instance of any larger class keeps something outside its `__dict__`."""


@cache
def _reader(kind: type) -> Reader:
    """How `Contents` reads a kind of value."""
    if any(x.__name__ in _INERT.get(package_of(x), ()) for x in kind.__mro__):
        return lambda _, value: None
    if kind.__name__ == "PassiveEnvChecker":  # It remembers only which checks it has made.
        return lambda contents, value: contents._read(value.env)
    if kind in _PLAIN or issubclass(kind, type | ModuleType | CodeType | bytes):
        return lambda _, value: value
    if issubclass(kind, np.generic):
        return lambda _, value: value.tobytes()
    if kind is MethodType:
        return lambda contents, value: contents._items([value.__func__, value.__self__])
    if kind is tuple:
        return Contents._items
    exact: dict[type, Reader] = {
        list: Contents._items,
        dict: Contents._dict,
        FunctionType: Contents._function,
        np.random.Generator: Contents._generator,
    }
    if kind in exact:
        return _once(exact[kind])
    if hasattr(kind, "__array__"):
        return _once(Contents._array)
    if kind.__dictoffset__ and kind.__basicsize__ <= _OnlyDict.__basicsize__:
        return _once(lambda contents, value: contents._object(value))
    return _once(Contents._native)


def _once(read: Reader) -> Reader:
    """Reads what can change, so that it matters who shares it. A second visit gives its number."""

    def read_once(contents: Contents, value: Any) -> Any:
        visited, key = contents._visited, id(value)
        if key in visited:
            return type(value), visited[key][0]
        visited[key] = len(visited), value
        try:
            return read(contents, value)
        except Exception:  # Any library's object may refuse, each in its own way.
            return object()

    return read_once
