"""Genomes as graphs in the Neuromorphic Intermediate Representation."""

import json
from typing import Any

import numpy as np

from evospike.genomes.foreign.nir_graph import USUAL_DT
from evospike.genomes.genome import Genome, checked_genomes
from evospike.model.graph import Group, Link, whole_delays
from evospike.model.network import Network
from evospike.model.patches import Patches, numbered
from evospike.model.stock import Integrator, Leaky, Synaptic
from evospike.model.window import bin_weights
from evospike.support.checks import Array, Floats, number, optional_module, require_memory
from evospike.support.precision import raw_scaling

_LEAST_LEAK = 1e-9  # Keeps the time constant of a decay of 1 finite; float32 cannot tell.

from_nir = Genome.from_nir


def to_nir(genome: Genome, dt: float = USUAL_DT) -> Any:
    """A `nir.NIRGraph` that gives the brain's spikes under forward Euler steps of `dt` seconds.

    The edge that closes a loop delivers a step later, and every other edge in the same step.
    The graph's metadata hold `dt` and, as JSON, the genome's `interface`.

    Raises:
        ValueError: For `reset="subtract"`, neurons other than leaky and synaptic ones,
            plasticity, and a `Connection` into a `Conv`, which NIR cannot express.
        MemoryError: For a long window on many inputs, since NIR's matrices are dense.
    """
    nir = optional_module("nir", extra="nir")
    network, dt = checked_genomes([genome])[0].network, number(dt, "dt", 1e-12, 1e3)
    if network.reset == "subtract" and network.spiking_neurons:
        raise ValueError(
            'NIR has no subtracting reset; evolve a Network with reset="zero", its default'
        )
    for link in network.links:
        if link.rule:
            raise ValueError(
                f"NIR has no plasticity, which {link.target.name}.{link.name} learns by; evolve a "
                "Network without it"
            )
        if link.target.links[0].patches and not link.patches:
            raise ValueError(
                f"NIR cannot give {link.target.name}.{link.name} the shape of a Conv; leave that "
                "Connection out"
            )
    genes, graph = network.expressed(genome.genes), _Graph(nir, dt)
    shapes = {link.target: link.patches.shape for link in network.links if link.patches}
    if shapes and network.input_shape:
        shapes[network.groups[0]] = network.input_shape
    senders = {layer: f"{layer.name}_neurons" for layer in network.layers}
    senders[network.groups[0]] = graph.add_inputs(network, shapes.get(network.groups[0]))
    for layer in network.layers:
        values = {name: part for name, part in layer.of(genes).items() if part.ndim == 1}
        if shape := shapes.get(layer):
            values = {k: np.broadcast_to(v, shape[::-1]).T.copy() for k, v in values.items()}
        graph.nodes[senders[layer]] = _neurons(nir, layer, values, dt)
    # The main path comes first, so that a reader finds the same edges to close the loops.
    for link in sorted(network.links, key=lambda link: link is not link.target.links[0]):
        graph.add_link(link, genes, senders, shapes.get(link.source))
    graph.add("output", nir.Output(np.array([network.outputs])), senders[network.groups[-1]])
    metadata = {"dt": dt, "interface": json.dumps(network.interface)}
    return nir.NIRGraph(graph.nodes, graph.edges, metadata=metadata)


