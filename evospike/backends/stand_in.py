"""Brains that watch other brains, tick by tick, while a task runs them."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from evospike.backends.brains import Answer, Brains
from evospike.support.checks import Array, Floats


class StandIn(Brains):
    """Gives a task what `brains` would. A subclass writes `_start` and `_watch`."""

    def __init__(self, brains: Brains) -> None:
        self.network, self.members, self.brains = brains.network, brains.members, brains
        self._lengths, self._cases = brains._lengths, 0
        self.script, self.noise = brains.script, brains.noise

    @property
    def genes(self) -> Floats:  # type: ignore[override]
        return self.brains.genes

    def activity(self) -> Array:
        return self.brains.activity()

    def neurons(self) -> tuple[Floats, Floats]:
        return self.brains.neurons()

    def rebuilt(self, wrap: Callable[[Brains], Brains]) -> Brains:
        StandIn.__init__(self, self.brains.rebuilt(wrap))
        return self

    def start(self, cases: int) -> None:
        self.brains.start(cases)
        self._cases, self._elapsed = cases, self.brains._elapsed
        self._start()

    def _step(self, x: Floats, live: Array, ticks: int) -> Floats:
        if self.script:  # It has no ticks to watch.
            return self.brains._step(x, live, ticks)
        total = np.zeros((*live.shape, self.network.outputs), np.float32)
        for _ in range(ticks):
            output = self.brains._step(x, live, 1)
            self._watch(x, live, output)
            total += output
        return total * (np.float32(1) / np.float32(ticks))

    def _run(self, x: Floats, lengths: Array, frames: int, answer: Answer = "mean") -> Floats:
        self.start(len(lengths))
        shape = (len(self), *x.shape[1:])
        output = np.zeros((len(self), frames, len(lengths), self.network.outputs), np.float32)
        for step in range(lengths.max()):
            frame = np.broadcast_to(x[min(step, len(x) - 1)], shape).copy()
            live = np.broadcast_to(step < lengths, shape[:2]).copy()
            latest, kept = self._step(frame, live, 1), output[:, min(step, frames - 1)]
            if answer == "mean":
                kept += latest
            else:
                latest = np.maximum(latest, kept) if answer == "max" and step else latest
                kept[live] = latest[live]
        if frames == 1 and answer == "mean":
            output *= 1 / lengths[:, None].astype(np.float32)
        return output

    @abstractmethod
    def _watch(self, x: Floats, live: Array, output: Floats) -> None:
        """Sees each tick, after the brains have taken it."""
