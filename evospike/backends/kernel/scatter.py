"""The stages that carry each event to places of its own: under delays, and under a convolution.

They take one genome to a block, and one row at a time. Events are added in the order of their steps
and then of their sources, in whichever form they arrive.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from evospike.backends.kernel import code
from evospike.backends.kernel.code import FLOAT, INT32, Value, loop, value, when
from evospike.backends.kernel.compiler import WIDTH, compiled
from evospike.backends.kernel.memory import Float32s, Int32s, Ints
from evospike.backends.kernel.rows import Row, tiles
from evospike.backends.kernel.synapses import Signal
from evospike.model import ops
from evospike.model.graph import Link
from evospike.support.checks import Array

_UNROLLED = 4  # The synapses in one turn of a loop. It divides `WIDTH`.


class Source(NamedTuple):
    """What a link hears."""

    size: Any
    place: Any  # In a row, unless it is the inputs: the spikes, or the membranes.


def events(
    signal: Signal, source: Source, memory: Float32s, row: Row, sources: Int32s, values: Float32s
) -> Iterator[tuple[Value, Value | None]]:
    """Each source that is not zero, with its number. A spike has none."""
    own = memory.at(row.start + source.place)
    if signal is Signal.SPIKES:
        for index in loop(own.view(Int32s)[0]):
            yield own.view(Int32s)[1 + index], None
    elif signal is Signal.EVENTS:
        for event in loop(row.first, row.first + row.events):
            yield sources[event], values[event]
    else:
        numbers = own if signal is Signal.MEMBRANES else values.at(row.first)
        for index in loop(source.size):
            with when((x := numbers[index]) != 0):
                yield index, x


def _add(place: Float32s, weights: Value, x: Value | None) -> None:
    total = place.load(0, weights.lanes)
    place[0] = total + weights if x is None else code.multiply_add(x, weights, total)


@compiled
def clear(arguments: Ints, memory: Float32s, rows: Ints, count: Value) -> None:
    """Zeroes some whole vectors of each row, given their place and their floats."""
    first, size = arguments[0], arguments[1]
    for (row,) in tiles(rows, count, 1):
        for place in loop(row.start + first, row.start + first + size, WIDTH):
            memory[place] = value(0, FLOAT, WIDTH)


class Ring(NamedTuple):
    """A slot for each delay, twice over, so that no index into it has to wrap around."""

    place: Any  # In a row. The number of the present slot comes first, in a vector of its own.
    slots: Any
    pitch: Any

    def turn(self, memory: Float32s, row: Row, forward: bool) -> tuple[Float32s, Float32s]:
        """Moves on by a step, and gives the present slot and its twin."""
        clock = memory.at(row.start + self.place).view(Int32s)
        now = clock[0] + (1 if forward else self.slots - 1)
        clock[0] = now = ops.where(now >= self.slots, now - self.slots, now)
        slot = memory.at(row.start + self.place + WIDTH + now * self.pitch)
        return slot, slot.at(self.slots * self.pitch)


@compiled
def place_delays(arguments: Ints, memory: Float32s) -> None:
    """Turns each delay, in place, into how far from the present slot its synapse reaches."""
    first, sources, width, pitch, by_neuron = (arguments[n] for n in range(5))
    for source in loop(sources):
        for column in loop(0, width, WIDTH):
            place = memory.at(first + source * width + column)
            slots = ops.floor(place.load(0, WIDTH) + 0.5).to(INT32)
            own = (column.to(INT32) + code.lane_numbers(WIDTH)) * by_neuron.to(INT32)
            place.view(Int32s)[0] = slots * pitch.to(INT32) + own


class Delayed(NamedTuple):
    weights: Any  # (sources, the ring's pitch), as are the offsets.
    offsets: Any
    neurons: Any
    from_bias: Any  # This and the next two are as in `Synapses`.
    start: Any
    target: Any


@compiled
def add_delayed(
    signal: Signal, /,
    arguments: Ints, memory: Float32s, rows: Ints, count: Value, sources: Int32s, values: Float32s,
) -> None:  # fmt: skip
    """Adds each event's weights to the slots in which they are due, and empties the present one.

    The work follows the number of events, and not the length of the delays.
    """
    link, source, ring = arguments.records(Delayed, Source, Ring)
    for (row,) in tiles(rows, count, 1):
        slot, twin = ring.turn(memory, row, forward=True)
        for sender, x in events(signal, source, memory, row, sources, values):
            weights = memory.at(link.weights + sender * ring.pitch)
            offsets = memory.at(link.offsets + sender * ring.pitch).view(Int32s)
            for first in loop(0, link.neurons, _UNROLLED):
                own, places = weights.at(first), offsets.at(first)
                for n in range(_UNROLLED):
                    _add(slot.at(places[n]), own[n], x)
        start = memory.at(ops.where(link.from_bias, 0, row.start) + link.start)
        for column in loop(0, ring.pitch, WIDTH):
            due = twin.load(column, WIDTH) + slot.load(column, WIDTH)
            memory[row.start + link.target + column] = start.load(column, WIDTH) + due
            slot[column] = twin[column] = value(0, FLOAT, WIDTH)


class Convolved(NamedTuple):
    weights: Any  # (taps + 1, channels in whole vectors). The last tap is all zeros.
    table: Any  # From `reach_table`.
    reach: Any
    bias: Any  # For each neuron.
    neurons: Any
    target: Any  # In a row.


def reach_table(link: Link, pitch: int, target: int) -> Array:
    """For each source and each position that hears it: where the weights and the currents are.

    All sources get as many entries, so that no branch is hard to foresee. The spare ones are -1.
    """
    assert link.patches
    heard = link.patches.sources
    positions, taps = np.nonzero(heard >= 0)
    order = heard[positions, taps].argsort(kind="stable")
    positions, taps = positions[order], taps[order]
    sources = heard[positions, taps]
    turns = np.arange(len(sources)) - sources.searchsorted(sources)
    table = np.full((link.source.size, turns.max() + 1, 2), -1, np.int32)
    table[sources, turns] = np.c_[taps * pitch, target + positions * link.patches.channels]
    return table


@compiled
def add_convolved(
    signal: Signal, channels: int, /,
    arguments: Ints, memory: Float32s, rows: Ints, count: Value, sources: Int32s, values: Float32s,
) -> None:  # fmt: skip
    """Adds each event's weights to all channels of the positions that hear it, at once."""
    link, source = arguments.records(Convolved, Source)
    weights = memory.at(link.weights)
    for (row,) in tiles(rows, count, 1):
        own = memory.at(row.start)
        for column in loop(0, link.neurons, WIDTH):
            own[link.target + column] = memory.load(link.bias + column, WIDTH)
        for sender, x in events(signal, source, memory, row, sources, values):
            table = memory.at(link.table + sender * 2 * link.reach).view(Int32s)
            for entry in loop(0, 2 * link.reach, 2):
                _add(own.at(table[entry + 1]), weights.load(table[entry], channels), x)


@compiled
def repeat_channels(arguments: Ints, memory: Float32s) -> None:
    """Gives each neuron the gene of its channel. A neuron's vectors lie `pitch` apart."""
    genes, channels, neurons, target, pitch = (arguments[n] for n in range(5))
    for first in loop(0, neurons, channels):
        for channel in loop(channels):
            neuron = first + channel
            memory[target + neuron // WIDTH * pitch + neuron % WIDTH] = memory[genes + channel]
