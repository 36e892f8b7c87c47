"""Takes hidden neurons out of a brain, and leaves the rest as it is."""

from collections.abc import Iterable

import numpy as np

from evospike.model import structure
from evospike.model.graph import Group
from evospike.model.network import Network
from evospike.support.checks import Array, Floats, one_of, whole


def ablated(
    network: Network, genes: Floats, neurons: int | Iterable[int], layer: str | None
) -> Floats:
    """New genes, without those neurons' synapses and biases as far as these are their own."""
    nodes, genes = _nodes(network, neurons, layer), genes.copy()

    def within(group: Group) -> Array:
        return np.flatnonzero(np.isin(np.arange(group.size) + group.first, nodes))

    for link in network.links:
        if link.patches is None and not link.segment.tied:
            link.segment.of(genes)[within(link.source)] = 0
            link.segment.of(genes)[:, within(link.target)] = 0
    for group in network.layers:
        if (bias := group.segments["bias"]).shape == (group.size,) and not bias.tied:
            bias.of(genes)[within(group)] = 0
    # What learns or is shared may remain, so long as the neuron is either silent or unheard.
    is_own = all(not (link.patches or link.rule or link.segment.tied) for link in network.links)
    if not is_own and structure.live_parts(network, genes)[0][nodes].any():
        raise ValueError(
            "no genes can take this neuron out, since on both sides it has synapses that learn or "
            "are shared, as under plasticity, tied= or a convolution; give the network a "
            "Connection whose mask leaves it out"
        )
    return genes


def _nodes(network: Network, neurons: int | Iterable[int], layer: str | None) -> Array:
    hidden = {group.name: group for group in network.layers[:-1]}
    if layer is not None:
        one_of(layer, "layer", hidden)
    groups = [*hidden.values()] if layer is None else [hidden[layer]]
    count = sum(group.size for group in groups)
    listed = list(neurons) if isinstance(neurons, Iterable) else [neurons]
    numbers = [whole(neuron, "a neuron", minimum=0) for neuron in listed]
    if max(numbers, default=-1) >= count:
        owner = layer or "the brain"
        raise ValueError(f"{owner} has {count} hidden neurons, so none is {max(numbers)}")
    return np.array(numbers, int) + (groups[0].first if groups else 0)
