"""The genomes that a search for diversity has kept."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from evospike.genomes.genome import Fitness, Genome
from evospike.search.diversity.records import Records
from evospike.support.checks import Array, as_array, optional_module, read_only
from evospike.support.display import as_html

if TYPE_CHECKING:
    import pandas as pd

Ranges = tuple[tuple[float, float], ...]


@dataclass(frozen=True, eq=False, repr=False)
class Archive(Sequence[Genome]):
    """The feasible elites, best first, each with its mean training score as its fitness.

    It never changes: a search makes a new one in each generation. An elite that has not been scored
    since the evaluator changed comes last, with a score of NaN and no fitness.

    `run.archive` gives one. It is a sequence of genomes, and the arrays below are in the same
    order.

    Attributes:
        ranges: The `(low, high)` of each measure under `MAPElites`, or `None` for an archive
            without a grid.
        cells: The number of cells along each measure, or `None` without a grid.
        network: The network of the elites.
        sign: -1 if the hook's score is minimised, and otherwise 1.
    """

    network: Any
    records: Records
    ranges: Ranges | None = None
    cells: tuple[int, ...] | None = None
    sign: float = 1.0  # -1 if the hook's score is minimised.

    @cached_property
    def _shown(self) -> Records:
        records = self.records.take(self.records.violations == 0)
        return records.take(np.lexsort((-records.scores, records.counts == 0)))

    @property
    def scores(self) -> Array:
        """Each elite's mean training score in the hook's units, of shape (elites,)."""
        return np.where(self._shown.counts > 0, self.sign * self._shown.scores, np.nan)

    @property
    def measures(self) -> Array:
        """Each elite's mean behaviour, of shape (elites, n)."""
        return read_only(self._shown.measures)

    @property
    def mean_score(self) -> float:
        """The mean score of the elites whose score is known, or NaN if there are none."""
        records = self.records
        known = records.scores[(records.violations == 0) & (records.counts > 0)]
        return self.sign * float(np.add.reduce(known)) / len(known) if len(known) else math.nan

    @property
    def coverage(self) -> float:
        """The share of the cells that have an elite.

        Raises:
            ValueError: If the archive has no grid.
        """
        return len(self) / math.prod(self._grid()[1])

    @property
    def places(self) -> Array:
        """Each elite's cell, counted from 0 along each measure, of shape (elites, n).

        Raises:
            ValueError: If the archive has no grid.
        """
        return np.transpose(np.unravel_index(self._shown.cells, self._grid()[1]))

    @property
    def table(self) -> "pd.DataFrame":
        """A table with a row for each elite, in order.

        Its `score` and `measure_1` and so on are means over its `evaluations`. With a grid,
        `cell_1` and so on follow.
        """
        import pandas as pd

        columns = {"score": self.scores, "evaluations": self._shown.counts}
        columns |= {f"measure_{n}": own for n, own in enumerate(self.measures.T, start=1)}
        if self.cells:
            columns |= {f"cell_{n}": own for n, own in enumerate(self.places.T, start=1)}
        return pd.DataFrame(columns)

    def nearest(self, measures: Any) -> Genome:
        """Gives the elite whose behaviour is closest to the one that is asked for.

        Args:
            measures: A value for each measure. Each counts relative to its range, or without a grid
                to its spread in the archive.

        Raises:
            ValueError: If `measures` are not a finite number for each, or the archive is empty.
        """
        wanted, known = as_array(measures, "measures").astype(float).ravel(), self.measures
        if len(wanted) != known.shape[1] or not np.isfinite(wanted).all():
            raise ValueError(f"nearest needs {known.shape[1]} finite measures, not {measures!r}")
        if not len(self):
            raise ValueError("the archive is empty, since no genome has been feasible")
        spread = np.ptp(self.ranges, axis=1) if self.ranges else spread_of(known)
        return self[int(np.square((known - wanted) / spread).sum(axis=1).argmin())]

    def to_ribs(self) -> Any:
        """Makes a pyribs `GridArchive` whose solutions are the genes. It needs the `ribs` extra.

        pyribs maximises, so a score to minimise is negated. Elites without a score are left out.

        Raises:
            ValueError: If the archive has no grid.
        """
        (ranges, cells), known = self._grid(), self._shown.take(self._shown.counts > 0)
        archives = optional_module("ribs.archives", extra="ribs")
        copy = archives.GridArchive(solution_dim=self.network.gene_count, dims=cells, ranges=ranges)
        if known.size:
            copy.add(known.matrix(), known.scores, known.measures)
        return copy

    def _grid(self) -> tuple[Ranges, tuple[int, ...]]:
        if self.ranges is None or self.cells is None:
            raise ValueError("this archive has no cells; only that of MAPElites does")
        return self.ranges, self.cells

    def __len__(self) -> int:
        return self.records.size - int(np.count_nonzero(self.records.violations))

    def __iter__(self) -> Iterator[Genome]:
        return map(self.__getitem__, range(len(self)))

    @overload
    def __getitem__(self, key: int) -> Genome: ...
    @overload
    def __getitem__(self, key: slice) -> list[Genome]: ...
    def __getitem__(self, key: int | slice) -> Genome | list[Genome]:
        if isinstance(key, slice):
            return [self[row] for row in range(len(self))[key]]
        shown, row = self._shown, range(len(self))[key]
        genome = Genome(self.network, shown.genes[row].copy())
        if shown.counts[row]:
            genome.fitness = Fitness([self.sign * shown.scores.item(row)], (self.sign,))
        return genome

    def __str__(self) -> str:
        room = f" in {math.prod(self.cells):,} cells" if self.cells else ""
        return f"{len(self):,} elites{room}, with a mean score of {self.mean_score:.6g}"

    def __repr__(self) -> str:
        return f"Archive({self})"

    def _repr_html_(self) -> str:
        return as_html("Archive", {"holds": str(self), "network": self.network})


def spread_of(measures: Array) -> Array:
    """The width that each measure takes up, so that its units do not matter."""
    widths = np.ptp(measures, axis=0)
    return np.where(widths > 0, widths, 1)
