"""Any Gymnasium environment."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress
from operator import call
from typing import Any

import numpy as np

from evospike.backends import Brains
from evospike.support.checks import Array, optional_module
from evospike.support.randomness import seeded_globals
from evospike.tasks.environments.agent import Agent
from evospike.tasks.environments.loop import Episodes, Turn
from evospike.tasks.environments.pool import Opened, bare
from evospike.tasks.environments.runner import Rules, Runner
from evospike.tasks.environments.spaces import MASK, Spaces, as_rewards
from evospike.tasks.environments.task import EnvironmentTask

_SETTINGS = ("episodes", "validation_episodes", "ticks")


class Gym(Agent, EnvironmentTask):
    """Plays a Gymnasium environment, with the brains of all running episodes stepped at once.

    Each episode goes as it would in a new environment, and no brain picks an action that an
    `"action_mask"` in the observation or the info, or an `action_masks()` method, rules out.

    Args:
        id_or_factory: A registered id, or a function that makes a new environment at each call.
        max_steps: Ends an episode after this many steps, up to ten million. It replaces the
            environment's own time limit, which is the default.
        **options: `episodes`, `validation_episodes` and `ticks`, as for every `Control` task. All
            others go to `gymnasium.make` or to the factory, and are kept as `arguments`.

    Raises:
        ValueError: If the spaces are not supported, or episodes do not repeat from their seed.
    """

    episodes, validation_episodes = 1, 48
    _own_limit: int | None = None  # The default of `max_steps`.
    _longest: int | None = None  # A limit inside other wrappers, which we cannot lift.

    def __init__(
        self,
        id_or_factory: str | Callable[..., Any],
        *,
        max_steps: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**{name: options.pop(name) for name in _SETTINGS if name in options})
        self.arguments = options
        gymnasium = optional_module("gymnasium", extra="gym")
        make: Callable[..., Any]
        if isinstance(id_or_factory, str):
            # The spec, unlike the id, also works in a process where it was never registered.
            with seeded_globals(0), gymnasium.make(id_or_factory, **options) as first:
                spec = gymnasium.registry.get(first.unwrapped.spec.id, first.unwrapped.spec)
            self.environment_id = spec.id
            make = partial(gymnasium.make, spec, disable_env_checker=True)
        elif callable(id_or_factory):
            make = id_or_factory
        else:
            raise TypeError(
                f"Gym needs an id or a function that makes environments, not {id_or_factory!r}"
            )
        self._make = partial(_made, make, self.arguments)
        with seeded_globals(0):
            first = self._make()
        if not isinstance(first, gymnasium.Env):
            raise TypeError(f"the factory must make a single gymnasium.Env, not {type(first)}")
        self.name = first.spec.id if first.spec else type(first.unwrapped).__name__
        self._set_spaces(Spaces(first.observation_space, first.action_space))
        self._has_mask_method = mask_method(first) is not None
        wrappers = gymnasium.wrappers
        needless = wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker
        limits, inner = _time_limits(first), _time_limits(bare(lambda: first, needless))
        self._own_limit = min(limits[: len(limits) - len(inner)] or inner[:1], default=None)
        self._longest = min(inner, default=None)
        first.close()
        self.max_steps = (self.max_steps or self._own_limit) if max_steps is None else max_steps
        self._runner = Runner(self.name, partial(bare, self._make, needless), _spaces_of)
        self._runner.try_out(self._rules())
        self._factory_inputs = self._read_factory_inputs()

    def play(self, seats: Sequence[Brains], cases: list[int]) -> Array:
        return super().play(seats, cases)[:, 0]

    def _rules(self) -> Rules:
        start = partial(GymEpisodes, self.name, self.spaces, self._has_mask_method)
        return Rules(start, [self.actions], self.max_steps or self._own_limit)

    def _checked(self, name: str, value: Any) -> Any:
        if name == "arguments" and vars(self).get(name, value) is not value:
            raise AttributeError(f"change the items of the arguments of {self!r}, not the dict")
        if name != "max_steps" or value is None:
            return super()._checked(name, value)
        if isinstance(value, int) and value == self._own_limit:
            return value
        value = super()._checked(name, value)
        if self._longest and value > self._longest:
            raise ValueError(
                f"max_steps is {value:,}, but inside its wrappers {self.name} has a limit of "
                f"{self._longest:,}; raise that in a factory, as with "
                f"gymnasium.make(id, max_episode_steps={value})"
            )
        return value


class GymEpisodes(Episodes):
    """Episodes of one agent, with as little work as can be for each environment."""

    def __init__(
        self,
        name: str,
        spaces: Spaces,
        has_mask_method: bool,
        opened: Sequence[Opened],
        numbers: Array,
    ) -> None:
        self.running, self._first = numbers, numbers[0]
        self._names, self._spaces = [name] * len(opened), spaces
        self._steppers = [environment.step for environment, _ in opened]
        self._masks = [mask_method(each) for each, _ in opened] if has_mask_method else []
        starts = [start for _, start in opened]
        if not all(isinstance(start, (tuple, list)) and len(start) == 2 for start in starts):
            raise ValueError(
                f"the reset of {name} must return (observation, info), not {starts[0]!r}"
            )
        self._seen, self._infos = zip(*starts, strict=True)
        self._final, self._gained = np.zeros((2, len(opened)))  # Of all, and of those that run.

    def turns(self) -> list[Turn]:
        if self._masks:
            self._infos = tuple({MASK: self._masks[i]()} for i in self.running - self._first)
        inputs = self._spaces.flatten(self._seen, self._names)
        legal = self._spaces.legal(self._seen, self._infos, self._names)
        return [Turn(self.running, inputs, legal)]

    def step(self, actions: Sequence[Any]) -> None:
        moves = self._spaces.unflatten(actions[0])
        results = list(zip(*map(call, self._steppers, moves), strict=True))
        if len(results) != 5:
            raise ValueError(
                f"the step of {self._names[0]} must return (observation, reward, terminated, "
                f"truncated, info), not {len(results)} values"
            )
        self._seen, rewards, ended, cut, self._infos = results
        self._gained += as_rewards(rewards, self._names[0])
        if any(ended) or any(cut):
            flags = [not (a or b) for a, b in zip(ended, cut, strict=True)]
            self._final[self.running - self._first], going = self._gained, np.array(flags)
            self.running, self._gained = self.running[going], self._gained[going]
            self._steppers = [*compress(self._steppers, flags)]
            self._seen = tuple(compress(self._seen, flags))
            self._infos = tuple(compress(self._infos, flags))

    def returns(self) -> Array:
        self._final[self.running - self._first] = self._gained
        return self._final[:, None]


def _made(make: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Reads the arguments anew for each environment, so that a callback may change them."""
    return make(**arguments)


def mask_method(environment: Any) -> Any:
    """Its `action_masks` or its outermost wrapper's, as Stable-Baselines3 reads them, or `None`."""
    methods = (getattr(layer, "action_masks", None) for layer in _layers(environment))
    return next(filter(callable, methods), None)


def _time_limits(environment: Any) -> list[int]:
    """The outermost first."""
    limits = (getattr(layer, "_max_episode_steps", None) for layer in _layers(environment))
    return [limit for limit in limits if limit]


def _layers(environment: Any) -> Iterator[Any]:
    """The environment, and all that it wraps."""
    yield environment
    if environment is not environment.unwrapped:
        yield from _layers(environment.env)


def _spaces_of(environment: Any) -> list[Any]:
    return [space for x in _layers(environment) for space in (x.observation_space, x.action_space)]
