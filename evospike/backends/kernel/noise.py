"""Noise on a brain's inputs. Each number is a hash of its case, its tick and its input.

So it needs no table, and is the same however the cases are batched.
"""

from typing import Any, NamedTuple

import numpy as np

from evospike.backends.kernel import code
from evospike.backends.kernel.code import FLOAT, INT32, Value, loop, value
from evospike.backends.kernel.compiler import WIDTH, compiled
from evospike.backends.kernel.memory import Float32s, Ints
from evospike.support.checks import Array, Floats

_UNIT = (32 / 4 + 1 / 12) ** -0.5  # The variance of 32 coins, and of a uniform number.


class InputNoise(NamedTuple):
    """The standard deviation for each input, and a seed of 32 bits."""

    deviations: Floats
    seed: int

    def added(self, x: Floats, cases: Array, ticks: Array) -> Floats:
        """A copy of `x` (..., inputs), given the case and the tick of each of its rows."""
        noisy = np.array(x, np.float32, order="C")
        numbers = np.stack(np.broadcast_arrays(cases, ticks), axis=-1).astype(np.int64)
        _add().run(noisy, numbers, numbers.size // 2, x.shape[-1], *self)
        return noisy


def key_of(seed: Value, case: Value, tick: Value) -> Value:
    """What `normal` needs to know of a row. Cases and ticks may be vectors."""
    return _mixed(_mixed((seed + case).to(INT32)) + tick.to(INT32))


def normal(key: Value, source: Any) -> Value:
    """Close to a standard normal number: a count of random bits, with its gaps filled in."""
    bits = _mixed(key + _mixed(source.to(INT32)))
    count, filling = code.intrinsic("ctpop", bits) - 16, _mixed(bits).to(FLOAT) * 2.0**-32
    return (count.to(FLOAT) + filling) * _UNIT


def _mixed(bits: Value) -> Value:
    """The last step of MurmurHash3."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ bits >> shift) * (factor - 2**32)
    return bits ^ bits >> 16


@compiled
def _add(
    x: Float32s, numbers: Ints, rows: Value, inputs: Value, deviations: Float32s, seed: Value
) -> None:
    for row in loop(rows):
        key, own = key_of(seed, numbers[2 * row], numbers[2 * row + 1]), x.at(row * inputs)
        for first in loop(0, inputs, WIDTH):
            sources, left = code.lane_numbers(WIDTH) + value(first, INT32), inputs - first
            noise = deviations.load_some(first, WIDTH, left) * normal(key, sources)
            own.store_some(first, own.load_some(first, WIDTH, left) + noise, left)
