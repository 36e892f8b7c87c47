"""Fresh genes."""

import numpy as np

from evospike.model.graph import SCALE_MUTATIONS, Graph, Link
from evospike.support.checks import Floats


def fresh_genes(graph: Graph, size: int, rng: np.random.Generator) -> Floats:
    """Random genes whose neurons fire now and then on inputs of about unit size.

    Weights shrink with the root of the fan-in, and the neuron model sets the rest, so that no size
    or depth of network starts silent or saturated. All genomes share their frozen genes.
    """
    genes = rng.standard_normal((size, graph.gene_count), np.float32)
    for segment in graph.segments.values():
        genes[:, segment.span] *= np.float32(segment.scale)
    for link in graph.links:
        if link.signs is not None:
            give_signs(link, genes)
        if link.delays:
            link.delays.of(genes)[:] = rng.uniform(0, link.delays.high, (size, *link.delays.shape))
        for name, gene in link.rule.genes if link.rule else ():
            link.rule_genes[name].of(genes)[:] = gene.draw((size, *link.segment.shape), rng)
        if link.scale:
            link.scale.of(genes)[:] = link.scale.scale * SCALE_MUTATIONS
    if graph.sparse:
        _keep_a_path_to_each_output(graph, genes, rng)
    for layer in graph.layers:
        values = layer.of(genes)
        for name, gene in layer.equations.genes:
            values[name][:] = gene.draw(values[name].shape, rng)
        if layer.stock:
            layer.stock.initialise(values, rng)
    return graph.clipped(graph.frozen_as(genes, genes[0]))


def give_signs(link: Link, genes: Floats) -> None:
    """Turns random weights to their sources' signs, in place.

    The commoner sign gets weaker weights, since its currents would otherwise add up to saturation
    or to silence.
    """
    signs, weights = np.asarray(link.signs), link.segment.of(genes)
    heard = np.ones(len(signs)) if link.mask is None else link.mask.mean(axis=1)
    counts = {sign: max(heard[signs == sign].sum(), 1e-9) for sign in (1, -1)}
    for sign, count in counts.items():
        gain = 1 if link.scale else min(1, max(counts[-sign] / count, 2 / count**0.5))
        weights[..., signs == sign, :] = sign * gain * abs(weights[..., signs == sign, :])


def _keep_a_path_to_each_output(graph: Graph, genes: Floats, rng: np.random.Generator) -> None:
    """The minimal start of a sparse network. Its few synapses are strong enough to matter alone."""
    for link in graph.links:
        if not link.segment.frozen:  # It could never grow.
            link.segment.of(genes)[:] = 0
    genomes, targets = np.indices((len(genes), graph.sizes[-1]))
    for layer in reversed(graph.layers):
        link = layer.links[0]
        sources = rng.integers(link.source.size, size=targets.shape)
        if link.mask is not None:  # The next source that the mask allows.
            ahead = (np.arange(link.source.size) - sources[..., None]) % link.source.size
            sources = np.where(link.mask.T[targets], ahead, link.source.size).argmin(axis=-1)
        strengths = rng.choice((-1, 1), targets.shape) * rng.uniform(0.6, 1.4, targets.shape)
        if link.signs is not None:
            strengths = np.where(link.signs[sources] * strengths < 0, -strengths, strengths)
        if link.segment.frozen:
            targets = sources
            continue
        if "weight_scale" in layer.segments:
            strengths *= layer.segments["weight"].scale + 0.2
            layer.segments["weight_scale"].of(genes)[:] = 1 / layer.segments["weight"].scale
        layer.segments["weight"].of(genes)[genomes, sources, targets] = strengths
        targets = sources
