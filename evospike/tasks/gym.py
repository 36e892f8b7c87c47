"""Any Gymnasium environment."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from evospike.backends import Brains
from evospike.model.guidance import Guidance
from evospike.model.layers import Conv
from evospike.model.network import Network
from evospike.support.checks import Array, Floats, one_of, optional_module
from evospike.support.defaults import notes_defaults
from evospike.support.randomness import seeded_globals
from evospike.tasks import near_linear
from evospike.tasks.environments.agent import Agent
from evospike.tasks.environments.gym_episodes import (
    GymEpisodes,
    ShapedEpisodes,
    layers,
    mask_method,
)
from evospike.tasks.environments.loop import Player, steps
from evospike.tasks.environments.pool import bare
from evospike.tasks.environments.runner import Rules, Runner, random_player
from evospike.tasks.environments.spaces import Spaces
from evospike.tasks.environments.task import EnvironmentTask, TrainingSeeds

_SETTINGS = ("episodes", "validation_episodes", "ticks", "start_seeds")
_BONUS_TRIAL_STEPS = 50
_PIXEL_SCALE, _SMALLEST_CONVOLVED = 1 / 128, 12
_ROBOT_INPUTS, _ROBOT_VALIDATION_EPISODES, _ROBOT_VALIDATION_SHARE = 7, 24, 0.1


class Gym(Agent, EnvironmentTask):
    """Plays a Gymnasium environment, with the brains of all running episodes stepped at once.

    Each episode goes as it would in a new environment, and no brain picks an action that an
    `"action_mask"` in the observation or the info, or an `action_masks()` method, rules out.

    Args:
        id_or_factory: A registered id, or a function that makes a new environment at each call.
        max_steps: Ends an episode after this many steps, up to ten million. It replaces the
            environment's own time limit, which is the default.
        shaped: Whether training pays a bonus that the environment reports as
            `info["reward_survive"]` only as far as an episode's other rewards match it, so that
            standing still earns nothing. It applies only if those can be positive in random play.
            Validation and tests always have the plain reward.
        **options: `episodes` (by default 1), `validation_episodes` (48, or 24 for a robot), `ticks`
            and `start_seeds`, which `Control` describes. All others go to `gymnasium.make` or to
            the factory, and are kept as `arguments`.

    Raises:
        ValueError: If the spaces are not supported, or episodes do not repeat from their seed.
        TypeError: If `id_or_factory` is neither, or the factory makes no single environment.
    """

    episodes, validation_episodes = 1, 48
    _as_in_format_1 = (("shaped", False),)
    _own_limit: int | None = None  # The default of `max_steps`.
    _longest: int | None = None  # A limit inside other wrappers, which we cannot lift.

    @notes_defaults
    def __init__(
        self,
        id_or_factory: str | Callable[..., Any],
        *,
        max_steps: int | None = None,
        shaped: bool = True,
        **options: Any,
    ) -> None:
        settings = {name: options.pop(name) for name in _SETTINGS if name in options}
        self.arguments, self.shaped = options, shaped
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
        if self._is_robot() and self.validation_episodes == Gym.validation_episodes:
            self.validation_episodes = _ROBOT_VALIDATION_EPISODES
        super().__init__(**settings)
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
        self._has_idle_bonus = self._finds_idle_bonus()
        self._factory_inputs = self._read_factory_inputs()

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The `inputs` of a `Network`: (channels, height, width) for an image, else (inputs,)."""
        return self.spaces.image_shape or (self.inputs,)

    def scaling(self) -> tuple[Any, Any] | None:
        """Measures the scaling on random play. The pixels of an image share a fixed one instead.

        A convolution would otherwise see each place differently.
        """
        return (0, _PIXEL_SCALE) if self.spaces.image_shape else super().scaling()

    def network(self) -> Network:
        if (shape := self.spaces.image_shape) and min(shape[1:]) >= _SMALLEST_CONVOLVED:
            stride = min(shape[1:]) // _SMALLEST_CONVOLVED + 1
            hidden = Conv(4, stride + 1, stride=stride), 32
            return self.adapt(Network(shape, hidden, self.outputs))
        return self.adapt(Network(self.inputs, 64 if self._is_robot() else 32, self.outputs))

    def adapt(self, network: Network) -> Network:
        """Gives `network` with this task's interface, and with its scaling if it has none.

        Unless `ticks` are given, a robot's network gets many if it can be nearly linear.
        """
        adapted = super().adapt(network)
        is_given = self._are_ticks_chosen or self.ticks != Gym.ticks  # A subclass may set them.
        if is_given or not (self._is_robot() and near_linear.suits(network)):
            return adapted
        return replace(adapted, interface=adapted.interface | {"ticks": near_linear.TICKS})

    def default_population_size(self, network: Network) -> int:
        if near_linear.applies(network, self.ticks_of(network)):
            return near_linear.population_size(network)
        return super().default_population_size(network)

    def guidance(
        self, network: Network, founder: Floats | None, rng: np.random.Generator
    ) -> Guidance | None:
        if near_linear.applies(network, ticks := self.ticks_of(network)):
            return near_linear.guidance(network, ticks, founder is not None, rng)
        return None

    def validation_share(self) -> float | None:
        return _ROBOT_VALIDATION_SHARE if self._is_robot() else None

    def play(self, seats: Sequence[Brains], cases: list[int]) -> Array:
        return super().play(seats, cases)[:, 0]

    def _returns(self, seeds: list[int], player: Player) -> Array:
        is_shaped = self.shaped and self._has_idle_bonus and isinstance(seeds, TrainingSeeds)
        return self._runner.play(self._rules(is_shaped), seeds, player)

    def _is_robot(self) -> bool:
        """Whether it has too many analog inputs to afford a search from random brains."""
        return self.spaces.is_analog and self.inputs >= _ROBOT_INPUTS

    def _finds_idle_bonus(self) -> bool:
        """Whether there is a bonus for surviving that is not the whole goal."""
        rules, pool, gains = self._rules(is_shaped=True), self._runner.pool, []
        with seeded_globals(0):
            episodes: Any = rules.start(opened := pool.open([0, 1, 2, 3]), np.arange(4))
            for _ in steps(episodes, random_player(rules), min(rules.limit, _BONUS_TRIAL_STEPS)):
                if not episodes.bonuses.any():
                    break
                gains.append(episodes.earned - episodes.bonuses)
            pool.release(opened)
        return bool((np.diff(gains, axis=0, prepend=0) > 1e-6).any()) if gains else False

    def _rules(self, is_shaped: bool = False) -> Rules:
        kind = ShapedEpisodes if is_shaped else GymEpisodes
        start = partial(kind, self.name, self.spaces, self._has_mask_method)
        return Rules(start, [self.actions], self.max_steps or self._own_limit)

    def _checked(self, name: str, value: Any) -> Any:
        if name == "arguments" and vars(self).get(name, value) is not value:
            raise AttributeError(f"change the items of the arguments of {self!r}, not the dict")
        if name == "shaped":
            one_of(value, name, (False, True))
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


def _made(make: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Reads the arguments anew for each environment, so that a callback may change them."""
    return make(**arguments)


def _time_limits(environment: Any) -> list[int]:
    """The outermost first."""
    limits = (getattr(layer, "_max_episode_steps", None) for layer in layers(environment))
    return [limit for limit in limits if limit]


def _spaces_of(environment: Any) -> list[Any]:
    return [space for x in layers(environment) for space in (x.observation_space, x.action_space)]
