"""A knowledge graph as rows of numbers."""

from collections.abc import Mapping

import numpy as np

from evospike.support.checks import Array, read_only
from evospike.tasks.graph.names import Names
from evospike.tasks.task import Phase


class Graph:
    """Numbers the names in tables of triples, and refuses a triple that is in two of them.

    Attributes:
        entities: The names of heads and tails.
        relations: The names of relations.
        given: For each table, its distinct rows of head, relation and tail numbers, sorted.
    """

    def __init__(self, tables: Mapping[Phase, Array]) -> None:
        self._number(tables, as_spelled=False)
        every = np.concatenate(list(self.given.values()))
        _, firsts, counts = np.unique(self.keys(every), return_index=True, return_counts=True)
        if counts.max() > 1:
            raise ValueError(
                f"{tuple(self.named(every[firsts[counts > 1]])[0])} is in more than one of the "
                "training, validation and test triples; keep each triple in one"
            )

    def renumber(self, as_spelled: bool) -> None:
        """Sorts the names again, as `Names` does for this argument."""
        if as_spelled != self._as_spelled:
            self._number({p: self.named(rows) for p, rows in self.given.items()}, as_spelled)

    def named(self, numbers: Array) -> Array:
        """Triples of numbers as triples of names."""
        names = (self.entities.array, self.relations.array, self.entities.array)
        return np.stack(list(map(np.take, names, numbers.T)), axis=1)

    def keys(self, numbers: Array) -> Array:
        """One number for each triple. Those of one head and relation are consecutive."""
        sizes = [len(names.array) for names in (self.entities, self.relations, self.entities)]
        return np.ravel_multi_index(tuple(numbers.T), sizes)

    def right_tails(self, known: Array, numbers: Array) -> tuple[Array, Array]:
        """Every tail that is right for the head and relation of each triple.

        Args:
            known: The sorted keys of the triples that count as right.
            numbers: The triples to look up.

        Returns:
            Rows of `numbers`, and as many tails.
        """
        lowest = self.keys(numbers) - numbers[:, 2]
        begin, end = known.searchsorted([lowest, lowest + len(self.entities.array)])
        rows = np.arange(len(numbers)).repeat(end - begin)
        places = np.arange(len(rows)) + (end - np.cumsum(end - begin))[rows]
        return rows, known[places] - lowest[rows]

    def _number(self, tables: Mapping[Phase, Array], as_spelled: bool) -> None:
        every, self._as_spelled = np.concatenate(list(tables.values())), as_spelled
        self.entities = Names(every[:, ::2], as_spelled)
        self.relations = Names(every[:, 1], as_spelled)
        numbers = np.insert(self.entities.given, 1, self.relations.given, axis=1)
        parts = np.split(numbers, np.cumsum([len(table) for table in tables.values()])[:-1])
        self.given = {
            phase: read_only(part[np.unique(self.keys(part), return_index=True)[1]])
            for phase, part in zip(tables, parts, strict=True)
        }
