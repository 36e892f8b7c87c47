"""What is known of some genomes, as a table that is replaced and never changed in place."""

from typing import NamedTuple

import numpy as np

from evospike.support.checks import Array, Floats

_MEMORY = 32  # Beyond so many evaluations a mean is a moving one, so that it can follow a drift.
_WORST = 1e300  # The violation that stands for minus infinity. Unlike that, it can be averaged.


def outcomes(scores: Array, measures: Array, violations: Array | None) -> Array:
    """A row for each genome: its score, or 0 if it is infeasible; its violation; its measures."""
    table = np.zeros((len(scores), 2 + measures.shape[1]))
    table[:, 0], table[:, 2:] = scores, measures
    if violations is not None or scores.min() == -np.inf:
        table[:, 1] = 0 if violations is None else np.minimum(violations, _WORST / 2)
        table[(scores == -np.inf) & (table[:, 1] == 0), 1] = _WORST
        table[table[:, 1] > 0, 0] = 0
    return table


def beats(ours: Array, theirs: Array) -> Array:
    """For rows of `outcomes`: a lower violation wins, and then a higher score."""
    return np.where(
        ours[:, 1] == theirs[:, 1], ours[:, 0] > theirs[:, 0], ours[:, 1] < theirs[:, 1]
    )


class Records(NamedTuple):
    """Each field has a row for each genome.

    Attributes:
        genes: An array of objects, each a genome's genes, so that a new table copies no gene.
        means: Of the genome's `outcomes`.
        counts: The evaluations in those. With 0 they are stale, and only a guess.
        cells: Its place in a grid, if there is one.
        visits: For an elite, the children that have landed in its cell. For a challenger, the
            rounds that it has survived.
    """

    genes: Array
    means: Array
    counts: Array
    cells: Array
    visits: Array

    @classmethod
    def of(cls, genes: Floats, means: Array, *others: Array) -> "Records":
        """From a gene matrix, of which it keeps no view. By default each was evaluated once."""
        rows = np.fromiter(map(np.ndarray.copy, genes), object, len(genes))
        zeros = np.zeros(len(genes), np.int64)
        return cls(rows, means, *(others or (zeros + 1, zeros, zeros)))

    @property
    def size(self) -> int:
        return len(self.counts)

    @property
    def scores(self) -> Array:
        return self.means[:, 0]

    @property
    def violations(self) -> Array:
        return self.means[:, 1]

    @property
    def measures(self) -> Array:
        return self.means[:, 2:]

    def matrix(self, rows: Array | slice = slice(None)) -> Floats:
        """A new gene matrix of these rows."""
        return np.array(self.genes[rows].tolist(), np.float32)

    def ranking(self) -> Array:
        """The rows, best first."""
        return np.lexsort((-self.scores, self.violations))

    def take(self, rows: Array | slice) -> "Records":
        return Records(*[column[rows] for column in self])

    def joined(self, other: "Records") -> "Records":
        return Records(*map(np.concatenate, zip(self, other, strict=True)))

    def stale(self) -> "Records":
        return self._replace(counts=np.zeros_like(self.counts))

    def averaged(self, rows: Array, again: Array) -> "Records":
        """With one more of `outcomes` for each of these distinct rows."""
        means, counts = self.means.copy(), self.counts.copy()
        counts[rows] += 1
        weights, old = np.minimum(counts[rows], _MEMORY)[:, None], means[rows]
        means[rows] = np.where(weights == 1, again, old + (again - old) / weights)
        return self._replace(means=means, counts=counts)
