"""Gymnasium's Pendulum-v1: a rod of unit mass and length, whose angle is 0 when upright."""

import math
from typing import Any

import numpy as np

from evospike.backends import Actions
from evospike.backends.kernel.world import on_vectors
from evospike.model import ops
from evospike.support.compiled.trigonometry import sin_cos, wrapped
from evospike.tasks.compiled import CompiledTask

GRAVITY, TIME_STEP, SPEED_LIMIT = 10.0, 0.05, 8.0


class Pendulum(CompiledTask):
    """Swing a pendulum up and hold it, with a motor too weak to lift it directly.

    It is Gymnasium's Pendulum-v1, of 200 steps. The three inputs are the cosine and sine of the
    angle, and its speed. The one output becomes a torque from -2 to 2. Each step costs for the
    angle from upright, the speed and the torque, so rewards are at most 0.

    It takes `episodes`, `validation_episodes`, `ticks` and `start_seeds`, which `Control`
    describes.
    """

    actions = Actions.continuous(-2, 2)
    max_steps = 200
    environment_id = "Pendulum-v1"

    def reset(self, rng: np.random.Generator) -> tuple[list[float], list[float]]:
        angle, speed = rng.uniform(-math.pi, math.pi), rng.uniform(-1, 1)
        return [angle, speed], [math.cos(angle), math.sin(angle), speed]

    @staticmethod
    @on_vectors
    def step(state: Any, action: Any, observation: Any, reward: Any) -> Any:
        angle, speed, torque, sine = state[0], state[1], action[0], observation[1]
        reward[0] = -(angle * angle + 0.1 * speed * speed + 0.001 * torque * torque)
        speed += TIME_STEP * (1.5 * GRAVITY * sine + 3 * torque)
        state[1] = observation[2] = speed = ops.minimum(
            ops.maximum(speed, -SPEED_LIMIT), SPEED_LIMIT
        )
        state[0] = angle = wrapped(angle + TIME_STEP * speed)
        observation[1], observation[0] = sin_cos(angle)
        return False
