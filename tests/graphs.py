"""Random networks that mix connections, constraints, delays, plasticity and convolution."""

# ruff: noqa: RUF012

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

import evospike as es


class Oja(es.Plasticity):
    """A user's rule, with a variable that does not rest at zero."""

    genes = {"rate": es.Gene(0, 1, start=(0.05, 0.2))}
    state = {"pace": 1.0}

    def step(self, genes, state, weight, pre, post, gate):
        change = genes.rate * state.pace * gate * es.ops.clip(post, -1, 1) * (pre - weight / 2)
        return weight + change, {"pace": state.pace * 0.875}


RULES = ["hebbian", "stdp", es.Hebbian(gate=-1), es.STDP(gate=0), Oja(), Oja(gate=0)]
sizes = st.sampled_from([1, 2, 3, 5, 16, 17, 35])


def sometimes(values, otherwise=None):
    return st.sampled_from([otherwise] * len(values) + list(values))


@st.composite
def networks(draw, rules=RULES, neurons=("leaky", "synaptic", "adaptive"), into_conv=True):
    rng, hidden = np.random.default_rng(draw(st.integers(0, 99))), []
    delays, plasticity = sometimes([1, 3, 70]), sometimes(rules) if rules else st.none()
    inputs = draw(st.sampled_from([1, 4, 19, (2, 9), (1, 7, 6), (3, 5, 5)]))
    if isinstance(inputs, tuple):
        for kernel in [3, 2][: draw(st.integers(0, 2))]:
            stride, padding = draw(st.integers(1, 2)), draw(st.integers(0, 1))
            channels = draw(st.sampled_from([1, 3, 8, 20]))
            hidden.append(es.Conv(channels, kernel, stride=stride, padding=padding))
    convolved = [f"hidden{n + 1}" for n in range(len(hidden))]
    is_shallow = draw(st.booleans())  # Delays rule out lanes of genomes, so half go without.
    delays = st.none() if is_shallow else delays
    for _ in range(draw(st.integers(0, 2))):
        options = {"delays": draw(delays), "plasticity": draw(plasticity)}
        hidden.append(es.Layer(draw(sizes), recurrent=draw(st.booleans()), **options))
    readout = draw(st.sampled_from(["membrane", "spikes"]))
    network = es.Network(
        inputs, hidden, draw(sizes), neuron=draw(st.sampled_from(neurons)), readout=readout
    )
    size_of, connections = {group.name: group.size for group in network.groups}, []
    pairs = [
        (source, layer.name)
        for layer in network.layers
        for source in size_of
        if layer.name not in convolved or (into_conv and source != layer.links[0].source.name)
    ]
    for source, target in draw(st.lists(st.sampled_from(pairs), max_size=4, unique=True)):
        shape = (size_of[source], size_of[target])
        mask = rng.random(shape) < 0.6 if draw(st.booleans()) else None
        sign = draw(st.sampled_from([None, None, 1, -1, "each"]))
        sign = rng.integers(-1, 2, shape[0]) if sign == "each" else sign
        options = {"delays": draw(delays), "plasticity": draw(plasticity)}
        connections.append(es.Connection(source, target, mask=mask, sign=sign, **options))
    network = replace(network, connections=connections, input_offset=0.25, input_scale=2)
    mixed = [k.segment for k in network.links if k.signs is not None and np.ptp(k.signs)]
    names = st.sampled_from([n for n, segment in network.segments.items() if segment not in mixed])
    frozen, tied = (draw(st.lists(names, max_size=2)) for _ in range(2))
    learns = any(link.rule for link in network.links)
    bits = None if learns else draw(st.sampled_from([None, None, None, 3]))
    return replace(network, frozen=frozen, tied=tied, weight_bits=bits)


def population(network, size, seed):
    """Genes in 64ths, whose sums are exact unless they learn. Most delays end within a test."""
    genes = network.population(size, seed).genes.copy()
    for segment in network.segments.values():
        if segment.role == "delay":
            segment.of(genes)[:] = segment.of(genes) ** 3 / segment.high**2
    return es.Population(network, network.clipped(np.round(genes * 64) / 64))
