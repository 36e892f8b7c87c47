"""How a neuron model is written."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from evospike.support.checks import number

LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, init=False)
class Gene:
    """A parameter that evolves for each neuron of a `Neuron`, or each synapse of a `Plasticity`.

    Args:
        low: Its lowest value.
        high: Its highest value.
        start: Its value in a fresh genome, or the (lowest, highest) between which that is drawn. By
            default, anywhere from `low` to `high`.
        scale: The size of a large mutation. By default a quarter of the range, but no more than the
            largest start.

    Raises:
        ValueError: If the range is empty or infinite, or does not hold the start.
    """

    low: float
    high: float
    start: tuple[float, float]
    scale: float

    def __init__(
        self,
        low: float,
        high: float,
        *,
        start: float | tuple[float, float] | None = None,
        scale: float | None = None,
    ) -> None:
        low = number(low, "a Gene's low", -LARGEST, LARGEST)
        high = number(high, "a Gene's high", -LARGEST, LARGEST)
        if low >= high:
            raise ValueError(f"a Gene's low must be below its high, not {low:g} and {high:g}")
        ends: Any = (low, high) if start is None else start if np.ndim(start) else (start, start)
        if len(ends) != 2:
            raise ValueError(f"a Gene's start must be a number or a pair, not {start!r:.80}")
        first = number(ends[0], "a Gene's start", low, high)
        last = number(ends[1], "the end of a Gene's start", first, high)
        if scale is None:
            scale = min((high - low) / 4, max(abs(first), abs(last)) or 1)
        scale = number(scale, "a Gene's scale", 1 / LARGEST, LARGEST)
        vars(self).update(low=low, high=high, start=(first, last), scale=scale)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        """Draws start values of this `shape` from `rng`, or gives the one number if it is fixed."""
        first, last = self.start
        return first if first == last else rng.uniform(first, last, shape)


class Neuron(ABC):
    """A neuron model. A subclass sets `genes` and `state`, and writes `step`.

    A network runs `step` on symbols when it is made, and keeps the equations that result. The
    kernel, the brain and genome files are all made from those, so none of them needs the class.

    Attributes:
        genes: The parameters that evolve for each neuron, by name.
        state: The variables that a neuron keeps from step to step, with their values at rest.
            Traces show the one named `"membrane"`, or else the first.
    """

    genes: Mapping[str, Gene] = {}
    state: Mapping[str, float] = {}

    @abstractmethod
    def step(self, genes: Any, state: Any, current: Any) -> tuple[Any, Mapping[str, Any]]:
        """Computes one step of one neuron, using only arithmetic, comparisons and `ops`.

        Args:
            genes: Has each gene as an attribute.
            state: Has each variable as an attribute, as the last step left it.
            current: The weighted input plus the bias.

        Returns:
            The spike, which is 0 or 1, and a dict with the new value of every variable.
        """
