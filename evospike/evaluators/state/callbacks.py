"""Finds a callback's controls: the counters, windows and stages by which it steers an evaluator."""

import random
from argparse import Namespace
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from enum import Enum
from functools import partial
from numbers import Number
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from evospike.evaluators.state.copies import is_explored, is_iterator, objects_in
from evospike.evaluators.state.walk import Reach, walk
from evospike.support.introspection import assigned_attributes, is_users, logs_in, names_in
from evospike.support.variables import ABSENT, Variable
from evospike.tasks import Task

PREFIX = "callback."

_SINGLE = (type(None), Number, str, Enum, np.generic, np.random.Generator, random.Random)
_COLLECTIONS = (list, dict, set, deque, tuple, np.ndarray)
_MOST_ENTRIES = 4096  # A collection that begins with more is taken for a data set.


def controls_of(callback: Any, known: Collection[object], hooks: Iterable[Any]) -> Reach:
    """Empty unless the callback can reach the evaluator, since only then can it change a score.

    Args:
        known: The ids of the evaluator's objects and collections, and its variables' `key`s.
        hooks: The evaluator's objects, among which are its functions.
    """
    root = PREFIX + type(callback).__name__
    found = walk(root, callback, lambda x: id(x) not in known and _is_entered(x), PREFIX)
    variables = found.variables | dict(_future_attributes(found))
    if isinstance(callback, partial):  # Its arguments can only be put back in place.
        variables[root] = Variable({"partial": callback}, "partial")
    values = [*found.objects.values(), *(variable.get() for variable in variables.values())]
    if not any(x in known for x in [*map(id, values), *(v.key for v in variables.values())]):
        return Reach({}, {}, {})
    objects = {name: x for name, x in found.objects.items() if id(x) in known or _is_entered(x)}
    functions = [*_called(callback, objects), *(x for x in hooks if isinstance(x, FunctionType))]
    logs, entered = logs_in(f.__code__ for f in functions), set(map(id, objects.values()))
    controls = {
        name: variable
        for name, variable in variables.items()
        if _is_optimiser(variable.owner)
        or (_can_go_back(variable.get(), entered) and not _is_log(name, variable, logs))
    }
    return Reach(controls, objects, {})


def _can_go_back(value: Any, entered: set[int]) -> bool:
    """Whether a copy can stand for the value: it is small, and holds nothing of a library's."""
    if value is ABSENT or isinstance(value, _SINGLE) or is_iterator(value):
        return True
    if isinstance(value, _COLLECTIONS):
        if (value.size if isinstance(value, np.ndarray) else len(value)) > _MOST_ENTRIES:
            return False
    elif not isinstance(value, partial):
        return False
    items = value.items() if isinstance(value, dict) else ()
    if not all(isinstance(key, int | str) or isinstance(item, _SINGLE) for key, item in items):
        return False  # Copies cannot tell where such an item belongs, and others may hold it.
    return all(id(thing) in entered or is_iterator(thing) for thing in objects_in(value))


def _is_log(name: str, variable: Variable, logs: set[str]) -> bool:
    """Of a function's defaults or bound arguments, whether any is one."""
    value = variable.get()
    if isinstance(value, partial) or variable.name.endswith("defaults__"):
        code = getattr(getattr(value, "func", variable.owner), "__code__", None)
        return code is None or not logs.isdisjoint(code.co_varnames)
    return isinstance(value, _COLLECTIONS) and name.rpartition(".")[2].rstrip("'") in logs


def _future_attributes(found: Reach) -> Iterator[tuple[str, Variable]]:
    """Those that the callback's code assigns, and that its objects may not have yet."""
    functions = [thing for thing in found.objects.values() if isinstance(thing, FunctionType)]
    names = sorted({name for f in functions for name in assigned_attributes(f.__code__)})
    for path, instance in found.instances.items():
        if isinstance(instance, Task):  # Its private attributes are caches.
            continue
        caches = getattr(instance, "cache_attributes", ())
        for name in names:
            if name not in caches and not hasattr(getattr(type(instance), name, None), "__get__"):
                yield f"{path}.{name}", Variable(instance, name)


def _called(callback: Any, objects: dict[str, Any]) -> list[FunctionType]:
    """Its functions, without methods that only the user calls, such as one that plots a log."""
    functions = {name: x for name, x in objects.items() if isinstance(x, FunctionType)}
    named = {name for f in functions.values() for name in names_in(f.__code__)}
    named |= {"__call__", getattr(callback, "__name__", "")}
    return [f for path, f in functions.items() if "__class__" not in path or f.__name__ in named]


def _is_entered(thing: Any) -> bool:
    """Other libraries' objects are figures, progress bars and writers, which must be left alone."""
    is_ours = isinstance(thing, Task | Namespace | SimpleNamespace | FunctionType | type)
    return is_explored(thing) and (is_ours or is_users(type(thing)) or _is_optimiser(thing))


def _is_optimiser(thing: Any) -> bool:
    return type(thing).__module__.startswith("torch.optim")
