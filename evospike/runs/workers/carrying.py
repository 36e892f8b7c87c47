"""Keeps a worker's copy of an evaluator in the state of the driver's."""

from collections.abc import Collection
from dataclasses import dataclass, field

from evospike.evaluators import BaseEvaluator
from evospike.evaluators.state.snapshots import (
    Change,
    EvaluatorState,
    Snapshot,
    changed,
    of_evaluator,
)
from evospike.runs.workers import parcels

Changes = dict[str, Change]  # By the name of the variable.


class Sender:
    """The driver's end.

    Attributes:
        imported: The driver's globals and class attributes, which an import may not give.
    """

    def __init__(self, state: EvaluatorState) -> None:
        names = [name for name in of_evaluator(state.initial) if state.variable(name).is_imported]
        self.state, self.imported = state, _sendable(state.changes(state.initial, names))
        self._changed: set[str] = set()  # The variables that have ever changed.

    def changes(self, snapshot: Snapshot) -> Changes:
        """What brings a `Receiver` to this snapshot. Raises `TypeError` if that cannot travel."""
        self._changed.update(of_evaluator(changed(self.state.initial, snapshot)))
        changes = self.state.changes(snapshot, self._changed)
        if stuck := changes.keys() - _sendable(changes).keys():
            raise TypeError(
                f"{self.labels(stuck)} has changed to something that cannot be sent to workers; "
                "if it changes no score, list it in the evaluator's cache_attributes"
            )
        return changes

    def labels(self, names: Collection[str]) -> str:
        return ", ".join(map(self.state.label, sorted(set(names))))


@dataclass
class Receiver:
    """A worker's end, which it keeps for a whole run.

    Attributes:
        unsent: The variables that stay as this worker has made them.
    """

    evaluator: BaseEvaluator
    imported: Changes
    unsent: set[str] = field(default_factory=set)
    _state: EvaluatorState | None = None

    def receive(self, changes: Changes) -> EvaluatorState:
        """The evaluator's state, once it is the driver's."""
        if self._state is None:
            state = EvaluatorState(self.evaluator)
            state.restore(state.with_changes(state.initial, self.imported), self.imported)
            self._state = EvaluatorState(self.evaluator)
        state = self._state
        start = state.with_changes(state.initial, changes)
        state.restore(start, {*start, *state.snapshot()} - self.unsent.difference(changes))
        return state


def _sendable(changes: Changes) -> Changes:
    return {name: c for name, c in changes.items() if not c.held or parcels.travels(c.held)}
