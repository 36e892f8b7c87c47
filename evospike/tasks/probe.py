"""The task of an evaluator that has none."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from evospike.backends import Brains
from evospike.model.network import Network
from evospike.support.checks import Array, Floats, as_floats, read_only
from evospike.support.compiled.jit import kernel
from evospike.support.randomness import stream
from evospike.tasks.task import Phase, Task

_STEPS, _SAMPLES = 25, 8
_OUTPUT_BYTES = 2**24  # The most output that is held at once.


class Probe(Task):
    """Shows any network one stimulus, and rewards the L2 norm of its whole output.

    Args:
        stimulus: The inputs, of shape (steps, batch, inputs). By default they are 8 fixed patterns
            of values from 0 to 1, each held for 25 steps.

    Raises:
        ValueError: If the stimulus has another shape, or is not finite.
    """

    def __init__(self, stimulus: Any = None) -> None:
        self.stimulus = None if stimulus is None else as_floats(stimulus, "stimulus").copy()
        if self.stimulus is not None and (self.stimulus.ndim != 3 or not self.stimulus.size):
            raise ValueError(
                f"stimulus must have shape (steps, batch, inputs), not {self.stimulus.shape}"
            )

    def cases(self, phase: Phase, rng: np.random.Generator) -> None:
        return None

    def play(self, seats: Sequence[Brains], cases: None) -> Array:
        (brains,) = seats
        outputs: Iterable[Floats]
        if self.stimulus is None:
            outputs = [brains.forward(_patterns(brains.network.inputs), _STEPS)]
        else:
            steps, batch, _ = self.stimulus.shape
            size = max(1, _OUTPUT_BYTES // (4 * len(brains) * steps * brains.network.outputs))
            parts = (self.stimulus[:, first : first + size] for first in range(0, batch, size))
            outputs = map(brains.forward, parts)
        squares = np.concatenate([_squares(output) for output in outputs], axis=1)
        return np.sqrt(squares.sum(axis=1, keepdims=True))

    def network(self) -> Network:
        raise ValueError(
            "an evaluator without a task suggests no network: pass one, such as Network(8, 32, 4)"
        )

    def check(self, network: Network) -> None:
        if self.stimulus is not None and self.stimulus.shape[2] != network.inputs:
            raise ValueError(
                f"the stimulus has {self.stimulus.shape[2]} inputs, the network {network.inputs}"
            )


def _squares(output: Floats) -> Array:
    """Each sample's sum of squares, added in an order that no batch size changes."""
    totals = np.zeros((len(output), output.shape[2]))
    _add_squares(output, totals)
    return totals


@kernel
def _add_squares(output: Floats, totals: Array) -> None:
    genomes, steps, samples, neurons = output.shape
    for genome in range(genomes):
        for step in range(steps):
            for sample in range(samples):
                total = 0.0
                for neuron in range(neurons):
                    total += np.float64(output[genome, step, sample, neuron]) ** 2
                totals[genome, sample] += total


@cache
def _patterns(inputs: int) -> Floats:
    return read_only(stream(0, "probe").random((_SAMPLES, inputs), np.float32))
