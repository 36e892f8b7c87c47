"""When a search is stuck, and should begin again."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from evospike.search.algorithm import Algorithm
from evospike.search.stopping import improves, rescored
from evospike.support.checks import Array, whole
from evospike.support.settings import state

_PROGRESS = 0.01  # The share by which a score must rise to put a restart off.
# A search that has outlived this many patiences must rise by the larger share.
_OLD_AGE, _PROGRESS_WHEN_OLD = 3, 0.1


@dataclass
class Restarting(Algorithm):
    """Sets `age` to 0 once neither the validation scores nor the training scores improve."""

    _: KW_ONLY
    restart_after: int | None = 300

    age: int = state(0)  # The generations of this search.
    restarts: int = state(0)
    trend: Array = state()  # Moving averages of the median score: a quick one and a slow one.
    record: float = state(-math.inf)  # This search's best validation score.
    record_age: int = state(0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.restart_after is not None:
            self.restart_after = whole(self.restart_after, "restart_after")

    def check_without_review(self, reason: str) -> None:
        if self.restart_after is not None:
            self._refuse_unused("restart_after", reason)

    def review(self, score: float) -> None:
        # After a restart, the task may simply need longer.
        patience = (self.restart_after or math.inf) * self._slowness() * 2**self.restarts
        is_old = self.age > _OLD_AGE * patience
        if improves(score, self.record, _PROGRESS_WHEN_OLD if is_old else _PROGRESS):
            self.record, self.record_age = score, self.age
        is_stale = self.age - self.record_age >= patience
        if is_stale and not improves(self.trend[0], self.trend[1], _PROGRESS):
            self.age, self.restarts = 0, self.restarts + 1

    def rescore(self, old: float, new: float) -> None:
        self.record = rescored(self.record, old, new)

    def _slowness(self) -> float:
        """How many times `restart_after` this search needs to show what it can do."""
        return 1

    def _grow_older(self, scores: Array) -> None:
        if not self.age:
            self.trend, self.record, self.record_age = np.zeros(2), -math.inf, 0
        self.age += 1
        if math.isfinite(median := np.sort(scores).item(len(scores) // 2)):
            span, (quick, slow) = min(self.age, self.restart_after or 1), self.trend.tolist()
            quick += (median - quick) / max(span / 4, 1)
            slow += (median - slow) / max(span / 2, 1)
            self.trend = np.array([quick, slow])
