"""Describes any object's settings as JSON, and names what differs between two descriptions.

Code is not described. Whether it still scores alike is found by replaying stored scores.
"""

import hashlib
import inspect
import math
import os
from collections.abc import Iterator, Mapping, Set
from dataclasses import MISSING, fields, is_dataclass, replace
from enum import Enum
from numbers import Number
from types import MemberDescriptorType
from typing import Any, NamedTuple

import numpy as np

from evospike.genomes.genome import Genome
from evospike.genomes.population import Population
from evospike.support.checks import Array, as_array
from evospike.support.defaults import left_to_default
from evospike.support.introspection import is_users, package_of

DIGEST = " with digest "

_LONGEST_LIST, _LONGEST_TEXT = 32, 1000  # Longer ones are described by a digest.
_DEEPEST = 12
# Other packages' objects count by class alone: loggers, locks and clients differ in each process.
_SETTLED_PACKAGES = {"argparse", "evospike", "gymnasium", "sklearn", "types"}


class Difference(NamedTuple):
    name: str
    stored: Any
    current: Any

    def __str__(self) -> str:
        return f"{self.name} was {_brief(self.stored)} and is now {_brief(self.current)}"


class _Attributes(dict[str, Any]):
    """An object's description, which knows the options that its script chose, and left out."""

    chosen: Set[str] = frozenset()
    left_out: Set[str] = frozenset()


def describe(value: Any) -> Any:
    """JSON data that is the same for equal settings, in any process.

    An object gives its class and public attributes, and data a digest.
    """
    return _describe(value, ())


def differences(stored: Any, current: Any, name: str = "") -> list[Difference]:
    """Each setting in which `current`, fresh from `describe`, departs from `stored`.

    An attribute that only one side has belongs to another version, and counts only if chosen.
    """
    if isinstance(stored, dict) and isinstance(current, dict):
        keys = [*{**stored, **current}]
        if isinstance(current, _Attributes):
            keys = [key for key in current if key in stored or key in current.chosen]
            keys = [key for key in keys if key not in current.left_out]
        if stored.get("class") == current.get("class"):
            pairs = {key: (stored.get(key, ...), current.get(key, ...)) for key in keys}
            return [d for key, pair in pairs.items() for d in differences(*pair, f"{name}.{key}")]
    elif isinstance(stored, list) and isinstance(current, list) and len(stored) == len(current):
        names = [name] if len(stored) == 1 else [f"{name}[{i}]" for i in range(len(stored))]
        return [found for item in map(differences, stored, current, names) for found in item]
    elif stored == current or (stored is ... and name.endswith(".interface.actions")):
        return []  # The networks of version 0.2 carried no actions.
    return [Difference(name.lstrip("."), stored, current)]


def as_stored(given: Any, stored: Mapping[str, Any], stock: Any) -> Any:
    """An algorithm or a schedule, with the stored value of each setting that was left out.

    Args:
        given: The script's instance, or `None` if it left that out too.
        stored: The description of the one in the folder.
        stock: The module of the built-in classes.
    """
    if given is None and stored["class"] in stock.__all__:
        given = getattr(stock, stored["class"])()
    if type(given).__name__ != stored["class"] or not is_dataclass(given):
        return given
    plain = [name for name in left_to_default(given) if not isinstance(stored.get(name, {}), dict)]
    return replace(given, **{name: stored[name] for name in plain})  # type: ignore[type-var]


def _brief(description: Any) -> str:
    if isinstance(description, dict) and "class" in description:
        return description["class"]
    return "unset" if description is ... else f"{description!r:.100}"


def _describe(value: Any, outer: tuple[int, ...]) -> Any:
    def inner(item: Any) -> Any:
        return _describe(item, (*outer, id(value)))

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Enum | np.dtype | os.PathLike | slice | range):
        return str(value)
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return f"text{DIGEST}{_digest(value.encode())}"
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Number):
        return value if isinstance(value, float) and math.isfinite(value) else str(value)
    if isinstance(value, type):
        return value.__name__
    if id(value) in outer or len(outer) > _DEEPEST:
        return type(value).__name__
    if isinstance(value, Genome | Population):
        return _data(value.genes)
    if isinstance(value, bytes) or hasattr(type(value), "__array__"):
        return _data(as_array(value, "a setting"))
    if isinstance(value, Mapping):
        items = {str(inner(key)): inner(item) for key, item in value.items()}
        return items if len(items) <= _LONGEST_LIST else _many(sorted(items.items()))
    if isinstance(value, list | tuple | Set):
        listed = list(map(inner, value))
        listed = sorted(listed, key=repr) if isinstance(value, Set) else listed
        return listed if len(listed) <= _LONGEST_LIST else _many(listed)
    described = _Attributes({"class": type(value).__name__})
    described.update((name, inner(item)) for name, item in _parts(value))
    defaults = getattr(inspect.unwrap(type(value).__init__), "__kwdefaults__", None) or {}
    if is_dataclass(value):
        defaults = {  # A class that writes its own `__init__`, as `Network` does, has them there.
            item.name: defaults.get(item.name) if item.default is MISSING else item.default
            for item in fields(value)
        }
        described.left_out = left_to_default(value)
    described.chosen = {
        name
        for name in (defaults.keys() & described.keys()) - left_to_default(value)
        if described[name] != inner(defaults[name])
    }
    return described


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    kind = type(value)
    if hasattr(kind, "state_dict") and hasattr(kind, "named_parameters"):
        yield "parameters", dict(value.named_parameters())  # A torch module.
    elif is_dataclass(value):
        yield from ((item.name, getattr(value, item.name)) for item in fields(value) if item.init)
    elif any(map(_has_settings, kind.__mro__)):
        skipped = {"cache_attributes", *getattr(value, "cache_attributes", ())}
        for name in dir(value):
            shared = inspect.getattr_static(kind, name, None)
            is_code = hasattr(type(shared), "__get__") and type(shared) is not MemberDescriptorType
            if not (name.startswith("_") or name in skipped or is_code):
                yield name, getattr(value, name, None)


def _has_settings(kind: type) -> bool:
    return is_users(kind) or package_of(kind) in _SETTLED_PACKAGES


def _data(array: Array) -> str:
    if array.dtype.hasobject:
        return _many([describe(item) for item in array.flat])
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return f"{array.dtype} data {list(array.shape)}{DIGEST}{_digest(content)}"


def _many(descriptions: list[Any]) -> str:
    return f"{len(descriptions):,} items{DIGEST}{_digest(repr(descriptions).encode())}"


def _digest(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
