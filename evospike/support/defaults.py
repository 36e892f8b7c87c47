"""Which settings a script left to their defaults. A resumed run keeps its stored ones for those."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from evospike.support.introspection import is_built_in

Init = TypeVar("Init", bound=Callable[..., None])


def notes_defaults(init: Init) -> Init:
    """Makes an `__init__` note the keyword-only arguments that its caller left out."""
    parameters = inspect.signature(init).parameters.values()
    options = [item.name for item in parameters if item.kind is item.KEYWORD_ONLY]

    @wraps(init)
    def noting(self: Any, *arguments: Any, **named: Any) -> None:
        init(self, *arguments, **named)
        omitted = {name: getattr(self, name, None) for name in options if named.get(name) is None}
        self._left_out = getattr(self, "_left_out", {}) | omitted

    return cast(Init, noting)


def left_to_default(owner: Any) -> set[str]:
    """The arguments that were left out, and that no assignment or subclass has set since."""
    users = [kind for kind in type(owner).__mro__ if not is_built_in(kind)]
    return {
        name
        for name, value in getattr(owner, "_left_out", {}).items()
        if getattr(owner, name, None) == value and not any(name in vars(kind) for kind in users)
    }
