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
    role: str  # "weight", "bias", "scale" for low-bit weights, or "neuron".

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
        """What rewiring may connect."""

    @abstractmethod
    def fresh_genes(self, size: int, rng: np.random.Generator) -> Floats:
        """A (size, genes) matrix of random genomes from which a search can start."""

    @abstractmethod
    def expressed(self, genes: Floats) -> Floats:
        """The genes with each weight as brains use it: a low-bit one rounded, times its scale."""

    def segment(self, name: str) -> Segment:
        one_of(name, "a segment's name", self.segments)
        return self.segments[name]

    @cached_property
    def gene_count(self) -> int:
        return max(segment.span.stop for segment in self.segments.values())

    @cached_property
    def owner_count(self) -> int:
        return int(self.owners.max()) + 1

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """Each gene's lowest and highest legal value."""
        return self._per_gene("low"), self._per_gene("high")

    @cached_property
    def mutation_scale(self) -> Floats:
        """The size of a large mutation of each gene. Algorithms step in these units."""
        return self._per_gene("scale")

    @cached_property
    def is_weight(self) -> Array:
        """For each gene, whether it is a synapse's."""
        return self._have_role("weight")

    @cached_property
    def decays(self) -> Array:
        """For each gene, whether weight decay pulls it toward zero."""
        return self._have_role("weight", "bias")

    def clipped(self, genes: Floats) -> Floats:
        """Brings genes within `bounds`, in place."""
        low, high = self.bounds
        return np.minimum(np.maximum(genes, low, out=genes), high, out=genes)

    def regridded(self, genes: Floats, before: Floats) -> Floats:
        """Counts low-bit weights in their new scale, in place, as they were in that of `before`.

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
        """One genome's genes (1 dimension) or a gene matrix (2), as checked float32."""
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
        return genes

    def _per_gene(self, attribute: str) -> Floats:
        values = np.empty(self.gene_count, np.float32)
        for segment in self.segments.values():
            values[segment.span] = getattr(segment, attribute)
        return GeneValues.of(values)

    def _have_role(self, *roles: str) -> Array:
        flags = np.empty(self.gene_count, bool)
        for segment in self.segments.values():
            flags[segment.span] = segment.role in roles
        return read_only(flags)