class _Graph:
    """The nodes and edges so far."""

    def __init__(self, nir: Any, dt: float) -> None:
        self._nir, self._dt = nir, dt
        self.nodes: dict[str, Any] = {}
        self.edges: list[tuple[str, str]] = []

    def add(self, name: str, node: Any, source: str) -> str:
        self.nodes[name] = node
        self.edges.append((source, name))
        return name

    def add_inputs(self, network: Network, shape: tuple[int, ...] | None) -> str:
        """Gives the node that sends the inputs as the first layer hears them."""
        nir, add, inputs = self._nir, self.add, "input"
        self.nodes[inputs] = nir.Input(np.array(shape or [network.inputs]))
        offset, scale = raw_scaling(network.scaling, network.interface).reshape(2, *shape or [-1])
        if offset.any() and shape:  # With a time constant of one step, it has no memory.
            node = nir.LI(tau=np.full(shape, self._dt), r=scale.copy(), v_leak=-offset * scale)
            inputs = add("input_scaling", node, inputs)
        elif offset.any():  # A node of its own leaves low-bit weights as they are.
            inputs = add("input_scaling", nir.Affine(np.diag(scale), -offset * scale), inputs)
        elif (scale != 1).any():
            inputs = add("input_scaling", nir.Scale(scale.copy()), inputs)
        if network.window > 1:  # A shift register, and then the bins' means.
            size = 8 * (network.inputs * network.window) ** 2
            require_memory(size, "the window's shift register in NIR", "evolve a shorter window")
            bins, each = bin_weights(network.window), np.eye(network.inputs, dtype=np.float32)
            newest, shift = (np.eye(len(bins), k=k, dtype=np.float32) for k in (0, -1))
            inputs = add("window_input", nir.Linear(np.kron(each, newest[:, :1])), inputs)
            inputs = add("window", nir.Linear(np.kron(each, newest)), inputs)
            older = add("window_recurrent", nir.Linear(np.kron(each, shift)), inputs)
            self.edges.append((older, inputs))
            inputs = add("window_bins", nir.Linear(np.kron(each, bins.T)), inputs)
        return inputs

    def add_link(
        self, link: Link, genes: Floats, senders: dict[Group, str], shape: tuple[int, ...] | None
    ) -> None:
        """`shape` is that of the source, if it is not flat. Each delay gets a path of its own."""
        nir, sender, layer = self._nir, senders[link.source], link.target
        bias = layer.segments["bias"].of(genes).copy() if link is layer.links[0] else None
        name = f"{layer.name}_{link.name if bias is None else 'synapses'}"
        weights = link.segment.of(genes)
        if link.patches:
            node = _convolution(nir, link.patches, weights, bias)
            self.edges.append((self.add(name, node, sender), senders[layer]))
            return
        delays = whole_delays(link.delays.of(genes)) if link.delays else np.zeros_like(weights)
        if shape:
            flatten = nir.Flatten({"input": np.array(shape)}, start_dim=0)
            sender = self.add(f"{name}_flatten", flatten, sender)
            rows = numbered(shape, link.source.fires).ravel()
            weights, delays = weights[rows], delays[rows]
        prompt = np.where(delays, 0, weights).T.copy()
        node = nir.Linear(prompt) if bias is None else nir.Affine(prompt, bias)
        self.edges.append((self.add(name, node, sender), senders[layer]))
        steps = np.unique(delays[(delays > 0) & (weights != 0)]).astype(int)
        require_memory(weights.nbytes * len(steps), f"{name} in NIR", "evolve shorter delays")
        for step in steps:
            node = nir.Linear(np.where(delays == step, weights, 0).T.copy())
            late = self.add(f"{name}_{step}", node, sender)
            delay = nir.Delay(np.full(layer.size, step * self._dt))
            self.edges.append((self.add(f"{late}_delay", delay, late), senders[layer]))


def _convolution(nir: Any, patches: Patches, weights: Floats, bias: Floats | None) -> Any:
    channels, *sides = patches.source
    filters = weights.T.reshape(-1, channels, *patches.kernel).copy()
    if len(sides) == 1:
        return nir.Conv1d(sides[0], filters, *patches.stride, *patches.padding, 1, 1, bias)
    node = nir.Conv2d(tuple(sides), filters, patches.stride, patches.padding, 1, 1, bias)
    if tuple(node.output_type["output"]) != patches.shape:
        raise ValueError(
            f"nir miscounts the outputs of a {patches.kernel} kernel; use a square one"
        )
    return node


def _neurons(nir: Any, layer: Group, values: dict[str, Floats], dt: float) -> Any:
    if layer.stock not in (Integrator(), Leaky(), Synaptic()):
        raise ValueError(f"NIR has no node for the {layer.equations.name} neurons of {layer.name}")
    tau = _time_constant(values["beta"], dt)
    membrane = {"r": tau / dt, "v_leak": np.zeros_like(tau)}
    if not layer.fires:
        return nir.LI(tau=tau, **membrane)
    membrane.update(v_threshold=values["threshold"].astype(np.float64), v_reset=0 * tau)
    if layer.stock == Leaky():
        return nir.LIF(tau=tau, **membrane)
    tau_syn = _time_constant(values["alpha"], dt)
    return nir.CubaLIF(tau_syn=tau_syn, tau_mem=tau, w_in=tau_syn / dt, **membrane)


def _time_constant(decay: Floats, dt: float) -> Array:
    return dt / np.maximum(1 - decay.astype(np.float64), _LEAST_LEAK)
