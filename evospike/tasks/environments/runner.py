"""Plays episodes so that each depends on its seed alone, or refuses the environment.

An episode is defined as played alone, in a new environment, with the global generators seeded by
its seed. Using environments again and playing side by side are shortcuts, and each is taken only
while it is seen to give the same.
"""

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, NoReturn

import numpy as np

from evospike.backends import Actions
from evospike.support.checks import Array
from evospike.support.randomness import Tripwire, seeded_globals, stream
from evospike.tasks.environments.contents import Contents, Inventory, library_constants
from evospike.tasks.environments.loop import (
    Episodes,
    Player,
    RandomPlayer,
    Repeater,
    play_out,
    steps,
)
from evospike.tasks.environments.pool import OPEN_ENVIRONMENTS, Opened, Pool

ENDLESS = 10_000  # Steps after which an episode without a time limit is taken to have no end.
_LONG_TRIAL, _SHORT_TRIAL = 2000, 25  # Steps.
_TRIALS = (([0, 1], _LONG_TRIAL), ([2, 3, 4, 5, 6, 7], _SHORT_TRIAL))  # Seeds, and the most steps.
_CHECK_EVERY = 500  # One episode in about so many is played twice.
_LARGE = 100  # Values in an attribute that is not worth comparing if it never changes.


class Rules(NamedTuple):
    """How a task plays its environments at present."""

    start: Callable[[Sequence[Opened], Array], Episodes]  # Also takes the episodes' numbers.
    actions: Sequence[Actions]  # For each seat.
    max_steps: int | None

    @property
    def limit(self) -> int:
        return self.max_steps or ENDLESS

    def cut_to(self, limit: int) -> "Rules":
        return self._replace(max_steps=min(limit, self.max_steps or limit))


