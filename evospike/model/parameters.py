"""The space that algorithms search: named runs of bounded genes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from evospike.model.levels import multiply_levels
from evospike.support.checks import Array, Floats, as_floats, one_of, read_only
from evospike.support.gene_values import GeneValues


class Segment(NamedTuple):
    """A run of genes that holds one parameter of one layer. Weights are (sources, neurons)."""

    start: int
    shape: tuple[int, ...]
    low: float
    high: float
    scale: float  # The size of a large mutation.
    role: str  # "weight", "bias", "scale" for low-bit weights, "delay", "rule" or "neuron".
    frozen: bool = False  # Whether searches leave it as they found it.
    tied: bool = False  # Whether all its genes have one value.

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + math.prod(self.shape))

    def of(self, genes: Array) -> Array:
        """A view of this segment, in its shape, of one genome's genes or of a gene matrix."""
        return genes[..., self.span].reshape(*genes.shape[:-1], *self.shape)


class Edges(NamedTuple):
    """Every synapse that the genes can hold, as an edge between two numbered nodes."""

    genes: Array
    sources: Array
    targets: Array
    nodes: int
    hidden: range  # The nodes that may be cut off. Inputs come before them, and outputs after.


class ParameterSpace(ABC):
    """What there is to know about genes without knowing what they do. Algorithms see only this.

    Attributes:
        sparse: Whether a weight of zero is an absent synapse, which a search adds and removes.
        top_level: The largest whole number that a low-bit weight can hold, or 0.
    """

    sparse: bool
    top_level: int

    @property
    @abstractmethod
    def segments(self) -> Mapping[str, Segment]:
        """Every segment in gene order, by names such as `"hidden1.weight"`."""

    @property
    @abstractmethod
    def owners(self) -> Array:
        """For each gene, the number of the group of genes that crossover passes on together."""

    @property
    @abstractmethod
    def edges(self) -> Edges:
        """Every synapse that the genes can hold, as an edge between two numbered nodes."""

    @property
    @abstractmethod
    def limits(self) -> Mapping[Segment, tuple[Floats, Floats]]:
        """Each gene's bounds, in the segments where a mask or signs make them narrower."""

    @abstractmethod
    def fresh_genes(self, size: int, rng: np.random.Generator) -> Floats:
        """Draws `size` random genomes from `rng`, as a matrix (size, genes) to start a search."""

    @abstractmethod
    def expressed(self, genes: Floats) -> Floats:
        """Gives `genes` with the weights that brains use: low-bit ones are rounded and scaled."""

    def segment(self, name: str) -> Segment:
        """Gives the place, shape and bounds of one parameter's genes.

        Args:
            name: A key of `segments`, such as `"hidden1.weight"`.

        Raises:
            ValueError: If there is no such segment.
        """
        one_of(name, "a segment's name", self.segments)
        return self.segments[name]

    @cached_property
    def gene_count(self) -> int:
        """The number of genes in a genome."""
        return max(segment.span.stop for segment in self.segments.values())

    @cached_property
    def owner_count(self) -> int:
        """The number of groups of genes that crossover passes on together."""
        return int(self.owners.max()) + 1

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """Each gene's lowest and highest legal value."""
        low, high = self._per_gene("low"), self._per_gene("high")
        for segment, limits in self.limits.items():
            segment.of(low)[:], segment.of(high)[:] = limits
        return GeneValues.of(low), GeneValues.of(high)

    @cached_property
    def mutation_scale(self) -> Floats:
        """The size of a large mutation of each gene. Algorithms step in these units."""
        return GeneValues.of(self._per_gene("scale") * ~self.is_frozen)

    @cached_property
    def is_constrained(self) -> bool:
        """Whether anything is frozen, tied, masked or signed."""
        return bool(self.limits) or any(s.frozen or s.tied for s in self.segments.values())

    @cached_property
    def is_frozen(self) -> Array:
        """For each gene, whether its segment is frozen."""
        return read_only(self._per_gene("frozen", bool))

    @cached_property
    def is_free(self) -> Array:
        """For each gene, whether a search chooses it. In a tied segment it chooses only one."""
        flags = np.less(*map(np.asarray, self.bounds)) & ~self._per_gene("tied", bool)
        flags[list(self.leaders.values())] = True
        return read_only(flags & ~self.is_frozen)

    @cached_property
    def leaders(self) -> Mapping[Segment, int]:
        """For each tied segment, the gene whose value all take: the first that no mask hides."""
        return {
            s: s.start + (int(np.less(*self.limits[s]).argmax()) if s in self.limits else 0)
            for s in self.segments.values()
            if s.tied
        }

    @cached_property
    def is_weight(self) -> Array:
        """For each gene, whether it is a synapse's."""
        return self._have_role("weight")

    @cached_property
    def decays(self) -> Array:
        """For each gene, whether weight decay pulls it toward zero."""
        return read_only(self._have_role("weight", "bias") & ~self.is_frozen)

    def clipped(self, genes: Floats) -> Floats:
        """Brings `genes` within `bounds` and into line with their ties, in place."""
        low, high = self.bounds
        return self.tie(np.minimum(np.maximum(genes, low, out=genes), high, out=genes))

    def tie(self, genes: Floats) -> Floats:
        """Gives each tied segment of `genes` the value of its leader, in place."""
        for segment, leader in self.leaders.items():
            genes[..., segment.span] = genes[..., [leader]]
            if segment in self.limits:
                segment.of(genes)[:] = segment.of(genes).clip(*self.limits[segment])
        return genes

    def frozen_as(self, genes: Floats, model: Floats) -> Floats:
        """Gives `genes` the frozen segments of `model`, which is one genome's genes, in place."""
        for segment in self.segments.values():
            if segment.frozen:
                genes[..., segment.span] = model[segment.span]
        return genes

    def regridded(self, genes: Floats, before: Floats) -> Floats:
        """Converts low-bit weights in `genes` from the scales of `before` to their own, in place.

        A step in a scale then only coarsens or refines the grid, so one gene decides how many
        weights round to zero.
        """
        for weights, scale in pairwise(self.segments.values()) if self.top_level else ():
            if scale.role == "scale":
                multiply_levels(
                    genes, weights.span, scale.of(before) / scale.of(genes), weights.high
                )
        return genes

    def check_genes(self, genes: Any, dimensions: int) -> Floats:
        """Gives `genes` as a checked float32 array.

        Args:
            dimensions: 1 for the genes of one genome, or 2 for a matrix (genomes, genes).

        Raises:
            ValueError: If they have another shape, are not finite, or break a bound or a tie.
        """
        genes = as_floats(genes, "genes")
        if genes.ndim != dimensions or genes.shape[-1] != self.gene_count:
            wanted = f"({self.gene_count},)" if dimensions == 1 else f"(genomes, {self.gene_count})"
            raise ValueError(f"{self} needs genes of shape {wanted}, not {genes.shape}")
        for name, segment in self.segments.items():
            values = segment.of(genes)
            for value in (values.min(initial=segment.high), values.max(initial=segment.low)):
                if not segment.low <= value <= segment.high:
                    raise ValueError(
                        f"{name} must be from {segment.low:g} to {segment.high:g}, not {value:g}"
                    )
            if segment.tied or segment in self.limits:
                self._check_constraints(name, segment, genes)
        return genes

    def _check_constraints(self, name: str, segment: Segment, genes: Floats) -> None:
        values, (low, high) = segment.of(genes), (segment.of(bound) for bound in self.bounds)
        for *row, source, neuron in np.argwhere((values < low) | (values > high))[:1].tolist():
            raise ValueError(
                f"by its mask and sign, {name}[{source}, {neuron}] must be from "
                f"{low[source, neuron]:g} to {high[source, neuron]:g}, not "
                f"{values[*row, source, neuron]:g}"
            )
        if segment.tied:
            differs = genes[..., segment.span] != genes[..., [self.leaders[segment]]]
            if (differs & (low < high).ravel()).any():
                raise ValueError(f"{name} is tied, so all its values must be equal")

    def _per_gene(self, attribute: str, kind: type = np.float32) -> Array:
        values: Array = np.empty(self.gene_count, kind)
        for segment in self.segments.values():
            values[segment.span] = getattr(segment, attribute)
        return values

    def _have_role(self, *roles: str) -> Array:
        flags = np.empty(self.gene_count, bool)
        for segment in self.segments.values():
            flags[segment.span] = segment.role in roles
        return read_only(flags)
