"""Lets one call of a hook score a whole table of line-ups.

A method that is marked `columnwise` also works if each genome stands for a column of the table,
and each score is an array. The mark belongs to the function. So whatever takes the method's place,
by a subclass, an assignment, a wrapper or a patch, has no mark, and is given single genomes.
"""

from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])

# An attribute of the function would not do, since `functools.wraps` hands those on to a wrapper.
_HELPERS: dict[Callable[..., Any], tuple[str, ...]] = {}


def columnwise(*helpers: str) -> Callable[[Method], Method]:
    """Marks a method that works on columns, provided that the methods it calls do.

    Args:
        *helpers: The names of those methods.
    """

    def mark(method: Method) -> Method:
        _HELPERS[method] = helpers
        return method

    return mark


def takes_columns(method: Callable[..., Any]) -> bool:
    """Whether this bound method, and every method that it would call, is `columnwise`."""
    if not (isinstance(method, MethodType) and isinstance(method.__func__, FunctionType)):
        return False
    helpers = _HELPERS.get(method.__func__)
    return helpers is not None and all(takes_columns(getattr(method.__self__, n)) for n in helpers)
