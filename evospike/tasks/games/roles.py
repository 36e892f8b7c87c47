"""One kind of agent in a PettingZoo game."""

from typing import Any

import numpy as np

from evospike.model.guidance import Guidance
from evospike.model.network import Network
from evospike.support.checks import Array, Floats
from evospike.tasks.control import Control
from evospike.tasks.environments.agent import Agent
from evospike.tasks.environments.spaces import Spaces

_NEURONS_PER_OUTPUT, _FEWEST_NEURONS, _MOST_NEURONS = 7, 32, 64


class AgentRole(Agent):
    """The part in `game` of all agents that have the same spaces as the one with this `name`.

    Attributes:
        input_scaling: The offset and scale that random play suggests, if the role had a move.
    """

    def __init__(self, game: Control, name: Any, observation_space: Any, action_space: Any) -> None:
        self._game, self.name = game, name
        self._set_spaces(Spaces(observation_space, action_space, hide_mask=True))
        self.input_scaling: tuple[Array, Array] | None = None

    def scaling(self) -> tuple[Array, Array] | None:
        return self.input_scaling

    def interface(self) -> dict[str, Any]:
        return self._game.interface() | self.actions.as_interface()

    def network(self) -> Network:
        """A choice among more moves takes more neurons."""
        neurons = min(max(_NEURONS_PER_OUTPUT * self.outputs, _FEWEST_NEURONS), _MOST_NEURONS)
        return self.adapt(Network(self.inputs, neurons, self.outputs))

    def default_population_size(self, network: Network) -> int:
        return self._game.default_population_size(network)

    def guidance(
        self, network: Network, founder: Floats | None, rng: np.random.Generator
    ) -> Guidance | None:
        return self._game.guidance(network, founder, rng)

    def ticks_of(self, network: Network) -> int:
        return self._game.ticks_of(network)

    def __repr__(self) -> str:
        return f"{self.name!r} in {self._game!r}"
