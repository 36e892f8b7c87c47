"""Gymnasium's MountainCar-v0 and MountainCarContinuous-v0 (Moore, 1990)."""

from typing import Any

import numpy as np

from evospike.backends import Actions
from evospike.backends.kernel.world import on_vectors
from evospike.model import ops
from evospike.support.checks import Array
from evospike.support.compiled.trigonometry import sin_cos
from evospike.tasks.compiled import CompiledTask

LEFT_WALL, RIGHT_END, SPEED_LIMIT, GRAVITY = -1.2, 0.6, 0.07, 0.0025


class _Valley(CompiledTask):
    def reset(self, rng: np.random.Generator) -> tuple[Array, Array]:
        state = np.array([rng.uniform(-0.6, -0.4), 0])
        return state, state


class MountainCar(_Valley):
    """Rock a weak car out of a valley, at a cost of 1 a step.

    It is Gymnasium's MountainCar-v0, of up to 200 steps. The two inputs are the position and the
    speed. The three outputs choose between pushing left, coasting and pushing right.

    It takes `episodes`, `validation_episodes`, `ticks` and `start_seeds`, which `Control`
    describes.
    """

    actions = Actions.discrete(3)
    max_steps = 200
    environment_id = "MountainCar-v0"

    @staticmethod
    @on_vectors
    def step(state: Any, action: Any, observation: Any, reward: Any) -> Any:
        reward[0] = -1.0
        return _drive(state, observation, 0.001 * (action[0] - 1), 0.5)


class MountainCarContinuous(_Valley):
    """Rock a weak car out of a valley with a throttle. Arriving earns 100, and fuel has a cost.

    It is Gymnasium's MountainCarContinuous-v0, of up to 999 steps, where the cost tempts a car to
    stay still. The two inputs are the position and the speed. The one output is the throttle, from
    -1 to 1.

    It takes `episodes`, `validation_episodes`, `ticks` and `start_seeds`, which `Control`
    describes.
    """

    actions = Actions.continuous(-1, 1)
    max_steps = 999
    environment_id = "MountainCarContinuous-v0"

    @staticmethod
    @on_vectors
    def step(state: Any, action: Any, observation: Any, reward: Any) -> Any:
        arrived = _drive(state, observation, 0.0015 * action[0], 0.45)
        reward[0] = 100.0 * arrived - 0.1 * action[0] * action[0]
        return arrived


def _drive(state: Any, observation: Any, push: Any, flag: float) -> Any:
    """Moves the car, and says whether it has reached the flag."""
    speed = state[1] + push - GRAVITY * sin_cos(3 * state[0])[1]
    speed = ops.clip(speed, -SPEED_LIMIT, SPEED_LIMIT)
    position = ops.clip(state[0] + speed, LEFT_WALL, RIGHT_END)
    speed = ops.where(position == LEFT_WALL, ops.maximum(speed, 0), speed)
    state[0] = observation[0] = position
    state[1] = observation[1] = speed
    return (position >= flag) & (speed >= 0)
