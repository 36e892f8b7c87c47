"""The baseline that any search should beat."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from evospike.search.algorithm import Algorithm
from evospike.support.checks import Array, Floats
from evospike.support.randomness import quick_normals
from evospike.support.settings import state


class _QuickGenerator(np.random.Generator):
    """Drawing fresh genes would otherwise take longer than scoring them."""

    def standard_normal(self, size: Any, dtype: Any) -> Any:  # type: ignore[override]
        plain = np.random.Generator(self.bit_generator)
        return quick_normals(plain, math.prod(size)).reshape(size).astype(dtype, copy=False)


@dataclass
class RandomSearch(Algorithm):
    """Draws fresh genomes every generation, and learns nothing from them.

    Only the leader stays, to be scored again beside them, so that luck does not last.

    Args:
        population_size: The genomes in a generation.
    """

    leader: Floats = state()

    def takes_sparse_networks(self) -> bool:
        return True

    def _propose(self, rng: np.random.Generator) -> Floats:
        genes = self._first_generation(_QuickGenerator(rng.bit_generator))
        if self.generation:
            genes[0] = self.leader
        return genes

    def _learn(self, genes: Floats, scores: Array) -> None:
        self.leader = genes[scores.argmax()].copy()

    def _champions(self) -> list[Floats]:
        return [self.leader]
