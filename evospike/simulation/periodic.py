"""The mean answer to a held input, without stepping the network.

A leaky neuron that is reset to zero starts over after each spike, so under a constant current it
fires with a fixed period. A membrane readout is linear, so the mean output is the sum over neurons
of each weight times a gain that depends on the period alone.
"""

from typing import Any

from evospike.checks import Array, Floats
from evospike.compiled import vectors as v
from evospike.compiled.jit import index, inlined, kernel
from evospike.compiled.threads import is_cancelled, jobs
from evospike.compiled.vectors import LANES
from evospike.network import Network
from evospike.neurons import LEAKY
from evospike.simulation.layout import GROUP, Cell, Events, Scratch
from evospike.simulation.packing import pack
from evospike.simulation.synapses import sum_currents
from evospike.simulation.tick import cell_of

_MOST_STEPS = 4096  # Keeps the table of gains small, and its counting exact in float32.
_integrate: Any = LEAKY.integrate


def is_periodic(network: Network, steps: int) -> bool:
    """Whether `run_periodic` can answer inputs that are held for `steps`."""
    kind = (len(network.hidden), network.neuron, network.reset, network.readout)
    return (
        kind == (1, "leaky", "zero", "membrane")
        and not (network.recurrent or network.direct)
        and 1 < steps <= _MOST_STEPS
    )


@kernel
def run_periodic(
    counter: Array,
    layers: Array,
    copies: Array,
    scratch: Scratch,
    genes: Floats,
    members: Array,
    part_size: int,
    listed: Events,
    steps: int,
    gains: Floats,
    output: Floats,
    activity: Array,
) -> None:
    """Fills `output` (genomes, batch, outputs). A job is one genome on `part_size` samples.

    `gains` has a row for each vector of outputs, with room for `steps` + 2 vectors.
    """
    hidden, readout, batch = layers[0], layers[1], output.shape[1]
    parts = -(-batch // part_size)
    inputs = Events(scratch.inputs.spans, listed.sources, listed.values, listed.are_dense)
    for job in jobs(counter, len(activity)):
        genome, begin = job // parts, job % parts * part_size
        cell = cell_of(scratch, 0, 0, activity[job])
        pack(layers, copies, genes[members[genome]], cell.weights)
        for vector in range(len(gains)):
            _tabulate_gains(readout, cell.weights, vector * LANES, steps, gains[vector])
        for first in range(begin, min(begin + part_size, batch), GROUP):
            if is_cancelled(counter):
                return
            samples = min(GROUP, batch - first)
            for slot in range(samples):
                inputs.spans[2 * slot] = listed.spans[index(first + slot)]
                inputs.spans[2 * slot + 1] = listed.spans[index(first + slot + 1)]
            sum_currents(layers, 0, cell, samples, inputs, False)
            _find_periods(hidden, cell, samples, steps)
            for vector in range(len(gains)):
                _sum_gains(hidden, readout, cell, samples, vector * LANES, gains[vector])
            for slot in range(samples):
                answer, total = (
                    output[genome, first + slot],
                    slot * hidden["pitch"] + readout["total"],
                )
                for neuron in range(len(answer)):
                    answer[neuron] = cell.state[index(total + neuron)]


@inlined
def _tabulate_gains(
    readout: Array, weights: Floats, column: int, steps: int, gains: Floats
) -> None:
    """Vector p is the mean output for a unit input at every p-th step; the last one stays zero."""
    decay = (v.load(weights, readout["genes"] + column, LANES),)
    zero = echo = v.splat(0, LANES)
    for step in range(steps, 0, -1):  # First, for a single input at this step.
        _, echo = _integrate(decay, zero, echo, v.splat(1 / steps, LANES))
        v.store(gains, step * LANES, echo)
    for period in range(1, steps // 2 + 1):
        total = zero
        for step in range(period, steps + 1, period):
            total += v.load(gains, step * LANES, LANES)
        v.store(gains, period * LANES, total)


@inlined
def _find_periods(hidden: Array, cell: Cell, samples: int, steps: int) -> None:
    """Leaves each neuron's place in the gains where its membrane would be, and counts its spikes.

    Without a reset, a membrane that has crossed its threshold stays above it.
    """
    weights, state, pitch = cell.weights, cell.state, hidden["pitch"]
    for column in range(0, hidden["width"], LANES):
        decay = (v.load(weights, hidden["genes"] + column, LANES),)
        threshold = v.load(weights, hidden["threshold"] + column, LANES)
        zero = v.splat(0, LANES)
        rest, spikes = (zero, v.to_counts(zero)), v.to_counts(zero)
        for first in range(0, samples, 4):  # Four at once, since each step waits for the last.
            at = first * pitch + column
            currents = v.load_each(state, at + hidden["drive"], pitch, 4, LANES)
            a = b = c = d = rest
            for _ in range(steps):
                a, b = (
                    _charge(a, currents[0], decay, threshold),
                    _charge(b, currents[1], decay, threshold),
                )
                c, d = (
                    _charge(c, currents[2], decay, threshold),
                    _charge(d, currents[3], decay, threshold),
                )
            for slot, above in enumerate((a[1], b[1], c[1], d[1])):
                period = steps + 1 - v.to_floats(above)
                v.store(state, at + slot * pitch + hidden["membrane"], v.to_counts(period * LANES))
                if first + slot < samples:
                    spikes += v.to_counts(steps / period)
        v.tally(cell.activity, hidden["activity"] + column, spikes)


@inlined
def _charge(before: Any, current: Any, decay: Any, threshold: Any) -> Any:
    """The membrane, and the steps that it has spent above the threshold, one step later."""
    _, membrane = _integrate(decay, current, before[0], current)
    return membrane, v.count(before[1], membrane > threshold)


@inlined
def _sum_gains(
    hidden: Array, readout: Array, cell: Cell, samples: int, column: int, gains: Floats
) -> None:
    weights, pitch, sources = cell.weights, hidden["pitch"], readout["sources"]
    panel, zero = readout["weight"] + column * sources, v.splat(0, LANES)
    bias = v.load(weights, readout["bias"] + column, LANES) * v.load(gains, LANES, LANES)
    for sample in range(samples):
        places = sample * pitch + hidden["membrane"]
        a, b, c, d = bias, zero, zero, zero  # Four sums shorten the chain of additions.
        for neuron in range(0, sources, 4):
            a = _add_gain(a, cell, panel, places, neuron, gains)
            b = _add_gain(b, cell, panel, places, neuron + 1, gains)
            c = _add_gain(c, cell, panel, places, neuron + 2, gains)
            d = _add_gain(d, cell, panel, places, neuron + 3, gains)
        v.store(cell.state, sample * pitch + readout["total"] + column, (a + b) + (c + d))


@inlined
def _add_gain(total: Any, cell: Cell, panel: int, places: int, neuron: int, gains: Floats) -> Any:
    gain = v.load(gains, v.load_bits(cell.state, places + neuron, 1), LANES)
    return v.multiply_add(v.load(cell.weights, panel + neuron * LANES, LANES), gain, total)
