"""An evaluator's state: whatever changes on it during a run, without anybody declaring it."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from types import FunctionType
from typing import Any, NamedTuple

from evospike.checks import is_users
from evospike.evaluators import variables
from evospike.evaluators.base import BaseEvaluator
from evospike.evaluators.copies import Copy, Place, has_variables, is_resource, refilled
from evospike.evaluators.variables import ABSENT, Variable
from evospike.tasks import Task

Snapshot = dict[str, Copy]  # By the name of the variable, such as "evaluator.task.max_steps".

_NOTHING = Copy.of(ABSENT, lambda _: None)


class Change(NamedTuple):
    """A variable's new value, in a form that holds for any process's copy of the evaluator."""

    data: bytes
    held: tuple[Any, ...]
    in_place: list[Place]  # Where the variable still holds the objects that it began with.


class EvaluatorState:
    """Takes snapshots of an evaluator's variables, compares them, and puts them back.

    Attributes:
        initial: The snapshot from when this was made.
        objects: By name, the objects and functions that the evaluator held then. Snapshots refer
            to them instead of copying them.
        is_complete: Whether it holds nothing, such as a connection, that snapshots cannot see into.
    """

    def __init__(self, evaluator: BaseEvaluator) -> None:
        self.evaluator = evaluator
        self.objects: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._instances: dict[str, Any] = {}  # They may gain attributes.
        self._variables: dict[str, Variable] = {}
        self._explore()
        self.initial = self.snapshot()
        self.is_complete = all(map(_is_explored, self.objects.values()))

    def snapshot(self) -> Snapshot:
        for path, instance in self._instances.items():
            for name in variables.attributes(instance):
                if f"{path}.{name}" not in self._variables:
                    self._variables[f"{path}.{name}"] = Variable(instance, name)
        return {name: self.copy(variable.get()) for name, variable in self._variables.items()}

    def copy(self, value: Any) -> Copy:
        return Copy.of(value, lambda thing: self._names.get(id(thing)))

    def value(self, snapshot: Snapshot, name: str) -> Any:
        """A new object with the value that a variable had; `ABSENT` if it had none."""
        try:
            return snapshot.get(name, _NOTHING).value(self.objects)
        except ValueError as error:
            raise ValueError(f"{self.label(name)} cannot be carried: {error}") from None

    def restore(self, snapshot: Snapshot, names: Collection[str] | None = None) -> None:
        """Puts all variables back, or these. Lists and the like stay the objects that they were."""
        now = self.snapshot()
        for name in {**now, **snapshot} if names is None else names:
            then, present = snapshot.get(name, _NOTHING), now.get(name, _NOTHING)
            if then.equals(present):
                continue
            value = then.origin
            if value is present.origin or not then.equals(self.copy(value)):
                value = refilled(self.value(snapshot, name), then.origins)
            self.variable(name).set(value)

    @contextmanager
    def restored(self) -> Iterator[Snapshot]:
        """Undoes whatever the block does to the state."""
        before = self.snapshot()
        try:
            yield before
        finally:
            self.restore(before)

    def changes(self, snapshot: Snapshot, names: Collection[str]) -> dict[str, Change]:
        """These variables of a snapshot, for `with_changes` in any process."""
        found = {}
        for name in names:
            data, held, origins = snapshot.get(name, _NOTHING)
            first = self.initial.get(name, _NOTHING).origins
            in_place = [place for place in first if origins.get(place, ABSENT) is first[place]]
            found[name] = Change(data, held, in_place)
        return found

    def with_changes(self, snapshot: Snapshot, changes: Mapping[str, Change]) -> Snapshot:
        changed = dict(snapshot)
        for name in filter(self.has, changes):
            data, held, in_place = changes[name]
            first = self.initial.get(name, _NOTHING).origins
            origins = {place: first[place] for place in in_place if place in first}
            changed[name] = Copy(data, held, origins)
            if () not in origins:
                origins[()] = self.value(changed, name)
        return changed

    def put_back(self, snapshot: Snapshot, score: Callable[[], Any]) -> None:
        """`restore`, but leaves globals and closures alone unless `score` depends on them.

        Those are the user's own, and mostly hold logs and counters.
        """
        outer = [name for name in changed(snapshot, self.snapshot()) if self.is_outer(name)]
        self.restore(snapshot, {*snapshot, *self._variables}.difference(outer))
        if outer and self.matters(outer, snapshot, score):
            self.restore(snapshot, outer)

    def matters(self, names: Collection[str], other: Snapshot, score: Callable[[], Any]) -> bool:
        """Whether `score`, which must repeat, is another with the values that `other` holds."""

        def score_with(replaced: Collection[str]) -> Any:
            with self.restored():
                self.restore(other, replaced)
                return score()

        now = score_with(())
        with suppress(Exception):  # Hooks that fail on the other values depend on them too.
            if score_with(names) == now:
                return False
        return score_with(()) == now

    def variable(self, name: str) -> Variable:
        path, _, attribute = name.rpartition(".")
        return self._variables.get(name) or Variable(self._instances[path], attribute)

    def has(self, name: str) -> bool:
        """Whether the variable exists, or could as a new attribute."""
        return name in self._variables or name.rpartition(".")[0] in self._instances

    def is_outer(self, name: str) -> bool:
        """Whether a variable is reached only through a function, and not through attributes."""
        return not name.startswith("evaluator.")

    def label(self, name: str) -> str:
        """What messages call a variable."""
        own = name.replace(".__class__", "").replace("evaluator", type(self.evaluator).__name__, 1)
        return name if self.is_outer(name) else own

    def _explore(self) -> None:
        """Names each variable by the shortest way to it, through attributes before functions."""
        waiting: deque[tuple[str, Any]] = deque()
        code: deque[Any] = deque()  # Functions, and the factories of tasks.
        seen: set[tuple[int, str]] = set()
        factories = count()

        def meet(path: str, thing: Any) -> None:
            self.objects[path] = thing
            if self._names.setdefault(id(thing), path) == path:
                waiting.append((path, thing))

        def add(name: str, variable: Variable) -> None:
            if (id(variable.owner), variable.name) in seen:
                return
            seen.add((id(variable.owner), variable.name))
            while name in self._variables:  # Two closures may use one name.
                name += "'"
            self._variables[name], value = variable, variable.get()
            for place, thing in enumerate(_objects_in(value)):
                meet(name if thing is value else f"{name}[{place}]", thing)

        meet("evaluator", self.evaluator)
        while waiting or code:
            if not waiting:
                if isinstance(caller := code.popleft(), FunctionType) and is_users(caller):
                    for name, variable in variables.outer_variables(caller):
                        add(name, variable)
                else:
                    for thing in _objects_in(caller):
                        meet(f"factory[{next(factories)}]", thing)
                continue
            path, thing = waiting.popleft()
            if isinstance(thing, FunctionType):
                code.append(thing)
            elif isinstance(thing, type):
                code.extend(filter(is_users, variables.methods(thing)))
                for variable in variables.class_variables(thing):
                    add(f"{path}.{variable.name}", variable)
            elif _is_explored(thing):
                self._instances[path] = thing
                code.extend([thing.factory] if isinstance(thing, Task) else [])
                for name in variables.attributes(thing):
                    add(f"{path}.{name}", Variable(thing, name))
                for depth, kind in enumerate(filter(is_users, type(thing).__mro__), start=1):
                    meet(path + ".__class__" * depth, kind)


def changed(before: Snapshot, after: Snapshot) -> list[str]:
    """The variables whose values differ."""
    return [
        name
        for name in {**before, **after}
        if not before.get(name, _NOTHING).equals(after.get(name, _NOTHING))
    ]


def _objects_in(value: Any) -> list[Any]:
    """What is no plain data in a value, at any depth of its lists and dicts."""
    found = []

    def note(thing: Any) -> str | None:
        if not _is_explored(thing) and not is_resource(thing):
            return None
        found.append(thing)
        return ""

    Copy.of(value, note)
    return found


def _is_explored(thing: Any) -> bool:
    if isinstance(thing, type | FunctionType):
        return is_users(thing)
    return isinstance(thing, BaseEvaluator | Task) or has_variables(thing)
