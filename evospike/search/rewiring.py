"""Variation of a sparse network's structure."""

import numpy as np

from evospike.model.network import Network
from evospike.model.structure import Edges, edges_of
from evospike.support.checks import Array, Floats

UNCHANGED = -1
_REWIRED_SHARE = 0.5  # Of the children; the others only have their values changed.
_MOST_AT_ONCE = 0.2  # The largest share of its synapses that a child loses or gains.
_GENTLE = 0.3  # A new synapse onto a working neuron starts this much weaker.


def draw_moves(count: int, rng: np.random.Generator) -> Array:
    """How each child's structure is to change: its place in `_MOVES`, or `UNCHANGED`."""
    chosen = rng.integers(len(_MOVES), size=count)
    return np.where(rng.random(count) < _REWIRED_SHARE, chosen, UNCHANGED)


def rewire(network: Network, children: Floats, moves: Array, rng: np.random.Generator) -> Array:
    """Makes the moves in place, and flags the children that grew."""
    edges = edges_of(network)
    for row in np.flatnonzero(moves != UNCHANGED):
        _MOVES[moves[row]](_Wiring(network, edges, children[row], rng))
    return (moves != UNCHANGED) & (moves < 2)


class _Wiring:
    def __init__(
        self, network: Network, edges: Edges, genes: Floats, rng: np.random.Generator
    ) -> None:
        self.network, self.genes, self.rng, self.edges = network, genes, rng, edges
        self.exists = (genes != 0).take(edges.genes)
        self.present = np.flatnonzero(self.exists)
        self.hidden = np.arange(network.inputs, network.groups[-1].first)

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
        signs = 2 * self.rng.integers(2, size=len(genes)) - 1
        weights = size * signs * self.rng.uniform(0.6, 1.4, len(genes))
        self.genes[genes] = weights.clip(*(bound[genes] for bound in self.network.bounds))


def _add_synapses(wiring: _Wiring) -> None:
    used, edges = wiring.in_use(), wiring.edges
    wiring.connect(
        ~wiring.exists & used.take(edges.sources) & used.take(edges.targets),
        wiring.batch_size(),
        _GENTLE,
    )


def _add_neuron(wiring: _Wiring) -> None:
    used, edges = wiring.in_use(), wiring.edges
    if len(idle := np.flatnonzero(~used)):
        neuron = idle[wiring.rng.integers(len(idle))]
        wiring.genes[edges.genes[edges.targets == neuron]] = 0
        wiring.connect(
            (edges.targets == neuron) & used.take(edges.sources), int(wiring.rng.integers(1, 3)), 1
        )
        wiring.connect((edges.sources == neuron) & used.take(edges.targets), 1, _GENTLE)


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


_MOVES = (_add_synapses, _add_neuron, _drop_synapses, _drop_synapses, _drop_neuron)
