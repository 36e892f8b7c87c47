"""The kernel's synapses: a layer's current, from its inputs' and its own spikes."""

from typing import Any

import numpy as np

from evospike.checks import Array, Floats
from evospike.compiled import vectors as v
from evospike.compiled.jit import index, inlined
from evospike.compiled.vectors import LANES
from evospike.simulation.layout import ABSENT, GROUP, PANELS, Cell, Events

_CACHED_ROWS = 80  # Of the widest panel: what the fastest cache holds beside a group's sums.
_WORTHWHILE_REUSE = 2  # The uses of each weight row above which keeping it there pays.
_LEAST_EVENTS = 20  # For a sample in a part; with fewer, loops cost more than the cache saves.


@inlined
def sum_currents(
    layers: Array, depth: int, cell: Cell, samples: int, inputs: Events, held: bool
) -> None:
    """`held` says that the inputs are those of the last tick, so their current stands."""
    layer, state = layers[depth], cell.state
    # From the layer below, then recurrent or direct: as a loop, so that the code is there once.
    for extra in range(1 + (layer["extra"] != ABSENT)):
        from_inputs = depth == len(layers) - 1 if extra else depth == 0
        if from_inputs and held and not extra:
            continue
        source = layers[depth + extra - 1]
        if layer["tabled"] and not extra:
            if layer["width"] == LANES:
                _look_up_narrow(layer, source, cell, samples)
            else:
                _look_up_wide(layer, source, cell, samples)
            continue
        if from_inputs and inputs.are_dense and samples > 2 and not extra:
            column = _multiply_wide(layer, cell, samples, inputs, 0)
            _multiply_narrow(layer, cell, samples, inputs, column)
            continue
        if not from_inputs:
            _list_spikes(source, state, samples, cell.spikes)
        events = inputs if from_inputs else cell.spikes
        parts = _count_parts(layer, extra, events, samples)
        for part in range(parts):
            some = events if parts == 1 else _part_of(events, samples, part, parts)
            column = _add_rows_8(layer, extra, part, cell, samples, some, 0)
            column = _add_rows_4(layer, extra, part, cell, samples, some, column)
            column = _add_rows_2(layer, extra, part, cell, samples, some, column)
            _add_rows_1(layer, extra, part, cell, samples, some, column)


