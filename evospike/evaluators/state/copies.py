"""Copies of a variable's value that can be compared, sent to a worker, and put back in place.

Data is pickled, in memory only. Code, connections and other things that are not data are held by
reference, and so are the objects whose attributes are variables of their own.
"""

import copy
import io
import pickle
import random
import sys
import zlib
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from functools import partial
from itertools import chain, islice
from operator import is_
from types import (
    BuiltinFunctionType,
    FunctionType,
    GeneratorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from evospike.evaluators.base import BaseEvaluator
from evospike.evaluators.rollout import Rollout
from evospike.genomes.genome import Fitness, Genome
from evospike.genomes.population import Population
from evospike.model.network import Network
from evospike.support.checks import Array, as_array
from evospike.support.introspection import is_users, package_of
from evospike.support.variables import ABSENT
from evospike.tasks import Task

# Copies are taken in every generation, so these are kept by reference, and watched by a sample.
LARGEST_ARRAY = 2**23  # Bytes.
LONGEST_COLLECTION = 2048  # The entries of a longer one are not copied, but only listed.
_SMALL, _DEEPEST = 64, 4  # Of the collections whose own members are put back in place.
TOO_LARGE = (
    f"it holds over {LARGEST_ARRAY // 2**20} MiB of arrays that change in place, or a list of over "
    f"{LONGEST_COLLECTION:,} entries that do; replace what changes, or if it changes no score, "
    "list it in cache_attributes"
)

Place = tuple[int | str, ...]  # The keys that lead from a variable to a part of its value.

_CODE = (type, FunctionType, BuiltinFunctionType, ModuleType, Enum, np.ufunc)
_VALUES = (
    *(int, float, complex, str, bytes, bytearray, range, slice, tuple, list, dict, set, frozenset),
    *(deque, partial, MethodType, random.Random, Genome, Fitness, Population, Network),
)
_UNCOPYABLE = (np.memmap, random.SystemRandom, GeneratorType)
_VALUE_PACKAGES = {"array", "datetime", "decimal", "fractions", "numpy", "pandas", "pathlib"}
_has_variables: dict[type, bool] = {SimpleNamespace: True, Namespace: True, Rollout: False}


class Copy(NamedTuple):
    """A value as it once was.

    Attributes:
        data: Its pickle.
        held: What the pickle refers to by position.
        origins: By place, the object itself and the collections and arrays in it, which may have
            changed since. Others may hold these too, so they are put back in place.
    """

    data: bytes
    held: tuple[Any, ...]
    origins: dict[Place, Any]

    @classmethod
    def of(cls, value: Any, name_of: Callable[[Any], str | None]) -> "Copy":
        """`name_of` gives `None` for an object to copy, and else its name, or "" to hold it."""
        if value is None or value is ABSENT or type(value) in (bool, int, float, str):
            return cls(pickle.dumps(value), (), {(): value})
        pickler = _Pickler(file := io.BytesIO(), name_of)
        try:
            pickler.dump(_shortened(value))
        except Exception:  # An object may refuse to be pickled in any way that it likes.
            return cls.of(_Uncopyable(value), name_of)._replace(origins={(): value})
        return cls(file.getvalue(), tuple(pickler.held), dict(_origins(value, ())))

    @property
    def origin(self) -> Any:
        return self.origins[()]

    def equals(self, other: "Copy") -> bool:
        if self is other:
            return True
        return self.data == other.data and all(map(_is_same, self.held, other.held))

    def checksums(self) -> list[int]:
        """Of all that is too large to copy, as it is now. Unlike `equals`, this reads all of it."""
        lists = (tuple(_entries(x.entries)) for x in self.held if type(x) is Listed)
        arrays = (x.ravel("K").view(np.uint8) for x in self.held if _is_numeric(x))
        return [*map(zlib.crc32, chain(arrays, (Copy.of(x, lambda _: None).data for x in lists)))]

    def value(self, named: Mapping[str, Any]) -> Any:
        """A new object with the value, given the objects that the pickle refers to by name."""
        return _Unpickler(self, named).load()


def has_variables(value: Any) -> bool:
    """Whether an object holds data in attributes, unlike a library's device or connection."""
    kind = type(value)
    if kind not in _has_variables:
        has_attributes = hasattr(value, "__dict__") or hasattr(kind, "__slots__")
        is_whole = isinstance(value, _CODE) or _is_value(value)
        is_python = package_of(kind) in sys.stdlib_module_names and not is_users(kind)
        # Set before the look inside, which may meet this kind again.
        _has_variables[kind] = has_attributes and not (is_whole or is_python or _is_compiled(value))
        if _has_variables[kind] and not is_users(kind):
            members = Copy.of(object.__getstate__(value), lambda _: None)
            _has_variables[kind] = not any(map(is_resource, members.held))
    return _has_variables[kind]


def is_resource(value: Any) -> bool:
    """Whether an object is neither data nor code, as an open file is."""
    is_code = isinstance(value, _CODE) or _is_compiled(value)
    return not (is_code or _is_value(value) or has_variables(value))


def is_iterator(value: Any) -> bool:
    """Whether it is one of Python's own, as `iter`, `zip` and `itertools` give."""
    return type(value).__module__ in ("builtins", "itertools") and isinstance(value, Iterator)


def objects_in(value: Any) -> list[Any]:
    """What is no plain data in a value, at any depth of its lists and dicts."""
    found = []

    def note(thing: Any) -> str | None:
        if not is_explored(thing) and not is_resource(thing):
            return None
        found.append(thing)
        return ""

    Copy.of(value, note)
    return found


def is_explored(thing: Any) -> bool:
    """Whether it is searched for variables."""
    if isinstance(thing, type | FunctionType):
        return is_users(thing)
    return isinstance(thing, BaseEvaluator | Task) or has_variables(thing)


def refilled(value: Any, origins: Mapping[Place, Any], place: Place = ()) -> Any:
    """`value`, made of the original objects wherever those can take on its contents."""
    target, members = origins.get(place), _members(value, place)
    inner = {k: refilled(m, origins, (*place, k)) for k, m in members if (*place, k) in origins}
    if isinstance(value, tuple | partial):  # Only their members can have changed.
        is_whole = members and all(inner[key] is origins[*place, key] for key in inner)
        return target if is_whole and type(target) is type(value) else value
    for key, member in inner.items():
        value[key] = member
    return target if _refill(target, value) else value


def _origins(value: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    yield place, value
    for key, member in _members(value, place):
        if type(member) not in (bool, int, float, str) and not isinstance(member, np.generic):
            yield from _origins(member, (*place, key))


def _members(value: Any, place: Place) -> list[tuple[int | str, Any]]:
    if isinstance(value, partial):
        return [*enumerate([value.args, value.keywords])]
    if not isinstance(value, dict | list | tuple) or len(value) > _SMALL or len(place) >= _DEEPEST:
        return []
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return [(key, member) for key, member in items if type(key) in (int, str)]


def _refill(target: Any, value: Any) -> bool:
    """Gives `target` the contents of `value`, if it can change in place, and says whether."""
    if type(target) is not type(value) or target is value:
        return False
    if isinstance(target, dict | set):
        target.clear()
        target.update(value)
    elif isinstance(target, list | deque | bytearray):
        target.clear()
        target.extend(value)
    elif isinstance(target, np.ndarray) or _is_tensor(target):
        is_writable = not isinstance(target, np.ndarray) or target.flags.writeable
        if (target.shape, target.dtype) != (value.shape, value.dtype) or not is_writable:
            return False
        (target.detach() if _is_tensor(target) else target)[...] = value
    elif isinstance(target, np.random.Generator):
        target.bit_generator.state = value.bit_generator.state
    elif isinstance(target, np.random.RandomState):
        target.set_state(value.get_state(legacy=False))
    elif _is_torch_generator(target):
        target.set_state(value.get_state())
    elif isinstance(target, random.Random):
        target.setstate(value.getstate())
    elif package_of(type(target)) == "pandas" and hasattr(target, "iloc"):
        target.__setstate__(value.__getstate__())
    else:
        return False
    return True


class Listed(NamedTuple):
    """A shallow copy of a long list, set or dict."""

    entries: Any


class _Uncopyable(NamedTuple):
    value: Any


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, name_of: Callable[[Any], str | None]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.held: list[Any] = []
        self._name_of, self._room = name_of, LARGEST_ARRAY

    def reducer_override(self, value: Any) -> Any:
        """Python's own containers, numbers and strings never come here."""
        if value is _reference or value is ABSENT:
            return NotImplemented
        if type(value) is _Uncopyable:
            return self._hold(value.value)
        if type(value) is Listed:
            return self._hold(value, _checksum(value))
        if type(value) is np.ndarray:
            if value.nbytes <= self._room:
                self._room -= value.nbytes
                return NotImplemented
            return self._hold(value, _checksum(value))
        if (name := self._name_of(value)) is not None:
            return (_reference, (name,)) if name else self._hold(value)
        if _is_torch_generator(value):
            return _torch_generator, (value.get_state(), str(value.device))
        if _is_tensor(value) and _is_value(value):  # Its own pickle holds an address.
            return _tensor, (as_array(value, "a tensor"), value.dtype, str(value.device))
        return NotImplemented if _is_value(value) or has_variables(value) else self._hold(value)

    def _hold(self, value: Any, *checksum: int) -> Any:
        self.held.append(value)
        return _reference, (len(self.held) - 1, *checksum)


class _Unpickler(pickle.Unpickler):
    def __init__(self, source: Copy, named: Mapping[str, Any]) -> None:
        super().__init__(io.BytesIO(source.data))
        self._held, self._named = source.held, named

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._look_up if found is _reference else found

    def _look_up(self, key: int | str, checksum: int | None = None) -> Any:
        found = self._named[key] if isinstance(key, str) else self._held[key]
        if checksum is not None and _checksum(found) != checksum:
            raise ValueError(TOO_LARGE)
        return copy.copy(found.entries) if type(found) is Listed else found


def _reference(*key: Any) -> Any:
    """Stands in a pickle where `_Unpickler` looks an object up."""


def _tensor(array: Array, dtype: Any, device: str) -> Any:
    import torch

    return torch.tensor(array, dtype=dtype, device=device)


def _torch_generator(state: Any, device: str) -> Any:
    import torch

    return torch.Generator(device).set_state(state)


def _shortened(value: Any) -> Any:
    """The value, with each long collection in it or in its small dicts as `Listed`."""
    if not isinstance(value, list | deque | set | dict):
        return value
    if isinstance(value, dict) and len(value) <= _SMALL:
        shortened = copy.copy(value)
        dict.update(shortened, {key: _shortened(item) for key, item in value.items()})
        return shortened
    is_long = len(value) > LONGEST_COLLECTION
    if not is_long or (isinstance(value, dict) and _are_collections(value.values())):
        return value
    return Listed(copy.copy(value))


def _are_collections(values: Iterable[Any]) -> bool:
    return any(issubclass(kind, list | deque | set | dict) for kind in set(map(type, values)))


def _entries(collection: Any) -> Iterable[Any]:
    return chain(collection, collection.values()) if isinstance(collection, dict) else collection


def _checksum(large: Array | Listed) -> int:
    if isinstance(large, np.ndarray):
        return zlib.crc32(large.flat[:: max(large.size // 2**12, 256) | 1].tobytes())
    entries = large.entries.values() if isinstance(large.entries, dict) else large.entries
    sample = [] if isinstance(entries, set) else islice(entries, 0, None, len(entries) // 32)
    return zlib.crc32(b"".join(Copy.of(entry, lambda _: None).data for entry in sample))


def _is_same(first: Any, second: Any) -> bool:
    """A tensor or a table gives a new view of its memory each time, and a genome a copy."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return first.__array_interface__ == second.__array_interface__ or (
            _is_numeric(first) and first.dtype == second.dtype and np.array_equal(first, second)
        )
    if type(first) is type(second) is Listed:
        ours, theirs = _entries(first.entries), _entries(second.entries)
        return len(first.entries) == len(second.entries) and all(map(is_, ours, theirs))
    return first is second


def _is_value(value: Any) -> bool:
    if isinstance(value, (*_CODE, *_UNCOPYABLE)) or _is_compiled(value):
        return False
    is_torchs = type(value).__module__ == "torch" or _is_torch_generator(value)
    is_pythons = isinstance(value, _VALUES) or is_iterator(value)
    return is_torchs or is_pythons or package_of(type(value)) in _VALUE_PACKAGES


def _is_compiled(value: Any) -> bool:
    """Whether it is a library's wrapper round a function, as those of Numba and functools are."""
    return callable(value) and "__wrapped__" in getattr(value, "__dict__", ())


def _is_numeric(value: Any) -> bool:
    return type(value) is np.ndarray and not value.dtype.hasobject


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_torch_generator(value: Any) -> bool:
    return "torch" in sys.modules and type(value) is sys.modules["torch"].Generator
