"""Brains that keep their traces while a task runs them."""

import numpy as np

from evospike.backends.brains import Answer, Brains, answer_of
from evospike.backends.logs import resized
from evospike.backends.stand_in import StandIn
from evospike.support.checks import Array, Floats


class Recorder(StandIn):
    """Records the outputs of `brains` and, if asked, their neurons."""

    def __init__(self, brains: Brains, with_neurons: bool) -> None:
        super().__init__(brains)
        self._with_neurons = with_neurons
        # For each run or start: traces (genomes, ticks, cases, n), with room to grow.
        self._parts: list[dict[str, Floats]] = []

    def traces(self) -> dict[str, Floats]:
        """Each trace as (genomes, ticks, cases, n), zero after a case's end."""
        if not self._parts:
            raise ValueError("the task ran no brain, so there are no traces")
        ticks = int(self.lengths.max())
        traces = {
            name: [resized(part[name], ticks, axis=1) for part in self._parts]
            for name in self._parts[0]
        }
        return {
            name: parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
            for name, parts in traces.items()
        }

    def _start(self) -> None:
        network = self.network
        widths = {"output": network.outputs}
        if self._with_neurons:
            neurons = sum(layer.size for layer in network.layers)
            widths |= {"spikes": network.spiking_neurons, "membrane": neurons}
        shape = (len(self), 0, self._cases)
        self._open = {name: np.zeros((*shape, n), np.float32) for name, n in widths.items()}
        self._parts.append(self._open)

    def _watch(self, x: Floats, live: Array, output: Floats) -> None:
        genomes, cases = np.nonzero(live)
        elapsed = self._elapsed[genomes, cases]
        frames = (output, *self.neurons()) if self._with_neurons else (output,)
        needed = elapsed.max(initial=0)
        for (name, trace), frame in zip(self._open.items(), frames, strict=True):
            if needed > trace.shape[1]:
                trace = self._open[name] = resized(trace, 2 * needed, axis=1)
            trace[genomes, elapsed - 1, cases] = frame[genomes, cases]

    def _run(self, x: Floats, lengths: Array, frames: int, answer: Answer = "mean") -> Floats:
        if self._with_neurons:
            return super()._run(x, lengths, frames, answer)
        output = self.brains._run(x, lengths, max(frames, int(lengths.max())))
        self._parts.append({"output": output})
        return output.copy() if frames > 1 else answer_of(output, lengths, answer)[:, None]
