"""The baseline that any search should beat."""

from dataclasses import dataclass

import numpy as np

from evospike.search.algorithm import Algorithm
from evospike.support.checks import Array, Floats
from evospike.support.settings import state


@dataclass
class RandomSearch(Algorithm):
    """Draws fresh genomes every generation, and learns nothing from them.

    Only the leader stays, to be scored again beside them, so that luck does not last.
    """

    leader: Floats = state()

    def takes_sparse_networks(self) -> bool:
        return True

    def _propose(self, rng: np.random.Generator) -> Floats:
        genes = self._first_generation(rng)
        if self.generation:
            genes[0] = self.leader
        return genes

    def _learn(self, genes: Floats, scores: Array) -> None:
        self.leader = genes[scores.argmax()].copy()

    def _champions(self) -> list[Floats]:
        return [self.leader]
