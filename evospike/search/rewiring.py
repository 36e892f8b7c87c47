"""Variation of a sparse network's structure."""

import math
from typing import Any, NamedTuple

import numpy as np

from evospike.model.parameters import ParameterSpace
from evospike.support.checks import Array, Floats
from evospike.support.compiled.jit import index, inlined, kernel

UNCHANGED, _ADD_SYNAPSES, _ADD_NEURON, _DROP_SYNAPSES, _DROP_NEURON = range(5)
_MOVES = np.array([_ADD_SYNAPSES, _ADD_NEURON, _DROP_SYNAPSES, _DROP_SYNAPSES, _DROP_NEURON])
_ANY: Any = np.int64(-1)  # As a plain int, it would be compiled anew for each place.
_REWIRED_SHARE = 0.5  # Of the children; the others only have their values changed.
_MOST_AT_ONCE = 0.2  # The largest share of its synapses that a child loses or gains.
_GENTLE = 0.3  # A new synapse onto a working neuron starts this much weaker.


def draw_moves(count: int, rng: np.random.Generator) -> Array:
    """How each child's structure is to change: one of `_MOVES`, or `UNCHANGED`."""
    chosen = rng.choice(_MOVES, count)
    return np.where(rng.random(count) < _REWIRED_SHARE, chosen, UNCHANGED)


def rewire(
    space: ParameterSpace, children: Floats, moves: Array, rng: np.random.Generator
) -> Array:
    """Makes the moves in place, and flags the children that grew."""
    edges = space.edges
    free = space.is_free[edges.genes] if space.is_constrained else slice(None)
    wiring = _Wiring(
        edges.genes[free],
        edges.sources[free],
        edges.targets[free],
        space.mutation_scale.view(np.ndarray),
        space.bounds[0].view(np.ndarray),
        space.bounds[1].view(np.ndarray),
        bool(space.top_level),
        edges.hidden.start,
        edges.hidden.stop,
        _always_in_use(space),
        np.empty(edges.nodes, bool),
        np.empty(len(edges.genes), np.int64),
        np.empty(len(edges.genes), np.int64),
        np.empty(len(edges.genes)),
        rng.integers(2**63, size=1, dtype=np.uint64),
    )
    _make_moves(wiring, children, moves)
    return (moves == _ADD_SYNAPSES) | (moves == _ADD_NEURON)


def _always_in_use(space: ParameterSpace) -> Array:
    """Flags for the inputs, the outputs, and the neurons that have frozen synapses to send by."""
    edges, flags = space.edges, np.ones(space.edges.nodes, bool)
    flags[edges.hidden.start : edges.hidden.stop] = False
    if space.is_constrained:
        flags[edges.sources[space.is_frozen[edges.genes]]] = True
    return flags


class _Wiring(NamedTuple):
    """A network's possible synapses, and room to work on one child's."""

    genes: Array
    sources: Array
    targets: Array
    scale: Floats
    lowest: Floats
    highest: Floats
    is_low_bit: bool
    first_hidden: int
    first_output: int
    always_in_use: Array
    in_use: Array  # Flags for those, and for the neurons that send to anything.
    present: Array  # Lists the child's synapses.
    options: Array  # Lists what a move may choose from.
    strengths: Array
    random_state: Array


@kernel
def _make_moves(wiring: _Wiring, children: Floats, moves: Array) -> None:
    for row in range(len(moves)):
        child, move = children[row], moves[row]
        if move == UNCHANGED:
            continue
        synapses = _survey(wiring, child)
        # From 1 up, evenly on a log scale, so that large and small networks both move.
        batch = int(max(2, _MOST_AT_ONCE * synapses) ** _uniform(wiring))
        if move == _ADD_SYNAPSES:
            _connect(wiring, child, synapses, _ANY, _ANY, batch, _GENTLE)
        elif move == _DROP_SYNAPSES:
            _drop_weak(wiring, child, synapses, batch)
        else:
            _replace_neuron(wiring, child, synapses, move == _ADD_NEURON)


