"""What a chain of linear parts makes of some layers' outputs, as one set of synapses.

Everything is numbered as torch numbers it, with the channels first.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from evospike.model.layers import Conv
from evospike.support.checks import Array, as_array


class Filters(NamedTuple):
    conv: Conv
    weights: Array  # (channels, taps).


def real(values: Any) -> Array:
    array = as_array(values, "a parameter").astype(np.float64)
    if not np.isfinite(array).all():
        raise ValueError("it has parameters that are not finite")
    return array


def for_each(values: Any, shape: tuple[int, ...]) -> Array:
    """A parameter of each neuron, in that shape."""
    array = real(values)
    if array.size == math.prod(shape):
        return array.reshape(shape)
    try:
        return np.broadcast_to(array, (1, *shape))[0]
    except ValueError:
        raise ValueError(f"a parameter of shape {array.shape} does not fit {shape}") from None


def for_channels(values: Array) -> Array:
    """One value for each channel, of values that have the shape of a convolutional layer."""
    rows = values.reshape(len(values), -1)
    if (rows != rows[:, :1]).any():
        raise ValueError("the neurons of a convolution's channel must share their parameters")
    return rows[:, 0]


@dataclass(frozen=True)
class Current:
    """A bias, plus a linear function of each source.

    Attributes:
        bias: It has the current's shape.
        terms: By source and delay: a factor for each element, a matrix (elements, sources), or
            `Filters`.
    """

    bias: Array
    terms: dict[tuple[Any, int], Array | Filters]

    @classmethod
    def of(cls, source: Any, shape: tuple[int, ...]) -> "Current":
        """A source's output as it is."""
        return cls(np.zeros(shape), {(source, 0): np.ones(math.prod(shape))})

    @property
    def source(self) -> Any:
        """The source whose output this is, if it is nothing more."""
        ((source, delay), term), *others = self.terms.items()
        is_same = isinstance(term, np.ndarray) and term.ndim == 1 and (term == 1).all()
        return source if is_same and not (others or delay or self.bias.any()) else None

    def matrices(self) -> dict[tuple[Any, int], Array]:
        return {key: np.diag(t) if t.ndim == 1 else t for key, t in self._arrays().items()}

    def flattened(self) -> "Current":
        return replace(self, bias=self.bias.ravel())

    def shifted(self, amounts: Any) -> "Current":
        return replace(self, bias=self.bias + for_each(amounts, self.bias.shape))

    def scaled(self, factors: Any) -> "Current":
        factors = for_each(factors, self.bias.shape)

        def scale(term: Array | Filters) -> Array | Filters:
            if isinstance(term, Filters):
                shaped = factors.reshape(term.conv.channels, -1)
                return term._replace(weights=term.weights * for_channels(shaped)[:, None])
            return (term.T * factors.ravel()).T

        return Current(self.bias * factors, {key: scale(t) for key, t in self.terms.items()})

    def times(self, weights: Any, bias: Any = None) -> "Current":
        matrix = real(weights)
        if matrix.ndim != 2 or self.bias.shape != matrix.shape[1:]:
            raise ValueError(
                f"its weights of {matrix.shape} do not fit inputs of {self.bias.shape}"
            )
        terms = {k: matrix * t if t.ndim == 1 else matrix @ t for k, t in self._arrays().items()}
        return Current(matrix @ self.bias, dict(terms)).shifted(0 if bias is None else bias)

    def convolved(self, node: Any) -> "Current":
        """For a torch module or a NIR node, whose attributes have the same names."""
        weights, padding = real(node.weight), node.padding
        channels, heard, *kernel = weights.shape
        if np.any(np.array(node.dilation) != 1) or node.groups != 1:
            raise ValueError("a Conv has neither dilation nor groups")
        if isinstance(padding, str):
            if padding == "same" and not all(side % 2 for side in kernel):
                raise ValueError('padding="same" is uneven around a kernel of even size')
            padding = [side // 2 * (padding == "same") for side in kernel]
        if self.source is None:
            raise ValueError("a convolution must directly follow the inputs or a layer of neurons")
        if self.bias.shape[:1] != (heard,) or self.bias.ndim != weights.ndim - 1:
            raise ValueError(
                f"its weights of {weights.shape} do not fit inputs of {self.bias.shape}"
            )
        stride, padding = (np.broadcast_to(n, len(kernel)).tolist() for n in (node.stride, padding))
        conv = Conv(channels, kernel, stride=stride, padding=padding)
        bias = np.zeros(conv.patches(self.bias.shape, False).shape)
        bias.T[:] = 0 if node.bias is None else real(node.bias)
        return Current(bias, {(self.source, 0): Filters(conv, weights.reshape(channels, -1))})

    def delayed(self, steps: Array) -> "Current":
        """Each element by its own whole number of steps."""
        if (self.bias * steps).any():
            raise ValueError("a bias cannot be delayed")
        parts = [
            Current(self.bias * 0, {(s, d + int(n)): t for (s, d), t in part._arrays().items()})
            for n in np.unique(steps)
            for part in [self.scaled(steps == n)]
        ]
        return sum(parts[1:], parts[0]).shifted(self.bias)

    def __add__(self, other: "Current") -> "Current":
        if self.bias.shape != other.bias.shape:
            raise ValueError(
                f"its inputs differ in shape: {self.bias.shape} and {other.bias.shape}"
            )
        ours, theirs = self.matrices(), other.matrices()
        terms: Any = {key: ours.get(key, 0) + theirs.get(key, 0) for key in ours | theirs}
        return Current(self.bias + other.bias, terms)

    def _arrays(self) -> dict[tuple[Any, int], Array]:
        arrays = {key: term for key, term in self.terms.items() if isinstance(term, np.ndarray)}
        if len(arrays) < len(self.terms):
            raise ValueError("a convolution must lead straight to neurons, as their only input")
        return arrays
