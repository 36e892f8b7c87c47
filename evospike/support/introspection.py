"""Whose a class or a function is, and which names its code uses."""

import dis
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from types import CodeType, FunctionType, ModuleType
from typing import Any

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_ADDING = {"append", "appendleft", "extend", "add", "update"}


def is_users(definition: Any) -> bool:
    """Whether a class, function or module comes from neither Python nor an installed package."""
    name = definition.__name__ if isinstance(definition, ModuleType) else definition.__module__
    if name == "__main__" or name not in sys.modules:
        return True
    return _is_users_file(name, getattr(sys.modules[name], "__file__", None))


def is_built_in(kind: type) -> bool:
    """Whether a class is evospike's own, and no user's subclass of one."""
    return kind.__module__.startswith("evospike.")


def package_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


@cache
def names_in(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that it names at any depth, sorted."""
    return tuple(sorted({name for inner in _nested(code) for name in inner.co_names}))


@cache
def global_names(code: CodeType) -> list[str]:
    """The globals alone."""
    return sorted({x.argval for x in _steps(code) if x.opname in ("LOAD_GLOBAL", "STORE_GLOBAL")})


def assigned_and_read(codes: Iterable[CodeType]) -> set[str]:
    """The attributes, of any object, that this code both assigns and reads or names as text."""
    steps = [step for code in codes for step in _steps(code) if type(step.argval) is str]
    assigned = {step.argval for step in steps if step.opname == "STORE_ATTR"}
    return assigned & {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_CONST")}


def logs_in(codes: Iterable[CodeType]) -> set[str]:
    """The names that all this code only adds to, as in `log.append(x)` and `log[key] = x`."""
    added, read = set[str](), set[str]()
    for code in codes:
        chains = defaultdict(list)  # The steps of `self.log.append` all begin at the same place.
        for step in _steps(code):
            chains[step.positions and step.positions[::2]].append(step)
        for chain in chains.values():
            loads = [x.argval for x in chain if x.opname[:4] == "LOAD" and type(x.argval) is str]
            kinds = {step.opname for step in chain}
            is_assignment = "STORE_SUBSCR" in kinds and "BINARY_OP" not in kinds  # No `+=`.
            (added if is_assignment or _ADDING.intersection(loads) else read).update(loads)
    return added - read


def imported_by(function: FunctionType) -> list[ModuleType]:
    """The user's modules that it imports in its body. They are imported now, if they can be."""
    modules = []
    for name, items, level in _imports(function.__code__):
        with suppress(Exception):  # The function will report that itself, if it gets so far.
            spec: Any = level or find_spec(name.partition(".")[0])
            if level or (spec.has_location and _is_users_file(name, spec.origin)):
                modules.append(__import__(name, function.__globals__, None, items, level))
    return modules


def _is_users_file(module: str, file: str | None) -> bool:
    is_ours = module.partition(".")[0] == "evospike"
    return bool(file and not is_ours and not file.startswith(_LIBRARIES))


@cache
def _imports(code: CodeType) -> list[tuple[str, Any, int]]:
    """The arguments of each import: two constants come before its step."""
    steps = _steps(code)
    places = [i for i, step in enumerate(steps) if step.opname == "IMPORT_NAME"]
    return [(steps[i].argval, steps[i - 1].argval, steps[i - 2].argval) for i in places]


@cache
def _steps(code: CodeType) -> list[dis.Instruction]:
    steps = (step for inner in _nested(code) for step in dis.get_instructions(inner))
    return [step for step in steps if step.opname != "EXTENDED_ARG"]


def _nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of each function, class and comprehension in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
