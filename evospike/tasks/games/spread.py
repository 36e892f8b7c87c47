"""Cooperative navigation (Lowe et al., 2017), by the rules of mpe2's simple_spread_v4."""

import math

import numpy as np
from numba.extending import register_jitable

from evospike.checks import Array, whole
from evospike.compiled.jit import ARITHMETIC, environment
from evospike.network import Network
from evospike.simulation import Actions
from evospike.tasks.compiled import CompiledTask

TIME_STEP, DRAG, THRUST = 0.1, 0.25, 5.0
DIAMETER, STIFFNESS, SOFTNESS = 0.3, 100.0, 0.001
FORCE_RANGE = DIAMETER + 40 * SOFTNESS  # Beyond it the contact force is lost in rounding.

_rule = register_jitable(**ARITHMETIC)


class Spread(CompiledTask):
    """A team covers as many landmarks as it has members, in 25 steps, without colliding.

    At each step a player loses half of the summed distances from each landmark to its nearest
    player, and half a point for each player that it touches. It sees its velocity and position,
    where the landmarks and the others lie from it, and zeros for their unused messages. It waits
    or pushes left, right, down or up.

    Args:
        players: The size of the team.
        **settings: `episodes`, `validation_episodes` and `ticks`, as for every `Control` task.
    """

    actions = Actions.discrete(5)
    max_steps = 25
    episodes, validation_episodes, ticks = 16, 1024, 3

    def __init__(self, players: int = 3, **settings: int) -> None:
        super().__init__(**settings)
        self.players = whole(players, "players")

    def network(self) -> Network:
        """Larger ones take longer to give up on huddling in the middle."""
        return self.adapt(Network(self.inputs, 16, self.outputs))

    def scaling(self) -> tuple[Array, Array]:
        """Strong inputs, so that a neuron can tell on which side of a near landmark it is."""
        return np.zeros(self.inputs), np.repeat([8.0, 5.0], [2, self.inputs - 2])

    def reset(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """The state holds x and y for the players, landmarks, velocities and forces, in turn."""
        count = self.players
        state, observation = np.zeros(8 * count), np.zeros(6 * count * count)
        state[: 4 * count] = rng.uniform(-1, 1, 4 * count)
        _observe(state, observation, count)
        return state, observation

    @staticmethod
    @environment
    def step(state: Array, action: Array, observation: Array, reward: Array) -> bool:
        count = len(action)
        _move(state, action, count)
        uncovered = 0.0
        for landmark in range(count, 2 * count):
            nearest = math.inf
            for player in range(count):
                nearest = min(nearest, _squared_distance(state, player, landmark))
            uncovered += math.sqrt(nearest)
        for player in range(count):
            touched = -1  # It is sure to touch itself.
            for other in range(count):
                touched += _squared_distance(state, player, other) < DIAMETER * DIAMETER
            reward[player] = -(uncovered + touched) / 2
        _observe(state, observation, count)
        return False


@_rule
def _squared_distance(state: Array, first: int, second: int) -> float:
    dx, dy = state[2 * first] - state[2 * second], state[2 * first + 1] - state[2 * second + 1]
    return dx * dx + dy * dy


@_rule
def _move(state: Array, action: Array, count: int) -> None:
    """Positions advance by the old velocities, and forces come from the old positions."""
    speeds = state[4 * count :]
    for player in range(count):
        x, y, choice = 2 * player, 2 * player + 1, action[player]
        fx = THRUST * (int(choice == 2) - int(choice == 1))
        fy = THRUST * (int(choice == 4) - int(choice == 3))
        for other in range(count):
            squared = _squared_distance(state, player, other)
            if 0 < squared < FORCE_RANGE * FORCE_RANGE:
                distance = math.sqrt(squared)
                overlap = SOFTNESS * math.log1p(math.exp((DIAMETER - distance) / SOFTNESS))
                fx += STIFFNESS * overlap / distance * (state[x] - state[2 * other])
                fy += STIFFNESS * overlap / distance * (state[y] - state[2 * other + 1])
        speeds[2 * count + x], speeds[2 * count + y] = fx, fy
    for axis in range(2 * count):
        state[axis] += speeds[axis] * TIME_STEP
        speeds[axis] = speeds[axis] * (1 - DRAG) + speeds[2 * count + axis] * TIME_STEP


@_rule
def _observe(state: Array, observation: Array, count: int) -> None:
    for player in range(count):
        for axis in range(2):
            own, at = state[2 * player + axis], 6 * count * player + axis
            observation[at], observation[at + 2] = state[4 * count + 2 * player + axis], own
            for landmark in range(count):
                observation[at + 4 + 2 * landmark] = state[2 * (count + landmark) + axis] - own
            for rank in range(count - 1):
                other = rank + (rank >= player)
                observation[at + 4 + 2 * (count + rank)] = state[2 * other + axis] - own
