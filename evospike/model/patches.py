"""Which sources each neuron of a convolutional layer hears."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evospike.support.checks import Array, read_only, require_memory


@dataclass(frozen=True)
class Patches:
    """The geometry of a convolution.

    Inputs are numbered with their channels first. Neurons are numbered by position and then by
    channel, so that one spike reaches a run of neighbours.

    Attributes:
        source: The shape of the source, with its channels first.
        hears_neurons: Whether the source is numbered as neurons are.
    """

    source: tuple[int, ...]
    hears_neurons: bool
    channels: int
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the layer, with its channels first."""
        sides = zip(self.source[1:], self.kernel, self.stride, self.padding, strict=True)
        return self.channels, *((n + 2 * pad - size) // step + 1 for n, size, step, pad in sides)

    @property
    def taps(self) -> int:
        """The weights of one channel, by source channel and then by place in the kernel."""
        return self.source[0] * math.prod(self.kernel)

    @cached_property
    def sources(self) -> Array:
        """For each position and tap, the number of its source, or -1 in the padding."""
        size = 64 * self.taps * math.prod(self.shape[1:])
        require_memory(size, "a Conv's synapses", "use a smaller kernel or a longer stride")
        numbers = numbered(self.source, self.hears_neurons)
        padded = np.pad(numbers, [(pad, pad) for pad in (0, *self.padding)], constant_values=-1)
        views = np.lib.stride_tricks.sliding_window_view(padded, (self.source[0], *self.kernel))
        strided = views[0][tuple(slice(None, None, step) for step in self.stride)]
        return read_only(strided.reshape(-1, self.taps))

    def of(self, rows: Array, most: int) -> Array:
        """What each position hears of the first rows of sources: about `most` rows of taps."""
        padded = np.pad(rows[: -(-most // len(self.sources))], ((0, 0), (0, 1)))
        return padded[:, self.sources].reshape(-1, self.taps)


def numbered(shape: tuple[int, ...], are_neurons: bool) -> Array:
    """The number of each input or neuron, in an array of this shape with its channels first."""
    numbers = np.arange(math.prod(shape))
    if are_neurons:
        return np.moveaxis(numbers.reshape(*shape[1:], shape[0]), -1, 0)
    return numbers.reshape(shape)
