"""Which neurons and synapses of a genome matter.

A synapse exists where its weight is not zero, or can learn not to be.
"""

from dataclasses import replace

import numpy as np

from evospike.model.graph import Group
from evospike.model.layers import Connection, Conv, Layer
from evospike.model.network import Network
from evospike.support.checks import Array, Floats

CONVERTIBLE = ("sparse", "direct", "weight_bits", "frozen", "tied")  # Options of a network.

_ROUNDING = 1e-5  # A neuron counts as silent only if it stays this far below its threshold.


def live_parts(network: Network, genes: Floats) -> tuple[Array, Array]:
    """Flags for the nodes and for the edges that can affect the output."""
    edges, first_output = network.edges, network.groups[-1].first
    expressed, exists = network.expressed(genes), np.zeros(len(genes), bool)
    for link in network.links:
        link.segment.of(exists)[:] = link.present(expressed)
    present = np.flatnonzero(exists[edges.genes])
    sources, targets = edges.sources[present], edges.targets[present]
    active = _reach(_active_alone(network, genes), sources, targets)
    heard = active[sources]
    useful = _reach(np.arange(len(active)) >= first_output, targets[heard], sources[heard])
    live_edges = np.zeros(len(edges.genes), bool)
    live_edges[present] = heard & useful[targets]
    return active & useful, live_edges


def _active_alone(network: Network, genes: Floats) -> Array:
    """The nodes that can send something without hearing anything."""
    flags = np.ones(sum(network.sizes), bool)
    for layer in network.layers[:-1]:
        value = layer.of(genes)
        if layer.stock and (leak := layer.stock.leak(value)) is not None:
            needed = value["threshold"] * (leak - _ROUNDING)
            flags[layer.nodes] = np.resize(value["bias"] > np.maximum(needed, 0), layer.size)
    return flags


def _reach(reached: Array, sources: Array, targets: Array) -> Array:
    while (new := reached[sources] & ~reached[targets]).any():
        reached[targets[new]] = True
    return reached


def pruned(network: Network, genes: Floats) -> tuple[Network, Floats]:
    """Only the live synapses, on layers just large enough for the live neurons.

    A convolutional layer keeps its size, and a tied matrix its value.
    """
    nodes, edges = live_parts(network, genes)
    is_kept = ~network.is_weight
    is_kept[network.edges.genes[edges]] = True
    nodes[: network.sizes[0]] = True
    for link in network.links:
        is_kept[link.segment.span] |= link.segment.tied
        nodes[link.target.nodes] |= link.patches is not None
    genes = np.where(is_kept, genes, np.float32(0))
    kept = {
        group: np.flatnonzero(nodes[group.nodes]) if nodes[group.nodes].any() else np.zeros(1, int)
        for group in network.groups
    }
    hidden = tuple(
        _resized(entry, len(kept[group]))
        for entry, group in zip(network.hidden, network.layers, strict=False)
    )
    connections = tuple(_narrowed(connection, kept) for connection in network.connections)
    smaller = replace(network, hidden=hidden, connections=connections)
    result = np.empty(smaller.gene_count, np.float32)
    for old, new in zip(network.layers, smaller.layers, strict=True):
        rows = {
            segment: kept[link.source]
            for link in old.links
            for segment in (link.segment, link.delays, *link.rule_genes.values())
        }
        for name, values in old.of(genes).items():
            shape = new.segments[name].shape
            if len(shape) == 2 and shape[0] != len(values):
                values = values[rows[old.segments[name]]]
            new.segments[name].of(result)[:] = (
                values if values.shape == shape else values[..., kept[old]]
            )
    return smaller, result


def _resized(entry: int | Layer | Conv, size: int) -> int | Layer | Conv:
    if isinstance(entry, Conv):
        return entry
    return replace(entry, size=size) if isinstance(entry, Layer) else size


def _narrowed(connection: Connection, kept: dict[Group, Array]) -> Connection:
    """The connection between the nodes that are kept."""
    by_name, mask, sign = {g.name: n for g, n in kept.items()}, connection.mask, connection.sign
    sources, targets = by_name[connection.source], by_name[connection.target]
    return replace(
        connection,
        mask=None if mask is None else mask[sources][:, targets],
        sign=sign[sources] if isinstance(sign, np.ndarray) else sign,
    )


def converted(old: Network, genes: Floats, new: Network) -> Floats:
    """The genes for a network that differs in `sparse`, `direct`, `weight_bits` or constraints."""
    if (old.sparse, old.direct, old.weight_bits) == (new.sparse, new.direct, new.weight_bits):
        return _with_ties(new, genes.copy())
    weights, result = old.expressed(genes), np.zeros(new.gene_count, np.float32)
    direct = old.segments.get("output.direct")
    if direct and "output.direct" not in new.segments and direct.of(weights).any():
        raise ValueError("the genome has direct synapses, which direct=False has no room for")
    for name in old.segments.keys() & new.segments.keys():
        new.segments[name].of(result)[:] = old.segments[name].of(weights)
    for link in new.links:
        if link.scale:
            matrix = link.segment.of(result)
            scale = _best_scale(matrix, new.top_level) if matrix.any() else link.scale.scale
            link.scale.of(result)[:] = scale = np.clip(scale, link.scale.low, link.scale.high)
            matrix /= scale
    return _with_ties(new, result)


def _with_ties(network: Network, genes: Floats) -> Floats:
    """Gives each tied segment its mean, in place."""
    for segment, leader in network.leaders.items():
        values, limits = segment.of(genes), network.limits.get(segment)
        shown = values[np.less(*limits)] if limits else values
        genes[leader] = shown.mean(dtype=np.float64) if shown.size else 0
    return network.clipped(genes)


def _best_scale(matrix: Floats, top_level: int) -> float:
    """The step between levels that rounds the weights with the least error."""
    weights = matrix[matrix != 0]
    scales = np.abs(weights).max() / top_level * np.linspace(1, 0.1, 37)
    errors = [
        np.square(np.rint(weights / s).clip(-top_level, top_level) * s - weights).sum()
        for s in scales
    ]
    return float(scales[np.argmin(errors)])
