"""Who plays with whom."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from evospike.checks import Array
from evospike.genome import Genome

Lineup = Sequence[Genome]


class Lineups(Sequence[Lineup]):
    """Many line-ups as a table, which can be simulated without an object for each.

    Args:
        seats: For each seat, the genomes that it draws on. They share a network.
        rows: Each line-up's member of each seat: (line-ups, seats). By default line-up i has the
            i-th of each.
    """

    def __init__(self, seats: Sequence[Sequence[Genome]], rows: Array | None = None) -> None:
        self.seats = seats
        self.rows = (
            np.arange(len(seats[0]))[:, None].repeat(len(seats), 1) if rows is None else rows
        )

    @classmethod
    def of(cls, lineups: Sequence[Lineup]) -> "Lineups":
        return cls(list(zip(*lineups, strict=True)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, number: Any) -> Any:
        return [seat[row] for seat, row in zip(self.seats, self.rows[number].tolist(), strict=True)]

    def __iter__(self) -> Iterator[Lineup]:
        columns = zip(map(list, self.seats), self.rows.T.tolist(), strict=True)
        return zip(*(map(seat.__getitem__, rows) for seat, rows in columns), strict=True)
