"""Foresees how much of a task's episodes its hooks will read, so that one play is enough.

A wrong guess changes no result: what is missing is played again.
"""

import weakref
from dataclasses import dataclass

from evospike.backends.logs import Detail
from evospike.tasks import Task

_FIRST_PATIENCE, _PATIENCE = 4, 256  # The batches that are logged although none is read.


@dataclass
class Demand:
    """At first a costly task logs everything. After that, a task logs what has lately been read."""

    guess: Detail
    read: Detail = Detail.NONE
    patience: int = _FIRST_PATIENCE

    def note(self, detail: Detail) -> None:
        self.read, self.patience = max(self.read, detail), _PATIENCE

    def next_detail(self) -> Detail:
        """That of a batch which is about to play."""
        self.patience -= 1
        if self.patience < 0:
            self.guess = self.read = Detail.NONE
        return self.read or self.guess


_demands: dict[int, Demand] = {}  # Not on the task, where it would count as a change of state.


def demand_for(task: Task) -> Demand:
    if id(task) not in _demands:
        _demands[id(task)] = Demand(Detail.INFOS if task._is_costly else Detail.NONE)
        weakref.finalize(task, _demands.pop, id(task))
    return _demands[id(task)]
