"""Gymnasium's MountainCar-v0 and MountainCarContinuous-v0 (Moore, 1990)."""

import numpy as np
from numba.extending import register_jitable

from evospike.checks import Array
from evospike.compiled.jit import ARITHMETIC, environment
from evospike.compiled.trigonometry import sin_cos
from evospike.simulation import Actions
from evospike.tasks.compiled import CompiledTask

LEFT_WALL, RIGHT_END, SPEED_LIMIT, GRAVITY = -1.2, 0.6, 0.07, 0.0025


class _Valley(CompiledTask):
    def reset(self, rng: np.random.Generator) -> tuple[Array, Array]:
        state = np.array([rng.uniform(-0.6, -0.4), 0])
        return state, state


class MountainCar(_Valley):
    """Rock a weak car out of a valley, at a cost of 1 a step."""

    actions = Actions.discrete(3)
    max_steps = 200
    environment_id = "MountainCar-v0"

    @staticmethod
    @environment
    def step(state: Array, action: Array, observation: Array, reward: Array) -> bool:
        reward[0] = -1.0
        return _drive(state, observation, 0.001 * (action[0] - 1), 0.5)


class MountainCarContinuous(_Valley):
    """The same with a throttle. Arriving earns 100, and fuel costs, which tempts a car to stay."""

    actions = Actions.continuous(-1, 1)
    max_steps = 999
    environment_id = "MountainCarContinuous-v0"

    @staticmethod
    @environment
    def step(state: Array, action: Array, observation: Array, reward: Array) -> bool:
        arrived = _drive(state, observation, 0.0015 * action[0], 0.45)
        reward[0] = 100.0 * arrived - 0.1 * action[0] * action[0]
        return arrived


@register_jitable(**ARITHMETIC)
def _drive(state: Array, observation: Array, push: float, flag: float) -> bool:
    """Moves the car, and says whether it has reached the flag."""
    speed = state[1] + push - GRAVITY * sin_cos(3 * state[0])[1]
    speed = min(max(speed, -SPEED_LIMIT), SPEED_LIMIT)
    position = min(state[0] + speed, RIGHT_END)
    if position <= LEFT_WALL:
        position, speed = LEFT_WALL, max(speed, 0.0)
    state[0] = observation[0] = position
    state[1] = observation[1] = speed
    return position >= flag and speed >= 0
