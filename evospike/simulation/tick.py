"""The kernel's one step of a brain, which data sets, control and games all share.

A tick advances up to `GROUP` samples of one brain, a layer at a time. Their states lie in a row,
so no store's address waits for a load: processors that guard against speculation stall on that.
"""

import numpy as np

from evospike.checks import Array, Floats
from evospike.compiled import vectors as v
from evospike.compiled.jit import index, inlined
from evospike.compiled.vectors import LANES
from evospike.simulation.layout import Cell, Events, Scratch
from evospike.simulation.neurons import update_neurons
from evospike.simulation.synapses import sum_currents


@inlined
def cell_of(scratch: Scratch, brain: int, offset: int, activity: Array) -> Cell:
    """The brain's memory, with the samples whose state begins at `offset`."""
    state, state_bytes = scratch.state[brain, offset:], scratch.state_bytes[brain, 4 * offset :]
    return Cell(scratch.weights[brain], state, state_bytes, activity, scratch.spikes)


@inlined
def tick(
    layers: Array, cell: Cell, samples: int, inputs: Events, held: bool, restart: bool
) -> None:
    """`held` reuses the last tick's input current; `restart` begins a new sum of outputs."""
    for depth in range(len(layers)):
        sum_currents(layers, depth, cell, samples, inputs, held)
        update_neurons(layers[depth], cell, samples, restart)


@inlined
def scale_input(raw: float, offset: np.float32, scale: np.float32) -> np.float32:
    return (np.float32(raw) - offset) * scale


@inlined
def list_observations(
    raw: Array, first: int, scaling: Floats, events: Events, activity: Array, ticks: int
) -> None:
    """Scales each sample's inputs, a row of `raw` from column `first` on, into dense events."""
    width = scaling.shape[1]
    for source in range(width):
        offset, scale, non_zero = scaling[0, source], scaling[1, source], 0
        for sample in range(len(raw)):
            value = scale_input(raw[sample, index(first + source)], offset, scale)
            events.values[index(sample * width + source)] = value
            non_zero += value != 0
        activity[source] += ticks * non_zero


@inlined
def clear(state: Floats, size: int) -> None:
    for offset in range(0, size, LANES):
        v.store(state, offset, v.splat(0, LANES))


@inlined
def read_output(layers: Array, state: Floats, sample: int, ticks: int, output: Floats) -> None:
    """Writes one sample's mean output over the ticks since the restart."""
    last, share = layers[len(layers) - 1], np.float32(1) / np.float32(ticks)
    total = sample * last["pitch"] + last["total"]
    for neuron in range(len(output)):
        output[neuron] = state[index(total + neuron)] * share
