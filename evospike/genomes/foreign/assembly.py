"""Makes a network and its genes from layers of neurons and the currents that they hear."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from evospike.genomes.foreign.currents import Current, Filters, for_channels, for_each
from evospike.model.graph import WEIGHT_LIMIT, Group
from evospike.model.layers import Connection, Conv, Layer
from evospike.model.network import Network
from evospike.model.neuron import Neuron
from evospike.model.patches import numbered
from evospike.model.stock import MODELS, Integrator, Leaky
from evospike.support.checks import Array, Floats

INPUT = "the inputs"


class Neurons(NamedTuple):
    """A layer. Currents name it as a source by its `name`, and the inputs by `INPUT`."""

    name: str
    model: Neuron
    genes: dict[str, Any]
    current: Current


@contextmanager
def blaming(part: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{part} cannot be imported: {error}") from None


def assemble(
    inputs: tuple[int, ...], layers: list[Neurons], output: Current, **options: Any
) -> tuple[Network, Floats]:
    """What a layer hears from itself or from a later one arrives a step later."""
    if not layers or output.source != layers[-1].name or _filters(layers[-1]):
        layers = [*layers, Neurons("the output", Integrator(), {"beta": 0}, output.flattened())]
    names = {INPUT: "input"} | {own.name: f"hidden{n + 1}" for n, own in enumerate(layers)}
    names[layers[-1].name] = "output"
    shapes = {INPUT: inputs} | {own.name: own.current.bias.shape for own in layers}
    synapses, connections = [], []
    for below, layer in zip(names, layers, strict=False):
        with blaming(layer.name):
            if isinstance(layer.model, Integrator) and layer is not layers[-1]:
                raise ValueError("only the output layer can be one that does not fire")
            synapses.append(own := _synapses(layer, below))
            for source, (_, delays) in own.items():
                is_usual = source == below or (source == layer.name and layer is not layers[-1])
                if delays.any() or not is_usual:
                    longest = int(delays.max()) or None
                    connections.append(Connection(names[source], names[layer.name], delays=longest))
            if below not in own:
                absent = np.zeros((np.prod(shapes[below]), layer.current.bias.size))
                connections.append(Connection(names[below], names[layer.name], mask=absent))
    network = _network(inputs, layers, connections, options)
    genes, theirs = np.zeros(network.gene_count), {ours: name for name, ours in names.items()}
    for layer, group, own in zip(layers, network.layers, synapses, strict=True):
        with blaming(layer.name):
            for link in (link for link in group.links if theirs[link.source.name] in own):
                source = theirs[link.source.name]
                is_conv = link.source.links and link.source.links[0].patches and not link.patches
                rows = numbered(shapes[source], True).ravel() if is_conv else slice(None)
                for segment, values in zip((link.segment, link.delays), own[source], strict=True):
                    if segment:
                        segment.of(genes)[rows] = values.T
            for name, given in {"bias": layer.current.bias, **layer.genes}.items():
                values = for_each(given, shapes[layer.name])
                group.of(genes)[name][:] = (
                    for_channels(values) if _filters(layer) else values.ravel()
                )
            _bring_into_range(group, genes)
    with blaming("the network"):
        return network, network.check_genes(genes, 1)


def _filters(layer: Neurons) -> Filters | None:
    return next((term for term in layer.current.terms.values() if isinstance(term, Filters)), None)


def _synapses(layer: Neurons, below: str) -> dict[str, tuple[Array, Array]]:
    """By source, the weights and the delays: each (neurons, sources), or (channels, taps)."""
    if filters := _filters(layer):
        if list(layer.current.terms) != [(below, 0)]:
            raise ValueError("a convolution must hear just the layer before it")
        return {below: (filters.weights, np.zeros(1))}
    found: dict[str, tuple[Array, Array]] = {}
    for (source, delay), matrix in layer.current.matrices().items():
        weights, delays = found.get(source, (0 * matrix, 0 * matrix))
        if ((weights != 0) & (matrix != 0)).any():
            raise ValueError(
                f"{source} reaches a neuron with several delays, but a synapse has one"
            )
        found[source] = weights + matrix, np.where(matrix != 0, delay, delays)
    return found


def _network(
    inputs: tuple[int, ...],
    layers: list[Neurons],
    connections: list[Connection],
    options: dict[str, Any],
) -> Network:
    """The last layer that fires gives the network its neuron, and others differ as they must."""
    names = {kind: name for name, kind in MODELS.items()}
    usual = next(
        (k.model for k in reversed(layers) if not isinstance(k.model, Integrator)), Leaky()
    )
    reset: Any = usual.reset if isinstance(usual, Leaky) else "zero"

    def named(model: Any) -> Any:
        return names[type(model)] if type(model) in names and model.reset == reset else model

    hidden: list[Layer | Conv] = []
    for layer in layers[:-1]:
        neuron = None if layer.model == usual else named(layer.model)
        if filters := _filters(layer):
            hidden.append(replace(filters.conv, neuron=neuron))
        else:
            recurs = any(source == layer.name for source, _ in layer.current.terms)
            hidden.append(Layer(layer.current.bias.size, neuron=neuron, recurrent=recurs or None))
    readout: Any = "membrane" if isinstance(layers[-1].model, Integrator) else "spikes"
    options |= {"neuron": named(usual), "reset": reset, "readout": readout}
    return Network(inputs, hidden, layers[-1].current.bias.size, connections=connections, **options)


def _bring_into_range(group: Group, genes: Array) -> None:
    """A neuron spikes as before if its currents and its threshold change by one power of two."""
    values = group.of(genes)
    if "threshold" not in values:
        return
    if (values["threshold"] <= 0).any():
        raise ValueError("its thresholds must be above 0")
    scaled = [values["bias"][None], *(values[link.name] for link in group.links)]
    with np.errstate(divide="ignore"):
        most = np.floor(np.log2(WEIGHT_LIMIT / abs(np.concatenate(scaled)).max(axis=0)))
    least = np.ceil(np.log2(group.segments["threshold"].low / values["threshold"]))
    for part in (*scaled, values["threshold"]):
        part *= 2 ** np.minimum(np.maximum(least, 0), most)
