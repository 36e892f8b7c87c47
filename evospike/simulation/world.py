"""Episodes of a compiled environment, and the loop that steps them all."""

from collections.abc import Callable
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from evospike.checks import Array
from evospike.compiled.jit import kernel
from evospike.compiled.threads import apart


class World(NamedTuple):
    """Episodes in progress, one in each row. The players' columns lie side by side."""

    cases: Array
    done: Array
    states: Array
    actions: Array
    observations: Array
    rewards: Array
    returns: Array


def new_world(episodes: int, state_size: int, players: int, inputs: int, heads: int) -> World:
    widths = (state_size, players * heads, players * inputs, players, players)
    columns = (apart((episodes, width), np.float64) for width in widths)
    return World(apart((episodes,), np.int64), apart((episodes,), np.bool_), *columns)


Stepper = Callable[[World, int], bool]
STEPPER = types.boolean(
    types.NamedTuple([types.int64[::1], types.boolean[::1], *[types.float64[:, ::1]] * 5], World),
    types.int64,
)

step: Any = None  # Each stepper is a copy of `_step_all`, with an environment's step as this.


def _step_all(world: World, count: int) -> bool:
    """Advances those of the first `count` episodes that go on, and says whether any ended."""
    ended = False
    for slot in range(count):
        if not world.done[slot]:
            reward = world.rewards[slot]
            if step(world.states[slot], world.actions[slot], world.observations[slot], reward):
                world.done[slot] = ended = True
    for player in range(world.rewards.shape[1]):
        for slot in range(count):
            world.returns[slot, player] += world.rewards[slot, player]
            world.rewards[slot, player] = 0
    return ended


@lru_cache(maxsize=64)
def stepper_of(step: Any) -> Stepper:
    """Compiles a Numba `step` into the loop over episodes, where their work overlaps."""
    options = {k: v for k, v in step.targetoptions.items() if k != "nopython"} | {
        "forceinline": True
    }
    loop = FunctionType(
        _step_all.__code__, {**globals(), "step": numba.njit(**options)(step.py_func)}
    )
    loop.__qualname__ += f"_{step.__qualname__}"
    # Only our own environments can be cached: an edit to a user's would go unnoticed.
    compiler = kernel if step.__module__.startswith("evospike.") else numba.njit
    stepper = compiler(loop, nogil=True, no_cfunc_wrapper=False)
    stepper.compile(STEPPER)
    return stepper
