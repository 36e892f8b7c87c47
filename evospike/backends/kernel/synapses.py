"""The stage that adds up the currents of a link."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from evospike.backends.kernel import code
from evospike.backends.kernel.code import Value, Variable, loop, value, when
from evospike.backends.kernel.compiler import HAS_MASKS, WIDTH, compiled
from evospike.backends.kernel.memory import Float32s, Int32s, Ints
from evospike.backends.kernel.neurons import Neurons, Step, load_bits
from evospike.backends.kernel.rows import Row, tiles
from evospike.model import ops

_WORTHWHILE_REUSE = 2  # The uses of each weight above which keeping it in the cache pays.
_LEAST_EVENTS = 12  # For a sample in a part; with fewer, loops cost more than the cache saves.


class Signal(Enum):
    """The forms in which a link's sources arrive."""

    VALUES = auto()  # A number for each source.
    EVENTS = auto()  # A list of the sources that are not zero, with their numbers.
    SPIKES = auto()  # A list of the sources that fired.
    SHARED = auto()  # The currents that low-rank genomes share, and then their directions' numbers.
    LANE_VALUES = auto()  # A number for each source in each lane.
    LANE_SPIKES = auto()  # A bit for each source in each lane.
    MEMBRANES = auto()  # Those of a readout that feeds back, as `VALUES` are but in its state.
    LANE_MEMBRANES = auto()

    @property
    def is_list(self) -> bool:
        return self in (Signal.EVENTS, Signal.SPIKES)


class Synapses(NamedTuple):
    """Some panels of a link. A panel is a few vectors wide, and ends with a source of zeros."""

    weights: Any
    panels: Any
    sources: Any
    spikes: Any  # In a row: the sources' bits or membranes, or their list after its length.
    first: Any  # The vector of the target at which the first panel begins.
    from_bias: Any  # Whether `start` is the bias. Otherwise it is a sum so far, in the row.
    start: Any
    target: Any  # In a row.
    most_parts: Any  # Into how many a panel must be cut to fit the fastest cache.


@compiled
def add_currents(
    signal: Signal, tile: int, vectors: int, step: Step | None, /,
    arguments: Ints, memory: Float32s, rows: Ints, count: Value, sources: Int32s, values: Float32s,
) -> None:  # fmt: skip
    """Adds each source's weights to the currents, in the order of the sources.

    Every signal keeps that order, and leaving out a zero changes no sum. So all layouts agree bit
    for bit. With a `step`, the sums go straight to the neurons, whose `Neurons` follow the
    `Synapses` in the arguments.
    """
    link, span = arguments.record(Synapses), vectors * WIDTH

    group = arguments.at(len(link)).record(Neurons)

    def length(row: Row) -> Any:
        if signal is Signal.SPIKES:
            return memory.view(Int32s)[row.start + link.spikes]
        if signal is Signal.SHARED:
            return 1
        return row.events if signal is Signal.EVENTS else link.sources

    def term(row: Row, index: Value, is_listed: Value) -> tuple[Value, Callable[..., Value]]:
        """A source, and how its weights join a sum. A short list goes on with the zeros."""
        if signal is Signal.SPIKES:
            source = memory.view(Int32s).at(row.start + link.spikes + 1)[index]
            return ops.where(is_listed, source, link.sources), lambda total, w: total + w
        if signal is Signal.LANE_SPIKES:
            fired = load_bits(memory.at(row.start + link.spikes), index).unpacked(WIDTH)
            # Some processors have separate units for sums and for products, so rows use both.
            if HAS_MASKS and any(row is other for other in some[::2]):
                return index, lambda total, w: ops.where(fired, total + w, total)
            ones = as_numbers(fired)
            return index, lambda total, w: code.multiply_add(ones, w, total)
        if signal is Signal.SHARED:  # Source 0 holds the place of the genome's direction.
            index, x = value(1), values[row.first + memory[link.weights].to(code.INT)]
        elif signal is Signal.EVENTS:
            event = ops.where(is_listed, row.first + index, 0)  # Event 0 has that source.
            index, x = sources[event], values[event]
        else:
            lanes = WIDTH if signal in (Signal.LANE_VALUES, Signal.LANE_MEMBRANES) else 1
            is_input = signal in (Signal.VALUES, Signal.LANE_VALUES)
            numbers = values.at(row.first) if is_input else memory.at(row.start + link.spikes)
            x = numbers.load(index * lanes, lanes)
        return index, lambda total, w: code.multiply_add(x, w, total)

    parts = _count_parts(link, rows, count, length) if signal.is_list else 1
    for panel in loop(link.panels):
        weights = memory.at(link.weights + panel * (link.sources + 1) * span)
        vector = link.first + panel * vectors
        columns = memory.at(vector * WIDTH)
        for part in loop(parts):
            for some in tiles(rows, count, tile):
                sums, lengths, longest = [], [length(row) for row in some], value(0)
                for row, own in zip(some, lengths, strict=True):
                    first = ops.where(link.from_bias, 0, row.start) + link.start
                    start = columns.at(ops.where(part, row.start + link.target, first))
                    sums.append([Variable(start.load(n * WIDTH, WIDTH)) for n in range(vectors)])
                    for n, total in enumerate(sums[-1] if signal is Signal.SHARED else ()):
                        total.value += values.load(row.first + (vector + n) * WIDTH, WIDTH)
                    longest = ops.maximum(longest, own)
                begin, end = Variable(0), Variable(longest)
                with when(parts > 1):  # Spares the usual case its divisions.
                    begin.value, end.value = longest * part // parts, longest * (part + 1) // parts
                for index in loop(begin.value, end.value):
                    for row, own, totals in zip(some, lengths, sums, strict=True):
                        source, added = term(row, index, index < own)
                        line = weights.at(source * span)
                        for n, total in enumerate(totals):
                            total.value = added(total.value, line.load(n * WIDTH, WIDTH))
                currents = [[total.value for total in totals] for totals in sums]
                with when(part < parts - 1 if step else True):
                    for row, own in zip(some, currents, strict=True):
                        for n, current in enumerate(own):
                            columns.at(row.start + link.target)[n * WIDTH] = current
                if step:
                    with when(part == parts - 1):
                        step.take(group, memory, some, vector, currents)


def as_numbers(flags: Value) -> Value:
    """1 or 0 in each lane. A product with either is exact."""
    if HAS_MASKS:
        return ops.where(flags, value(1, code.FLOAT), 0)
    one = int(np.float32(1).view(np.int32))
    table = Int32s.constant(one * (byte >> bit & 1) for byte in range(256) for bit in range(8))
    return table.view(Float32s).load(flags.packed() * 8, 8)


def _count_parts(link: Synapses, rows: Ints, count: Value, length: Callable[[Row], Any]) -> Value:
    """Long lists are added in parts, so that all rows find a part's weights in the cache."""
    events, parts = Variable(0), Variable(1)
    with when(link.most_parts > 1):
        for (row,) in tiles(rows, count, 1):
            events.value += length(row)
        with when(events.value >= _WORTHWHILE_REUSE * link.sources):
            worthwhile = events.value // (count * _LEAST_EVENTS)
            parts.value = ops.maximum(ops.minimum(worthwhile, link.most_parts), 1)
    return parts.value
