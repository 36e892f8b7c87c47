"""What a task has measured about searching a network's genes."""

from typing import NamedTuple

from evospike.support.checks import Array, Floats


class Source(NamedTuple):
    """Weights whose mean current a search should take out of their neurons' biases.

    Attributes:
        weights, biases: The names of their segments.
        resting: The usual activity of each source; `None` for the inputs, which are surveyed.
        mixing: If given, the weights are this (sources, sources) matrix times those of the search.
    """

    weights: str
    biases: str
    resting: Array | None
    mixing: Array | None = None


class Guidance(NamedTuple):
    """Advice from a task to `ES`, in terms of the genes alone.

    Attributes:
        start: The genes at which a search begins, unless it is given genomes.
        scale: Takes the place of the network's `mutation_scale`.
        learning_rate: For a population of 128. A larger one steps further.
        weight_decay: As in `ES`.
        settling: The generations after which the steps begin to shrink.
        head_start: The generations of settling that the start has behind it.
        easing: From 0 to 1: how far the steps shrink as the samples' scores come to differ less.
        axes: Orthonormal directions among the inputs, (axes, inputs), or `None`.
        gains: How much the weights from the inputs vary along each axis. The last gain also holds
            for all directions that the axes leave out.
        sources: If given, `start` and `scale` hold for standardised inputs, and the search is one
            for a few costly episodes.
    """

    start: Floats
    scale: Floats
    learning_rate: float
    weight_decay: float
    settling: float
    head_start: float = 0
    easing: float = 0
    axes: Floats | None = None
    gains: Floats | None = None
    sources: tuple[Source, ...] = ()

    def reshaped(self, directions: Floats) -> Floats:
        """Rows of weights from the inputs, stretched along the axes by their gains."""
        if self.axes is None or self.gains is None:
            return directions
        along = directions @ self.axes.T * (self.gains - self.gains[-1])
        return directions * self.gains[-1] + along @ self.axes
