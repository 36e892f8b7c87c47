"""Gymnasium's CartPole-v1 (Barto, Sutton and Anderson, 1983)."""

import math
from typing import Any

import numpy as np

from evospike.backends import Actions
from evospike.backends.kernel.world import on_vectors
from evospike.support.checks import Array, one_of
from evospike.support.compiled.trigonometry import sin_cos
from evospike.tasks.compiled import CompiledTask

GRAVITY, PUSH, TIME_STEP = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
TRACK_LIMIT, TILT_LIMIT = 2.4, math.radians(12)


class CartPole(CompiledTask):
    """Push a cart left or right to keep a pole upright, for a reward of 1 a step, up to 500.

    It is Gymnasium's CartPole-v1. The four inputs are the cart's position and speed, and the pole's
    angle and its speed. The two outputs choose a push to the left or to the right.

    Args:
        velocities: `False` shows only the position and the angle, so a brain needs memory.
        **settings: `episodes`, `validation_episodes`, `ticks` and `start_seeds`, which `Control`
            describes.
    """

    actions = Actions.discrete(2)
    max_steps = 500
    environment_id = "CartPole-v1"

    def __init__(self, velocities: bool = True, **settings: Any) -> None:
        one_of(velocities, "velocities", (True, False))
        super().__init__(**settings)
        self.velocities = bool(velocities)
        self._seen = slice(None, None, 1 if velocities else 2)

    def _checked(self, name: str, value: Any) -> Any:
        if name == "velocities" and vars(self).get(name, value) != value:
            raise AttributeError("velocities decides a network's inputs; make a new CartPole")
        return super()._checked(name, value)

    def reset(self, rng: np.random.Generator) -> tuple[Array, Array]:
        state = rng.uniform(-0.05, 0.05, 4)
        return state, state[self._seen]

    @staticmethod
    @on_vectors
    def step(state: Any, action: Any, observation: Any, reward: Any) -> Any:
        position, speed, angle, spin = state[0], state[1], state[2], state[3]
        sine, cosine = sin_cos(angle)
        lever = POLE_MASS * HALF_LENGTH / TOTAL_MASS
        thrust = (2 * action[0] - 1) * (PUSH / TOTAL_MASS) + lever * spin * spin * sine
        inertia = HALF_LENGTH * 4 / 3 - lever * cosine * cosine
        spin_change = (GRAVITY * sine - cosine * thrust) / inertia
        state[0] = position = position + TIME_STEP * speed
        state[1] = speed = speed + TIME_STEP * (thrust - lever * spin_change * cosine)
        state[2] = angle = angle + TIME_STEP * spin
        state[3] = spin = spin + TIME_STEP * spin_change
        if len(observation) == 2:
            observation[0], observation[1] = position, angle
        else:
            observation[0], observation[1] = position, speed
            observation[2], observation[3] = angle, spin
        reward[0] = 1.0
        return (abs(position) > TRACK_LIMIT) | (abs(angle) > TILT_LIMIT)

    def flatten(self, observation: Any) -> Any:
        """Drops the velocities from Gymnasium's own observation, if the brain sees none."""
        return observation[self._seen] if np.shape(observation) == (4,) else observation
