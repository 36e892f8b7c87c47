"""Gymnasium's Acrobot-v1 (Sutton, 1996). Both links have unit mass, length and inertia."""

import math
from typing import Any

import numpy as np

from evospike.backends import Actions
from evospike.backends.kernel.world import on_vectors
from evospike.model import ops
from evospike.support.checks import Array
from evospike.support.compiled.trigonometry import sin_cos, wrapped
from evospike.tasks.compiled import CompiledTask

GRAVITY, TIME_STEP = 9.8, 0.2
SHOULDER_SPEED_LIMIT, ELBOW_SPEED_LIMIT = 4 * math.pi, 9 * math.pi

Motion = tuple[Any, Any, Any, Any]  # Shoulder and elbow angles, then their speeds.


class Acrobot(CompiledTask):
    """Twist the elbow of a hanging arm to swing its tip up high, at a cost of 1 a step.

    It is Gymnasium's Acrobot-v1, of up to 500 steps. The six inputs are the cosine and sine of each
    joint's angle, and then both speeds. The three outputs choose a torque of -1, 0 or 1.

    It takes `episodes`, `validation_episodes`, `ticks` and `start_seeds`, which `Control`
    describes.
    """

    actions = Actions.discrete(3)
    max_steps = 500
    environment_id = "Acrobot-v1"

    def reset(self, rng: np.random.Generator) -> tuple[Array, Array]:
        state, observation = rng.uniform(-0.1, 0.1, 4), np.empty(6)
        _observe(state.tolist(), observation)
        return state, observation

    @staticmethod
    @on_vectors
    def step(state: Any, action: Any, observation: Any, reward: Any) -> Any:
        now, torque = (state[0], state[1], state[2], state[3]), action[0] - 1
        after, rates = now, (0.0, 0.0, 0.0, 0.0)
        for lead, weight in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):  # Runge-Kutta
            rates = _rates(_moved(now, rates, lead * TIME_STEP), torque)
            after = _moved(after, rates, weight * TIME_STEP)
        state[0], state[1] = wrapped(after[0]), wrapped(after[1])
        state[2] = ops.clip(after[2], -SHOULDER_SPEED_LIMIT, SHOULDER_SPEED_LIMIT)
        state[3] = ops.clip(after[3], -ELBOW_SPEED_LIMIT, ELBOW_SPEED_LIMIT)
        _observe(state, observation)
        height = observation[1] * observation[3] - observation[0] * (1 + observation[2])
        reward[0] = (height > 1) - 1.0
        return height > 1


def _observe(state: Any, observation: Any) -> None:
    observation[1], observation[0] = sin_cos(state[0])
    observation[3], observation[2] = sin_cos(state[1])
    observation[4], observation[5] = state[2], state[3]


def _moved(motion: Motion, rates: Motion, time: float) -> Motion:
    a, b, c, d = motion
    return a + time * rates[0], b + time * rates[1], c + time * rates[2], d + time * rates[3]


def _rates(motion: Motion, torque: Any) -> Motion:
    """Solves the arm's two equations of motion for the joints' accelerations."""
    shoulder, elbow, shoulder_speed, elbow_speed = motion
    (sin_shoulder, cos_shoulder), (sin_elbow, cos_elbow) = sin_cos(shoulder), sin_cos(elbow)
    whole_inertia, coupling, forearm_inertia = 3.5 + cos_elbow, 1.25 + cos_elbow / 2, 1.25
    forearm_weight = GRAVITY / 2 * (sin_shoulder * cos_elbow + cos_shoulder * sin_elbow)
    swirl = sin_elbow * elbow_speed * (elbow_speed / 2 + shoulder_speed)
    on_shoulder = swirl - 1.5 * GRAVITY * sin_shoulder - forearm_weight
    on_elbow = torque - sin_elbow / 2 * shoulder_speed * shoulder_speed - forearm_weight
    inverse = 1 / (whole_inertia * forearm_inertia - coupling * coupling)
    return (
        shoulder_speed,
        elbow_speed,
        (forearm_inertia * on_shoulder - coupling * on_elbow) * inverse,
        (whole_inertia * on_elbow - coupling * on_shoulder) * inverse,
    )
