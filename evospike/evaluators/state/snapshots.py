"""An evaluator's state: whatever changes on it during a run, without anybody declaring it."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from evospike.evaluators.base import BaseEvaluator
from evospike.evaluators.state.callbacks import PREFIX, controls_of
from evospike.evaluators.state.copies import (
    TOO_LARGE,
    Copy,
    Place,
    is_explored,
    is_iterator,
    refilled,
)
from evospike.evaluators.state.walk import unused, walk
from evospike.support.variables import ABSENT, Variable, attributes
from evospike.tasks import Task

Snapshot = dict[str, Copy]  # By the name of the variable, such as "evaluator.task.max_steps".

_CHANGEABLE = (list, dict, set, deque, np.ndarray)
_SIMPLE = (int, float, str, tuple, Enum, np.generic)
_SINGLE = (type(None), int, float, str, np.number, np.dtype)
_NOTHING = Copy.of(ABSENT, lambda _: None)


class Change(NamedTuple):
    """A variable's new value, in a form that holds for any process's copy of the evaluator."""

    data: bytes
    held: tuple[Any, ...]
    in_place: list[Place]  # Where the variable still holds the objects that it began with.


class EvaluatorState:
    """Takes snapshots of an evaluator's variables, compares them, and puts them back.

    The counters of any `callbacks` that can change the evaluator count among those variables.
    If the state `is_carried` elsewhere, a change in what is too large to copy raises `ValueError`.

    Attributes:
        initial: The snapshot from when this was made.
        objects: By name, the objects and functions that the evaluator held then. Snapshots refer
            to them instead of copying them.
        is_steered: Whether a callback can reach the evaluator.
        is_complete: Whether it holds nothing, such as a connection, that snapshots cannot see into.
    """

    def __init__(
        self, evaluator: BaseEvaluator, callbacks: Iterable[Any] = (), is_carried: bool = True
    ) -> None:
        self.evaluator = evaluator
        self._variables, self.objects, self._instances = walk("evaluator", evaluator, is_explored)
        self._names = {id(thing): name for name, thing in reversed(self.objects.items())}
        self._controls: set[str] = set()  # The variables that callbacks steer by.
        self._constants: dict[str, tuple[tuple[Any, ...], Copy]] = {}
        self._snapshots = 0
        self._checksums: dict[str, list[int]] = {}  # Of what is too large to copy.
        self.initial = self.snapshot()
        for name in filter(self._is_checked, self._variables) if is_carried else ():
            if checksums := self.initial[name].checksums():
                self._checksums[name] = checksums
        self.is_complete = all(map(is_explored, self.objects.values()))
        self.is_steered = False
        if callbacks:
            self._add_controls(callbacks)

    def snapshot(self) -> Snapshot:
        self._snapshots += 1
        if self._snapshots.bit_count() == 1:  # Ever more rarely, since it is slow.
            for name, checksums in self._checksums.items():
                if self.initial[name].checksums() != checksums:
                    raise ValueError(f"{self.label(name)} cannot be carried: {TOO_LARGE}")
        for path, instance in self._instances.items():
            for name in attributes(instance):  # It may have gained some.
                if f"{path}.{name}" not in self._variables:
                    self._variables[f"{path}.{name}"] = Variable(instance, name)
        return {name: self._copy_of(name, each.get()) for name, each in self._variables.items()}

    def _copy_of(self, name: str, value: Any) -> Copy:
        """The last copy serves again while a variable holds the same constants, as most do."""
        parts = (*value, *value.values()) if type(value) is dict and len(value) < 9 else (value,)
        known, copy = self._constants.get(name, ((), None))
        is_same = len(parts) == len(known) and all(map(is_, parts, known))
        if copy and copy.origin is value and is_same:
            return copy
        copy = self.copy(value)
        if self._is_constant(parts):
            self._constants[name] = parts, copy
        return copy

    def _is_constant(self, value: Any) -> bool:
        if isinstance(value, np.ndarray):
            return not value.flags.writeable and not value.dtype.hasobject
        if isinstance(value, tuple):
            return all(map(self._is_constant, value))
        return value is ABSENT or isinstance(value, _SINGLE) or id(value) in self._names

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
            variable = self.variable(name)
            if isinstance(variable.owner, Task) and value is not ABSENT:
                setattr(*variable, value)  # A task may have to act on the change.
            else:
                variable.set(value)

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

    def restore_but_logs(self, snapshot: Snapshot, score: Callable[[], Any]) -> None:
        """`restore`, but leaves globals and closures alone unless `score` depends on them.

        Those are the user's own, and mostly hold logs. What callbacks steer by does go back.
        """
        names = changed(snapshot, self.snapshot())
        outer = [name for name in names if self.is_outer(name) and name not in self._controls]
        self.restore(snapshot, {*snapshot, *self._variables}.difference(outer))
        if outer and self.changes_scores(outer, snapshot, score):
            self.restore(snapshot, outer)

    def refuse_generators(self) -> None:
        """Raises `TypeError` if a callback steers by an iterator that cannot be put back."""
        for name in sorted(self._controls):
            if any(map(is_iterator, self.initial[name].held)):
                raise TypeError(
                    f"{self.label(name)} is a generator, so a resumed run or a study cannot put it "
                    "back; use iter() of a list, or work the stage out from run.generations"
                )

    def changes_scores(
        self, names: Collection[str], other: Snapshot, score: Callable[[], Any]
    ) -> bool:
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

    def _is_checked(self, name: str) -> bool:
        """Whether a large value is read whole now and then. A built-in task's data is not."""
        owner = type(self._variables[name].owner)
        return not self.is_outer(name) and not owner.__module__.startswith("evospike.tasks.")

    def _add_controls(self, callbacks: Iterable[Any]) -> None:
        """Their objects are held by reference, since a worker knows none of them by name."""
        names = {variable.key: name for name, variable in self._variables.items()}
        parts = (part for copy in self.initial.values() for part in copy.origins.values())
        known: set[object] = {id(part) for part in parts if isinstance(part, _CHANGEABLE)}
        known |= {id(thing) for thing in self._instances.values()}
        known |= {k for k, name in names.items() if isinstance(self.initial[name].origin, _SIMPLE)}
        for controls in [controls_of(each, known, self.objects.values()) for each in callbacks]:
            self.is_steered |= bool(controls.objects)
            for name, thing in controls.objects.items():
                self.objects[unused(name, self.objects)] = thing
                self._names.setdefault(id(thing), "")
            for name, variable in controls.variables.items():
                own = names.setdefault(variable.key, unused(name, self._variables))
                self._variables[own] = variable
                self._controls.add(own)
                self.initial.setdefault(own, self.copy(variable.get()))


def changed(before: Snapshot, after: Snapshot) -> list[str]:
    """The variables whose values differ."""
    return [
        name
        for name in {**before, **after}
        if not before.get(name, _NOTHING).equals(after.get(name, _NOTHING))
    ]


def of_evaluator(names: Iterable[str]) -> list[str]:
    """Without the variables that only callbacks can reach."""
    return [name for name in names if not name.startswith(PREFIX)]
