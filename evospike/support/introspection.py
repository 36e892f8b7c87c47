"""Whose a class or a function is, and which names its code uses."""

import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from types import CodeType, ModuleType
from typing import Any

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def is_users(definition: Any) -> bool:
    """Whether a class, function or module comes from neither Python nor an installed package."""
    name = definition.__name__ if isinstance(definition, ModuleType) else definition.__module__
    if name == "__main__" or name not in sys.modules:
        return True
    file = getattr(sys.modules[name], "__file__", None) or ""
    return bool(file) and not f"{name}.".startswith("evospike.") and not file.startswith(_LIBRARIES)


def is_built_in(kind: type) -> bool:
    """Whether a class is evospike's own, and no user's subclass of one."""
    return kind.__module__.startswith("evospike.")


def package_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of each function, class and comprehension in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@cache
def names_in(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that it names at any depth, sorted."""
    return tuple(sorted({name for inner in nested_code(code) for name in inner.co_names}))
