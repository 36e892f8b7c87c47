"""Environments that are compiled into the same loop as the brain."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numba.extending import is_jitted

from evospike.backends import Brains
from evospike.backends.episodes import Episodes, play
from evospike.backends.kernel.world import is_on_vectors
from evospike.support.checks import Array, read_only, whole
from evospike.tasks.control import MAX_EPISODE_STEPS
from evospike.tasks.games.game import Game, Pace
from evospike.tasks.task import Phase

_RIVALS = Pace(128, spread=1, learning_rate=0.5, weight_decay=0.003, settling=5000)
_TEAM = Pace(128, spread=1.5, learning_rate=1.5, weight_decay=0.001, settling=3000)


class Starts(NamedTuple):
    """Each episode's first state and observation, in rows."""

    states: Array
    observations: Array


class CompiledTask(Game):
    """An environment written as a `reset` method and a Numba `step`.

    A subclass sets `actions` and `max_steps`, and writes the two. `step` is a static method,
    compiled by `numba.njit`:

        step(state, action, observation, reward) -> done

    All four are float64 rows, and `action` has a number for each head of `actions`. The step
    changes `state` in place, fills in `observation` and `reward`, and says whether the episode has
    ended. One player's reward is `reward[0]`. With several `players`, their actions, observations
    and rewards lie side by side.

    It takes `episodes`, `validation_episodes`, `ticks` and `start_seeds`, which `Control`
    describes.
    """

    max_steps: int
    step: Any

    @abstractmethod
    def reset(self, rng: np.random.Generator) -> tuple[Any, Any]:
        """Begins an episode.

        Args:
            rng: The source of all the episode's chance.

        Returns:
            The first state and the first observation. Each is a row of numbers whose size never
            changes.
        """

    @cached_property
    def inputs(self) -> int:  # type: ignore[override]
        return self._observed

    @cached_property
    def _observed(self) -> int:
        """The inputs, once a trial step in plain Python, which checks indices, has passed."""
        name = type(self).__name__
        if not (is_jitted(self.step) or is_on_vectors(self.step)):
            raise TypeError(f"{name}.step must be a @staticmethod compiled by @numba.njit")
        (state,), (observation,) = self._starts(1, np.random.default_rng(0))
        if not len(observation) or len(observation) % self.players:
            raise ValueError(f"{name}.reset must give an observation for each of the players")
        self._try_step(state.copy(), observation.copy())
        return len(observation) // self.players

    @property
    def outputs(self) -> int:  # type: ignore[override]
        return self.actions.outputs

    def cases(self, phase: Phase, rng: np.random.Generator) -> Starts:
        if self.start_seeds:
            each = (self._starts(1, np.random.default_rng(seed)) for seed in self.start_seeds)
            return Starts(*(read_only(np.concatenate(part)) for part in zip(*each, strict=True)))
        return self._starts(self.episode_count(phase), rng)

    def play(self, seats: Sequence[Brains], cases: Starts) -> Array:
        name, sizes = type(self).__name__, (self._observed, self.actions.outputs)
        if cases.observations.shape[1] != self.players * self._observed:
            raise ValueError(f"{name}.reset changed the size of its observation")
        if any((seat.network.inputs, seat.network.outputs) != sizes for seat in seats):
            raise ValueError(f"by its reset and actions, {name} has (inputs, outputs) = {sizes}")
        ticks = tuple(self.ticks_of(seat.network) for seat in seats)
        max_steps = whole(self.max_steps, f"{name}.max_steps", maximum=MAX_EPISODE_STEPS)
        return play(seats, Episodes(self.step, self.actions, ticks, max_steps, *cases))

    def _pace(self) -> Pace | None:
        return None if self.players == 1 else _RIVALS if self.rivals else _TEAM

    def _starts(self, count: int, rng: np.random.Generator) -> Starts:
        starts = [self.reset(rng) for _ in range(count)]
        try:
            parts = (
                np.array(part, np.float64).reshape(count, -1) for part in zip(*starts, strict=True)
            )
            return Starts(*map(read_only, parts))
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{type(self).__name__}.reset must return (state, observation), each a row of "
                "numbers whose size never changes"
            ) from error

    def _try_step(self, state: Array, observation: Array) -> None:
        action = self.actions.decode(
            np.zeros((self.players, self.actions.outputs), np.float32), "membrane"
        )
        step = getattr(self.step, "py_func", self.step)
        try:
            done = step(state, action.ravel(), observation, np.zeros(self.players))
        except IndexError as error:
            raise ValueError(
                f"{type(self).__name__}.step reaches outside an array: {error}"
            ) from error
        if not isinstance(done, bool | np.bool_):
            raise TypeError(
                f"{type(self).__name__}.step must return whether it is done, not {done!r}"
            )
