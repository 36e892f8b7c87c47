"""Brains of a network with a window: a back end runs its layers, and this feeds them the bins."""

from collections.abc import Callable

import numpy as np

from evospike.backends.brains import Answer, Brains
from evospike.model.network import Network
from evospike.model.window import bin_edges, binned
from evospike.support.checks import Array, Floats


class WindowedBrains(Brains):
    """Wraps the brains of `network.behind_window`, which has the same genes.

    Attributes:
        heard: The bins at the last tick of a closed loop: (genomes, cases, bins of all inputs).
    """

    def __init__(self, network: Network, inner: Brains) -> None:
        self.network, self.members, self._inner = network, inner.members, inner
        self._lengths, self._cases, self._edges = inner._lengths, 0, bin_edges(network.window)

    @property
    def genes(self) -> Floats:  # type: ignore[override]
        return self._inner.genes

    def activity(self) -> Array:
        return self._inner.activity()

    def neurons(self) -> tuple[Floats, Floats]:
        return self._inner.neurons()

    def rebuilt(self, wrap: Callable[[Brains], Brains]) -> Brains:
        return WindowedBrains(self.network, self._inner.rebuilt(wrap))

    def _spikes(self) -> Array:
        return self._inner._spikes()

    def _fan_out(self) -> Array:
        return self._inner._fan_out()

    def _run(self, x: Floats, lengths: Array, frames: int, answer: Answer = "mean") -> Floats:
        x = self._scaled(x).repeat(lengths.max(), axis=0) if len(x) == 1 else self._scaled(x)
        return self._inner._run(binned(x, self._edges), lengths, frames, answer)

    def _start(self) -> None:
        self._inner._cases, self._inner._elapsed = self._cases, self._elapsed
        self._inner._start()
        shape = (self._edges[-1], len(self) * self._cases, self.network.inputs)
        self._past = np.zeros(shape, np.float32)

    def _step(self, x: Floats, live: Array, ticks: int) -> Floats:
        past, moving = self._past, live.reshape(-1, 1)
        frame = self._scaled(x).reshape(past.shape[1:])
        total = np.zeros((*live.shape, self.network.outputs), np.float32)
        for _ in range(ticks):
            np.copyto(past[:-1], past[1:], where=moving)
            np.copyto(past[-1], frame, where=moving)
            self.heard = binned(past, self._edges, len(past) - 1).reshape(*live.shape, -1)
            total += self._inner._step(self.heard, live, 1)
        return total * (np.float32(1) / np.float32(ticks))

    def _scaled(self, x: Floats) -> Floats:
        offset, scale = self.network.scaling
        return (x - offset) * scale
