"""A network as groups of neurons and the links between them, each with its place in the genes."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from evospike.model.equations import Equations
from evospike.model.levels import round_levels
from evospike.model.parameters import Edges, ParameterSpace, Segment
from evospike.model.patches import Patches
from evospike.model.plasticity import Rule
from evospike.model.stock import Stock, equations_of
from evospike.support.checks import Array, Floats, read_only

WEIGHT_LIMIT = 32.0
LEAST_SCALE = 2.0**-20  # Of low-bit weights.
SCALE_MUTATIONS = 8  # A fresh low-bit scale, in large mutations of it.
_DELAY_MUTATION = 1 / 16  # A large one, as a share of the longest delay.


@dataclass(eq=False)
class Group:
    """Neurons of one model, or the inputs.

    Attributes:
        first: The number of its first node. Nodes count through the inputs and then each layer.
        stock: The model, if it is one that has a name.
        links: The links that arrive here, in the order in which their currents are added.
        segments: The genes of those links, the bias and the model's genes, by name. Under a
            convolution the last two have a value for each channel.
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


@dataclass(eq=False)
class Link:
    """Synapses from the nodes of one group to those of another.

    Attributes:
        name: Of its segment in the target. Its other segments' names begin with this.
        segment: The weights: (sources, neurons), or (taps, channels) under `patches`.
        scale: For low-bit weights.
        delays: Each synapse's delay, which is rounded in use.
        rule_genes: The segments of the rule's genes, by their names in the rule.
        mask: Where there are synapses, if not everywhere.
        signs: For each source: 1, -1, or 0 if its weights may have either.
    """

    name: str
    source: Group
    target: Group
    segment: Segment
    scale: Segment | None = None
    delays: Segment | None = None
    rule: Rule | None = None
    rule_genes: dict[str, Segment] = field(default_factory=dict)
    mask: Array | None = field(default=None, repr=False)
    signs: Array | None = field(default=None, repr=False)
    patches: Patches | None = None

    @property
    def delay(self) -> int:
        """Groups take their steps in order, so what does not go forward arrives a step later."""
        return int(self.source.first >= self.target.first)

    @property
    def has_memory(self) -> bool:
        """Whether its current depends on earlier steps."""
        return bool(self.delays or self.rule)

    @property
    def is_matrix(self) -> bool:
        """Whether its current is just the sources times its segment."""
        return not (self.has_memory or self.patches)

    @property
    def is_gated(self) -> bool:
        return self.rule is not None and self.rule.gate is not None

    @property
    def size(self) -> int:
        """The synapses that a processor without masks would work through."""
        return self.segment.shape[0] * self.target.size

    @cached_property
    def limits(self) -> tuple[Floats, Floats] | None:
        """Each weight's bounds, if a mask or signs make them narrower than the segment's."""
        if self.mask is None and self.signs is None:
            return None
        reach = np.full(self.segment.shape, self.segment.high, np.float32)
        reach *= True if self.mask is None else self.mask
        signs = 0 if self.signs is None else self.signs[:, None]
        return 0 - reach * (signs <= 0), reach * (signs >= 0)

    def present(self, genes: Floats) -> Array:
        """For each weight among expressed genes, whether it is not zero or can learn not to be."""
        weights = self.segment.of(genes)
        if self.rule is None:
            return weights != 0
        return np.broadcast_to(True if self.mask is None else self.mask, weights.shape)

    def fan_out(self, genes: Floats) -> Array:
        """The present synapses that leave each source: (..., sources)."""
        counts = self.present(genes).sum(axis=-1)
        if self.patches is None:
            return counts
        totals = np.zeros((*counts.shape[:-1], self.source.size + 1), np.int64)
        for tap, sources in enumerate(self.patches.sources.T):
            totals[..., sources] += counts[..., tap, None]
        return totals[..., :-1]

    def synapses(self) -> Array:
        """Three rows: each synapse's gene, and its source and its neuron within their groups."""
        if self.patches is None:
            allowed = np.ones(self.segment.shape, bool) if self.mask is None else self.mask
            sources, targets = rows, columns = np.nonzero(allowed)
        else:
            heard, channels = self.patches.sources, self.patches.channels
            positions, rows, columns = np.nonzero((heard >= 0)[..., None].repeat(channels, axis=2))
            sources, targets = heard[positions, rows], positions * channels + columns
        genes = self.segment.start + rows * self.segment.shape[1] + columns
        return np.stack([genes, sources, targets])


class LinkPlan(NamedTuple):
    """What `build` makes a link from."""

    source: str
    gain: float  # Of fresh weights.
    delays: int = 0
    rule: Rule | None = None
    mask: Array | None = None
    signs: Array | None = None
    patches: Patches | None = None


