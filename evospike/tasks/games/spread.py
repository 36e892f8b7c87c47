"""Cooperative navigation (Lowe et al., 2017), by the rules of mpe2's simple_spread_v4."""

from functools import reduce
from typing import Any

import numpy as np

from evospike.backends import Actions
from evospike.backends.kernel.code import loop
from evospike.backends.kernel.world import on_vectors
from evospike.model import ops
from evospike.model.guidance import Guidance
from evospike.model.network import Network
from evospike.support.checks import Array, Floats, whole
from evospike.tasks.compiled import CompiledTask
from evospike.tasks.games.game import Pace

TIME_STEP, DRAG, THRUST = 0.1, 0.25, 5.0
DIAMETER, STIFFNESS, SOFTNESS = 0.3, 100.0, 0.001

_SPEED_SCALE, _PLACE_SCALE = 8.0, 5.0
_BEARINGS, _FEWEST_BEARINGS = 8, 4  # Neurons for each thing that a player sees.
_TUNING, _TUNING_STEP = 3.0, 0.25  # The first weights, and their share of the usual step.
_FORESIGHT = 0.3  # In seconds: about as far as a player glides.
_PACE = Pace(128, spread=2, learning_rate=0.7, weight_decay=0.0001, settling=3000)


class Spread(CompiledTask):
    """A team covers as many landmarks as it has members, in 25 steps, without colliding.

    At each step a player loses half of the summed distances from each landmark to its nearest
    player, and half a point for each player that it touches. It sees its velocity and position,
    where the landmarks and the others lie from it, and zeros for their unused messages. It waits
    or pushes left, right, down or up.

    Args:
        players: The size of the team.
        **settings: `episodes` (by default 8), `validation_episodes` (1,024), `ticks` and
            `start_seeds`, which `Control` describes.
    """

    actions = Actions.discrete(5)
    max_steps = 25
    episodes, validation_episodes, ticks = 8, 1024, 1

    def __init__(self, players: int = 3, **settings: int) -> None:
        super().__init__(**settings)
        self.players = whole(players, "players")

    def network(self) -> Network:
        return self.adapt(Network(self.inputs, _BEARINGS * 2 * self.players, self.outputs))

    def guidance(
        self, network: Network, founder: Floats | None, rng: np.random.Generator
    ) -> Guidance | None:
        """Advises as for any game, and starts each neuron on one landmark or player.

        The neuron tells on which side of a line that will be. From neurons that mix all inputs, a
        team settles for one fixed landmark each. What to do about the bearings is left to
        evolution, since the readout begins at zero.
        """
        found, segment = super().guidance(network, founder, rng), network.links[0].segment
        things = np.array([0, *range(2, 1 + 2 * self.players)])  # Its velocity, but not its place.
        inputs, neurons = segment.shape
        if not (found and network.hidden) or inputs != self.inputs:
            return found
        if neurons < _FEWEST_BEARINGS * len(things):
            return found
        segment.of(found.scale)[:] *= _TUNING_STEP
        segment.of(found.scale)[2:4] = 0
        if founder is None:
            turns, watched = np.divmod(np.arange(neurons), len(things))
            angles = np.pi * turns / (turns[-1] + 1)
            lines = _TUNING * np.array([np.cos(angles), np.sin(angles)])
            weights = np.zeros((inputs // 2, 2, neurons))
            weights[0] = -_FORESIGHT * _PLACE_SCALE / _SPEED_SCALE * lines
            weights[things[watched], :, np.arange(neurons)] = lines.T
            segment.of(found.start)[:] = weights.reshape(inputs, neurons)
        return found

    def scaling(self) -> tuple[Array, Array]:
        """Makes inputs strong, so that a neuron can tell on which side of a near landmark it is."""
        return np.zeros(self.inputs), np.repeat([_SPEED_SCALE, _PLACE_SCALE], [2, self.inputs - 2])

    def reset(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Begins an episode, with players and landmarks at places drawn from `rng`.

        The state holds x and y for the players, landmarks, velocities and forces, in turn.
        """
        count = self.players
        state, observation = np.zeros(8 * count), np.zeros(6 * count * count)
        state[: 4 * count] = rng.uniform(-1, 1, 4 * count)
        _observe(state.tolist(), observation, count)
        return state, observation

    def _pace(self) -> Pace:
        return _PACE

    @staticmethod
    @on_vectors
    def step(state: Any, action: Any, observation: Any, reward: Any) -> Any:
        count = len(action)  # The outer loops stay loops, so that the code grows only with this.
        _move(state, action, count)
        reward[0] = 0
        for landmark in loop(count, 2 * count):
            distances = (_squared_distance(state, player, landmark) for player in range(count))
            reward[0] += ops.sqrt(reduce(ops.minimum, distances))
        uncovered = reward[0]
        for player in loop(count):
            touches = [
                _squared_distance(state, player, other) < DIAMETER**2 for other in range(count)
            ]
            reward[player] = -(sum(touches, uncovered) - 1) / 2  # It is sure to touch itself.
        _observe(state, observation, count)
        return False


def _squared_distance(state: Any, first: Any, second: Any) -> Any:
    dx, dy = state[2 * first] - state[2 * second], state[2 * first + 1] - state[2 * second + 1]
    return dx * dx + dy * dy


def _move(state: Any, action: Any, count: int) -> None:
    """Positions advance by the old velocities, and forces come from the old positions."""
    speeds, forces = 4 * count, 6 * count
    for player in loop(count):
        choice = action[player]
        state[forces + 2 * player] = THRUST * (choice == 2) - THRUST * (choice == 1)
        state[forces + 2 * player + 1] = THRUST * (choice == 4) - THRUST * (choice == 3)
        for other in loop(player):
            distance = ops.maximum(ops.sqrt(_squared_distance(state, player, other)), 1e-30)
            push = STIFFNESS * SOFTNESS * _softplus((DIAMETER - distance) / SOFTNESS) / distance
            for axis in range(2):
                force = push * (state[2 * player + axis] - state[2 * other + axis])
                state[forces + 2 * player + axis] += force
                state[forces + 2 * other + axis] -= force
    for axis in loop(2 * count):
        state[axis] += state[speeds + axis] * TIME_STEP
        state[speeds + axis] = state[speeds + axis] * (1 - DRAG) + state[forces + axis] * TIME_STEP


def _softplus(x: Any) -> Any:
    """log(1 + exp(x)), by the series log(1 + y) = 2 artanh(y / (2 + y)). Below -40 it is 0."""
    small = ops.exp(-ops.minimum(abs(x), 40))
    ratio, series = small / (2 + small), 0.0
    for odd in range(31, 0, -2):
        series = series * (ratio * ratio) + 2 / odd
    return ops.where(x > -40, ops.maximum(x, 0) + ratio * series, 0)


def _observe(state: Any, observation: Any, count: int) -> None:
    for player in loop(count):
        for axis in range(2):
            own, at = state[2 * player + axis], 6 * count * player + axis
            observation[at], observation[at + 2] = state[4 * count + 2 * player + axis], own
            for landmark in range(count):
                observation[at + 4 + 2 * landmark] = state[2 * (count + landmark) + axis] - own
            for rank in range(count - 1):
                other = rank + (rank >= player)
                observation[at + 4 + 2 * (count + rank)] = state[2 * other + axis] - own