class Runner:
    """Plays the environments that `make` makes. Call `try_out` first.

    Args:
        name: The environment's, for errors.
        spaces_of: Lists the spaces of an environment.
    """

    def __init__(
        self, name: str, make: Callable[[], Any], spaces_of: Callable[[Any], list[Any]]
    ) -> None:
        self.pool = Pool(make)
        self._name, self._spaces_of = name, spaces_of
        self.plays_alone = False  # Whether environments that run at once disturb each other.
        self._shared: list[str] = []  # Variables of classes and modules that playing changes.
        self._unchecked = 0  # Episodes since one was last played twice.
        self._next_new_at = 0.0  # The time from which that may be in a new environment again.

    def play(self, rules: Rules, seeds: list[int], player: Player) -> Array:
        """Each seat's return in the episode of each seed: (episodes, seats).

        Raises:
            ValueError: If an episode does not end, or is found not to repeat.
        """
        numbers, repeater = np.arange(len(seeds)), Repeater(player)
        parts = [numbers[i : i + OPEN_ENVIRONMENTS] for i in numbers[::OPEN_ENVIRONMENTS]]
        with seeded_globals(0):
            self.pool.refresh()
            before = self._fixed_episode(rules)
            returns = np.concatenate([self._together(rules, seeds, x, repeater) for x in parts])
            if before != self._fixed_episode(rules):
                self._refuse()
            self._unchecked += len(seeds)
            if self._unchecked >= _CHECK_EVERY:  # Good play reaches states that no trial did.
                self._unchecked = 0
                repeater.player = self._refuse  # Needing a new move shows that it has gone astray.
                number = seeds[0] % len(seeds)
                again = self._alone(rules, self._open_for_check(seeds[number]), number, repeater)
                if not np.array_equal(again, returns[number], equal_nan=True):
                    self._refuse()
        return returns

    def try_out(self, rules: Rules) -> None:
        """Finds the shortcuts that change no episode of random play.

        Raises:
            ValueError: If episodes do not repeat even without any.
        """
        pool = self.pool
        with seeded_globals(0):
            pool.refresh()
            new = self._inspect(rules.cut_to(_LONG_TRIAL))
            before = new.shared_state()
            repeats = self._repeats(rules)
            if not repeats and pool.may_reuse:
                pool.may_reuse = False
                repeats = self._repeats(rules)
            if not repeats:
                self.plays_alone, pool.spaces_to_seed = True, self._spaces_of
                repeats = self._repeats(rules)
            after = new.shared_state()
        self._shared = sorted(name for name in after if before.get(name) != after[name])
        if not repeats:
            self._refuse()

    def trial(self, rules: Rules, seed: int) -> object:
        """A short episode of random play, and the constants of the environment's library."""
        with seeded_globals(0):
            self.pool.refresh()
            opened = self.pool.open([seed])
            constants = library_constants(opened[0].environment)
            return self._random_episode(rules.cut_to(_SHORT_TRIAL), opened), constants

    def _open_for_check(self, seed: int) -> list[Opened]:
        """An environment in which to play an episode again.

        Only a new one shows that a large table has changed unseen. Making those may take 0.2% of
        the time.
        """
        began = time.time()
        if not self.pool.constants or began < self._next_new_at:
            return self.pool.open([seed])
        opened = self.pool.new(seed)
        self._next_new_at = began + 500 * (time.time() - began)
        return [opened]

    def _together(self, rules: Rules, seeds: list[int], numbers: Array, player: Repeater) -> Array:
        """If a step draws from a global generator, the running episodes start again, alone."""
        returns, left = np.empty((len(numbers), len(rules.actions))), numbers
        if not self.plays_alone:
            opened = self.pool.open([seeds[number] for number in numbers.tolist()])
            episodes, tripwire = rules.start(opened, numbers), Tripwire()
            for _ in steps(episodes, player, rules.limit):
                if tripwire.is_tripped():
                    break
                left = episodes.running
            else:
                self.check_ended(episodes, rules.max_steps)
                left = numbers[:0]
            returns[:] = episodes.returns()
            player.see_ends(episodes)
            self.pool.release(opened)
        for number in left.tolist():
            opened = self.pool.open([seeds[number]])
            returns[number - numbers[0]] = self._alone(rules, opened, number, player)
        return returns

    def _alone(self, rules: Rules, opened: list[Opened], number: int, player: Player) -> Array:
        episodes = play_out(rules.start(opened, np.array([number])), player, rules.limit)
        self.check_ended(episodes, rules.max_steps)
        if isinstance(player, Repeater):
            player.see_ends(episodes)
        self.pool.release(opened)
        return episodes.returns()[0]

    def check_ended(self, episodes: Episodes, max_steps: int | None) -> None:
        if max_steps is None and len(episodes.running):
            raise ValueError(
                f"an episode of {self._name} has not ended after {ENDLESS:,} steps; pass max_steps="
            )

    def _inspect(self, rules: Rules) -> Inventory:
        """Compares what a used environment and a new one hold. Gives the latter's inventory."""
        pool, tripwire = self.pool, Tripwire()
        twin = pool.make()
        twin.reset(seed=0)
        draws = tripwire.is_tripped()
        environment, _ = opened = pool.new(0)
        if twin.unwrapped is environment.unwrapped:
            raise ValueError("the factory must make a new environment at each call")
        other, new = Inventory(twin), Inventory(environment)
        play_out(rules.start([opened], np.arange(1)), random_player(rules), rules.limit)
        played = Inventory(environment)
        environment.reset(seed=0)
        used = Inventory(environment)
        changed = {
            attribute
            for attribute, value in new.values.items()
            if not value == played.values.get(attribute) == used.values.get(attribute)
        }
        for kind, name in () if draws else changed.intersection(new.generators):
            if new.values[kind, name] != other.values.get((kind, name)):
                cause = f"{kind.__name__}.{name}, a generator that the seed does not set"
                self._refuse(cause=cause)
        pool.constants = frozenset(x for x, size in new.sizes.items() if size > _LARGE) - changed
        first, second = (Contents(each, pool.constants).value for each in (environment, twin))
        pool.may_reuse = not draws and first == second
        pool.release([opened, Opened(twin, None)])
        return new

    def _repeats(self, rules: Rules) -> bool:
        """Whether the shortcuts that are now allowed give the episodes as they are defined."""
        for seeds, limit in _TRIALS:
            cut, numbers = rules.cut_to(limit), np.arange(len(seeds))
            alone, together = random_player(rules), random_player(rules)
            wanted = [self._alone(cut, [self.pool.new(seeds[i])], i, alone) for i in numbers[::-1]]
            found = self._together(cut, seeds, numbers, Repeater(together))
            is_equal = np.array_equal(found, wanted[::-1], equal_nan=True)
            if not is_equal or alone.seen != together.seen:
                return False
        return True

    def _fixed_episode(self, rules: Rules) -> Any:
        """A fixed episode, if playing changes variables that might alter it."""
        if not self._shared:
            return None
        return self._random_episode(rules.cut_to(_LONG_TRIAL), self.pool.open([0]))

    def _random_episode(self, rules: Rules, opened: list[Opened]) -> Any:
        player = random_player(rules)
        returns = self._alone(rules, opened, 0, player)
        return player.seen, returns.tobytes()

    def _refuse(self, *_: Any, cause: str = "") -> NoReturn:
        if not cause:
            shared = f" ({', '.join(self._shared)})" if self._shared else ""
            cause = (
                f"state that its instances share{shared}, a large table that outlives reset, the "
                "clock, or a generator without a seed, such as default_rng() in the environment or "
                "its factory"
            )
        raise ValueError(
            f"the episodes of {self._name} do not repeat from their seed, so genomes cannot be "
            f"compared on them. They depend on {cause}. Keep all state in the instance, and take "
            "all chance from the seed that reset is given; in Gymnasium, call "
            "super().reset(seed=seed) and draw from self.np_random"
        )


def random_player(rules: Rules) -> RandomPlayer:
    """One whose moves in a slot do not depend on which other slots it plays."""
    return RandomPlayer(rules.actions, cache(lambda seat, slot: stream(0, "trial", seat, slot)))
