"""The variables and the code that an object, a class or a function refers to directly.

An evaluator's state, a callback's controls and what a factory reads are all found by these steps.
"""

import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from copyreg import _slotnames  # type: ignore[attr-defined]
from functools import cache, cached_property
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from evospike.support.introspection import (
    global_names,
    imported_by,
    is_built_in,
    is_users,
    names_in,
)

ABSENT: Any = NotImplemented  # The value of a variable that does not exist, or not yet.


class Variable(NamedTuple):
    """An attribute of `owner`, or an item if that is a dict of globals."""

    owner: Any
    name: str

    @property
    def key(self) -> tuple[int, str]:
        return id(self.owner), self.name

    def get(self) -> Any:
        if isinstance(self.owner, dict | type):
            found = self.owner if isinstance(self.owner, dict) else vars(self.owner)
            return found.get(self.name, ABSENT)
        if self.name in getattr(self.owner, "__dict__", ()):
            return vars(self.owner)[self.name]
        with suppress(AttributeError, ValueError):  # An empty slot or cell.
            if inspect.isdatadescriptor(getattr(type(self.owner), self.name)):
                return getattr(self.owner, self.name)
        return ABSENT

    def set(self, value: Any) -> None:
        owner, name = self
        kind: Any = type if isinstance(owner, type) else object  # Frozen dataclasses obey these.
        if value is ABSENT:
            owner.pop(name) if isinstance(owner, dict) else kind.__delattr__(owner, name)
        elif isinstance(owner, dict):
            owner[name] = value
        else:
            kind.__setattr__(owner, name, value)

    @property
    def is_imported(self) -> bool:
        """Whether a worker has the variable from importing a module, and not from the driver."""
        if isinstance(self.owner, dict):
            return self.owner.get("__name__") != "__main__"
        return isinstance(self.owner, type) and self.owner.__module__ != "__main__"


def variables_of(thing: Any) -> Iterator[tuple[str, Variable]]:
    """By name, an object's attributes, a class's own, or what a function reads from outside."""
    if isinstance(thing, FunctionType):
        return _outer_variables(thing)
    names = _class_attributes(thing) if isinstance(thing, type) else attributes(thing)
    return ((name, Variable(thing, name)) for name in names)


def code_of(thing: Any) -> Iterator[tuple[str, Any]]:
    """By name, the user's classes of an object, or the methods and the bases of a class."""
    step, classes = "__class__", type(thing).__mro__
    if isinstance(thing, type):
        yield from ((name, method) for name, method in _methods(thing) if is_users(method))
        step, classes = "__base__", thing.__mro__[1:]
    for depth, kind in enumerate(filter(is_users, classes), start=1):
        yield ".".join([step] * depth), kind


def attributes(instance: Any) -> Iterator[str]:
    """The names of an object's present attributes, without those known to be caches."""
    if "torch" in sys.modules and isinstance(instance, sys.modules["torch"].nn.Parameter):
        yield "data"
        return
    kind: Any = type(instance)
    skipped = _caches(kind).union(getattr(kind, "cache_attributes", ()))
    own = getattr(instance, "__dict__", {})
    skipped = skipped.union(own.get("cache_attributes", ()))
    for name in (*own, *_slotnames(kind)):
        if name not in skipped:
            yield name


def _class_attributes(kind: type) -> Iterator[str]:
    """The constants, counters and lists that a class shares among its instances."""
    caches = getattr(kind, "cache_attributes", ())
    for name, value in vars(kind).items():
        is_code = hasattr(type(value), "__get__") or name.startswith(("__", "_abc_"))
        if not is_code and name not in caches:
            yield name


def _methods(kind: type) -> Iterator[tuple[str, FunctionType]]:
    for name, value in vars(kind).items():
        function = getattr(value, "__func__", None) or getattr(value, "fget", None) or value
        function = value.func if isinstance(value, cached_property) else function
        if isinstance(function, FunctionType):
            yield name, function


def _outer_variables(function: FunctionType) -> Iterator[tuple[str, Variable]]:
    """Its closure, its globals, its defaults, and the likes of `config.PRICE`."""
    code, modules = function.__code__, imported_by(function)
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    waiting = [
        (name, Variable(cell, "cell_contents")) for name, cell in cells if name != "__class__"
    ]
    waiting += [(name, Variable(function.__globals__, name)) for name in global_names(code)]

    def items_of(module: ModuleType) -> list[tuple[str, Variable]]:
        names = sorted(vars(module).keys() & names_in(code))
        return [(f"{module.__name__}.{name}", Variable(vars(module), name)) for name in names]

    waiting += [item for module in modules for item in items_of(module)]
    for name, variable in waiting:  # The list grows meanwhile.
        if not isinstance(value := variable.get(), ModuleType):
            yield name, variable
        elif is_users(value) and value not in modules:
            modules.append(value)
            waiting += items_of(value)
    prefix = function.__qualname__.rpartition("<locals>.")[2]
    for name in ("__defaults__", "__kwdefaults__", *vars(function)):
        if getattr(function, name) is not None:
            yield f"{prefix}.{name}", Variable(function, name)


@cache
def _caches(kind: type) -> frozenset[str]:
    """The cached properties and private attributes that evospike's own classes keep."""
    ours = [base for base in kind.__mro__ if is_built_in(base)]
    members = [item for base in ours for item in vars(base).items()]
    cached = [name for name, value in members if isinstance(value, cached_property)]
    functions = [inspect.unwrap(method) for base in ours for _, method in _methods(base)]
    used = {name for f in functions if isinstance(f, FunctionType) for name in names_in(f.__code__)}
    private = [name for name in used if name[0] == "_" and not callable(getattr(kind, name, None))]
    return frozenset({*cached, *private, "_left_out"})
