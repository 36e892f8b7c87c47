"""One kind of agent in a PettingZoo game: its spaces, and its action masks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evospike.checks import Array
from evospike.network import Network
from evospike.simulation import Brains
from evospike.tasks.control import Control, Policy
from evospike.tasks.scaling import standardisation
from evospike.tasks.spaces import Spaces
from evospike.tasks.task import Phase

MASK = "action_mask"


class Role(Control):
    """The part in `game` of all agents that have the same spaces as `agent`."""

    def __init__(
        self, game: Control, agent: Any, observation_space: Any, action_space: Any
    ) -> None:
        from gymnasium import spaces

        super().__init__(ticks=game.ticks)
        self._game, self._agent = game, agent
        self._keys: list[str] = []  # Of a masked observation, those that the brain sees.
        if isinstance(observation_space, spaces.Dict) and MASK in observation_space.spaces:
            self._keys = [key for key in observation_space if key != MASK] or [MASK]
            parts = [observation_space[key] for key in self._keys]
            observation_space = parts[0] if len(parts) == 1 else spaces.Tuple(parts)
        self.spaces = Spaces(observation_space, action_space)
        self.inputs, self.actions = self.spaces.inputs, self.spaces.actions
        self.outputs = self.actions.outputs
        self._chooses = isinstance(action_space, spaces.Discrete | spaces.MultiDiscrete)
        self._scaling: tuple[Array, Array] | None = None

    def cases(self, phase: Phase, rng: np.random.Generator) -> Any:
        return self._game.cases(phase, rng)

    def play(self, seats: Sequence[Brains], cases: Any) -> Array:
        return self._game.play(seats, cases)

    def fit_scaling(self, seen: list[Array]) -> None:
        self._scaling = standardisation(np.concatenate(seen)) if seen else None

    def scaling(self) -> tuple[Array, Array] | None:
        return self._scaling

    def check(self, network: Network) -> None:
        try:
            super().check(network)
        except ValueError as error:
            raise ValueError(f"for {self._agent!r} in {self._game!r}, the {error}") from None

    def rows(self, views: Sequence[tuple[Any, Any]]) -> Array:
        """The brain's inputs for each pair of an observation and its info."""
        if len(self._keys) == 1:
            return self.spaces.flatten([seen[self._keys[0]] for seen, _ in views])
        if self._keys:
            return self.spaces.flatten([tuple(seen[k] for k in self._keys) for seen, _ in views])
        return self.spaces.flatten([seen for seen, _ in views])

    def masked(self, outputs: Array, views: Sequence[tuple[Any, Any]]) -> Array:
        """`outputs` (views, outputs), with minus infinity for each illegal choice."""
        masks = [self._mask(*view) for view in views]
        given = [row for row, mask in enumerate(masks) if mask is not None]
        if not given:
            return outputs
        legal = np.ones(outputs.shape, bool)
        try:
            legal[given] = np.reshape([masks[row] for row in given], (len(given), self.outputs))
        except ValueError as error:
            raise ValueError(
                f"an {MASK} of {self._agent!r} needs a flag for each of {self.outputs} choices"
            ) from error
        return np.where(legal, outputs, -np.inf)

    def choose(self, outputs: Array, views: Sequence[tuple[Any, Any]], readout: str) -> Any:
        """A legal action for each view, as the environment takes it."""
        return self.spaces.unflatten(self.actions.decode(self.masked(outputs, views), readout))

    def _mask(self, seen: Any, info: Mapping[str, Any] | None) -> Any:
        mask = seen[MASK] if self._keys else info.get(MASK) if info else None
        if mask is not None and not self._chooses:
            raise ValueError(
                f"{self._agent!r} has an {MASK}, which needs a Discrete or MultiDiscrete action "
                f"space, not {self.spaces.action_space}"
            )
        return np.hstack(mask) if isinstance(mask, tuple) else mask  # MultiDiscrete has several.

    def flatten(self, observation: Any) -> Any:
        return self.rows([(observation, None)])[0]


class MaskedPolicy(Policy):
    """A policy that obeys an action mask: `policy(observation)`, or `policy(observation, info)`."""

    _task: Role

    def __call__(self, observation: Any, info: Mapping[str, Any] | None = None) -> Any:
        output, readout = self._output(observation)[None], self._genome.network.readout
        return self._task.choose(output, [(observation, info)], readout)[0]
