"""Finds and names all the variables that an evaluator or a callback can reach."""

from collections import deque
from collections.abc import Callable, Collection
from itertools import count
from types import FunctionType
from typing import Any, NamedTuple

from evospike.evaluators.state.copies import objects_in
from evospike.support.variables import Variable, code_of, variables_of
from evospike.tasks import Task


class Reach(NamedTuple):
    """What a walk found, by names such as `"evaluator.task.max_steps"`.

    Attributes:
        objects: All that is no plain data, under each name that leads to it.
        instances: The objects that were entered, and are no classes or functions.
    """

    variables: dict[str, Variable]
    objects: dict[str, Any]
    instances: dict[str, Any]


def walk(name: str, root: Any, is_entered: Callable[[Any], bool], prefix: str = "") -> Reach:
    """Names each variable by the shortest way to it, through attributes before code.

    Args:
        name: That of `root`.
        is_entered: Whether an object's own variables and code are searched too.
        prefix: Goes before the names of closures and globals.
    """
    found, seen, factories = Reach({}, {}, {}), set[object](), count()
    data: deque[tuple[str, Any]] = deque()
    code: deque[tuple[str, Any]] = deque()

    def meet(path: str, value: Any, queue: deque[tuple[str, Any]] = data) -> None:
        for place, thing in enumerate(objects_in(value)):
            own = path if thing is value else f"{path}[{place}]"
            (code if isinstance(thing, FunctionType) else queue).append((own, thing))

    meet(name, root)
    while data or code:
        path, thing = (data or code).popleft()
        found.objects[path] = thing
        if id(thing) in seen or not is_entered(thing):
            continue
        seen.add(id(thing))
        if not isinstance(thing, type | FunctionType):
            found.instances[path] = thing
        start = prefix if isinstance(thing, FunctionType) else f"{path}."
        for part, variable in variables_of(thing):
            if variable.key not in seen:
                seen.add(variable.key)
                own = unused(start + part, found.variables)
                found.variables[own] = variable
                meet(own, variable.get())
        for part, inner in code_of(thing):
            if part != "__init__" or not path.endswith(".__class__"):  # That one has run already.
                meet(f"{path}.{part}", inner)
        if isinstance(thing, Task):
            meet(f"{prefix}factory[{next(factories)}]", thing.factory, code)
    return found


def unused(name: str, taken: Collection[str]) -> str:
    """`name`, with primes added if it is taken, since two closures may use one name."""
    while name in taken:
        name += "'"
    return name
