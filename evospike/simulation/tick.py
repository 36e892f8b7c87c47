"""The kernel's one step of a brain, which data sets, control and games all share.

A tick advances up to `GROUP` samples of one brain, a layer at a time. Their states lie in a row,
so no store's address waits for a load: processors that guard against speculation stall on that.
"""

from typing import Any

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
def scale_input(raw: Any, offset: Any, scale: Any) -> Any:
    return (raw - offset) * scale


@inlined
def list_observations(
    raw: Array, first: int, scaling: Floats, events: Events, activity: Array, ticks: int
) -> None:
    """Scales each sample's inputs, a row of `raw` from column `first` on, into dense events."""
    inputs = scaling.shape[1]
    pitch = -(-inputs // LANES) * LANES
    for source in range(0, inputs, LANES):
        left, non_zero = inputs - source, v.to_counts(v.splat(0, LANES))
        offset, scale = (
            v.load_some(scaling, source, left),
            v.load_some(scaling, inputs + source, left),
        )
        for sample in range(len(raw)):
            values = v.load_some(raw, sample * raw.shape[1] + first + source, left)
            values = scale_input(values, offset, scale)
            v.store(events.values, sample * pitch + source, values)
            non_zero = v.count(v.count(non_zero, values > 0), values * -1 > 0)
        for _ in range(ticks):
            v.tally(activity, source, non_zero)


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
