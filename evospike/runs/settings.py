"""Describes any object's settings as JSON, and names what differs between two descriptions."""

import dis
import hashlib
import inspect
import math
import os
import sysconfig
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from evospike.checks import Array, as_array
from evospike.genome import Genome
from evospike.population import Population

_LONGEST_LIST = 32  # Longer ones are described by a digest.
_DEEPEST = 12
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
# Other packages' objects count by class alone: loggers, locks and clients differ in each process.
_SETTLED_PACKAGES = {"argparse", "evospike", "gymnasium", "sklearn", "types"}


class _Attributes(dict[str, Any]):
    """An object's description. `chosen` names the options that are off their default."""

    chosen: Set[str] = frozenset()


def describe(value: Any) -> Any:
    """JSON data that is the same for equal settings, in any process.

    An object gives its class and public attributes, data a digest, and a function its name, its
    code and the constants that it closes over. Declared state and caches are left out.
    """
    return _describe(value, ())


def differences(stored: Any, current: Any, name: str = "") -> list[str]:
    """A phrase for each setting in which `current`, fresh from `describe`, departs from `stored`.

    An attribute that only one side has belongs to another version, and counts only if chosen.
    """
    if isinstance(stored, dict) and isinstance(current, dict):
        keys = [*{**stored, **current}]
        if isinstance(current, _Attributes):
            keys = [key for key in current if key in stored or key in current.chosen]
        if stored.get("class") == current.get("class"):
            pairs = {key: (stored.get(key, ...), current.get(key, ...)) for key in keys}
            return [p for key, pair in pairs.items() for p in differences(*pair, f"{name}.{key}")]
    elif isinstance(stored, list) and isinstance(current, list) and len(stored) == len(current):
        names = [name] if len(stored) == 1 else [f"{name}[{i}]" for i in range(len(stored))]
        return [phrase for item in map(differences, stored, current, names) for phrase in item]
    elif stored == current:
        return []
    return [f"{name.lstrip('.')} was {_brief(stored)} and is now {_brief(current)}"]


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
        listed = (
            sorted(map(inner, value), key=repr) if isinstance(value, Set) else map(inner, value)
        )
        return list(listed) if len(value) <= _LONGEST_LIST else _many(list(listed))
    described = _Attributes({"class": type(value).__name__})
    described.update((name, inner(item)) for name, item in _parts(value))
    defaults = getattr(inspect.unwrap(type(value).__init__), "__kwdefaults__", None) or {}
    if is_dataclass(value):
        defaults = {item.name: item.default for item in fields(value)}
    described.chosen = {
        name
        for name in defaults.keys() & described.keys()
        if described[name] != inner(defaults[name])
    }
    return described


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, partial):
        yield from {"function": value.func, "args": value.args, "keywords": value.keywords}.items()
    elif isinstance(value, MethodType):
        yield from {"function": value.__func__, "self": value.__self__}.items()
    elif callable(value) and "__wrapped__" in dir(value) and not isinstance(value, FunctionType):
        yield "function", value.__wrapped__  # Compiled or cached.
    elif inspect.isroutine(value) or isinstance(value, np.ufunc):
        yield "name", getattr(value, "__name__", None)
        if isinstance(value, FunctionType) and _is_users(value):
            yield "code", _digest(repr(_instructions(value.__code__)).encode())
            yield "defaults", (value.__defaults__, value.__kwdefaults__)
            yield "closure", dict(_constants(value))
    elif hasattr(type(value), "state_dict") and hasattr(type(value), "named_parameters"):
        yield "parameters", value.state_dict()  # A torch module.
    elif is_dataclass(value) or any(map(_has_settings, type(value).__mro__)):
        yield from ((name, getattr(value, name, None)) for name in _setting_names(value))


def _setting_names(value: Any) -> Iterator[str]:
    kind, own = type(value), getattr(value, "__dict__", {})
    state = {*getattr(value, "state_attributes", ()), "state_attributes"}
    if is_dataclass(value):
        yield from (item.name for item in fields(value) if item.init and item.name not in state)
        return
    arguments = getattr(getattr(kind.__init__, "__code__", None), "co_varnames", ())
    for name in dir(value):
        # A private attribute may be a cache, unless it is an argument's namesake or a function.
        is_given = name[1:] in arguments or isinstance(own.get(name), FunctionType | partial | type)
        if name in state or (name.startswith("_") and not is_given):
            continue
        shared = inspect.getattr_static(kind, name, None)
        is_method = isinstance(shared, FunctionType) and name not in own
        is_computed = hasattr(type(shared), "__get__") and not isinstance(
            shared, FunctionType | MemberDescriptorType
        )
        if not is_method and not is_computed:
            yield name


def _has_settings(kind: type) -> bool:
    return _is_users(kind) or kind.__module__.partition(".")[0] in _SETTLED_PACKAGES


def _is_users(definition: Any) -> bool:
    """Whether a class or a function comes from neither Python nor an installed package."""
    module = inspect.getmodule(definition)
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    is_ours = file and Path(file).is_relative_to(Path(__file__).parents[1])
    return bool(file) and not is_ours and not str(file).startswith(_LIBRARIES)


def _instructions(code: CodeType) -> list[Any]:
    """What the code does, without its place in a file."""
    return [
        (step.opname, _instructions(step.argval))
        if isinstance(step.argval, CodeType)
        else (step.opname, describe(step.argval))
        for step in dis.get_instructions(code)
    ]


def _constants(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The closure, without the lists, dicts and counters in which a function keeps notes."""
    code = function.__code__
    assigned = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_DEREF"}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is still empty.
            if name not in assigned and not isinstance(cell.cell_contents, list | dict | set):
                yield name, cell.cell_contents


def _data(array: Array) -> str:
    if array.dtype.hasobject:
        return _many([describe(item) for item in array.flat])
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return f"{array.dtype} data {list(array.shape)} with digest {_digest(content)}"


def _many(descriptions: list[Any]) -> str:
    return f"{len(descriptions):,} items with digest {_digest(repr(descriptions).encode())}"


def _digest(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
