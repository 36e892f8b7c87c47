"""Any Gymnasium environment."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from operator import call
from typing import Any

import numpy as np

from evospike.checks import Array, optional_module, whole
from evospike.simulation import Brains
from evospike.tasks.environments import ENDLESS, OPEN_ENVIRONMENTS, EnvironmentPool
from evospike.tasks.spaces import Spaces


class Gym(EnvironmentPool):
    """Plays a Gymnasium environment, with the brains of all running episodes stepped at once.

    Args:
        id_or_factory: A registered id, or a function that makes a new environment at each call.
        max_steps: Ends an episode after this many steps, if the environment has not by then.
        **settings: `episodes`, `validation_episodes` and `ticks`, as for every `Control` task.
    """

    episodes, validation_episodes = 1, 48

    def __init__(
        self,
        id_or_factory: str | Callable[[], Any],
        *,
        max_steps: int | None = None,
        **settings: int,
    ) -> None:
        super().__init__(**settings)
        gymnasium = optional_module("gymnasium", extra="gym")
        if isinstance(id_or_factory, str):
            # The spec, unlike the id, also works in a process where it was never registered.
            spec = gymnasium.make(id_or_factory).unwrapped.spec
            spec = gymnasium.registry.get(spec.id, spec)
            self.environment_id = spec.id
            self._make = partial(gymnasium.make, spec, disable_env_checker=True)
        elif callable(id_or_factory):
            self._make = id_or_factory
        else:
            raise TypeError(
                f"Gym needs an id or a function that makes environments, not {id_or_factory!r}"
            )
        first = self._make()
        if not isinstance(first, gymnasium.Env):
            raise TypeError(f"the factory must make a single gymnasium.Env, not {type(first)}")
        self._idle = [first]
        self.name = first.spec.id if first.spec else type(first.unwrapped).__name__
        self.spaces = Spaces(first.observation_space, first.action_space)
        self.inputs, self.actions = self.spaces.inputs, self.spaces.actions
        self.outputs = self.actions.outputs
        is_limited = first.has_wrapper_attr("_max_episode_steps")
        self.max_steps = first.get_wrapper_attr("_max_episode_steps") if is_limited else None
        if max_steps is not None:
            self.max_steps = whole(max_steps, "max_steps")

    def play(self, seats: Sequence[Brains], cases: list[int]) -> Array:
        (brains,) = seats
        width = max(1, OPEN_ENVIRONMENTS // len(brains))
        parts = (cases[first : first + width] for first in range(0, len(cases), width))
        return np.concatenate([self._play_side_by_side(brains, seeds) for seeds in parts], axis=1)

    def _play_side_by_side(self, brains: Brains, seeds: list[int]) -> Array:
        shape, network = (len(brains), len(seeds)), brains.network
        environments, ticks = self._borrow(shape[0] * shape[1]), self.ticks_of(network)
        x, live = np.zeros((len(environments), self.inputs), np.float32), np.ones(shape, bool)
        returns, running = np.zeros(len(environments)), np.arange(len(environments))
        steppers = [environment.step for environment in environments]
        seen: Sequence[Any] = [
            environment.reset(seed=seed)[0]
            for environment, seed in zip(environments, seeds * len(brains), strict=True)
        ]
        x[:] = self.spaces.flatten(seen)
        brains.start(len(seeds))
        by_genome, gained, readout = x.reshape(*shape, -1), returns.copy(), network.readout
        for _ in range(self.max_steps or ENDLESS):
            output = brains.step(by_genome, live, ticks).reshape(len(x), -1).take(running, 0)
            actions = self.spaces.unflatten(self.actions.decode(output, readout))
            seen, rewards, ended, cut, _ = zip(*map(call, steppers, actions), strict=True)
            gained += np.array(rewards, float).ravel()
            x[running] = self.spaces.flatten(seen)
            if any(ended) or any(cut):
                flags = [not (a or b) for a, b in zip(ended, cut, strict=True)]
                returns[running], live.ravel()[running] = gained, (going := np.array(flags))
                running, gained, steppers = (
                    running[going],
                    gained[going],
                    [*compress(steppers, flags)],
                )
                if not steppers:
                    break
        returns[running] = gained
        if steppers:
            self._refuse_endless()
        self._idle += environments
        return returns.reshape(shape)

    def flatten(self, observation: Any) -> Any:
        return self.spaces.flatten([observation])[0]

    def unflatten(self, action: Array) -> Any:
        return self.spaces.unflatten(action[None])[0]
