"""Finds a callback's controls: the counters, windows and stages by which it steers an evaluator."""

import random
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import Enum
from functools import partial
from numbers import Number
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from evospike.evaluators.state.copies import is_explored, is_iterator, objects_in
from evospike.evaluators.state.walk import Reach, walk
from evospike.support.introspection import assigned_and_read, is_users, logs_in, names_in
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
    objects = {name: x for name, x in found.objects.items() if id(x) in known or _is_entered(x)}
    codes = _called(callback, objects)
    variables = {name: v for name, v in found.variables.items() if "defaults__" not in v.name}
    variables.update(_future_attributes(found.instances, codes))
    for path, thing in {root: callback, **objects}.items():
        variables.update((f"{path}.{each.name}", each) for each in _bound_arguments(thing))

    reached = [key for each in variables.values() for key in (each.key, id(each.get()))]
    entered = set(map(id, objects.values()))
    if entered.union(reached).isdisjoint(known):
        return Reach({}, {}, {})
    logs = logs_in([*codes, *(x.__code__ for x in hooks if isinstance(x, FunctionType))])
    controls = {
        name: variable
        for name, variable in variables.items()
        if _is_optimiser(variable.owner)
        or (_can_go_back(variable.get(), entered) and not _is_log(name, variable.get(), logs))
    }
    return Reach(controls, objects, {})


def _can_go_back(value: Any, entered: set[int]) -> bool:
    """Whether a copy can stand for the value: it is small, and holds nothing of a library's."""
    if value is ABSENT or isinstance(value, _SINGLE) or is_iterator(value):
        return True
    if not isinstance(value, _COLLECTIONS):
        return False
    if (value.size if isinstance(value, np.ndarray) else len(value)) > _MOST_ENTRIES:
        return False
    items = value.items() if isinstance(value, dict) else ()
    if not all(isinstance(key, int | str) or isinstance(item, _SINGLE) for key, item in items):
        return False  # Copies cannot tell where such an item belongs, and others may hold it.
    return all(id(thing) in entered or is_iterator(thing) for thing in objects_in(value))


def _is_log(name: str, value: Any, logs: set[str]) -> bool:
    return isinstance(value, _COLLECTIONS) and name.rpartition(".")[2].rstrip("'") in logs


class _Positional(dict[str, Any]):
    """A tuple of arguments by name. After an assignment, `store` is given the new tuple."""

    def __init__(self, names: Iterable[str], values: Any, store: Callable[[Any], None]) -> None:
        super().__init__(zip(names, values, strict=True))
        self._store = store

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        self._store(tuple(self.values()))


def _bound_arguments(thing: Any) -> list[Variable]:
    """A variable for each default of a user's function, or each argument that a `partial` binds."""
    function = thing.func if isinstance(thing, partial) else thing
    plain = getattr(function, "__func__", function)  # Of a method, whose `self` is bound already.
    if not isinstance(plain, FunctionType) or not is_users(plain):
        return []
    names = plain.__code__.co_varnames[plain is not function : plain.__code__.co_argcount]
    if isinstance(thing, partial):
        values, named = thing.args, thing.keywords
        names = (*names, *map(str, range(len(values))))[: len(values)]  # Some may go to *args.

        def store(new: Any) -> None:
            thing.__setstate__((function, new, named, vars(thing)))  # type: ignore[attr-defined]
    else:
        values, named = plain.__defaults__ or (), plain.__kwdefaults__ or {}
        names = names[len(names) - len(values) :]
        store = partial(setattr, plain, "__defaults__")
    return [Variable(x, name) for x in (_Positional(names, values, store), named) for name in x]


def _future_attributes(
    instances: dict[str, Any], codes: list[CodeType]
) -> Iterator[tuple[str, Variable]]:
    """Those that the callback's code assigns and reads, and that its objects may not have yet."""
    names = sorted(assigned_and_read(codes))
    for path, instance in instances.items():
        if isinstance(instance, Task):  # Its private attributes are caches.
            continue
        caches = getattr(instance, "cache_attributes", ())
        for name in names:
            if name not in caches and not hasattr(getattr(type(instance), name, None), "__get__"):
                yield f"{path}.{name}", Variable(instance, name)


def _called(callback: Any, objects: dict[str, Any]) -> list[CodeType]:
    """Its code, without methods that only the user calls, such as one that plots a log."""
    functions = {name: x for name, x in objects.items() if isinstance(x, FunctionType)}
    named = {name for f in functions.values() for name in names_in(f.__code__)}
    named |= {"__call__", getattr(callback, "__name__", "")}
    called = (f for path, f in functions.items() if "__class__" not in path or f.__name__ in named)
    return [function.__code__ for function in called]


def _is_entered(thing: Any) -> bool:
    """Other libraries' objects are figures, progress bars and writers, which must be left alone."""
    is_ours = isinstance(thing, Task | Namespace | SimpleNamespace | FunctionType | type)
    return is_explored(thing) and (is_ours or is_users(type(thing)) or _is_optimiser(thing))


def _is_optimiser(thing: Any) -> bool:
    return type(thing).__module__.startswith("torch.optim")
