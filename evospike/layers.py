"""Where each parameter of a network lies among its genes."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from evospike.checks import Array
from evospike.neurons import LEAKY, MODELS, THRESHOLD, Gene, NeuronModel

if TYPE_CHECKING:
    from evospike.network import Network

WEIGHT_LIMIT = 32.0
SCALE_MUTATIONS = 8  # A fresh low-bit scale, in large mutations of it.

_Parameter = tuple[str, tuple[int, ...], Gene]


class Segment(NamedTuple):
    """A run of genes that holds one parameter of one layer. Weights are (sources, neurons)."""

    start: int
    shape: tuple[int, ...]
    low: float
    high: float
    scale: float  # The size of a large mutation.

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + math.prod(self.shape))

    def of(self, genes: Array) -> Array:
        """A view of this segment, in its shape, of one genome's genes or of a gene matrix."""
        return genes[..., self.span].reshape(*genes.shape[:-1], *self.shape)


class Layer(NamedTuple):
    name: str
    sources: int
    size: int
    segments: dict[str, Segment]
    model: NeuronModel

    @property
    def fires(self) -> bool:
        return "threshold" in self.segments

    def of(self, genes: Array) -> dict[str, Array]:
        """A view of each segment, by name."""
        return {name: segment.of(genes) for name, segment in self.segments.items()}


class Link(NamedTuple):
    """A weight matrix between nodes, which count through the inputs and then each layer."""

    segment: Segment
    scale: Segment | None  # For low-bit weights.
    source: int  # The first node that sends.
    target: int  # The first node that receives.


def layers_of(network: "Network") -> Iterator[Layer]:
    start, sources = 0, network.inputs
    for depth, size in enumerate((*network.hidden, network.outputs), start=1):
        is_hidden = depth <= len(network.hidden)
        fires = is_hidden or network.readout == "spikes"
        model, gain = (MODELS[network.neuron], 1.0) if fires else (LEAKY, 0.5)
        parameters = _matrix(network, "weight", sources, size, gain)
        if is_hidden and network.recurrent:
            parameters += _matrix(network, "recurrent", size, size, 0.5)
        if not is_hidden and network.direct:
            parameters += _matrix(network, "direct", network.inputs, size, 0.5 * gain)
        genes = {"bias": Gene(-WEIGHT_LIMIT, WEIGHT_LIMIT, 0.25 * gain), **model.genes}
        genes |= {"threshold": THRESHOLD} if fires else {}
        segments = {}
        for name, shape, gene in [*parameters, *((n, (size,), g) for n, g in genes.items())]:
            segments[name] = Segment(start, shape, *gene)
            start += math.prod(shape)
        yield Layer(f"hidden{depth}" if is_hidden else "output", sources, size, segments, model)
        sources = size


def _matrix(
    network: "Network", name: str, sources: int, size: int, gain: float
) -> list[_Parameter]:
    usual = gain / math.sqrt(sources)
    if not network.weight_bits:
        return [(name, (sources, size), Gene(-WEIGHT_LIMIT, WEIGHT_LIMIT, usual))]
    # The genes count in levels but stay real, so that small changes can add up to a flip.
    reach, usual_level = network.top_level + 1.0, (network.top_level + 1.5) / 3
    scale = Gene(2.0**-20, WEIGHT_LIMIT, usual / usual_level / SCALE_MUTATIONS)
    return [
        (name, (sources, size), Gene(-reach, reach, usual_level)),
        (f"{name}_scale", (1,), scale),
    ]


def links_of(layers: tuple[Layer, ...]) -> Iterator[Link]:
    target = layers[0].sources
    for layer in layers:
        sources = {"weight": target - layer.sources, "recurrent": target, "direct": 0}
        for name in filter(layer.segments.__contains__, sources):
            scale = layer.segments.get(f"{name}_scale")
            yield Link(layer.segments[name], scale, sources[name], target)
        target += layer.size
