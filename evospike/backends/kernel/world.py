"""Episodes of a compiled environment, and the functions that step them all.

A built-in environment's step is run on vectors while its code is written. A user's is compiled by
Numba, and takes one episode at a time.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from evospike.backends.kernel.code import DOUBLE, Value, loop, value, when
from evospike.backends.kernel.compiler import WIDTH, compiled
from evospike.backends.kernel.memory import Doubles
from evospike.model import ops
from evospike.support.checks import Array
from evospike.support.compiled.threads import aligned_zeros


def on_vectors(step: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a step that has no branches, and uses only arithmetic, `ops` and `code.loop`."""
    step.on_vectors = True  # type: ignore[attr-defined]
    return step


def is_on_vectors(step: Any) -> bool:
    return hasattr(step, "on_vectors")


class Fields(NamedTuple):
    """Where each part of an episode begins, after its state. The players' lie side by side."""

    observations: Any
    actions: Any
    rewards: Any
    returns: Any
    going: Any  # 1 until the episode ends.
    size: Any

    @classmethod
    def of(cls, state: int, observation: int, heads: int, players: int) -> "Fields":
        return cls(*np.cumsum([state, observation, players * heads, players, players, 1]).tolist())


class Environment:
    """A `step`, compiled for many episodes.

    Episodes come in chunks of `WIDTH`. For vectors a chunk is (fields, episodes), and for Numba it
    is (episodes, fields).

    Attributes:
        address: Of a compiled function of (chunks, world). It advances the episodes that go
            on, adds their rewards to their returns, and gives 1 if the step raised an error.
        advance: Does so for Python, and lets the error through.
    """

    def __init__(self, step: Callable[..., Any], fields: Fields) -> None:
        self.fields, self.on_vectors = fields, is_on_vectors(step)
        self.advance: Callable[[Array], Any]
        if self.on_vectors:
            function = _step_vectors(step, fields)
            self.address = function.address
            self.advance = lambda world: function.run(len(world), world)
        else:
            step_rows, self._callback = _row_stepper(step, fields)
            self.address = self._callback.address
            self.advance = lambda world: step_rows(world.reshape(-1, fields.size))

    def world(self, episodes: int) -> Array:
        """Zeroed room for at least that many."""
        chunk = (self.fields.size, WIDTH) if self.on_vectors else (WIDTH, self.fields.size)
        return aligned_zeros((-(-episodes // WIDTH), *chunk), np.float64, is_apart=True)

    def view(self, world: Array) -> Array:
        """The world as (chunks, episodes, fields)."""
        return world.swapaxes(1, 2) if self.on_vectors else world


environment_of = lru_cache(maxsize=64)(Environment)


class Slots:
    """How compiled code reaches the episodes of a world, `lanes` at a time."""

    def __init__(self, world: Doubles, fields: Fields, lanes: int, on_vectors: bool) -> None:
        self._world, self._size, self._lanes, self._on_vectors = (
            world,
            fields.size,
            lanes,
            on_vectors,
        )

    def place(self, slot: Any, field: Any) -> Doubles:
        if not self._on_vectors:
            return self._world.at(slot * self._size + field)
        return self._world.at((slot // WIDTH * self._size + field) * WIDTH + slot % WIDTH)

    def read(self, row: Any, field: Any, offset: Any = 0) -> Value:
        place = self.place(row * self._lanes, field + offset)
        if self._on_vectors or self._lanes == 1:
            return place.load(0, self._lanes)
        return place.gather(0, self._lanes, self._size)

    def write(self, row: Any, field: Any, new: Value) -> None:
        place = self.place(row * self._lanes, field)
        if self._on_vectors or self._lanes == 1:
            place[0] = new
        else:
            place.scatter(0, new, self._size)


class _Vectors:
    """What a built-in step takes for a row of numbers: each is a vector of episodes."""

    def __init__(self, chunk: Doubles, first: int, stop: int) -> None:
        self._memory, self._size = chunk.at(first * WIDTH), stop - first

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Vectors(self._memory, *index.indices(self._size)[:2])
        return self._memory.load(self._checked(index) * WIDTH, WIDTH)

    def __setitem__(self, index: Any, new: Any) -> None:
        self._memory[self._checked(index) * WIDTH] = value(new, DOUBLE, WIDTH)

    def _checked(self, index: Any) -> Any:
        return index if isinstance(index, Value) else range(self._size)[index]


@compiled
def _step_vectors(step: Callable[..., Any], at: Fields, /, chunks: Value, world: Doubles) -> None:
    """Episodes that are over go on changing, but earn nothing."""
    for index in loop(chunks):
        chunk = world.at(index * (at.size * WIDTH))
        state, observation, action, reward, returns, going = (
            _Vectors(chunk, first, stop) for first, stop in zip((0, *at), at, strict=False)
        )
        is_going = going[0] != 0
        with when(is_going.packed()):
            for player in range(len(reward)):
                reward[player] = 0
            going[0] = is_going & (step(state, action, observation, reward) == 0)
            for player in range(len(reward)):
                returns[player] += ops.where(is_going, reward[player], 0)


def _row_stepper(users_step: Any, fields: Fields) -> tuple[Any, Any]:
    """The loop over episodes for Python, and for compiled code."""
    options = {k: v for k, v in users_step.targetoptions.items() if k != "nopython"}
    step = numba.njit(**options | {"forceinline": True})(users_step.py_func)
    observations, actions, rewards, returns, going, size = fields

    @numba.njit(nogil=True)
    def step_rows(rows: Array) -> None:
        for index in range(len(rows)):
            row = rows[index]
            if row[going]:
                state, seen = row[:observations], row[observations:actions]
                row[going] = not step(state, row[actions:rewards], seen, row[rewards:returns])
                for player in range(returns - rewards):
                    row[returns + player] += row[rewards + player]
                    row[rewards + player] = 0

    @numba.cfunc(types.int64(types.int64, types.CPointer(types.float64)))
    def callback(chunks: int, world: Any) -> int:
        try:
            step_rows(numba.carray(world, (chunks * WIDTH, size)))
        except Exception:
            return 1
        return 0

    return step_rows, callback
