"""Fresh genes."""

import numpy as np

from evospike.model.graph import SCALE_MUTATIONS, Graph
from evospike.support.checks import Floats


def fresh_genes(graph: Graph, size: int, rng: np.random.Generator) -> Floats:
    """Random genes whose neurons fire now and then on inputs of about unit size.

    Weights shrink with the root of the fan-in, and the neuron model sets the rest, so that no size
    or depth of network starts silent or saturated.
    """
    genes = rng.standard_normal((size, graph.gene_count), np.float32)
    genes *= graph.mutation_scale
    for link in graph.links:
        if link.scale:
            link.scale.of(genes)[:] = link.scale.scale * SCALE_MUTATIONS
    if graph.sparse:
        _keep_a_path_to_each_output(graph, genes, rng)
    for layer in graph.layers:
        values = layer.of(genes)
        for name, gene in layer.equations.genes:
            values[name][:] = gene.draw((size, layer.size), rng)
        if layer.stock:
            layer.stock.initialise(values, rng)
    return graph.clipped(genes)


def _keep_a_path_to_each_output(graph: Graph, genes: Floats, rng: np.random.Generator) -> None:
    """The minimal start of a sparse network. Its few synapses are strong enough to matter alone."""
    for link in graph.links:
        link.segment.of(genes)[:] = 0
    genomes, targets = np.indices((len(genes), graph.sizes[-1]))
    for layer in reversed(graph.layers):
        sources = rng.integers(layer.links[0].source.size, size=targets.shape)
        strengths = rng.choice((-1, 1), targets.shape) * rng.uniform(0.6, 1.4, targets.shape)
        if "weight_scale" in layer.segments:
            strengths *= layer.segments["weight"].scale + 0.2
            layer.segments["weight_scale"].of(genes)[:] = 1 / layer.segments["weight"].scale
        layer.segments["weight"].of(genes)[genomes, sources, targets] = strengths
        targets = sources
