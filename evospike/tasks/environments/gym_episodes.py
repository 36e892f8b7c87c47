"""Episodes of Gymnasium environments."""

from collections.abc import Iterator, Sequence
from itertools import compress
from operator import call
from typing import Any

import numpy as np

from evospike.support.checks import Array
from evospike.tasks.environments.loop import Episodes, Turn, last_turn
from evospike.tasks.environments.pool import Opened
from evospike.tasks.environments.spaces import MASK, Spaces, as_rewards

BONUS = "reward_survive"  # In the info of Gymnasium's robots.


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
        self._last: dict[int, tuple[Any, Any]] = {}  # What each ended episode showed.

    def turns(self) -> list[Turn]:
        masks = self._infos
        if self._masks:
            masks = tuple({MASK: self._masks[i]()} for i in self.running - self._first)
        inputs = self._spaces.flatten(self._seen, self._names)
        legal = self._spaces.legal(self._seen, masks, self._names)
        return [Turn(self.running, inputs, legal, self._seen, self._infos)]

    def ends(self) -> list[Turn]:
        views = zip(self._seen, self._infos, strict=True)
        return [
            last_turn(
                self._spaces, self._last | dict(zip(self.running.tolist(), views, strict=True))
            )
        ]

    def step(self, actions: Sequence[Any]) -> None:
        moves = self._spaces.unflatten(actions[0])
        results = list(zip(*map(call, self._steppers, moves), strict=True))
        if len(results) != 5:
            raise ValueError(
                f"the step of {self._names[0]} must return (observation, reward, terminated, "
                f"truncated, info), not {len(results)} values"
            )
        self._seen, rewards, ended, cut, self._infos = results
        self._earn(as_rewards(rewards, self._names[0]))
        if any(ended) or any(cut):
            flags = [not (a or b) for a, b in zip(ended, cut, strict=True)]
            self._final[self.running - self._first], going = self._gained, np.array(flags)
            for place in (~going).nonzero()[0].tolist():
                self._last[self.running.item(place)] = self._seen[place], self._infos[place]
            self.running, self._gained = self.running[going], self._gained[going]
            self._steppers = [*compress(self._steppers, flags)]
            self._seen = tuple(compress(self._seen, flags))
            self._infos = tuple(compress(self._infos, flags))

    def returns(self) -> Array:
        return self.earned[:, None]

    @property
    def earned(self) -> Array:
        """Each episode's rewards so far."""
        self._final[self.running - self._first] = self._gained
        return self._final

    def _earn(self, rewards: Array) -> None:
        self._gained += rewards


class ShapedEpisodes(GymEpisodes):
    """Pays the bonus for surviving only as far as an episode's other rewards match it.

    So standing still earns nothing, and a robot that has learnt to run earns the plain reward.

    Attributes:
        bonuses: Each episode's so far, as its environment has reported them.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.bonuses = np.zeros(len(self.running))

    def returns(self) -> Array:
        others = self.earned - self.bonuses
        return (others + np.minimum(self.bonuses, np.maximum(others, 0)))[:, None]

    def _earn(self, rewards: Array) -> None:
        super()._earn(rewards)
        reported = [info.get(BONUS, 0) if isinstance(info, dict) else 0 for info in self._infos]
        self.bonuses[self.running - self._first] += as_rewards(reported, self._names[0])


def mask_method(environment: Any) -> Any:
    """Its `action_masks` or its outermost wrapper's, as Stable-Baselines3 reads them, or `None`."""
    methods = (getattr(layer, "action_masks", None) for layer in layers(environment))
    return next(filter(callable, methods), None)


def layers(environment: Any) -> Iterator[Any]:
    """The environment, and all that it wraps."""
    yield environment
    if environment is not environment.unwrapped:
        yield from layers(environment.env)
