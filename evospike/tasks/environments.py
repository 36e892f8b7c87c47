"""What tasks that play Python environments share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evospike.tasks.control import Control
from evospike.tasks.task import Phase

ENDLESS = 10_000  # Steps after which an episode without a time limit is taken to have no end.
OPEN_ENVIRONMENTS = 256  # About the most that run side by side.


class EnvironmentPool(Control):
    """A task that keeps its environments open from one generation to the next."""

    runs_outside_code = True
    name: str
    max_steps: int | None
    _make: Callable[[], Any]
    _idle: list[Any]

    def cases(self, phase: Phase, rng: np.random.Generator) -> list[int]:
        """A seed for each episode."""
        return rng.integers(2**31, size=self.episode_count(phase)).tolist()

    def close(self) -> None:
        """Closes the environments that are kept open for the next generation."""
        while self._idle:
            self._idle.pop().close()

    def _borrow(self, count: int) -> list[Any]:
        """Add them to `_idle` again after use."""
        environments = [self._idle.pop() if self._idle else self._make() for _ in range(count)]
        if len({id(environment.unwrapped) for environment in environments}) < count:
            raise ValueError("the factory must make a new environment at each call")
        return environments

    def _refuse_endless(self) -> None:
        """For an episode that is still running after `max_steps or ENDLESS` steps."""
        if self.max_steps is None:
            raise ValueError(
                f"an episode of {self.name} has not ended after {ENDLESS:,} steps; pass max_steps="
            )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": []}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
