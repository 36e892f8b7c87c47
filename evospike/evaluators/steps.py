"""Counts the steps behind a table's scores, so that it does not matter how the table was split."""

from typing import NamedTuple

import numpy as np

from evospike.evaluators.context import HookContext
from evospike.genomes.lineups import Lineups
from evospike.support.checks import Array


class Tally(NamedTuple):
    """The steps of the rollouts that hooks have read.

    Attributes:
        alone: Each member's in tasks of one player: (line-ups, seats).
        others: Those of games, and of genomes that were not in the line-up being scored.
    """

    alone: Array
    others: int

    @classmethod
    def of(cls, context: HookContext, lineups: Lineups, all_are_read: bool) -> "Tally":
        """From the context in which the hooks of `lineups` have run."""
        alone = np.zeros(lineups.rows.shape, np.int64)
        others = sum(steps.sum() for own in context.unlisted.values() for steps in own)
        for task, seats in context.results:
            is_read = np.full(alone.shape, all_are_read)
            for seat, results in enumerate(seats):
                is_read[list(results.readers), seat] = True
            if task.players > 1:
                others += seats[0].batch.steps[is_read.any(axis=1)].sum()
            else:
                alone += is_read * np.column_stack([own.batch.steps[own.rows] for own in seats])
        return cls(alone, int(others))

    def total(self, lineups: Lineups) -> int:
        """Alone, a genome plays once however many line-ups it is in, and so it counts once."""
        total = self.others
        for pool, seats in lineups.pools():
            steps = np.zeros(len(pool), np.int64)
            np.maximum.at(steps, lineups.rows[:, seats].ravel(), self.alone[:, seats].ravel())
            total += int(steps.sum())
        return total
