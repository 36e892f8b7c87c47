"""Control tasks that show a brain its last reward."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numba
import numpy as np

from evospike.backends.kernel.world import is_on_vectors, on_vectors
from evospike.support.checks import Array
from evospike.tasks.compiled import CompiledTask
from evospike.tasks.control import Control
from evospike.tasks.gym import Gym


def with_last_reward(task: Control) -> Control:
    """Makes a task whose extra, last input is the reward of the step before, or 0 at first.

    A `Plasticity` with `gate=-1` then learns from the reward. The new task has the settings that
    `task` has now.

    Args:
        task: A compiled task of one player, or a `Gym`.

    Raises:
        TypeError: For any other task.
    """
    if not isinstance(task, CompiledTask | Gym) or task.players != 1:
        raise TypeError(
            f"with_last_reward takes a compiled task of one player or a Gym, not {task!r}; put the "
            "reward into that task's own observations"
        )
    names = ["start_seeds"] if task.start_seeds else ["episodes", "validation_episodes"]
    options = {name: getattr(task, name) for name in names + ["ticks"] * task._are_ticks_chosen}
    showing = _ShowingGym(task, **options) if isinstance(task, Gym) else _Showing(task, **options)
    showing.imperfections = own = task.imperfections
    if own and np.ndim(own.input_noise):  # It lists the inputs, and so leaves the reward exact.
        showing.imperfections = replace(own, input_noise=(*own.input_noise, 0))
    return showing


class _ShowingGym(Gym):
    def __init__(self, task: Gym, **options: Any) -> None:
        self._shows_a_robot, make = task._is_robot(), partial(_showing, task._make)
        super().__init__(make, max_steps=task.max_steps, shaped=task.shaped, **options)

    def _is_robot(self) -> bool:
        """The reward makes any observation look analog."""
        return self._shows_a_robot


class _Showing(CompiledTask):
    def __init__(self, task: CompiledTask, **options: Any) -> None:
        self.task, self.actions, self.max_steps = task, task.actions, task.max_steps
        self.ticks = task.ticks
        task.inputs  # noqa: B018 (It checks the step.)
        super().__init__(**options)

    @property
    def step(self) -> Any:
        return _step_showing(self.task.step)

    def reset(self, rng: np.random.Generator) -> tuple[Any, Any]:
        state, observation = self.task.reset(rng)
        return state, np.append(observation, 0)

    def __repr__(self) -> str:
        return f"with_last_reward({self.task!r})"


@cache
def _step_showing(inner: Any) -> Any:
    def step(state: Any, action: Any, observation: Any, reward: Any) -> Any:
        done = inner(state, action, observation[:-1], reward)
        observation[-1] = reward[0]
        return done

    return on_vectors(step) if is_on_vectors(inner) else numba.njit(step)


def _showing(make: Any) -> Any:
    return _wrapper()(make())


@cache
def _wrapper() -> type:
    import gymnasium
    from gymnasium import spaces

    class ShowingReward(gymnasium.Wrapper):
        def __init__(self, environment: Any) -> None:
            super().__init__(environment)
            size = spaces.flatdim(environment.observation_space) + 1
            self.observation_space = spaces.Box(-np.inf, np.inf, (size,), np.float64)

        def reset(self, **options: Any) -> Any:
            return self._shown(*self.env.reset(**options), 0)

        def step(self, action: Any) -> Any:
            observation, reward, *ends, info = self.env.step(action)
            observation, info = self._shown(observation, info, reward)
            return observation, reward, *ends, info

        def _shown(self, observation: Any, info: Any, reward: Any) -> tuple[Array, Any]:
            if isinstance(observation, dict) and "action_mask" in observation:
                info = info | {"action_mask": observation["action_mask"]}
            flat: Any = spaces.flatten(self.env.observation_space, observation)
            return np.append(flat, reward).astype(np.float64), info

    return ShowingReward
