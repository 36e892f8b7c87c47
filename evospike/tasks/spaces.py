"""Gymnasium's spaces, as a brain's inputs and actions."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from evospike.checks import Array
from evospike.simulation import Actions

MAX_INPUTS = 4096


class Spaces:
    """Translates between one player's spaces and rows of numbers."""

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        from gymnasium import spaces

        self.observation_space, self.action_space = observation_space, action_space
        _check_observations(observation_space)
        self.inputs = int(spaces.flatdim(observation_space))
        if self.inputs > MAX_INPUTS:
            raise ValueError(
                f"an observation flattens to {self.inputs:,} numbers, and the limit is "
                f"{MAX_INPUTS:,}; wrap the environment so that it gives fewer features"
            )
        self.actions = _actions(action_space)
        self._is_box = isinstance(observation_space, spaces.Box)

    def flatten(self, observations: Sequence[Any]) -> Array:
        """(observations, inputs)."""
        if not self._is_box:
            from gymnasium.spaces import flatten

            observations = [flatten(self.observation_space, item) for item in observations]
        try:
            rows = np.array(observations, np.float32).reshape(len(observations), self.inputs)
        except (TypeError, ValueError) as error:
            raise ValueError(f"an observation does not fit {self.observation_space}") from error
        return rows

    def unflatten(self, actions: Array) -> Any:
        """An action as the environment takes it, for each row of decoded `actions`."""
        space = self.action_space
        if space.shape == () and self.actions.are_whole:
            return actions[:, 0].astype(np.int64).tolist()
        return actions.astype(space.dtype).reshape(-1, *space.shape)


def _check_observations(space: Any) -> None:
    from gymnasium import spaces

    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _check_observations(part)
    elif not isinstance(
        space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    ):
        raise ValueError(
            f"the observation space {space} is not supported; use Box, Discrete, MultiDiscrete, "
            "MultiBinary, or a Dict or Tuple of them"
        )
    elif (
        space.dtype == np.uint8
        and len(space.shape or ()) > 1
        and np.all(getattr(space, "high", 0) == 255)
    ):
        raise ValueError(
            f"the observation space {space} is an image, which dense layers cannot use well; wrap "
            "the environment so that it gives features, or flatten it yourself"
        )


def _actions(space: Any) -> Actions:
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return Actions.discrete(space.n, space.start)
    if isinstance(space, spaces.MultiDiscrete):
        return reduce(add, map(Actions.discrete, space.nvec.flat, space.start.flat))
    if isinstance(space, spaces.MultiBinary):
        return Actions.binary(math.prod(space.shape))
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return Actions.continuous(space.low, space.high)
    raise ValueError(
        f"the action space {space} is not supported; use Discrete, MultiDiscrete, MultiBinary or "
        "a Box of floats"
    )
