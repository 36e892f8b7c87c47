"""Hands out environments that are as good as new."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from evospike.support.randomness import Tripwire, derive_seed, seed_globals
from evospike.tasks.environments.contents import Attribute, Contents

OPEN_ENVIRONMENTS = 256  # The most that run side by side.


class Opened(NamedTuple):
    """An environment, and what its reset returned."""

    environment: Any
    start: Any


def bare(make: Callable[[], Any], needless: Collection[type]) -> Any:
    """A new environment, without outer wrappers that keep time or check what our loop ensures."""
    environment = make()
    while type(environment) in needless:
        environment = environment.env
    if type(environment).__name__ == "aec_to_parallel_wrapper":  # PettingZoo's are inside this.
        environment.aec_env = bare(lambda: environment.aec_env, needless)
    return environment


class Pool:
    """Makes a new environment for each episode, unless a used one is seen to hold just the same.

    Its methods seed the global generators, so they belong inside `seeded_globals`.

    Attributes:
        may_reuse: False if a used environment is not worth a look.
        constants: Large attributes that episodes do not change, and that are not compared.
        spaces_to_seed: Lists the spaces of a new environment, if it may sample them.
    """

    def __init__(self, make: Callable[[], Any]) -> None:
        self.make, self.may_reuse = make, False
        self.constants: frozenset[Attribute] = frozenset()
        self.spaces_to_seed: Callable[[Any], list[Any]] | None = None
        self._idle: list[Any] = []
        self._model: Any = None  # It is only ever reset, to show what a new one would hold.
        self._wanted: dict[int, Any] = {}  # What it held, by seed.

    def refresh(self) -> None:
        """Call it before each batch."""
        self._wanted = {}
        if self._model is None:
            self._model = self.make()
            self._model.reset(seed=0)  # It may import torch, which can only be seeded after that.

    def open(self, seeds: list[int]) -> list[Opened]:
        """What `new` would give for each seed. Hand them to `release` after use."""
        if self.may_reuse:
            tripwire = Tripwire()
            opened = [self._as_new(seed) for seed in seeds]
            if not tripwire.is_tripped():
                seed_globals(seeds[-1] % 2**32)
                return opened
            self.release(opened)
        return [self.new(seed) for seed in seeds]

    def new(self, seed: int) -> Opened:
        """A new environment, reset. The global generators are left ready for its first step."""
        seed_globals((seed + 2**31) % 2**32)  # Its reset must not draw the same numbers again.
        environment = self.make()
        spaces = self.spaces_to_seed(environment) if self.spaces_to_seed else ()
        for index, space in enumerate(spaces):
            space.seed(derive_seed(seed, "space", index))
        seed_globals(seed % 2**32)
        return Opened(environment, environment.reset(seed=seed))

    def release(self, opened: Iterable[Opened]) -> None:
        """Keeps the environments for later episodes, or closes them."""
        for environment, _ in opened:
            if self.may_reuse and len(self._idle) < OPEN_ENVIRONMENTS:
                self._idle.append(environment)
            else:
                environment.close()

    def close(self) -> None:
        """Closes all that are kept."""
        while self._idle:
            self._idle.pop().close()
        if self._model is not None:
            self._model.close()
            self._model = None

    def _as_new(self, seed: int) -> Opened:
        if self._idle:
            if seed not in self._wanted:
                self._model.reset(seed=seed)
                self._wanted[seed] = Contents(self._model, self.constants).value
            environment = self._idle.pop()
            start = environment.reset(seed=seed)
            if Contents(environment, self.constants).value == self._wanted[seed]:
                return Opened(environment, start)
            environment.close()
        environment = self.make()
        return Opened(environment, environment.reset(seed=seed))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": [], "_model": None, "_wanted": {}}
