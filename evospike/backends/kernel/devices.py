"""Device mismatch: each case runs on a device of its own, which has every gene a little off.

A table of factors for every case and gene would outgrow the caches. So a device is two places in
one short pool of factors, and gene n takes the product of those that lie n further on.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evospike.backends.kernel.code import Value, loop
from evospike.backends.kernel.compiler import WIDTH, compiled
from evospike.backends.kernel.memory import Float32s, Ints
from evospike.model import ops
from evospike.model.parameters import ParameterSpace
from evospike.support.checks import Array, Floats, require_memory
from evospike.support.randomness import stream

_PLACES = 2**15  # In the pool, so there are 2**29 devices.


class Devices(NamedTuple):
    """Those of some cases.

    Attributes:
        table: For each gene, the value from which its distance varies; then their lowest values,
            their highest, and the pool.
        places: (cases, 2).
    """

    table: Floats
    places: Array

    @classmethod
    def drawn(cls, space: ParameterSpace, mismatch: float, seed: int, cases: range) -> "Devices":
        """A case's device depends only on the seed and on its number."""
        bits = np.random.PCG64(seed).advance(cases.start).random_raw(len(cases))
        places = bits.view(np.uint32).reshape(-1, 2) % _PLACES
        return cls(_table(space, mismatch), places.astype(np.int64))

    def genes(self, genes: Floats, members: Array) -> Floats:
        """Each member's genes on each device: (members, cases, genes)."""
        shape = (len(members), len(self.places), genes.shape[1])
        require_memory(4.0 * np.prod(shape), "a device for each case", "play fewer cases")
        varied = np.empty(shape, np.float32)
        _vary_all().run(genes, members, *shape, *self, varied)
        return varied


def vary(genes: Float32s, count: Value, table: Float32s, places: Ints, target: Float32s) -> None:
    """Writes the code that copies one genome's genes as they are on one device."""
    pool = table.at(3 * count)
    tables = genes, table, table.at(count), table.at(2 * count), pool.at(places[0])
    second = pool.at(places[1])
    for first in loop(0, count, WIDTH):
        gene, origin, low, high, factor, other = (
            each.load_some(first, WIDTH, count - first) for each in (*tables, second)
        )
        varied = ops.clip(origin + (gene - origin) * (factor * other), low, high)
        target.store_some(first, ops.where(low == high, gene, varied), count - first)


@compiled
def _vary_all(
    genes: Float32s, members: Ints, brains: Value, cases: Value, count: Value,
    table: Float32s, places: Ints, varied: Float32s,
) -> None:  # fmt: skip
    for brain in loop(brains):
        for case in loop(cases):
            target = varied.at((brain * cases + case) * count)
            vary(genes.at(members[brain] * count), count, table, places.at(2 * case), target)


@lru_cache(maxsize=8)
def _table(space: ParameterSpace, mismatch: float) -> Floats:
    """Equal bounds mark a gene that is exact."""
    origins, lows, highs = limits = np.zeros((3, space.gene_count), np.float32)
    for segment in space.segments.values():
        if segment.role in ("weight", "bias"):
            lows[segment.span], highs[segment.span] = -np.inf, np.inf
        elif segment.role == "neuron":
            lows[segment.span], highs[segment.span] = segment.low, segment.high
            origins[segment.span] = (segment.low, segment.high) == (0, 1)  # It is a decay.
    variance = np.log1p(mismatch**2) / 2  # Of the logarithm of each of the two factors.
    normals = stream(0, "devices").standard_normal(_PLACES + space.gene_count)
    pool = np.exp(variance**0.5 * (normals - normals.mean()) / normals.std() - variance / 2)
    return np.append(limits, pool).astype(np.float32)