class GroupPlan(NamedTuple):
    """What `build` makes a group from."""

    name: str
    size: int
    model: Stock | Equations
    fires: bool
    links: dict[str, LinkPlan]


def build(
    inputs: int,
    plans: Iterable[GroupPlan],
    top_level: int,
    frozen: Collection[str] = (),
    tied: Collection[str] = (),
) -> tuple[Group, ...]:
    """The inputs and then each planned group, whose genes follow one another in that order.

    Args:
        frozen: Patterns of the names of segments, as is `tied`.
    """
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
        if name in group.segments:
            raise ValueError(f"{group.name} has two segments named {name!r}; rename that gene")
        own = [f"{group.name}.{name}"]
        if role == "scale":  # If it moved, so would the weights that it multiplies.
            own.append(own[0].removesuffix("_scale"))
        is_frozen = any(fnmatchcase(n, pattern) for n in own for pattern in frozen)
        is_tied = any(fnmatchcase(own[0], pattern) for pattern in tied)
        segment = Segment(start, shape, low, high, scale, role, is_frozen, is_tied)
        group.segments[name], start = segment, segment.span.stop
        return segment

    def add_link(name: str, plan: LinkPlan) -> Link:
        source, patches, scale, delays = groups[plan.source], plan.patches, None, None
        shape = (patches.taps, patches.channels) if patches else (source.size, group.size)
        fan_in = shape[0] if plan.mask is None else max(int(plan.mask.sum()) / group.size, 1)
        usual = plan.gain / math.sqrt(fan_in)
        if top_level:
            # The genes count in levels but stay real, so that small changes add up to a flip.
            reach, usual_level = top_level + 1.0, (top_level + 1.5) / 3
            weights = add(name, shape, -reach, reach, usual_level, "weight")
            step = usual / usual_level / SCALE_MUTATIONS
            scale = add(f"{name}_scale", (1,), LEAST_SCALE, WEIGHT_LIMIT, step, "scale")
        else:
            weights = add(name, shape, -WEIGHT_LIMIT, WEIGHT_LIMIT, usual, "weight")
        if plan.delays:  # The genes stay real too.
            step = max(plan.delays * _DELAY_MUTATION, 1)
            delays = add(f"{name}_delay", shape, 0, plan.delays, step, "delay")
        rule_genes = {
            key: add(f"{name}_{key}", shape, gene.low, gene.high, gene.scale, "rule")
            for key, gene in (plan.rule.genes if plan.rule else ())
        }
        parts = (scale, delays, plan.rule, rule_genes, plan.mask, plan.signs, patches)
        return Link(name, source, group, weights, *parts)

    for plan in plans:
        group = groups[plan.name]
        group.links = [add_link(name, link) for name, link in plan.links.items()]
        shape, step = group.links[0].segment.shape[1:], 0.25 if group.fires else 0.125
        add("bias", shape, -WEIGHT_LIMIT, WEIGHT_LIMIT, step, "bias")
        for name, gene in group.equations.genes:
            add(name, shape, gene.low, gene.high, gene.scale, "neuron")
    return tuple(groups.values())


def whole_delays(genes: Any) -> Any:
    """Delays as every back end rounds them, from an array or a tensor."""
    return (genes + 0.5) // 1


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
        """The sets of synapses between the layers, in the order of their targets."""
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
    def limits(self) -> Mapping[Segment, tuple[Floats, Floats]]:
        return {link.segment: link.limits for link in self.links if link.limits}

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The size of the input and of each layer. A window multiplies that of the input."""
        return tuple(group.size for group in self.groups)

    @cached_property
    def spiking_neurons(self) -> int:
        """The number of neurons that fire, which leaves out a membrane readout."""
        return sum(layer.size for layer in self.layers if layer.fires)

    @cached_property
    def operations(self) -> int:
        """An estimate of the operations in one step, if every neuron were to fire."""
        steps = sum(group.size * group.equations.cost for group in self.groups)
        unusual = (link for link in self.links if not link.is_matrix)
        synapses = sum(link.size * (2 + (link.rule.cost if link.rule else 0)) for link in unusual)
        return self.gene_count + steps + synapses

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
                for segment in filter(None, (link.segment, link.delays, *link.rule_genes.values())):
                    segment.of(owners).T[:] = neurons[link.source.nodes]
        return read_only(owners)

    @cached_property
    def edges(self) -> Edges:
        parts = [k.synapses() + np.c_[[0, k.source.first, k.target.first]] for k in self.links]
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
