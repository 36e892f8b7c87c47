"""The kernel's neurons: snntorch's Leaky and Synaptic, operation for operation."""

from typing import Any

import numpy as np

from evospike.checks import Array
from evospike.compiled import vectors as v
from evospike.compiled.jit import inlined
from evospike.compiled.vectors import LANES
from evospike.simulation.layout import ABSENT, Cell


@inlined
def update_neurons(layer: Array, cell: Cell, samples: int, restart: bool) -> None:
    """Integrates, fires and resets. `restart` begins a new sum of the outputs."""
    if layer["synapse"] != ABSENT:
        _filter_current(layer, cell, samples)
    # Constant options let LLVM make a loop without branches for each usual kind of layer.
    yes, no, subtracts = np.bool_(True), np.bool_(False), layer["subtracts"] != 0
    if layer["spikes"] == ABSENT:
        _update_narrow(layer, cell, samples, 0, no, no, yes, restart)
    elif layer["total"] != ABSENT:
        _update_narrow(layer, cell, samples, 0, yes, subtracts, yes, restart)
    elif subtracts:
        column = _update_wide(layer, cell, samples, 0, yes, yes, no, no)
        _update_narrow(layer, cell, samples, column, yes, yes, no, no)
    else:
        column = _update_wide(layer, cell, samples, 0, yes, no, no, no)
        _update_narrow(layer, cell, samples, column, yes, no, no, no)


@inlined
def _filter_current(layer: Array, cell: Cell, samples: int) -> None:
    state, synapse, current, pitch = cell.state, layer["synapse"], layer["current"], layer["pitch"]
    for column in range(0, layer["width"], LANES):
        alpha = v.load(cell.weights, layer["alpha"] + column, LANES)
        for sample in range(samples):
            at = sample * pitch + column
            kept = v.multiply(alpha, v.load(state, at + synapse, LANES))
            v.store(state, at + synapse, v.add(kept, v.load(state, at + current, LANES)))


def _updater(lanes: int) -> Any:
    @inlined
    def update(
        layer: Array,
        cell: Cell,
        samples: int,
        column: int,
        fires: Any,
        subtracts: Any,
        is_output: Any,
        restart: Any,
    ) -> int:
        """Updates as many blocks of `lanes` neurons as fit from `column` on."""
        weights, state, pitch, width = cell.weights, cell.state, layer["pitch"], layer["width"]
        current = layer["current"] if layer["synapse"] == ABSENT else layer["synapse"]
        membrane, spikes, total = layer["membrane"], layer["spikes"], layer["total"]
        zero, one = v.splat(0, lanes), v.splat(1, lanes)
        while column + lanes <= width:
            beta = v.load(weights, layer["beta"] + column, lanes)
            threshold = v.load(weights, layer["threshold"] + column, lanes) if fires else zero
            counts = v.no_counts(lanes)
            for sample in range(samples):
                row = sample * pitch
                before = v.load(state, row + column + membrane, lanes)
                after = v.add(
                    v.multiply(beta, before), v.load(state, row + column + current, lanes)
                )
                output = after
                if fires:
                    if subtracts:
                        owed = v.where(v.above(before, threshold), threshold, zero)
                        after = v.subtract(after, owed)
                    fired = v.above(after, threshold)
                    if not subtracts:
                        after = v.where(fired, zero, after)
                    v.store_flags(cell.state_bytes, 4 * (row + spikes) + (column >> 3), fired)
                    counts, output = v.count(counts, fired), v.where(fired, one, zero)
                v.store(state, row + column + membrane, after)
                if is_output:
                    so_far = zero if restart else v.load(state, row + column + total, lanes)
                    v.store(state, row + column + total, v.add(so_far, output))
            if fires:
                v.tally(cell.activity, layer["activity"] + column, counts)
            column += lanes
        return column

    return update


_update_wide, _update_narrow = _updater(2 * LANES), _updater(LANES)
