"""Finds the variables in which an evaluator may keep state.

They are the attributes of the evaluator, its task and the objects that those hold, and the class
attributes, closures and globals that the user's functions among them refer to.
"""

import dis
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from copyreg import _slotnames  # type: ignore[attr-defined]
from functools import cache, cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from evospike.support.introspection import is_built_in, is_users, names_in, nested_code
from evospike.tasks import Task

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
        elif isinstance(owner, Task):  # It may have to act on the change.
            setattr(owner, name, value)
        else:
            kind.__setattr__(owner, name, value)


def attributes(instance: Any) -> Iterator[str]:
    """The names of an object's present attributes, without those known to be caches."""
    if is_parameter(instance):
        yield "data"
        return
    kind: Any = type(instance)
    skipped = _caches(kind).union(getattr(kind, "cache_attributes", ()))
    own = getattr(instance, "__dict__", {})
    skipped = skipped.union(own.get("cache_attributes", ()))
    for name in (*own, *_slotnames(kind)):
        if name not in skipped:
            yield name


def class_variables(kind: type) -> Iterator[Variable]:
    """The constants, counters and lists that a class shares among its instances."""
    caches = getattr(kind, "cache_attributes", ())
    for name, value in vars(kind).items():
        is_code = hasattr(type(value), "__get__") or name.startswith(("__", "_abc_"))
        if not is_code and name not in caches:
            yield Variable(kind, name)


def methods(kind: type) -> Iterator[FunctionType]:
    """The functions of a class that can run after an instance has been made."""
    for name, value in vars(kind).items():
        function = getattr(value, "__func__", None) or getattr(value, "fget", None) or value
        function = value.func if isinstance(value, cached_property) else function
        if isinstance(function, FunctionType) and name != "__init__":
            yield function


def outer_variables(function: FunctionType) -> Iterator[tuple[str, Variable]]:
    """By name, what a function can read beside its arguments."""
    code, prefix = function.__code__, function.__qualname__.rpartition("<locals>.")[2]
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if name != "__class__":
            yield name, Variable(cell, "cell_contents")
    for name in _global_names(code):
        value = function.__globals__.get(name)
        if not isinstance(value, ModuleType):
            yield name, Variable(function.__globals__, name)
        elif is_users(value):  # As in `config.PRICE`.
            for item in sorted(vars(value).keys() & names_in(code)):
                yield f"{name}.{item}", Variable(vars(value), item)
    for name in ("__defaults__", "__kwdefaults__", *vars(function)):
        if getattr(function, name) is not None:
            yield f"{prefix}.{name}", Variable(function, name)


def is_imported(variable: Variable) -> bool:
    """Whether a worker has the variable from importing a module, and not from the driver."""
    owner = variable.owner
    if isinstance(owner, dict):
        return owner.get("__name__") != "__main__"
    return isinstance(owner, type) and owner.__module__ != "__main__"


def is_parameter(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Parameter)


@cache
def _caches(kind: type) -> frozenset[str]:
    """The cached properties and private attributes that evospike's own classes keep."""
    ours = [base for base in kind.__mro__ if is_built_in(base)]
    members = [item for base in ours for item in vars(base).items()]
    cached = [name for name, value in members if isinstance(value, cached_property)]
    functions = [f for base in ours for f in (*methods(base), vars(base).get("__init__"))]
    functions = [inspect.unwrap(function) for function in functions if function]
    used = {name for f in functions if isinstance(f, FunctionType) for name in names_in(f.__code__)}
    private = {
        name for name in used if name.startswith("_") and not callable(getattr(kind, name, 0))
    }
    return frozenset({*cached, *private, "_left_out"})


@cache
def _global_names(code: CodeType) -> list[str]:
    steps = (step for inner in nested_code(code) for step in dis.get_instructions(inner))
    return sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "STORE_GLOBAL")})
