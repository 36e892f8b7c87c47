"""Who plays with whom."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from evospike.genomes.genome import Genome
from evospike.genomes.population import Population, gather
from evospike.support.checks import Array, read_only

Lineup = Sequence[Genome]


class Lineups(Sequence[Lineup]):
    """Many line-ups as an index table, which can be simulated without an object for each.

    Args:
        seats: For each seat, the pool of genomes that it draws on. A pool's genomes share a
            network, and several seats may share a pool.
        rows: Each line-up's member of each seat: (line-ups, seats). By default line-up i has the
            i-th of each.

    Attributes:
        numbers: What errors call each member: its row, in the table that this was taken from.
    """

    def __init__(self, seats: Sequence[Sequence[Genome]], rows: Array | None = None) -> None:
        self.seats, self._is_in_order = seats, rows is None
        self.rows = self.numbers = (
            np.arange(len(seats[0]))[:, None].repeat(len(seats), 1) if rows is None else rows
        )

    @classmethod
    def of(cls, lineups: Sequence[Lineup]) -> "Lineups":
        """The table of listed line-ups, whose members of a seat share a network."""
        return cls(list(zip(*lineups, strict=True)))

    def pools(self) -> list[tuple[Sequence[Genome], list[int]]]:
        """Each distinct pool, with the seats that draw on it."""
        seats = self.seats
        sharing = [[n for n, other in enumerate(seats) if other is pool] for pool in seats]
        return [(seats[n], sharers) for n, sharers in enumerate(sharing) if sharers[0] == n]

    def members(self, seats: list[int]) -> tuple[Array, Array]:
        """The rows that fill these seats of one pool, each once and in order of appearance.

        Also gives each line-up's places among those rows: (line-ups, seats).
        """
        used = self.rows[:, seats]
        if self._is_in_order:
            return used[:, 0], used
        rows, first, places = np.unique(used, return_index=True, return_inverse=True)
        order = first.argsort()
        return rows[order], order.argsort()[places].reshape(used.shape)

    def take(self, numbers: Any) -> "Lineups":
        """Some of the line-ups, over read-only copies of just the genomes that they need."""
        part = Lineups(self.seats, self.rows[numbers])
        seats, rows = list(self.seats), np.empty_like(part.rows)
        for pool, sharers in self.pools():
            network, genes, pool_rows = gather(pool)
            members, rows[:, sharers] = part.members(sharers)
            copies = Population.over(network, read_only(genes.take(pool_rows[members], axis=0)))
            for seat in sharers:
                seats[seat] = copies
        taken = Lineups(seats, rows)
        taken.numbers = self.numbers[numbers]
        return taken

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, number: Any) -> Any:
        return [seat[row] for seat, row in zip(self.seats, self.rows[number].tolist(), strict=True)]

    def __iter__(self) -> Iterator[Lineup]:
        columns = zip(map(list, self.seats), self.rows.T.tolist(), strict=True)
        return zip(*(map(seat.__getitem__, rows) for seat, rows in columns), strict=True)


def extended(pool: Sequence[Genome], others: Sequence[Genome]) -> Population:
    """A read-only pool of both, which share a network."""
    network, genes, rows = gather(pool)
    matrix = np.concatenate([genes[rows], *(genome.genes[None] for genome in others)])
    return Population.over(network, read_only(matrix))
