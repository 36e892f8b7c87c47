"""A network as a graph. A synapse exists where its weight is not zero."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evospike.checks import Array, Floats
from evospike.network import Network

_ROUNDING = 1e-5  # A neuron counts as silent only if it stays this far below its threshold.


class Edges(NamedTuple):
    """Every synapse that a network has room for. Nodes are its inputs, and then its neurons."""

    genes: Array
    sources: Array
    targets: Array


@lru_cache(maxsize=16)
def edges_of(network: Network) -> Edges:
    parts = []
    for link in network.links:
        sources, targets = np.indices(link.segment.shape).reshape(2, -1)
        genes = np.arange(link.segment.span.start, link.segment.span.stop)
        parts.append((genes, link.source + sources, link.target + targets))
    return Edges(*np.concatenate(parts, axis=1))


def live_parts(network: Network, genes: Floats) -> tuple[Array, Array]:
    """Flags for the nodes and for the edges that can affect the output."""
    edges, first_output = edges_of(network), network.inputs + sum(network.hidden)
    present = np.flatnonzero(network.expressed(genes)[edges.genes])
    sources, targets = edges.sources[present], edges.targets[present]
    active = _reach(_active_alone(network, genes), sources, targets)
    heard = active[sources]
    useful = _reach(np.arange(len(active)) >= first_output, targets[heard], sources[heard])
    live_edges = np.zeros(len(edges.genes), bool)
    live_edges[present] = heard & useful[targets]
    return active & useful, live_edges


def _active_alone(network: Network, genes: Floats) -> Array:
    """The nodes that can send something without hearing anything."""
    flags = [np.ones(network.inputs, bool)]
    for layer in network.layers[:-1]:
        value = layer.of(genes)
        needed = value["threshold"] * (layer.model.leak(value) - _ROUNDING)
        flags.append(value["bias"] > np.maximum(needed, 0))
    return np.concatenate([*flags, np.ones(network.outputs, bool)])


def _reach(reached: Array, sources: Array, targets: Array) -> Array:
    while (new := reached[sources] & ~reached[targets]).any():
        reached[targets[new]] = True
    return reached


def pruned(network: Network, genes: Floats) -> tuple[Network, Floats]:
    """Only the live synapses, on layers just large enough for the live neurons."""
    nodes, edges = live_parts(network, genes)
    genes = genes.copy()
    genes[edges_of(network).genes[~edges]] = 0
    ends = np.cumsum([network.inputs, *network.hidden])
    kept = [
        np.flatnonzero(flags) if flags.any() else np.zeros(1, int)
        for flags in np.split(nodes, ends)
    ]
    kept[0] = np.arange(network.inputs)
    smaller = replace(network, hidden=tuple(map(len, kept[1:-1])))
    result = np.empty(smaller.gene_count, np.float32)
    for depth, (old, new) in enumerate(zip(network.layers, smaller.layers, strict=True), start=1):
        senders = {"weight": kept[depth - 1], "recurrent": kept[depth], "direct": kept[0]}
        for name, segment in old.segments.items():
            values = segment.of(genes)[senders[name]] if name in senders else segment.of(genes)
            new.segments[name].of(result)[:] = (
                values if name.endswith("_scale") else values[..., kept[depth]]
            )
    return smaller, result


def converted(old: Network, genes: Floats, new: Network) -> Floats:
    """The genes for a network that differs in `sparse`, `direct` or `weight_bits`."""
    weights, result = old.expressed(genes), np.zeros(new.gene_count, np.float32)
    if old.direct and not new.direct and old.segments["output.direct"].of(weights).any():
        raise ValueError("the genome has direct synapses, which direct=False has no room for")
    for name in old.segments.keys() & new.segments.keys():
        new.segments[name].of(result)[:] = old.segments[name].of(weights)
    for link in new.links:
        if link.scale:
            matrix = link.segment.of(result)
            scale = _best_scale(matrix, new.top_level) if matrix.any() else link.scale.scale
            link.scale.of(result)[:] = scale = np.clip(scale, link.scale.low, link.scale.high)
            matrix /= scale
    return new.clipped(result)


def _best_scale(matrix: Floats, top_level: int) -> float:
    """The step between levels that rounds the weights with the least error."""
    weights = matrix[matrix != 0]
    scales = np.abs(weights).max() / top_level * np.linspace(1, 0.1, 37)
    errors = [
        np.square(np.rint(weights / s).clip(-top_level, top_level) * s - weights).sum()
        for s in scales
    ]
    return float(scales[np.argmin(errors)])