@inlined
def _count_parts(layer: Array, extra: int, events: Events, samples: int) -> int:
    """Many events are added in parts, so that all samples find a part's weights in the cache.

    Each sample's additions keep their order, so the result is the same.
    """
    sources, count = layer["extra_sources"] if extra else layer["sources"], 0
    rows = sources * min(layer["width"], PANELS[0]) // PANELS[0]
    for sample in range(samples if rows > _CACHED_ROWS else 0):
        count += np.int64(events.spans[2 * sample + 1]) - events.spans[2 * sample]
    if count < _WORTHWHILE_REUSE * sources:
        return 1
    return max(1, min(-(-rows // _CACHED_ROWS), count // (samples * _LEAST_EVENTS)))


@inlined
def _part_of(events: Events, samples: int, part: int, parts: int) -> Events:
    spans = events.spans[2 * GROUP :]
    for sample in range(samples):
        first = np.int64(events.spans[2 * sample])
        count = events.spans[2 * sample + 1] - first
        spans[2 * sample] = first + count * part // parts
        spans[2 * sample + 1] = first + count * (part + 1) // parts
    return Events(spans, events.sources, events.values, False)


def _row_adder(lanes: int) -> Any:
    @inlined
    def add_rows(
        layer: Array, extra: int, part: int, cell: Cell, samples: int, events: Events, column: int
    ) -> int:
        """Adds one weight row for each event, in every panel of `lanes` from `column` on."""
        weights, state, bias, pitch = cell.weights, cell.state, layer["bias"], layer["pitch"]
        matrix = layer["extra"] if extra else layer["weight"]
        sources = layer["extra_sources"] if extra else layer["sources"]
        target = layer["current"] if extra else layer["drive"]
        so_far = target if part else layer["drive"]
        while column + lanes <= layer["width"]:
            panel = matrix + column * sources
            for sample in range(samples):
                row = sample * pitch + column
                if extra | part:
                    total = v.load(state, row + so_far, lanes)
                else:
                    total = v.load(weights, bias + column, lanes)
                for event in range(events.spans[2 * sample], events.spans[2 * sample + 1]):
                    weight = v.load(weights, panel + events.sources[index(event)] * lanes, lanes)
                    value = v.splat(events.values[index(event)], lanes)
                    total = v.multiply_add(value, weight, total)
                v.store(state, row + target, total)
            column += lanes
        return column

    return add_rows


_add_rows_8, _add_rows_4, _add_rows_2, _add_rows_1 = map(_row_adder, PANELS)


def _multiplier(lanes: int) -> Any:
    @inlined
    def multiply(layer: Array, cell: Cell, samples: int, inputs: Events, column: int) -> int:
        """The current from dense inputs, for four samples at a time, which share each load."""
        weights, values, spans, pitch = cell.weights, inputs.values, inputs.spans, layer["pitch"]
        sources, panel, last = np.int64(spans[1]) - spans[0], PANELS[0], samples - 1
        while column + lanes <= layer["width"]:
            while (column & -panel) + panel > layer["width"]:
                panel >>= 1
            strip = layer["weight"] + (column & -panel) * layer["sources"] + (column & panel - 1)
            bias, drive = v.load(weights, layer["bias"] + column, lanes), layer["drive"] + column
            for s0 in range(0, samples, 4):
                s1, s2, s3 = min(s0 + 1, last), min(s0 + 2, last), min(s0 + 3, last)
                x0, x1 = np.int64(spans[index(2 * s0)]), np.int64(spans[index(2 * s1)])
                x2, x3 = np.int64(spans[index(2 * s2)]), np.int64(spans[index(2 * s3)])
                a = b = c = d = bias
                for source in range(sources):
                    weight = v.load(weights, strip + source * panel, lanes)
                    a = v.multiply_add(v.splat(values[index(x0 + source)], lanes), weight, a)
                    b = v.multiply_add(v.splat(values[index(x1 + source)], lanes), weight, b)
                    c = v.multiply_add(v.splat(values[index(x2 + source)], lanes), weight, c)
                    d = v.multiply_add(v.splat(values[index(x3 + source)], lanes), weight, d)
                v.store(cell.state, s0 * pitch + drive, a)
                v.store(cell.state, s1 * pitch + drive, b)
                v.store(cell.state, s2 * pitch + drive, c)
                v.store(cell.state, s3 * pitch + drive, d)
            column += lanes
        return column

    return multiply


_multiply_wide, _multiply_narrow = _multiplier(2 * LANES), _multiplier(LANES)


def _table_reader(lanes: int) -> Any:
    @inlined
    def look_up(layer: Array, source: Array, cell: Cell, samples: int) -> None:
        weights, table, drive = cell.weights, layer["weight"], layer["drive"]
        spikes, byte_count = source["spikes"], source["width"] // LANES
        bias, pitch = v.load(weights, layer["bias"], lanes), layer["pitch"]
        for sample in range(samples):
            row = sample * pitch
            low, high = bias, v.splat(0, lanes)  # Two sums halve the chain of additions.
            for byte in range(byte_count):
                bits = np.int64(cell.state_bytes[index(4 * (row + spikes) + byte)])
                entries = table + 32 * byte * lanes
                low += v.load(weights, entries + (bits & 15) * lanes, lanes)
                high += v.load(weights, entries + (16 + (bits >> 4)) * lanes, lanes)
            v.store(cell.state, row + drive, low + high)

    return look_up


_look_up_narrow, _look_up_wide = _table_reader(LANES), _table_reader(2 * LANES)


@inlined
def _list_spikes(layer: Array, state: Floats, samples: int, events: Events) -> None:
    spikes, width, pitch, event = layer["spikes"], layer["width"], layer["pitch"], 0
    for sample in range(samples):
        events.spans[2 * sample] = event
        for first in range(0, width, 64):
            bits = v.load_bits(state, sample * pitch + spikes + first // 32, 2)
            while bits:
                events.sources[index(event)] = first + v.lowest_bit(bits)
                event += 1
                bits &= bits - 1
        events.spans[2 * sample + 1] = event
