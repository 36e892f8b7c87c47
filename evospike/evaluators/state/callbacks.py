"""Finds what a callback steers an evaluator by: its counters, and the stages that it picks from."""

import random
from argparse import Namespace
from collections import deque
from collections.abc import Collection, Iterator
from enum import Enum
from numbers import Number
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from evospike.evaluators.state import variables
from evospike.evaluators.state.copies import is_explored, objects_in
from evospike.evaluators.state.variables import Variable
from evospike.support.introspection import is_users
from evospike.tasks import Task

PREFIX = "callback."

_SINGLE = (type(None), Number, str, Enum, np.generic, np.random.Generator, random.Random)
_MOST_ENTRIES = 64


class Controls(NamedTuple):
    """By name, a callback's variables that are no logs, and its objects and functions."""

    variables: dict[str, Variable]
    objects: dict[str, Any]


def controls_of(callback: Any, known: Collection[object]) -> Controls:
    """Empty unless the callback can reach the evaluator, since only then can it change a score.

    Args:
        known: The ids of the evaluator's objects and collections, and its variables' `key`s.
    """
    found, is_linked, seen = Controls({}, {}), False, set()
    waiting = deque((PREFIX + type(thing).__name__, thing) for thing in objects_in(callback))
    while waiting:
        path, thing = waiting.popleft()
        is_linked |= id(thing) in known
        if id(thing) in seen or not (id(thing) in known or _is_looked_into(thing)):
            continue
        seen.add(id(thing))
        found.objects[path] = thing
        if id(thing) in known:
            continue
        for name, variable in _variables_of(path, thing):
            value = variable.get()
            is_linked |= id(value) in known or variable.key in known
            if _is_control(value) or _is_optimiser(thing):
                found.variables[name] = variable
            for place, inner in enumerate(objects_in(value)):
                waiting.append((name if inner is value else f"{name}[{place}]", inner))
        if is_users(type(thing)):
            waiting.extend((f"{path}.{f.__name__}", f) for f in variables.methods(type(thing)))
    return found if is_linked else Controls({}, {})


def _variables_of(path: str, thing: Any) -> Iterator[tuple[str, Variable]]:
    if isinstance(thing, FunctionType):
        return ((PREFIX + name, variable) for name, variable in variables.outer_variables(thing))
    names = () if isinstance(thing, type) else variables.attributes(thing)
    return ((f"{path}.{name}", Variable(thing, name)) for name in names)


def _is_looked_into(thing: Any) -> bool:
    """Other libraries' objects are figures, progress bars and writers, which must be left alone."""
    is_ours = isinstance(thing, Task | Namespace | SimpleNamespace | FunctionType | type)
    return is_explored(thing) and (is_ours or is_users(type(thing)) or _is_optimiser(thing))


def _is_optimiser(thing: Any) -> bool:
    return type(thing).__module__.startswith("torch.optim")


def _is_control(value: Any) -> bool:
    """A single value, a window, or a few of them. What begins empty is a log."""
    if isinstance(value, _SINGLE) or (isinstance(value, deque) and value.maxlen):
        return True
    if type(value) not in (list, tuple, dict) or not 0 < len(value) <= _MOST_ENTRIES:
        return False
    entries = value.values() if isinstance(value, dict) else value
    return all(isinstance(entry, (*_SINGLE, tuple, Task, FunctionType)) for entry in entries)
