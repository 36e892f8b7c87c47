"""A network as groups of neurons and the links between them, each with its place in the genes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from evospike.model.equations import Equations
from evospike.model.levels import round_levels
from evospike.model.parameters import Edges, ParameterSpace, Segment
from evospike.model.stock import Stock, equations_of
from evospike.support.checks import Array, Floats, read_only

WEIGHT_LIMIT = 32.0
LEAST_SCALE = 2.0**-20  # Of low-bit weights.
SCALE_MUTATIONS = 8  # A fresh low-bit scale, in large mutations of it.


@dataclass(eq=False)
class Group:
    """Neurons of one model, or the inputs.

    Attributes:
        first: The number of its first node. Nodes count through the inputs and then each layer.
        stock: The model, if it is one that has a name.
        links: The links that arrive here, in the order in which their currents are added.
        segments: The weights of those links, the bias and the model's genes, by name.
    """

    name: str
    size: int
    first: int = 0
    equations: Equations = field(default=Equations("input"))
    stock: Stock | None = None
    fires: bool = False
    links: list["Link"] = field(default_factory=list, repr=False)
    segments: dict[str, Segment] = field(default_factory=dict, repr=False)

    @property
    def nodes(self) -> slice:
        return slice(self.first, self.first + self.size)

    def of(self, genes: Array) -> dict[str, Array]:
        """A view of each segment, by name."""
        return {name: segment.of(genes) for name, segment in self.segments.items()}


class Link(NamedTuple):
    """Synapses from each node of one group to each of another."""

    name: str  # Of its segment in the target.
    source: Group
    target: Group
    segment: Segment
    scale: Segment | None  # For low-bit weights.

    @property
    def delay(self) -> int:
        """Groups take their steps in order, so what does not go forward arrives a step later."""
        return int(self.source.first >= self.target.first)


class GroupPlan(NamedTuple):
    """What `build` makes a group from."""

    name: str
    size: int
    model: Stock | Equations
    fires: bool
    links: Mapping[str, tuple[str, float]]  # By name: the source, and the gain of fresh weights.


def build(inputs: int, plans: Iterable[GroupPlan], top_level: int) -> tuple[Group, ...]:
    """The inputs and then each planned group, whose genes follow one another in that order."""
    groups, plans, start = {"input": Group("input", inputs)}, list(plans), 0
    for name, size, model, fires, _ in plans:
        first = sum(group.size for group in groups.values())
        if isinstance(model, Stock):
            groups[name] = Group(name, size, first, equations_of(model), model, fires)
        else:
            groups[name] = Group(name, size, first, model, None, fires)

    def add(
        name: str, shape: tuple[int, ...], low: float, high: float, scale: float, role: str
    ) -> Segment:
        nonlocal start
        segment = group.segments[name] = Segment(start, shape, low, high, scale, role)
        start = segment.span.stop
        return segment

    for plan in plans:
        group = groups[plan.name]
        for name, (sender, gain) in plan.links.items():
            source, scale = groups[sender], None
            shape, usual = (source.size, group.size), gain / math.sqrt(source.size)
            if top_level:
                # The genes count in levels but stay real, so that small changes add up to a flip.
                reach, usual_level = top_level + 1.0, (top_level + 1.5) / 3
                weights = add(name, shape, -reach, reach, usual_level, "weight")
                step = usual / usual_level / SCALE_MUTATIONS
                scale = add(f"{name}_scale", (1,), LEAST_SCALE, WEIGHT_LIMIT, step, "scale")
            else:
                weights = add(name, shape, -WEIGHT_LIMIT, WEIGHT_LIMIT, usual, "weight")
            group.links.append(Link(name, source, group, weights, scale))
        step = 0.25 if group.fires else 0.125
        add("bias", (group.size,), -WEIGHT_LIMIT, WEIGHT_LIMIT, step, "bias")
        for name, gene in group.equations.genes:
            add(name, (group.size,), gene.low, gene.high, gene.scale, "neuron")
    return tuple(groups.values())


class Graph(ParameterSpace):
    """Groups and links over a parameter space. It is all that back ends know of the wiring.

    Attributes:
        groups: The inputs, then the layers in the order of their steps. The last is the output.
    """

    groups: tuple[Group, ...]

    @cached_property
    def layers(self) -> tuple[Group, ...]:
        """The hidden layers, `"hidden1"` onwards, and then `"output"`."""
        return self.groups[1:]

    @cached_property
    def links(self) -> tuple[Link, ...]:
        return tuple(link for group in self.groups for link in group.links)

    @cached_property
    def segments(self) -> Mapping[str, Segment]:
        named = {
            f"{group.name}.{name}": segment
            for group in self.groups
            for name, segment in group.segments.items()
        }
        return MappingProxyType(named)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """Of each group."""
        return tuple(group.size for group in self.groups)

    @cached_property
    def spiking_neurons(self) -> int:
        return sum(layer.size for layer in self.layers if layer.fires)

    @cached_property
    def operations(self) -> int:
        """About the arithmetic of one step, if every neuron were to fire."""
        steps = sum(group.size * group.equations.cost for group in self.groups)
        return self.gene_count + steps

    @cached_property
    def owners(self) -> Array:
        """For each gene, the neuron that it is inherited with. Neurons count from the first layer.

        A neuron owns its parameters and incoming weights; one that feeds the outputs owns those
        outgoing weights too.
        """
        owners, inputs = np.empty(self.gene_count, np.uint32), self.groups[0]
        neurons = np.arange(-inputs.size, sum(self.sizes[1:]))
        for layer in self.layers:
            for segment in layer.segments.values():
                segment.of(owners)[:] = neurons[layer.nodes][: segment.shape[-1]]
        for link in self.groups[-1].links:
            if link.source is not inputs:
                link.segment.of(owners).T[:] = neurons[link.source.nodes]
        return read_only(owners)

    @cached_property
    def edges(self) -> Edges:
        parts = []
        for link in self.links:
            sources, targets = np.indices(link.segment.shape).reshape(2, -1)
            genes = np.arange(link.segment.span.start, link.segment.span.stop)
            parts.append((genes, link.source.first + sources, link.target.first + targets))
        genes, sources, targets = np.concatenate(parts, axis=1)
        hidden = range(self.groups[0].size, self.groups[-1].first)
        return Edges(genes, sources, targets, sum(self.sizes), hidden)

    def expressed(self, genes: Floats) -> Floats:
        if not self.top_level:
            return genes
        result = np.array(genes, np.float32, order="C")
        for link in self.links:
            if link.scale:
                round_levels(result, link.segment.span, link.scale.of(genes), self.top_level)
        return result
