"""Many genomes over one gene matrix, and their simulation."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any, overload

import numpy as np

from evospike.backends import backend_named
from evospike.genomes.genome import Fitness, Genome, checked_genomes
from evospike.model.low_rank import GeneMatrix
from evospike.model.network import Network
from evospike.model.parameters import ParameterSpace
from evospike.support.checks import MAX_GENOMES, Array, Floats, read_only, require_memory, whole
from evospike.support.randomness import resolve_seed, stream


class Population(Sequence[Genome]):
    """A sequence of genomes whose genes are the rows of one float32 matrix.

    Args:
        network: The network that the genes describe.
        genes: A matrix of shape (genomes, `network.gene_count`), which is copied.

    Raises:
        ValueError: If the genes have another shape, are not finite or lie out of bounds.
    """

    def __init__(self, network: Network, genes: Any) -> None:
        self._adopt(network, network.check_genes(genes, 2).copy())

    def _adopt(self, network: Network, matrix: Any) -> None:
        self._network, self._matrix = network, matrix
        vars(self).pop("_genomes", None)

    @property
    def network(self) -> Network:
        """The network that all the genomes share."""
        return self._network

    @cached_property
    def _genomes(self) -> list[Genome]:
        in_row, network, matrix = Genome._in_row, self.network, self._matrix
        return [in_row(network, matrix, row) for row in range(len(self))]

    @classmethod
    def over(cls, network: Network, matrix: GeneMatrix) -> "Population":
        """Makes a population of `network` without copying or checking its genes.

        Args:
            matrix: A C-contiguous float32 matrix of shape (genomes, genes), within the bounds.
        """
        population = object.__new__(cls)
        population._adopt(network, matrix)
        return population

    @classmethod
    def fresh(cls, network: Network, size: int, seed: int | None = None) -> "Population":
        """Makes `size` random genomes of `network` from `seed`, as `Network.population` does."""
        require_room(network, whole(size, "size", maximum=MAX_GENOMES))
        return cls.over(network, network.fresh_genes(size, stream(resolve_seed(seed), "genes")))

    @property
    def genes(self) -> Floats:
        """A read-only view of the matrix: (genomes, genes). A low-rank population builds it."""
        return read_only(self._matrix[:])

    def with_fitness(self, scores: Array, weights: Sequence[float] = (1.0,)) -> "Population":
        """Makes a population over the same genes, in which each genome has a fitness.

        Args:
            scores: The fitness values, of shape (genomes,) or (genomes, objectives).
            weights: DEAP's weight for each objective: positive to maximise it, and negative to
                minimise it.
        """
        scored = self.over(self.network, self._matrix)
        for genome, values in zip(scored, scores.reshape(len(self), -1).tolist(), strict=True):
            genome.fitness = Fitness(values, weights)
        return scored

    def __len__(self) -> int:
        return len(self._matrix)

    def __iter__(self) -> Iterator[Genome]:
        return iter(self._genomes)

    @overload
    def __getitem__(self, key: int) -> Genome: ...
    @overload
    def __getitem__(self, key: slice) -> list[Genome]: ...
    def __getitem__(self, key: int | slice) -> Genome | list[Genome]:
        return self._genomes[key]

    def __add__(self, other: Iterable[Genome]) -> list[Genome]:
        return [*self, *other]

    def __setitem__(self, key: int | slice, value: Any) -> None:
        """Replaces genomes, as DEAP's algorithms do. The genes move to a new matrix."""
        if not self._matrix.flags.writeable:
            raise ValueError("the populations of a run are read-only; change a list(population)")
        before, genomes = self[:], self[:]
        genomes[key] = value
        network, matrix, rows = gather(genomes)
        self._adopt(network, matrix[rows])
        for row, given in enumerate(genomes):
            # One that keeps its place stays the same object, so that writes to it still arrive.
            stays = row < len(before) and given is before[row]
            genomes[row] = genome = given if stays else deepcopy(given)
            genome._matrix, genome._row = self._matrix, row
        self._genomes = genomes

    def __deepcopy__(self, memo: Any) -> "Population":
        """The copy can be changed, so it stores its genes even if this one makes them on demand."""
        copy = self.over(self.network, self.genes.copy())
        for genome, own in zip(copy, self, strict=True):
            genome._fitness = deepcopy(own._fitness, memo)
        return copy

    def __getstate__(self) -> tuple[Any, ...]:
        return self.network, self._matrix, [genome._fitness for genome in self]

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._adopt(*state[:2])
        for genome, fitness in zip(self, state[2], strict=True):
            genome._fitness = fitness

    def __repr__(self) -> str:
        return f"Population({len(self):,} genomes of {self.network})"


