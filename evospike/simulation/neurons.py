"""The kernel's neurons: a model's integration, then snntorch's firing and reset."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evospike.checks import Array
from evospike.compiled import vectors as v
from evospike.compiled.jit import inlined
from evospike.compiled.vectors import LANES
from evospike.neurons import LEAKY, MODELS, NeuronModel
from evospike.simulation.layout import ABSENT, Cell

# Constant options let LLVM make a loop without branches for each usual kind of layer.
_YES, _NO = np.bool_(True), np.bool_(False)


@inlined
def update_neurons(layer: Array, cell: Cell, samples: int, restart: bool) -> None:
    """Integrates, fires and resets. `restart` begins a new sum of the outputs."""
    if layer["spikes"] == ABSENT:
        _update_readout(layer, cell, samples, 0, _NO, _NO, _YES, restart)
    else:
        _update_spiking(layer, cell, samples, restart)


def _spiking_updater(models: Sequence[NeuronModel]) -> Any:
    """Updates a layer of the last model, and passes any other layer down the list."""
    number, others = len(models) - 1, _spiking_updater(models[:-1]) if models[:-1] else _ignore
    wide, narrow = _block_updater(models[-1], 2 * LANES), _block_updater(models[-1], LANES)

    @inlined
    def update(layer: Array, cell: Cell, samples: int, restart: bool) -> None:
        if layer["model"] != number:
            others(layer, cell, samples, restart)
            return
        column, subtracts, is_output = 0, layer["subtracts"] != 0, layer["total"] != ABSENT
        if subtracts and not is_output:
            column = wide(layer, cell, samples, column, _YES, _YES, _NO, _NO)
        elif not is_output:
            column = wide(layer, cell, samples, column, _YES, _NO, _NO, _NO)
        narrow(layer, cell, samples, column, _YES, subtracts, is_output, restart)

    return update


@inlined
def _ignore(layer: Array, cell: Cell, samples: int, restart: bool) -> None:
    pass


def _block_updater(model: NeuronModel, lanes: int) -> Any:
    integrate, gene_count, has_synapse = model.integrate, len(model.genes), model.has_synapse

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
        current, synapse, membrane = layer["current"], layer["synapse"], layer["membrane"]
        spikes, total = layer["spikes"], layer["total"]
        zero, one = v.splat(0, lanes), v.splat(1, lanes)
        while column + lanes <= width:
            genes = v.load_each(weights, layer["genes"] + column, width, gene_count, lanes)
            threshold = v.load(weights, layer["threshold"] + column, lanes) if fires else zero
            counts = v.to_counts(zero)
            for sample in range(samples):
                row = sample * pitch
                at = row + column
                before = v.load(state, at + membrane, lanes)
                held = v.load(state, at + synapse, lanes) if has_synapse else zero
                held, after = integrate(genes, held, before, v.load(state, at + current, lanes))
                if has_synapse:
                    v.store(state, at + synapse, held)
                output = after
                if fires:
                    if subtracts:
                        after -= v.where(before > threshold, threshold, zero)
                    fired = after > threshold
                    if not subtracts:
                        after = v.where(fired, zero, after)
                    v.store_flags(cell.state_bytes, 4 * (row + spikes) + (column >> 3), fired)
                    counts, output = v.count(counts, fired), v.where(fired, one, zero)
                v.store(state, at + membrane, after)
                if is_output:
                    so_far = zero if restart else v.load(state, at + total, lanes)
                    v.store(state, at + total, so_far + output)
            if fires:
                v.tally(cell.activity, layer["activity"] + column, counts)
            column += lanes
        return column

    return update


_update_readout, _update_spiking = (
    _block_updater(LEAKY, LANES),
    _spiking_updater([*MODELS.values()]),
)
