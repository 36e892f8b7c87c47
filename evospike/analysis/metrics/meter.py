"""Counts each case's spikes and synaptic operations as NeuroBench does, and keeps no traces."""

from typing import NamedTuple

import numpy as np

from evospike.backends import Brains
from evospike.backends.stand_in import StandIn
from evospike.backends.windowed import WindowedBrains
from evospike.support.checks import Array, Floats


class Activity(NamedTuple):
    """What a brain did in one case."""

    spikes: int
    activations: int  # Spiking neurons times steps: the spikes that there could have been.
    effective_acs: int  # Non-zero weights crossed by a spike.
    effective_macs: int  # Non-zero weights crossed by a non-zero input or membrane.
    dense_ops: int  # All weights times steps.


def _are_spikes(inputs: Floats) -> Array:
    """For each row, whether all its values are -1, 0 or 1."""
    return ((inputs == 0) | (np.abs(inputs) == 1)).all(axis=1)


class Meter(StandIn):
    """Stands in for a single brain while a task plays it."""

    def __init__(self, brain: Brains) -> None:
        super().__init__(brain)
        self._counts: list[Array] = []
        genes, network = brain.genes[brain.members[0]], brain.network
        self._weights = sum(link.size for link in network.links)
        # The non-zero weights from each input and neuron, onward and back.
        fan_outs = np.zeros((2, sum(network.sizes)), np.int64)
        for link in network.links:
            fan_outs[link.delay, link.source.nodes] += link.fan_out(genes)
        ends = np.cumsum([network.sizes[0], network.spiking_neurons])
        (self._from_inputs, _), (self._onward, self._back), (_, self._from_readout) = np.split(
            fan_outs, ends, axis=1
        )

    def counts(self) -> Array:
        """A row of `Activity` for each case so far."""
        return np.concatenate(self._counts)

    def _start(self) -> None:
        self._counts.append(np.zeros((self._cases, len(Activity._fields)), np.int64))
        self._pending = np.zeros((2, self._cases), np.int64)  # What goes back arrives a step later.

    def _watch(self, x: Floats, live: Array, output: Floats) -> None:
        rows = np.flatnonzero(live[0])
        offset, scale = self.network.scaling
        raw = x[0, rows]
        # Raw spikes stay spikes: a chip folds their scale and offset into weights and biases.
        inputs = np.where(_are_spikes(raw)[:, None], raw, (raw - offset) * scale)
        if isinstance(self.brains, WindowedBrains):
            inputs = self.brains.heard[0, rows]
        are_spikes = _are_spikes(inputs)
        from_inputs = (inputs != 0) @ self._from_inputs
        fired = self.neurons()[0][0, rows] != 0
        accumulates = from_inputs * are_spikes + fired @ self._onward + self._pending[0, rows]
        products = from_inputs * ~are_spikes + self._pending[1, rows]
        counts = (fired.sum(axis=1), fired.shape[1], accumulates, products)
        self._counts[-1][rows] += np.stack(np.broadcast_arrays(*counts, self._weights), axis=1)
        self._pending[0, rows] = fired @ self._back
        if self._from_readout.any():
            self._pending[1, rows] = (output[0, rows] != 0) @ self._from_readout
