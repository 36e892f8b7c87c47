"""One kind of agent in a PettingZoo game."""

from typing import Any

from evospike.model.network import Network
from evospike.support.checks import Array
from evospike.tasks.control import Control
from evospike.tasks.environments.spaces import Spaces
from evospike.tasks.task import Role


class AgentRole(Role):
    """The part in `game` of all agents that have the same spaces as `agent`.

    Attributes:
        input_scaling: The offset and scale that random play suggests, if the role had a move.
    """

    def __init__(
        self, game: Control, agent: Any, observation_space: Any, action_space: Any
    ) -> None:
        self._game, self._agent = game, agent
        self.spaces = Spaces(observation_space, action_space, hide_mask=True)
        self.inputs, self.actions = self.spaces.inputs, self.spaces.actions
        self.outputs = self.actions.outputs
        self.input_scaling: tuple[Array, Array] | None = None

    def scaling(self) -> tuple[Array, Array] | None:
        return self.input_scaling

    def interface(self) -> dict[str, Any]:
        return self._game.interface()

    def check(self, network: Network) -> None:
        if (network.inputs, network.outputs) != (self.inputs, self.outputs):
            raise ValueError(
                f"{self._agent!r} in {self._game!r} needs a network with {self.inputs} inputs and "
                f"{self.outputs} outputs, not {network.inputs} and {network.outputs}"
            )

    def ticks_of(self, network: Network) -> int:
        return self._game.ticks_of(network)

    def flatten(self, observation: Any) -> Any:
        return self.spaces.flatten([observation], [self._agent])[0]

    def legal(self, observation: Any, info: Any) -> Array | None:
        return self.spaces.legal_for_policy(observation, info, self._agent)

    def unflatten(self, action: Array) -> Any:
        return self.spaces.unflatten(action[None])[0]
