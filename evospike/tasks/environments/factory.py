"""Notices when a factory may make other environments than it did, as in a curriculum."""

from collections import deque
from collections.abc import Collection, Iterable
from functools import partial
from itertools import islice
from logging import Logger
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from evospike.support.introspection import is_users
from evospike.support.variables import code_of, variables_of
from evospike.tasks.task import Task

_SAMPLE = 64  # Items that stand for a longer collection.
_MOST_VALUES = 2000  # The nearest to the factory are read first.


def inputs_of(factory: Any, settings: Collection[str]) -> str:
    """The plain values that a factory can read, in a form that is the same in any process.

    Args:
        settings: Attributes of a task that are left out.
    """
    found, seen, waiting = [], set(), [factory]
    for thing in islice(waiting, _MOST_VALUES):  # The list grows meanwhile.
        if thing is None or isinstance(thing, int | float | str | bytes | np.generic | PurePath):
            found.append(thing)
        elif id(thing) not in seen:
            seen.add(id(thing))
            waiting += _parts(thing, settings)
    return repr(found)


def _parts(thing: Any, settings: Collection[str]) -> Iterable[Any]:
    match thing:
        case dict():
            return len(thing), *islice(thing.items(), _SAMPLE)
        case list() | tuple() | deque() | set():
            return len(thing), *islice(thing, _SAMPLE)
        case np.ndarray():
            return thing.size, repr(thing.flat[:: thing.size // _SAMPLE + 1].tolist())
        case partial():
            return thing.func, thing.args, thing.keywords
        case MethodType():
            return thing.__func__, thing.__self__
        case FunctionType() | type() if not is_users(thing):
            return ()
        case ModuleType() | Logger():
            return ()
    variables = list(variables_of(thing))
    if isinstance(thing, Task):
        variables = [(n, v) for n, v in variables if n[0] != "_" and n not in settings]
    title = thing.__name__ if isinstance(thing, FunctionType | type) else None
    return title, *(v.get() for _, v in variables), *(code for _, code in code_of(thing))
