"""Notices when a factory may make other environments than it did, as in a curriculum."""

from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial
from itertools import islice
from logging import Logger
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from evospike.support.introspection import is_users, names_in
from evospike.tasks.task import Task

_SAMPLE = 64  # Items that stand for a longer collection.
_MOST_VALUES = 2000  # The nearest to the factory are read first.


def recipe(factory: Any, settings: Collection[str]) -> str:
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
        case MethodType() | staticmethod() | classmethod():
            return thing.__func__, getattr(thing, "__self__", None)
        case FunctionType() if is_users(thing):
            return thing.__name__, *_read_by(thing)
        case type() if is_users(thing):
            own = [x for name, x in vars(thing).items() if name == "__init__" or name[:2] != "__"]
            return thing.__name__, *own, *thing.__bases__
        case FunctionType() | type() | ModuleType() | Logger():
            return ()
        case Task():
            own = [x for name, x in vars(thing).items() if name[0] != "_" and name not in settings]
            return *own, type(thing)
    return *getattr(thing, "__dict__", {}).values(), type(thing)


def _read_by(function: FunctionType) -> list[Any]:
    """Its defaults, its closure, the globals that it names, and the likes of `config.WIND`."""
    names, known = names_in(function.__code__), function.__globals__
    values = [function.__defaults__, *(known[name] for name in names if name in known)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is empty as yet.
            values.append(cell.cell_contents)
    modules = [vars(x) for x in values if isinstance(x, ModuleType) and is_users(x)]
    return values + [module[name] for module in modules for name in names if name in module]
