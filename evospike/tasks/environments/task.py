"""The base of tasks that play Python environments."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from evospike.backends import Brains
from evospike.backends.logs import Log
from evospike.support.checks import Array
from evospike.support.introspection import is_users
from evospike.tasks.control import Control
from evospike.tasks.environments.dice import Dice
from evospike.tasks.environments.factory import inputs_of
from evospike.tasks.environments.loop import BrainPlayer, Player
from evospike.tasks.environments.pool import OPEN_ENVIRONMENTS
from evospike.tasks.environments.runner import Rules, Runner
from evospike.tasks.task import Phase

_SETTINGS = ("episodes", "validation_episodes", "ticks", "max_steps", "random_moves", "start_seeds")


class ExploringSeeds(list[int]):
    """Those of training and validation, in which a game may add random moves."""


class TrainingSeeds(ExploringSeeds):
    """Those of episodes whose reward a task may shape."""


_SEEDS = {"training": TrainingSeeds, "validation": ExploringSeeds, "test": list}


class EnvironmentTask(Control):
    """A task whose cases are seeds, each of which decides an episode of an environment."""

    name: str
    _make: Callable[[], Any]
    max_steps: int | None = None
    _runner: Runner
    _factory_inputs: str  # What the factory could read when the open environments were last used.
    _episodes_at_once = OPEN_ENVIRONMENTS
    _is_costly = True

    def cases(self, phase: Phase, rng: np.random.Generator) -> list[int]:
        """Draws a seed from `rng` for each episode of `phase`."""
        if self.start_seeds:
            return _SEEDS[phase](self.start_seeds)
        return _SEEDS[phase](rng.integers(2**31, size=self.episode_count(phase)).tolist())

    def play(self, seats: Sequence[Brains], cases: list[int]) -> Array:
        self._follow_factory()
        kind = type(cases) if isinstance(cases, ExploringSeeds) else list
        lineups, actions, parts, logs = len(seats[0]), self._rules().actions, [], []
        ticks = [self.ticks_of(brains.network) for brains in seats]
        width = max(1, self._episodes_at_once // lineups)
        for first in range(0, len(cases), width):
            seeds = [int(seed) for seed in cases[first : first + width]]
            dice, sizes = self._dice(kind(seeds)), self.side_sizes
            player = BrainPlayer(seats, len(seeds), sizes, ticks, actions, dice, len(cases))
            returns = self._returns(kind(seeds * lineups), player)
            parts.append(returns.reshape(lineups, len(seeds), -1))
            seats[0].count(player.steps())
            logs.append(player.logs())
        for brains, own in zip(seats, zip(*logs, strict=True), strict=False):
            brains.keep(Log.joined(own, axis=1))
        self._factory_inputs = self._read_factory_inputs()
        return np.concatenate(parts, axis=1).transpose(0, 2, 1)

    @property
    def factory(self) -> Any:
        return self._runner.pool.make

    @property
    def can_be_shared(self) -> bool:
        """Whether other processes may each play some of a batch's line-ups or cases."""
        methods = (getattr(type(self), name) for name in ("cases", "play", "count_steps"))
        return not any(map(is_users, methods)) and not self._runner.plays_alone

    def trial(self, seed: int) -> object:
        """Plays from `seed`, and gives a value by which two processes can compare environments."""
        self._follow_factory()
        return self._runner.trial(self._rules(), seed)

    def close(self) -> None:
        """Closes the environments that are kept open for the next generation."""
        self._runner.pool.close()

    @abstractmethod
    def _rules(self) -> Rules:
        """From the present settings, which a callback may have changed."""

    def _returns(self, seeds: list[int], player: Player) -> Array:
        """(episodes, players)."""
        return self._runner.play(self._rules(), seeds, player)

    def _dice(self, seeds: list[int]) -> Dice | None:
        return None

    def _checked(self, name: str, value: Any) -> Any:
        return None if name == "max_steps" and value is None else super()._checked(name, value)

    def _follow_factory(self) -> None:
        if self._factory_inputs != self._read_factory_inputs():
            self._forget_environments()

    def _read_factory_inputs(self) -> str:
        return inputs_of(self._make, _SETTINGS)

    def _forget_environments(self) -> None:
        """The factory may now make other ones."""
        self.close()

    def __copy__(self) -> Self:
        """It keeps its own environments, since each task knows only what its own were made from."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _runner=copy(self._runner))
        twin._runner.pool = copy(self._runner.pool)
        return twin

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"
