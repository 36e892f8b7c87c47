"""Variation of a sparse network's structure."""

import numpy as np

from evospike.checks import Array, Floats
from evospike.network import Network
from evospike.structure import edges_of

_REWIRED_SHARE = 0.5  # Of the children; the others only have their values changed.
_MOST_AT_ONCE = 0.2  # The largest share of its synapses that a child loses or gains.
_GENTLE = 0.3  # A new synapse onto a working neuron starts this much weaker.


def rewire(network: Network, children: Floats, rng: np.random.Generator) -> tuple[Array, Array]:
    """Changes the structure of some children in place. Gives flags: which changed, which grew."""
    moves = (_add_synapses, _add_neuron, _drop_synapses, _drop_synapses, _drop_neuron)
    chosen = rng.integers(len(moves), size=len(children))
    changed = rng.random(len(children)) < _REWIRED_SHARE
    for row in np.flatnonzero(changed):
        moves[chosen[row]](_Wiring(network, children[row], rng))
    return changed, changed & (chosen < 2)


class _Wiring:
    def __init__(self, network: Network, genes: Floats, rng: np.random.Generator) -> None:
        self.network, self.genes, self.rng, self.edges = network, genes, rng, edges_of(network)
        self.exists = genes[self.edges.genes] != 0
        self.present = np.flatnonzero(self.exists)
        self.hidden = np.arange(network.inputs, network.inputs + sum(network.hidden))

    def in_use(self) -> Array:
        """Flags for the inputs, the outputs, and the neurons that send to anything."""
        used = np.ones(self.hidden.size + self.network.inputs + self.network.outputs, bool)
        used[self.hidden] = False
        used[self.edges.sources[self.present]] = True
        return used

    def batch_size(self) -> int:
        """From 1 up, evenly on a log scale, so that large and small networks both move."""
        return int(max(2, _MOST_AT_ONCE * len(self.present)) ** self.rng.random())

    def connect(self, flags: Array, count: int, strength: float) -> None:
        """Adds synapses among the flagged edges."""
        room = np.flatnonzero(flags)
        genes = self.edges.genes[
            room[self.rng.integers(len(room), size=count)] if len(room) else room
        ]
        if self.network.weight_bits:  # Anything less than one level would be no synapse.
            size = np.maximum(self.network.mutation_scale[genes] * strength, 1)
        else:
            size = strength * np.sqrt(
                self.network.outputs / max(len(self.present), self.network.outputs)
            )
        self.genes[genes] = (
            size * self.rng.choice((-1, 1), len(genes)) * self.rng.uniform(0.6, 1.4, len(genes))
        )


def _add_synapses(wiring: _Wiring) -> None:
    used, edges = wiring.in_use(), wiring.edges
    wiring.connect(
        ~wiring.exists & used[edges.sources] & used[edges.targets], wiring.batch_size(), _GENTLE
    )


def _add_neuron(wiring: _Wiring) -> None:
    used, edges = wiring.in_use(), wiring.edges
    if len(idle := np.flatnonzero(~used)):
        neuron = idle[wiring.rng.integers(len(idle))]
        wiring.genes[edges.genes[edges.targets == neuron]] = 0
        wiring.connect(
            (edges.targets == neuron) & used[edges.sources], int(wiring.rng.integers(1, 3)), 1
        )
        wiring.connect((edges.sources == neuron) & used[edges.targets], 1, _GENTLE)


def _drop_synapses(wiring: _Wiring) -> None:
    """Weak synapses go first, but any may."""
    genes = wiring.edges.genes[wiring.present]
    strength = np.abs(wiring.genes[genes]) / wiring.network.mutation_scale[genes]
    luck = wiring.rng.lognormal(0, 0.5, len(genes))
    wiring.genes[genes[np.argsort(strength * luck)[: wiring.batch_size()]]] = 0


def _drop_neuron(wiring: _Wiring) -> None:
    edges, neurons = wiring.edges, wiring.hidden[wiring.in_use()[wiring.hidden]]
    if len(neurons):
        neuron = neurons[wiring.rng.integers(len(neurons))]
        wiring.genes[edges.genes[(edges.sources == neuron) | (edges.targets == neuron)]] = 0