@inlined
def _survey(wiring: _Wiring, child: Floats) -> int:
    """Fills in `in_use` and `present`, and counts the synapses."""
    for node in range(len(wiring.in_use)):
        wiring.in_use[node] = wiring.always_in_use[node]
    count = 0
    for edge in range(len(wiring.genes)):
        if child[index(wiring.genes[edge])] != 0:
            wiring.present[count], wiring.in_use[wiring.sources[edge]] = edge, True
            count += 1
    return count


@inlined
def _replace_neuron(wiring: _Wiring, child: Floats, synapses: int, is_new: bool) -> None:
    """Cuts a working neuron off; or an idle one, which then gets new synapses."""
    count = 0
    for neuron in range(wiring.first_hidden, wiring.first_output):
        if wiring.in_use[neuron] != is_new:
            wiring.options[count] = neuron
            count += 1
    if not count:
        return
    neuron = wiring.options[int(count * _uniform(wiring))]
    for edge in wiring.present[:synapses]:
        if wiring.sources[edge] == neuron or wiring.targets[edge] == neuron:
            child[wiring.genes[edge]] = 0
    if is_new:
        _connect(wiring, child, synapses, _ANY, neuron, 1 + int(2 * _uniform(wiring)), 1.0)
        _connect(wiring, child, synapses, neuron, _ANY, 1, _GENTLE)


@inlined
def _connect(
    wiring: _Wiring, child: Floats, synapses: int, source: int, target: int, count: int, gain: float
) -> None:
    """Adds synapses from a source to a target, where `_ANY` stands for a node that is in use."""
    room, outputs = 0, len(wiring.in_use) - wiring.first_output
    for edge in range(len(wiring.genes)):
        sender, receiver = index(wiring.sources[edge]), index(wiring.targets[edge])
        sends = wiring.in_use[sender] if source == _ANY else wiring.sources[edge] == source
        hears = wiring.in_use[receiver] if target == _ANY else wiring.targets[edge] == target
        if sends and hears and child[wiring.genes[edge]] == 0:
            wiring.options[room] = wiring.genes[edge]
            room += 1
    for _ in range(count if room else 0):
        gene = wiring.options[int(room * _uniform(wiring))]
        size = gain * math.sqrt(outputs / max(synapses, outputs))
        if wiring.is_low_bit:  # Anything less than one level would be no synapse.
            size = max(wiring.scale[gene] * gain, 1)
        low, high = wiring.lowest[gene], wiring.highest[gene]
        size = min(size * (0.6 + 0.8 * _uniform(wiring)), max(high, -low))
        excites = _uniform(wiring) < 0.5
        child[gene] = size if high > 0 and (excites or low == 0) else -size


@inlined
def _drop_weak(wiring: _Wiring, child: Floats, synapses: int, count: int) -> None:
    """Weak synapses go first, but any may."""
    strengths, low, high = wiring.strengths[:synapses], 0.0, 0.0
    for place in range(synapses):
        gene = wiring.genes[wiring.present[place]]
        # Nearly log-normal, with a deviation of 0.5.
        luck = math.exp(_uniform(wiring) + _uniform(wiring) + _uniform(wiring))
        strengths[place] = abs(child[gene]) / wiring.scale[gene] * luck
        high = max(high, strengths[place])
    for _ in range(64):  # Finds the strength that `count` synapses do not exceed.
        middle, weaker = (low + high) / 2, 0
        for strength in strengths:
            weaker += strength <= middle
        low, high = (middle, high) if weaker < count else (low, middle)
        if weaker == count:
            break
    for place in range(synapses):
        if strengths[place] <= high:
            child[wiring.genes[wiring.present[place]]] = 0


@inlined
def _uniform(wiring: _Wiring) -> float:
    """From 0 to 1, by Knuth's 64-bit congruential generator: NumPy's would need allocation."""
    state = wiring.random_state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    wiring.random_state[0] = state
    return (state >> np.uint64(11)) / 2.0**53
