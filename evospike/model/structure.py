"""Which neurons and synapses of a genome matter. A synapse exists where its weight is not zero."""

from dataclasses import replace

import numpy as np

from evospike.model.network import Layer, Network
from evospike.support.checks import Array, Floats

_ROUNDING = 1e-5  # A neuron counts as silent only if it stays this far below its threshold.


def live_parts(network: Network, genes: Floats) -> tuple[Array, Array]:
    """Flags for the nodes and for the edges that can affect the output."""
    edges, first_output = network.edges, network.groups[-1].first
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
    flags = np.ones(sum(network.sizes), bool)
    for layer in network.layers[:-1]:
        value = layer.of(genes)
        if layer.stock and (leak := layer.stock.leak(value)) is not None:
            needed = value["threshold"] * (leak - _ROUNDING)
            flags[layer.nodes] = value["bias"] > np.maximum(needed, 0)
    return flags


def _reach(reached: Array, sources: Array, targets: Array) -> Array:
    while (new := reached[sources] & ~reached[targets]).any():
        reached[targets[new]] = True
    return reached


def pruned(network: Network, genes: Floats) -> tuple[Network, Floats]:
    """Only the live synapses, on layers just large enough for the live neurons."""
    nodes, edges = live_parts(network, genes)
    genes = genes.copy()
    genes[network.edges.genes[~edges]] = 0
    nodes[: network.sizes[0]] = True
    kept = {
        group: np.flatnonzero(nodes[group.nodes]) if nodes[group.nodes].any() else np.zeros(1, int)
        for group in network.groups
    }
    hidden = (
        replace(entry, size=len(kept[group])) if isinstance(entry, Layer) else len(kept[group])
        for entry, group in zip(network.hidden, network.layers, strict=False)
    )
    smaller = replace(network, hidden=tuple(hidden))
    result = np.empty(smaller.gene_count, np.float32)
    for old, new in zip(network.layers, smaller.layers, strict=True):
        values = old.of(genes)
        values |= {link.name: values[link.name][kept[link.source]] for link in old.links}
        for name, segment in new.segments.items():
            columns = slice(None) if segment.role == "scale" else kept[old]
            segment.of(result)[:] = values[name][..., columns]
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
