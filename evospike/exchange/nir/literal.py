"""The graph in which each part of a network is the node that NIR has for it."""

from typing import Any

import numpy as np

from evospike.exchange.nir.graph import Graph, node_name
from evospike.model.graph import Group, Link, whole_delays
from evospike.model.network import Network
from evospike.model.patches import Patches, numbered
from evospike.model.stock import Leaky
from evospike.support.checks import Floats, require_memory
from evospike.support.precision import raw_scaling

Shape = tuple[int, ...] | None  # Of a group that is not flat.


class LiteralGraph(Graph):
    def __init__(self, nir: Any, network: Network, genes: Floats, dt: float) -> None:
        super().__init__(nir, network, genes, dt)
        shapes = {link.target: link.patches.shape for link in network.links if link.patches}
        if shapes and network.input_shape:
            shapes[network.groups[0]] = network.input_shape
        senders = {layer: f"{layer.name}_neurons" for layer in network.layers}
        senders[network.groups[0]] = self._add_inputs(shapes.get(network.groups[0]))
        for layer in network.layers:
            self.add(senders[layer], self._neurons(layer, shapes.get(layer)))
        # The main path comes first, so that a reader finds the same edges to close the loops.
        for link in sorted(network.links, key=lambda link: link is not link.target.links[0]):
            self._add_link(link, senders, shapes.get(link.source))
        self.add("output", nir.Output(np.array([network.outputs])), senders[network.groups[-1]])

    def _add_inputs(self, shape: Shape) -> str:
        """Gives the node that sends the inputs as the first layer hears them."""
        nir, network, add = self.nir, self.network, self.add
        inputs = add("input", nir.Input(np.array(shape or [network.inputs])))
        offset, scale = raw_scaling(network.scaling, network.interface).reshape(2, *shape or [-1])
        if offset.any() and shape:  # With a time constant of one step, it has no memory.
            node = nir.LI(tau=np.full(shape, self.dt), r=scale.copy(), v_leak=-offset * scale)
            inputs = add("input_scaling", node, inputs)
        elif offset.any():  # A node of its own leaves low-bit weights as they are.
            inputs = add("input_scaling", nir.Affine(np.diag(scale), -offset * scale), inputs)
        elif (scale != 1).any():
            inputs = add("input_scaling", nir.Scale(scale.copy()), inputs)
        return self.add_window(inputs)

    def _add_link(self, link: Link, senders: dict[Group, str], shape: Shape) -> None:
        """`shape` is that of the source. Each delay gets a path of its own."""
        nir, sender, layer = self.nir, senders[link.source], link.target
        name, weights, bias = node_name(link), link.segment.of(self.genes), self.bias(link)
        if link.patches:
            node = self.with_levels(_convolution(nir, link.patches, weights, bias), link)
            self.edges.append((self.add(name, node, sender), senders[layer]))
            return
        if layer.links[0].patches:
            raise ValueError(
                f"NIR cannot give {layer.name}.{link.name} the shape of a Conv; leave that "
                "Connection out"
            )
        delays = whole_delays(link.delays.of(self.genes)) if link.delays else np.zeros_like(weights)
        if shape:
            flatten = nir.Flatten({"input": np.array(shape)}, start_dim=0)
            sender = self.add(f"{name}_flatten", flatten, sender)
            rows = numbered(shape, link.source.fires).ravel()
            weights, delays = weights[rows], delays[rows]
        node = self.synapses(link, np.where(delays, 0, weights), bias)
        self.edges.append((self.add(name, node, sender), senders[layer]))
        steps = np.unique(delays[(delays > 0) & (weights != 0)]).astype(int)
        require_memory(weights.nbytes * len(steps), f"{name} in NIR", "evolve shorter delays")
        for step in steps:
            node = self.synapses(link, np.where(delays == step, weights, 0), None)
            late = self.add(f"{name}_{step}", node, sender)
            delay = nir.Delay(np.full(layer.size, step * self.dt))
            self.edges.append((self.add(f"{late}_delay", delay, late), senders[layer]))

    def _neurons(self, layer: Group, shape: Shape) -> Any:
        values = {name: layer.segments[name].of(self.genes) for name, _ in layer.equations.genes}
        if shape:
            values = {k: np.broadcast_to(v, shape[::-1]).T.copy() for k, v in values.items()}
        if layer.fires and layer.stock != Leaky():
            return self.synaptic(**values)
        kind = self.nir.LIF if layer.fires else self.nir.LI
        return kind(tau=self.time_constant(values["beta"]), **self.membrane(**values))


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