def simulate(
    genomes: Iterable[Genome], x: Any, *, steps: int | None = None, backend: str = "kernel"
) -> Floats:
    """Runs many genomes from rest on the same inputs.

    Args:
        genomes: A `Population`, or any genomes of one network.
        x: Raw inputs of shape (steps, batch, inputs), or (batch, inputs) to hold for `steps`.
        steps: For how long a held input lasts.
        backend: What simulates the brains: `"kernel"`, `"snntorch"`, or `"snntorch:"` and a torch
            device.

    Returns:
        The output at every step, of shape (genomes, steps, batch, outputs).

    Raises:
        TypeError: For a single genome. Pass it in a list, or call its `forward`.
        ValueError: If the networks differ, or `x` is not finite or does not fit them.
        MemoryError: If the output would not fit.
    """
    if isinstance(genomes, Genome):
        raise TypeError("simulate takes several genomes: pass [genome], or call genome.forward(x)")
    brains = backend_named(backend)(*gather(genomes))
    return brains.forward(brains.network.sequence_as_rows(x, steps), steps)


def gather(genomes: Iterable[Genome]) -> tuple[Network, Any, Array]:
    """The genomes' network, a `GeneMatrix` and each one's row. Genes are copied only if apart."""
    if isinstance(genomes, Population) and len(genomes):
        return genomes.network, read_only(genomes._matrix), np.arange(len(genomes))
    genomes = checked_genomes(genomes)
    network, matrix = genomes[0].network, genomes[0]._matrix
    own_rows = [genome._row for genome in genomes if genome._matrix is matrix]
    if len(own_rows) == len(genomes):
        return network, read_only(matrix), np.array(own_rows)
    distinct = {id(genome): genome for genome in genomes}
    for genome in distinct.values():
        if genome.network is not network and not can_mix(genome.network, network):
            raise ValueError(
                f"the genomes must share one network: {difference(network, genome.network)}"
            )
    rows = {key: row for row, key in enumerate(distinct)}
    matrix = np.array([genome._matrix[genome._row] for genome in distinct.values()])
    return network, read_only(matrix), np.array([rows[id(genome)] for genome in genomes])


def can_mix(first: Network, second: Network) -> bool:
    """Whether they differ in their actions at most, which genomes of version 0.2 do not carry."""
    if first == second:
        return True
    ours, theirs = (replace(n, interface=n.interface | {"actions": ()}) for n in (first, second))
    return ours == theirs


def rows_in(population: Sequence[Genome], genomes: Sequence[Genome]) -> Array:
    """Each genome's row in the population, or -1 for a copy or a stranger."""
    if genomes is population:
        return np.arange(len(genomes))
    rows = {id(genome): row for row, genome in enumerate(population)}
    return np.array([rows.get(id(genome), -1) for genome in genomes])


def difference(first: Network, second: Network) -> str:
    """Names the first setting in which two unequal networks differ."""
    ours, theirs = first.settings(), second.settings()
    name = next(name for name in ours if ours[name] != theirs[name])
    return f"{name} is {ours[name]!s:.80} in one and {theirs[name]!s:.80} in the other"


def require_room(space: ParameterSpace, genomes: int) -> None:
    """Refuses a number of genomes that memory cannot hold."""
    size = genomes * (4 * space.gene_count + 200)
    what = f"room for {genomes:,} genomes of {space.gene_count:,} genes"
    require_memory(size, what, "use a smaller population or network")
