"""Fresh genes."""

import numpy as np

from evospike.checks import Floats
from evospike.network import SCALE_MUTATIONS, Network


def fresh_genes(network: Network, size: int, rng: np.random.Generator) -> Floats:
    """Random genes whose neurons fire now and then on inputs of about unit size.

    Weights shrink with the root of the fan-in, and some biases hold their neurons at the threshold,
    so that no size or depth of network starts silent or saturated. In a large layer fewer do,
    which keeps its code sparse.
    """
    genes = rng.standard_normal((size, network.gene_count), np.float32)
    genes *= network.mutation_scale
    for link in network.links:
        if link.scale:
            link.scale.of(genes)[:] = link.scale.scale * SCALE_MUTATIONS
    if network.sparse:
        _keep_a_path_to_each_output(network, genes, rng)
    for layer in network.layers:
        values = {name: segment.of(genes) for name, segment in layer.segments.items()}
        beta = values["beta"][:] = rng.uniform(0.2, 0.9, (size, layer.size))
        values["bias"][:] = 0
        if "threshold" in values:
            values["threshold"][:] = 1
            lowest = np.interp(np.log2(layer.size), (5, 8), (0.6, -2.4))
            values["bias"][:] = (1 - beta) * rng.uniform(lowest, 1.2, beta.shape)
        if "alpha" in values:
            alpha = values["alpha"][:] = rng.uniform(0, 0.6, beta.shape)
            if "weight_scale" in values:
                values["weight_scale"] *= 1 - alpha.mean(axis=1, keepdims=True)
            else:
                values["weight"] *= (1 - alpha)[:, None].astype(np.float32)
            values["bias"] *= 1 - alpha
    return np.clip(genes, *network.bounds, out=genes)


def _keep_a_path_to_each_output(network: Network, genes: Floats, rng: np.random.Generator) -> None:
    """The minimal start of a sparse network. Its few synapses are strong enough to matter alone."""
    for link in network.links:
        link.segment.of(genes)[:] = 0
    genomes, targets = np.indices((len(genes), network.outputs))
    for layer in reversed(network.layers):
        sources = rng.integers(layer.sources, size=targets.shape)
        strengths = rng.choice((-1, 1), targets.shape) * rng.uniform(0.6, 1.4, targets.shape)
        if "weight_scale" in layer.segments:
            strengths *= layer.segments["weight"].scale + 0.2
            layer.segments["weight_scale"].of(genes)[:] = 1 / layer.segments["weight"].scale
        layer.segments["weight"].of(genes)[genomes, sources, targets] = strengths
        targets = sources
